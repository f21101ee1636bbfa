package metrics

import (
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
)

// The memory that a query spends on a selected series, and on each of its pieces.
const (
	selectedBytes = 256
	pieceBytes    = 24
)

// Selection is the series that a selector matched, in segment order, with their
// data fetched but not decoded. It is safe for concurrent use.
type Selection struct {
	Series []Series
	// Histograms is whether any sample may be a native histogram.
	Histograms bool

	span    layout.Span
	stripes []segment.Stripe
	parts   []*batch.Series
	pieces  []piece
}

// Series is one selected series.
type Series struct {
	Labels labels.Labels
	// first and last are the ends of its chain of pieces.
	first, last int32
}

// piece is a series in one stripe, or in one part, which are numbered after the
// stripes. next is 0 at the end of a chain.
type piece struct {
	source, next int32
	series       uint32
}

// Select fetches the series that satisfy the matchers and may have samples
// within span.
func (v *View) Select(ctx context.Context, span layout.Span, matchers []*labels.Matcher) (*Selection, error) {
	s := &Selection{span: span.Intersect(v.snap.Span)}
	hits, err := v.activeHits(ctx, s.span, matchers)
	if err != nil {
		return nil, err
	}
	if s.stripes, err = v.source.Load(ctx, hits, s.span); err != nil {
		return nil, err
	}
	pieces := 0
	for _, h := range hits {
		pieces += len(h.Series)
	}
	account := budget.From(ctx)
	if err := account.Hold(pieces * pieceBytes); err != nil {
		return nil, err
	}
	s.pieces = make([]piece, 0, pieces)
	var ids index.Table
	labelBytes := 0
	// add takes a series of an index, which has a number in its source.
	add := func(x *index.Index, series uint32, source int, number uint32) {
		at := int32(len(s.pieces))
		s.pieces = append(s.pieces, piece{source: int32(source), series: number})
		if n, isNew := ids.Number(x.ID(int(series))); isNew {
			s.Series = append(s.Series, Series{x.Labels(int(series)), at, at})
			labelBytes += x.Unkept(s.Series[n].Labels)
		} else {
			s.pieces[s.Series[n].last].next, s.Series[n].last = at, at
		}
	}
	for i := range s.stripes {
		stripe := &s.stripes[i]
		for _, series := range stripe.Series {
			if samples, histograms := stripe.Peek(series); samples {
				add(hits[stripe.Hit].Index, series, i, series)
				s.Histograms = s.Histograms || histograms
			}
		}
	}
	if err := account.Hold(len(s.Series) * selectedBytes); err != nil {
		return nil, err
	}
	err = v.eachPart(ctx, matchers, func(p *batch.Part, matched []uint32, passing bool) error {
		if len(p.Samples.H) == 0 { // A histogram before the span has a bearing on the next one's hint.
			matched = active(p, matched, s.span)
		}
		kept, size, before := &p.Series, len(matched)*pieceBytes, len(s.Series)
		if passing {
			kept = p.Extract(matched)
			size += kept.Size()
		}
		for i, series := range matched {
			number := series
			if passing {
				number = uint32(i)
			}
			add(&p.Index, series, len(s.stripes)+len(s.parts), number)
			if len(p.Samples.H) > 0 && !s.Histograms {
				from, to := p.Range(int(series))
				s.Histograms = slices.ContainsFunc(p.Samples.H[from:to], func(h *histogram.FloatHistogram) bool { return h != nil })
			}
		}
		size, labelBytes = size+labelBytes+(len(s.Series)-before)*selectedBytes, 0
		s.parts = append(s.parts, kept)
		return account.Hold(size)
	})
	// One order, so that sums and ties do not depend on how far maintenance has got.
	if oneRun := len(s.parts) == 0 && len(v.snap.Segments) == 1; !oneRun {
		slices.SortFunc(s.Series, func(a, b Series) int { return segment.Compare(a.Labels, b.Labels) })
	}
	return s, err
}

// Reader decodes selected series. It is for one goroutine.
type Reader struct {
	decoder segment.Decoder
	samples sample.Samples
}

// Charge makes the reader charge its memory to an account.
func (r *Reader) Charge(account *budget.Account) { r.decoder.Charge(account) }

// Read returns the normalized samples of series i within the selected span. They
// are valid until the next Read, and the caller may change all but the histograms.
func (r *Reader) Read(s *Selection, i int) (sample.Samples, error) {
	r.samples.Reset()
	sources := 0
	for at := s.Series[i].first; sources == 0 || at != 0; at = s.pieces[at].next {
		p := s.pieces[at]
		if sources++; int(p.source) < len(s.stripes) {
			if err := r.decoder.Append(&r.samples, &s.stripes[p.source], p.series); err != nil {
				return sample.Samples{}, err
			}
			continue
		}
		part := s.parts[int(p.source)-len(s.stripes)]
		for j, end := part.Range(int(p.series)); j < end; j++ {
			r.samples.AppendFrom(&part.Samples, j)
		}
	}
	if sources > 1 || int(s.pieces[s.Series[i].first].source) >= len(s.stripes) {
		r.samples.Normalize()
	}
	r.samples.SettleHints()
	return r.samples.Within(s.span), nil
}
