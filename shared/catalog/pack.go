package catalog

import (
	"context"

	"github.com/siltdb/silt/shared/layout"
)

// Small pages are packed once there are packPages of them, and at most packMost at
// a time.
const (
	packPages = 8
	packMost  = 256
)

// loose splits a root's pointers into those of subtrees worth packing, and the rest.
func loose(pages []Page) (small, rest []Page) {
	n := 0
	for _, p := range pages {
		if n < packMost && p.Weight < p.Pages*(pageWeight/2>>p.Height) {
			small, n = append(small, p), n+p.Pages
		} else {
			rest = append(rest, p)
		}
	}
	if n < packPages {
		return nil, pages
	}
	return small, rest
}

// Loose reports whether Pack has anything to do.
func (h *Head) Loose() bool {
	segments, _ := loose(h.Segments.Pages)
	receipts, _ := loose(h.Receipts.Pages)
	return len(segments)+len(receipts) > 0
}

// Pack rewrites small pages as full ones. Each commit that overflows HEAD writes a
// small page, and receipts last as long as their data.
func (tx *Txn) Pack(ctx context.Context) (err error) {
	if tx.Head.Segments, err = pack(ctx, tx, tx.Head.Segments); err == nil {
		tx.Head.Receipts, err = pack(ctx, tx, tx.Head.Receipts)
	}
	return err
}

func pack[T item](ctx context.Context, tx *Txn, root Tree[T]) (Tree[T], error) {
	small, pages := loose(root.Pages)
	var (
		items []T
		read  Inventory
	)
	walk(ctx, tx.catalog, tx.unit, Tree[T]{Pages: small}, 0, &read, func(it T) { items = append(items, it) })
	if err := read.Err(); err != nil {
		return root, err
	}
	for _, key := range read.Pages {
		_, _, name, _ := layout.Split(key)
		tx.trash.Pages = append(tx.trash.Pages, name)
	}
	for sortByEnd(items); len(items) > 0; {
		n := 0
		for weight := 0; n < len(items) && weight < pageWeight; n++ {
			weight += items[n].weight()
		}
		p, err := stagePage(tx, Tree[T]{Items: items[:n]}, 0)
		if err != nil {
			return root, err
		}
		pages, items = append(pages, p), items[n:]
	}
	return Tree[T]{root.Items, pages}, nil
}
