package metrics

import (
	"cmp"
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
)

// mergePeriods is the most periods that a merge splits its inputs into. Inputs
// that span more days than that take further merges.
const mergePeriods = 32

// openingRuns is how many runs a merge starts to read at once.
const openingRuns = 8

// maxReadAhead is the most that a merge holds of one run's pages. More would save
// few requests.
const maxReadAhead = 16 << 20

// Merge rewrites runs of segments as one run per day. Each run is in key order.
// It streams, holding a few pages and a piece of one series for each run.
func (e *Engine) Merge(ctx context.Context, unit layout.Unit, runs [][]catalog.Segment, sink catalog.Sink) error {
	var inputs []string
	for _, entry := range slices.Concat(runs...) {
		inputs = append(inputs, entry.Name)
	}
	heads := make([]*head, len(runs))
	err := e.source.Host.Each(len(runs), openingRuns, func(_, i int) error {
		heads[i] = &head{Scanner: e.source.Scan(unit, runs[i], min(e.memory/4/len(runs), maxReadAhead))}
		return heads[i].advance(ctx)
	})
	if err != nil {
		return err
	}
	out := e.newPeriods(mergePlans(runs), inputs, sink)
	if err := e.mergeSeries(ctx, slices.Clone(heads), out); err != nil {
		return err
	}
	if err := mergeMetadata(ctx, heads, out); err != nil {
		return err
	}
	return out.close()
}

// head is where a merge stands in a run.
type head struct {
	*segment.Scanner
	ended bool
	id    index.ID
	// labels is built only when the ID does not settle the order.
	labels labels.Labels
	// passed is before all that the run has left of the current series.
	passed position
	// described is the current description, once the series have ended.
	described sample.Sighting
}

func (h *head) advance(ctx context.Context) error {
	more, err := h.Next(ctx)
	if h.ended = !more; more && err == nil {
		h.id, h.labels, h.passed = h.ID(), labels.EmptyLabels(), position{t: h.Earliest() - 1}
	}
	return err
}

func (h *head) built() labels.Labels {
	if h.labels.IsEmpty() {
		h.labels = h.Labels()
	}
	return h.labels
}

func (h *head) hasEnded() bool { return h.ended }

func (e *Engine) mergeSeries(ctx context.Context, heads []*head, out *periods) error {
	merger := seriesMerger{out: out}
	defer func() { e.conflicts.Add(float64(merger.conflicts)) }()
	var same []*head
	for {
		if heads = slices.DeleteFunc(heads, (*head).hasEnded); len(heads) == 0 {
			return ctx.Err()
		}
		least := heads[0]
		for _, h := range heads {
			if h.id != least.id && segment.Compare(h.built(), least.built()) < 0 {
				least = h
			}
		}
		same = same[:0]
		for _, h := range heads {
			if h.id == least.id {
				same = append(same, h)
			}
		}
		if err := merger.merge(ctx, least.built(), same); err != nil {
			return err
		}
	}
}

func mergeMetadata(ctx context.Context, heads []*head, out *periods) error {
	var least sample.Sighting
	for first := true; ; first = false {
		for _, h := range heads {
			if first || h.described.Metadata == least.Metadata {
				next, more, err := h.NextMetadata(ctx)
				if h.described, h.ended = next, !more; err != nil {
					return err
				}
			}
		}
		if heads = slices.DeleteFunc(heads, (*head).hasEnded); len(heads) == 0 {
			return ctx.Err()
		}
		least = slices.MinFunc(heads, func(a, b *head) int {
			return cmp.Or(a.described.Compare(b.described.Metadata), cmp.Compare(b.described.Seen, a.described.Seen))
		}).described
		if err := out.describe(least); err != nil {
			return err
		}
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
