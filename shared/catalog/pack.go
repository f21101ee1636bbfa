package catalog

import (
	"context"
	"slices"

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

// shelfWeight is the least weight of receipts that is worth a page of its own.
const shelfWeight = 1 << 10

// Shelvable reports whether Shelve has anything to do.
func (h *Head) Shelvable() bool { return Tree[Receipt]{Items: h.Receipts.Items}.Size() >= shelfWeight }

// Shelve moves the receipts in HEAD to a page. At rest nobody needs them, and there
// they are stored twice and read by every query.
func (tx *Txn) Shelve() error {
	if !tx.Head.Shelvable() {
		return nil
	}
	p, err := stagePage(tx, Tree[Receipt]{Items: tx.Head.Receipts.Items}, 0)
	tx.Head.Receipts = Tree[Receipt]{Pages: append(slices.Clip(tx.Head.Receipts.Pages), p)}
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
