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
	shared []sharedPage
}

// sharedPage is a page of shared columns.
type sharedPage struct {
	*page
	entry *pageEntry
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
	return all, src.loadPages(ctx, all, span, map[*pageEntry]*page{})
}

// loadPages takes the shared pages that are in shared, and adds the others.
func (src Source) loadPages(ctx context.Context, all []Stripe, span layout.Span, shared map[*pageEntry]*page) error {
	most, mostUses := 0, 0
	eachPage(all, span, func(_ *Stripe, _ int, entry *pageEntry) { most, mostUses = most+1, mostUses+len(entry.uses) })
	var (
		parts = make([]part, 0, most+mostUses)
		// targets is where each part goes.
		targets = make([]**page, 0, most+mostUses)
		loaded  = make([]loadedPage, 0, most)
		uses    = make([]sharedPage, 0, mostUses)
		// asked stands in for a shared page until it has been loaded.
		asked = new(page)
	)
	eachPage(all, span, func(stripe *Stripe, window int, entry *pageEntry) {
		for _, n := range entry.uses {
			columns := &stripe.segment.shared[window][n]
			if uses = append(uses, sharedPage{entry: columns}); shared[columns] == nil {
				shared[columns] = asked
				parts, targets = append(parts, part{stripe.segment, columns.extent}), append(targets, &uses[len(uses)-1].page)
			}
		}
		loaded = append(loaded, loadedPage{shared: uses[len(uses)-len(entry.uses):]})
		stripe.pages = loaded[len(loaded)-len(stripe.pages)-1:]
		parts, targets = append(parts, part{stripe.segment, entry.extent}), append(targets, &loaded[len(loaded)-1].page)
	})
	pages, err := load(ctx, src, pageKind, parts, func(_ int, payload []byte) (*page, error) { return readPage(payload) })
	if err != nil {
		return err
	}
	for i, p := range pages {
		*targets[i] = p
	}
	for i, use := range uses { // The first use of a page is the one that loaded it.
		if use.page != nil {
			shared[use.entry] = use.page
		} else {
			uses[i].page = shared[use.entry]
		}
	}
	for _, stripe := range all {
		if slices.ContainsFunc(stripe.pages, func(p loadedPage) bool { return len(p.slots) != stripe.entry.series }) {
			return frame.Damaged(stripe.segment.key, frame.ErrMalformed)
		}
	}
	return nil
}

// eachPage calls visit with the stripes' pages of samples within span.
func eachPage(all []Stripe, span layout.Span, visit func(stripe *Stripe, window int, entry *pageEntry)) {
	for i := range all {
		for w := range all[i].entry.pages {
			if entry := &all[i].entry.pages[w]; entry.length > 0 && all[i].segment.window(w).Overlaps(span) {
				visit(&all[i], w, entry)
			}
		}
	}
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

// column returns the page and slot of a shared column. The page is nil if there is
// no such column.
func (p *loadedPage) column(number int) (sharedPage, int) {
	for _, s := range p.shared {
		if slot := number - s.entry.firstColumn; slot >= 0 && number < s.entry.endColumn && slot < len(s.slots) {
			return s, slot
		}
	}
	return sharedPage{}, 0
}
