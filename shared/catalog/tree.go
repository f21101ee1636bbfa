package catalog

import (
	"cmp"
	"context"
	"slices"

	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
)

const (
	// rootWeight is about the most bytes of items that a tree keeps in HEAD.
	// Past it the older half moves to pages, so recent entries cost no request.
	rootWeight = 12 << 10
	// pageWeight is about the most bytes of items in a page.
	pageWeight = 256 << 10
	// fanout pages of one height get a parent once HEAD lists half as many again.
	fanout = 16
	// pageReads is how many pages are fetched at once.
	pageReads = 16
)

func pageFormat() frame.Format {
	return frame.Format{Kind: [2]byte{'C', 'P'}, Version: 1, Codec: frame.Zstd}
}

type item interface {
	// span places the item in its tree.
	span() layout.Span
	// weight is about its size as JSON.
	weight() int
}

// Tree is a set of items that can be searched by time. Its root is in HEAD, and
// each page is a Tree again.
type Tree[T item] struct {
	Items []T    `json:"items,omitempty"`
	Pages []Page `json:"pages,omitempty"`
}

// Page points to a subtree.
type Page struct {
	Name   string      `json:"name"`
	Span   layout.Span `json:"span"`
	Height int         `json:"height,omitempty"`
	// Epoch is no earlier than that of any object that the subtree names.
	Epoch uint64 `json:"epoch"`
	// Items, Weight and Pages are totals over the subtree.
	Items  int `json:"items"`
	Weight int `json:"weight"`
	Pages  int `json:"pages"`
}

// total returns a pointer to the tree, but for its name, height and epoch.
func (t Tree[T]) total() Page {
	total := Page{Span: t.Span(), Items: len(t.Items), Weight: Tree[T]{Items: t.Items}.Size(), Pages: 1}
	for _, p := range t.Pages {
		total.Items, total.Weight, total.Pages = total.Items+p.Items, total.Weight+p.Weight, total.Pages+p.Pages
	}
	return total
}

// Len returns the number of items in the whole tree.
func (t Tree[T]) Len() int { return t.total().Items }

// Size implements cache.Value.
func (t Tree[T]) Size() int {
	size := 100 * len(t.Pages)
	for _, it := range t.Items {
		size += it.weight()
	}
	return size
}

// Span returns the bounds of all the items.
func (t Tree[T]) Span() layout.Span {
	all := layout.Never()
	for _, it := range t.Items {
		all = all.Union(it.span())
	}
	for _, p := range t.Pages {
		all = all.Union(p.Span)
	}
	return all
}

func readPage[T item](ctx context.Context, c *Catalog, unit layout.Unit, p Page) (Tree[T], error) {
	key := cache.Key{Object: unit.Catalog(p.Name)}
	page, ok := cache.Get[Tree[T]](c.cache, key)
	if ok {
		return page, nil
	}
	object, err := c.store.Get(ctx, key.Object)
	if err != nil {
		return page, err
	}
	if err := pageFormat().Unmarshal(key.Object, object.Data, &page); err != nil {
		return page, err
	}
	c.cache.Put(key, page)
	return page, nil
}

// find returns the items whose spans are wanted, reading one level at a time.
func find[T item](ctx context.Context, c *Catalog, unit layout.Unit, root Tree[T], wanted func(layout.Span) bool) ([]T, error) {
	var found []T
	for level := []Tree[T]{root}; ; {
		var below []Page
		for _, node := range level {
			for _, it := range node.Items {
				if wanted(it.span()) {
					found = append(found, it)
				}
			}
			for _, p := range node.Pages {
				if wanted(p.Span) {
					below = append(below, p)
				}
			}
		}
		if len(below) == 0 {
			return found, nil
		}
		level = make([]Tree[T], len(below))
		err := c.host.Each(len(below), pageReads, func(_, i int) (err error) {
			level[i], err = readPage[T](ctx, c, unit, below[i])
			return err
		})
		if err != nil {
			return nil, err
		}
	}
}

// remove returns node without the items that match, in the pages whose spans are
// wanted, and how many those were.
// What is left of a page that held one moves up into node, so small
// pages merge when the root is next balanced.
func remove[T item](ctx context.Context, tx *Txn, node Tree[T], wanted func(layout.Span) bool, match func(T) bool) (Tree[T], int, error) {
	rest := Tree[T]{Items: slices.DeleteFunc(slices.Clone(node.Items), match)}
	removed := len(node.Items) - len(rest.Items)
	for _, p := range node.Pages {
		n := 0
		var page Tree[T]
		if wanted(p.Span) {
			var err error
			if page, err = readPage[T](ctx, tx.catalog, tx.unit, p); err == nil {
				page, n, err = remove(ctx, tx, page, wanted, match)
			}
			if err != nil {
				return rest, 0, err
			}
		}
		if n == 0 {
			rest.Pages = append(rest.Pages, p)
			continue
		}
		removed += n
		rest.Items, rest.Pages = append(rest.Items, page.Items...), append(rest.Pages, page.Pages...)
		tx.trash.Pages = append(tx.trash.Pages, p.Name)
	}
	return rest, removed, nil
}

func sortByEnd[T item](items []T) {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(a.span().Max, b.span().Max) })
}

func stagePage[T item](tx *Txn, page Tree[T], height int) (Page, error) {
	data, err := pageFormat().Marshal(page)
	p := page.total()
	p.Name, p.Height, p.Epoch = ObjectName(tx.epoch, tx.catalog.host.Uint64()), height, tx.Head.Epoch
	tx.pages = append(tx.pages, stagedPage{p.Name, data})
	return p, err
}

// balance moves enough of a root into new pages to keep HEAD small.
func balance[T item](tx *Txn, root Tree[T]) (Tree[T], error) {
	items, pages := slices.Clone(root.Items), slices.Clone(root.Pages)
	write := func(page Tree[T], height int) error {
		p, err := stagePage(tx, page, height)
		pages = append(pages, p)
		return err
	}
	if weight := (Tree[T]{Items: items}).Size(); weight > rootWeight {
		sortByEnd(items)
		for weight > rootWeight/2 {
			n := 0
			for start := weight; weight > rootWeight/2 && start-weight < pageWeight; n++ {
				weight -= items[n].weight()
			}
			if err := write(Tree[T]{Items: items[:n]}, 0); err != nil {
				return root, err
			}
			items = items[n:]
		}
	}
	for i := 0; i+fanout*3/2 <= len(pages); {
		slices.SortStableFunc(pages, func(a, b Page) int {
			return cmp.Or(cmp.Compare(a.Height, b.Height), cmp.Compare(a.Span.Max, b.Span.Max))
		})
		if pages[i].Height != pages[i+fanout*3/2-1].Height {
			i++
			continue
		}
		oldest := slices.Clone(pages[i : i+fanout])
		pages = slices.Delete(pages, i, i+fanout)
		if err := write(Tree[T]{Pages: oldest}, oldest[0].Height+1); err != nil {
			return root, err
		}
	}
	return Tree[T]{items, pages}, nil
}
