package catalog

import (
	"context"

	"github.com/siltdb/silt/shared/layout"
)

// expirePages bounds the pages of each tree that one commit reads to expire what is in them.
const expirePages = 256

// Oldest returns the earliest time that the unit keeps anything for, or
// layout.MaxTime.
func (h *Head) Oldest() int64 { return min(h.Segments.Span().Min, h.Receipts.Span().Min) }

// Expired is what one commit dropped.
type Expired struct {
	Segments, Receipts int
	// Spared names the expired segments that stay, because of their format.
	Spared []string
	// More is whether another commit may find more.
	More bool
}

// Expire raises the floor, if it is lower, and drops segments and receipts that lie
// wholly below it. A receipt may go only then, when the floor has taken over the
// covering of its batches. A segment of any other format than the given one stays, for
// a build that knows what else dropping it takes.
func (tx *Txn) Expire(ctx context.Context, floor int64, format int) (e Expired, err error) {
	h := &tx.Head
	h.Floor = max(h.Floor, floor)
	pages := 0
	below := func(s layout.Span) bool {
		if s.Min < h.Floor {
			pages++
		}
		return s.Min < h.Floor && pages <= expirePages
	}
	h.Segments, e.Segments, err = remove(ctx, tx, h.Segments, below, func(s Segment) bool {
		if s.Events.Max >= h.Floor {
			return false
		}
		if s.Format != format {
			e.Spared = append(e.Spared, s.Name)
			return false
		}
		tx.trash.Segments = append(tx.trash.Segments, s.Name)
		return true
	})
	if e.More, pages = pages > expirePages && e.Segments > 0, 0; err == nil {
		h.Receipts, e.Receipts, err = remove(ctx, tx, h.Receipts, below, func(r Receipt) bool { return r.Newest < h.Floor })
	}
	e.More = e.More || pages > expirePages && e.Receipts > 0
	return e, err
}

// Overdue returns what Expire would do at head's own floor.
func (c *Catalog) Overdue(ctx context.Context, unit layout.Unit, head *Head, format int) (Expired, error) {
	return c.begin(unit, head, head.Epoch).Expire(ctx, head.Floor, format)
}

// Dropped is the pages that DropPages found, by tree.
type Dropped struct{ Segments, Receipts, Trash []Page }

// DropPages forgets the pages with those keys, unread, and all that is below them.
// Only repair has cause to.
func (tx *Txn) DropPages(ctx context.Context, keys map[string]bool) (d Dropped, err error) {
	h := &tx.Head
	if h.Segments, d.Segments, err = dropPages(ctx, tx, h.Segments, keys); err != nil {
		return d, err
	}
	if h.Receipts, d.Receipts, err = dropPages(ctx, tx, h.Receipts, keys); err != nil {
		return d, err
	}
	h.Trash, d.Trash, err = dropPages(ctx, tx, h.Trash, keys)
	return d, err
}

// Without returns what DropPages would leave of head and would find.
func (c *Catalog) Without(ctx context.Context, unit layout.Unit, head *Head, keys map[string]bool) (*Head, Dropped, error) {
	tx := c.begin(unit, head, head.Epoch)
	dropped, err := tx.DropPages(ctx, keys)
	return &tx.Head, dropped, err
}

func dropPages[T item](ctx context.Context, tx *Txn, node Tree[T], keys map[string]bool) (rest Tree[T], dropped []Page, err error) {
	rest.Items = node.Items
	for _, p := range node.Pages {
		if keys[tx.unit.Catalog(p.Name)] {
			dropped = append(dropped, p)
			continue
		}
		var (
			page  Tree[T]
			below []Page
		)
		if p.Height > 0 {
			if page, err = readPage[T](ctx, tx.catalog, tx.unit, p); err == nil {
				page, below, err = dropPages(ctx, tx, page, keys)
			}
			if err != nil {
				return rest, nil, err
			}
		}
		if len(below) == 0 {
			rest.Pages = append(rest.Pages, p)
			continue
		}
		rest.Pages, dropped = append(rest.Pages, page.Pages...), append(dropped, below...)
		tx.trash.Pages = append(tx.trash.Pages, p.Name)
	}
	return rest, dropped, nil
}
