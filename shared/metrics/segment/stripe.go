package segment

import (
	"context"
	"slices"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
)

// Stripe is some of a hit's series, with the pages that hold their samples.
type Stripe struct {
	// Hit is the position of the hit among those given to Load.
	Hit int
	// Series is the part of the hit's series that is in this stripe.
	Series []uint32

	segment *Segment
	entry   *stripeEntry
	// first is the number of the stripe's first series in its block.
	first uint32
	pages []loadedPage
}

type loadedPage struct {
	*page
	// shared has a page for each of the window's entries, nil if it is not needed.
	shared  []*page
	entries []pageEntry
}

// stripes returns the stripes that the hits' series are in.
func stripes(hits []Hit) []Stripe {
	var all []Stripe
	for h, hit := range hits {
		var first uint32
		rest := hit.Series
		for i := range hit.entry.stripes {
			entry := &hit.entry.stripes[i]
			n, _ := slices.BinarySearch(rest, first+uint32(entry.series))
			if n > 0 {
				all = append(all, Stripe{Hit: h, Series: rest[:n], segment: hit.segment, entry: entry, first: first})
			}
			rest, first = rest[n:], first+uint32(entry.series)
		}
	}
	return all
}

// Load fetches the samples that the hits have within span.
func (src Source) Load(ctx context.Context, hits []Hit, span layout.Span) ([]Stripe, error) {
	all := stripes(hits)
	return all, src.loadPages(ctx, all, span)
}

func (src Source) loadPages(ctx context.Context, all []Stripe, span layout.Span) error {
	var (
		parts []part
		// targets is where each part goes.
		targets []**page
		// shared holds the pages of shared columns of the current segment, by window.
		shared [][]*page
		// asked stands in for a shared page until it has been loaded.
		asked = new(page)
	)
	for i := range all {
		stripe, s := &all[i], all[i].segment
		if i == 0 || s != all[i-1].segment {
			shared = make([][]*page, len(s.shared))
		}
		wanted := func(w int) bool { return stripe.entry.pages[w].length > 0 && s.window(w).Overlaps(span) }
		n := 0
		for w := range stripe.entry.pages {
			if wanted(w) {
				n++
			}
		}
		stripe.pages = make([]loadedPage, 0, n)
		for w, entry := range stripe.entry.pages {
			if !wanted(w) {
				continue
			}
			if shared[w] == nil {
				shared[w] = make([]*page, len(s.shared[w]))
			}
			stripe.pages = append(stripe.pages, loadedPage{shared: shared[w], entries: s.shared[w]})
			parts, targets = append(parts, part{s, entry.extent}), append(targets, &stripe.pages[len(stripe.pages)-1].page)
			for p, columns := range s.shared[w] {
				if shared[w][p] == nil && columns.firstColumn < entry.endColumn && entry.firstColumn < columns.endColumn {
					shared[w][p] = asked
					parts, targets = append(parts, part{s, columns.extent}), append(targets, &shared[w][p])
				}
			}
		}
	}
	pages, err := load(ctx, src, pageKind, parts, func(_ int, payload []byte) (*page, error) { return readPage(payload) })
	if err != nil {
		return err
	}
	for i, p := range pages {
		*targets[i] = p
	}
	for _, stripe := range all {
		if slices.ContainsFunc(stripe.pages, func(p loadedPage) bool { return len(p.slots) != stripe.entry.series }) {
			return frame.Damaged(stripe.segment.key, frame.ErrMalformed)
		}
	}
	return nil
}

// Peek reports whether a series has samples in the loaded pages, and whether any
// of them is a histogram.
func (s *Stripe) Peek(series uint32) (samples, histograms bool) {
	var tags uint32
	for _, p := range s.pages {
		tags |= p.slots[series-s.first].tag
	}
	return tags != 0, tags&hasHistograms != 0
}

// column returns the page and slot of a shared column, or nil.
func (p *loadedPage) column(number int) (*page, int) {
	i, found := slices.BinarySearchFunc(p.entries, number, func(e pageEntry, n int) int {
		if n < e.firstColumn {
			return 1
		}
		return min(e.endColumn-1-n, 0)
	})
	if !found || p.shared[i] == nil || number-p.entries[i].firstColumn >= len(p.shared[i].slots) {
		return nil, 0
	}
	return p.shared[i], number - p.entries[i].firstColumn
}
