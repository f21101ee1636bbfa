package metrics

import (
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
)

// mergePeriods is the most periods that a merge splits its inputs into. Inputs
// that span more days than that take further merges.
const mergePeriods = 32

// Merge rewrites runs of segments as one run per day. Each run is in key order.
// It streams, holding one series and a few pages of each run at a time.
func (e *Engine) Merge(ctx context.Context, unit layout.Unit, runs [][]catalog.Segment, sink catalog.Sink) error {
	entries := slices.Concat(runs...)
	segments, err := e.source.Open(ctx, unit, entries)
	if err != nil {
		return err
	}
	metadata := sample.MetadataSet{}
	if err := e.source.Metadata(ctx, segments, metadata); err != nil {
		return err
	}
	var inputs []string
	for _, entry := range entries {
		inputs = append(inputs, entry.Name)
	}
	// Pages are about four times larger once decompressed.
	readAhead := int64(min(e.memory/16/len(runs), 4<<20))
	var heads []head
	for _, run := range runs {
		heads, segments = append(heads, head{Scanner: e.source.Scan(segments[:len(run)], readAhead), taken: true}), segments[len(run):]
	}
	out := e.newPeriods(mergePlans(runs), inputs, sink)
	if err := e.mergeSeries(ctx, heads, out); err != nil {
		return err
	}
	return out.close(metadata)
}

// head is a run's current series.
type head struct {
	*segment.Scanner
	// labels is built only when the ID does not settle the order.
	labels labels.Labels
	taken  bool
}

func (h *head) built() labels.Labels {
	if h.labels.IsEmpty() {
		h.labels = h.Labels()
	}
	return h.labels
}

func (e *Engine) mergeSeries(ctx context.Context, heads []head, out *periods) error {
	var (
		decoder   segment.Decoder
		samples   sample.Samples
		exemplars []sample.Exemplar
	)
	for {
		live := heads[:0]
		for _, h := range heads {
			if h.taken {
				more, err := h.Next(ctx)
				if err != nil {
					return err
				} else if !more {
					continue
				}
				h = head{Scanner: h.Scanner}
			}
			live = append(live, h)
		}
		if heads = live; len(heads) == 0 {
			return ctx.Err()
		}
		least := &heads[0]
		for i := range heads {
			if h := &heads[i]; h.ID() != least.ID() && segment.Compare(h.built(), least.built()) < 0 {
				least = h
			}
		}
		samples.Reset()
		exemplars = exemplars[:0]
		for i := range heads {
			if h := &heads[i]; h.ID() == least.ID() {
				if err := h.Append(&decoder, &samples); err != nil {
					return err
				}
				exemplars, h.taken = append(exemplars, h.Exemplars()...), true
			}
		}
		conflicts, err := out.add(least.built(), &samples, exemplars)
		if err != nil {
			return err
		}
		e.conflicts.Add(float64(conflicts))
	}
}

// mergePlans cuts the runs' span into whole days, or equal numbers of them.
func mergePlans(runs [][]catalog.Segment) []segment.Plan {
	all := segment.Plan{Span: layout.Never()}
	for _, run := range runs {
		var series int64
		for _, s := range run {
			all.Span, all.Samples, series = all.Span.Union(s.Events), all.Samples+s.Rows, series+s.Streams
		}
		all.Series = max(all.Series, series)
	}
	first := layout.DayOf(all.Span.Min).Min
	width := ((all.Span.Max-first)/layout.Day/mergePeriods + 1) * layout.Day
	var plans []segment.Plan
	for start := first; start <= all.Span.Max; start += width {
		plan := all
		plan.Span = all.Span.Intersect(layout.Span{Min: start, Max: start + width - 1})
		share := float64(plan.Span.Max-plan.Span.Min+1) / float64(all.Span.Max-all.Span.Min+1)
		plan.Samples = int64(float64(all.Samples) * share)
		plans = append(plans, plan)
	}
	return plans
}
