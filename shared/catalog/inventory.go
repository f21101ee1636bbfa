package catalog

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/siltdb/silt/shared/layout"
)

// Inventory is the objects that a HEAD names.
type Inventory struct {
	Segments []Segment
	// Pages and Trash are keys.
	Pages, Trash []string
	// Unread is the pages that could not be read. What is below them is not listed.
	Unread []Unread
}

// Unread is a page that could not be read.
type Unread struct {
	Page
	Err error
}

// Err returns the error of the first unread page, or nil.
func (inv *Inventory) Err() error {
	if len(inv.Unread) > 0 {
		return inv.Unread[0].Err
	}
	return nil
}

// Live returns the keys of the segments and pages, in order.
func (inv *Inventory) Live(unit layout.Unit) []string {
	keys := slices.Clone(inv.Pages)
	for _, s := range inv.Segments {
		keys = append(keys, unit.Data(s.Name))
	}
	slices.Sort(keys)
	return keys
}

// Named returns the set of all the keys, those in the trash too.
func (inv *Inventory) Named(unit layout.Unit) map[string]bool {
	named := map[string]bool{}
	for _, key := range slices.Concat(inv.Live(unit), inv.Trash) {
		named[key] = true
	}
	return named
}

// Inventory lists what head names. It has every object from the epoch since on, and
// reads no page that can name only older ones.
func (c *Catalog) Inventory(ctx context.Context, unit layout.Unit, head *Head, since uint64) *Inventory {
	inv := &Inventory{}
	walk(ctx, c, unit, head.Segments, since, inv, func(s Segment) { inv.Segments = append(inv.Segments, s) })
	walk(ctx, c, unit, head.Trash, since, inv, func(t Trash) { inv.Trash = append(inv.Trash, t.Keys(unit)...) })
	walk(ctx, c, unit, head.Receipts, since, inv, nil)
	return inv
}

// walk adds a tree's pages to inv. Without visit it does not read the leaves.
func walk[T item](ctx context.Context, c *Catalog, unit layout.Unit, root Tree[T], since uint64, inv *Inventory, visit func(T)) {
	for level := []Tree[T]{root}; len(level) > 0; {
		var below []Page
		for _, node := range level {
			for i := 0; visit != nil && i < len(node.Items); i++ {
				visit(node.Items[i])
			}
			for _, p := range node.Pages {
				inv.Pages = append(inv.Pages, unit.Catalog(p.Name))
				if p.Epoch >= since && (visit != nil || p.Height > 0) {
					below = append(below, p)
				}
			}
		}
		errs := make([]error, len(below))
		level = make([]Tree[T], len(below))
		panicked := c.host.Each(len(below), pageReads, func(_, i int) error {
			level[i], errs[i] = readPage[T](ctx, c, unit, below[i])
			return nil
		})
		for i, err := range errs {
			if panicked != nil {
				err = panicked
			}
			if err != nil {
				level[i], inv.Unread = Tree[T]{}, append(inv.Unread, Unread{below[i], err})
			}
		}
	}
}

// DecodePage checks a stored page of any tree, and returns its contents for display.
func DecodePage(key string, data []byte) (any, error) {
	var page struct {
		Items []json.RawMessage `json:"items,omitempty"`
		Pages []Page            `json:"pages,omitempty"`
	}
	err := pageFormat().Unmarshal(key, data, &page)
	return page, err
}
