package metrics

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
	"github.com/siltdb/silt/shared/snapshot"
)

// Snapshot is a tenant's metrics at one moment.
type Snapshot = snapshot.Snapshot[*batch.Batch]

// View reads the segments and the unfolded batches of a snapshot as one set of
// series. It is safe for concurrent use.
type View struct {
	source segment.Source
	snap   *Snapshot
}

// NewView returns the view of a snapshot.
func NewView(source segment.Source, snap *Snapshot) *View {
	// In this order a series' samples mostly need no sorting.
	slices.SortFunc(snap.Segments, func(a, b catalog.Segment) int {
		return cmp.Or(cmp.Compare(a.Events.Min, b.Events.Min), cmp.Compare(a.Part, b.Part))
	})
	return &View{source, snap}
}

// Span returns bounds on the times of the samples.
func (v *View) Span() layout.Span { return v.snap.Events }

// hits returns the series of the segments within span that satisfy the matchers.
func (v *View) hits(ctx context.Context, span layout.Span, matchers []*labels.Matcher) ([]segment.Hit, error) {
	keys := segment.KeysOf(matchers)
	entries := make([]catalog.Segment, 0, len(v.snap.Segments))
	for _, s := range v.snap.Segments {
		if s.Events.Overlaps(span) && keys.Within(s.FirstKey, s.LastKey) {
			entries = append(entries, s)
		}
	}
	segments, err := v.source.Open(ctx, v.snap.Unit, entries)
	if err != nil {
		return nil, err
	}
	return v.source.Match(ctx, segments, matchers)
}

// activeHits is hits without the series that have no samples within span.
func (v *View) activeHits(ctx context.Context, span layout.Span, matchers []*labels.Matcher) ([]segment.Hit, error) {
	hits, err := v.hits(ctx, span, matchers)
	for i := range hits {
		hits[i].Narrow(span)
	}
	return hits, err
}

// eachIndex calls visit with the matching series that have samples within span.
func (v *View) eachIndex(ctx context.Context, span layout.Span, matchers []*labels.Matcher, visit func(x *index.Index, series []uint32, passing bool) error) error {
	span = span.Intersect(v.snap.Span)
	hits, err := v.activeHits(ctx, span, matchers)
	if err != nil {
		return err
	}
	for _, h := range hits {
		if err := visit(h.Index, h.Series, false); err != nil {
			return err
		}
	}
	return v.eachPart(ctx, matchers, func(p *batch.Part, series []uint32, passing bool) error {
		return visit(&p.Index, active(p, series, span), passing)
	})
}

// EachLabel calls visit, at least once, with each label of the matching series
// that have samples within span. It reads no samples.
func (v *View) EachLabel(ctx context.Context, span layout.Span, matchers []*labels.Matcher, visit func(name, value string)) error {
	return v.eachIndex(ctx, span, matchers, func(x *index.Index, series []uint32, passing bool) error {
		if passing {
			x.EachLabel(series, func(name, value string) { visit(strings.Clone(name), strings.Clone(value)) })
		} else {
			x.EachLabel(series, visit)
		}
		return ctx.Err()
	})
}

// Series returns, sorted, the series that match any of the selectors and have
// samples within span. It reads no samples.
func (v *View) Series(ctx context.Context, span layout.Span, selectors [][]*labels.Matcher) ([]labels.Labels, error) {
	var (
		ids   index.Table
		found []labels.Labels
	)
	for _, matchers := range selectors {
		err := v.eachIndex(ctx, span, matchers, func(x *index.Index, series []uint32, _ bool) error {
			size := 0
			for _, i := range series {
				if _, isNew := ids.Number(x.ID(int(i))); isNew {
					found = append(found, x.Labels(int(i)))
					size += selectedBytes + x.Unkept(found[len(found)-1])
				}
			}
			return cmp.Or(ctx.Err(), budget.From(ctx).Hold(size))
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(found, labels.Compare)
	return found, nil
}

// SeriesExemplars is the exemplars of one series, in order of time.
type SeriesExemplars struct {
	Labels    labels.Labels
	Exemplars []sample.Exemplar
}

// Exemplars returns those within span of the series that match any selector.
func (v *View) Exemplars(ctx context.Context, span layout.Span, selectors [][]*labels.Matcher) ([]SeriesExemplars, error) {
	span = span.Intersect(v.snap.Span)
	var (
		ids   index.Table
		found []SeriesExemplars
	)
	add := func(x *index.Index, series uint32, list []sample.Exemplar) (size int) {
		for _, e := range list {
			if span.Contains(e.T) {
				n, isNew := ids.Number(x.ID(int(series)))
				if isNew {
					found = append(found, SeriesExemplars{Labels: x.Labels(int(series))})
					size += selectedBytes + x.Unkept(found[n].Labels)
				}
				found[n].Exemplars, size = append(found[n].Exemplars, e), size+e.Size()
			}
		}
		return size
	}
	for _, matchers := range selectors {
		hits, err := v.hits(ctx, span, matchers)
		if err != nil {
			return nil, err
		}
		err = v.source.Exemplars(ctx, hits, span, func(hit int, series uint32, list []sample.Exemplar) { add(hits[hit].Index, series, list) })
		if err != nil {
			return nil, err
		}
		err = v.eachPart(ctx, matchers, func(p *batch.Part, series []uint32, _ bool) error {
			size := 0
			for _, i := range series {
				size += add(&p.Index, i, p.Exemplars[int(i)])
			}
			return cmp.Or(ctx.Err(), budget.From(ctx).Hold(size))
		})
		if err != nil {
			return nil, err
		}
	}
	for i := range found {
		found[i].Exemplars = sample.NormalizeExemplars(found[i].Exemplars)
	}
	slices.SortFunc(found, func(a, b SeriesExemplars) int { return labels.Compare(a.Labels, b.Labels) })
	return found, nil
}

// Metadata returns the descriptions in the snapshot, sorted.
func (v *View) Metadata(ctx context.Context) ([]sample.Metadata, error) {
	segments, err := v.source.Open(ctx, v.snap.Unit, v.snap.Segments)
	if err != nil {
		return nil, err
	}
	set := sample.MetadataSet{}
	if err := v.source.Metadata(ctx, segments, set); err != nil {
		return nil, err
	}
	err = v.eachBatch(ctx, func(b *batch.Batch, _ bool) error {
		for i := range b.Parts {
			known := len(set)
			if err := set.Read(b.Parts[i].Metadata); err != nil {
				return frame.Damaged(b.Key, err)
			}
			if len(set) > known { // The set shares a copy of the part's text.
				if err := budget.From(ctx).Hold(len(b.Parts[i].Metadata)); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return set.Sorted(), nil
}
