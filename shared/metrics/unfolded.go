package metrics

import (
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
)

// eachBatch calls visit with each unfolded batch. One that is passing was decoded
// for this call alone, and what visit keeps of it must be copied and charged.
func (v *View) eachBatch(ctx context.Context, visit func(b *batch.Batch, passing bool) error) error {
	for _, b := range v.snap.Batches {
		if err := visit(b, false); err != nil {
			return err
		}
	}
	return v.snap.EachSealed(ctx, func(b *batch.Batch) error { return visit(b, true) })
}

// eachPart calls visit with the matching series of each unfolded request.
func (v *View) eachPart(ctx context.Context, matchers []*labels.Matcher, visit func(p *batch.Part, series []uint32, passing bool) error) error {
	var series []uint32
	return v.eachBatch(ctx, func(b *batch.Batch, passing bool) error {
		for i := range b.Parts {
			if series = b.Parts[i].Index.Match(series[:0], matchers); len(series) > 0 {
				if err := visit(&b.Parts[i], series, passing); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// active filters series, in place, to those with a sample within span.
func active(p *batch.Part, series []uint32, span layout.Span) []uint32 {
	return slices.DeleteFunc(series, func(i uint32) bool {
		from, to := p.Range(int(i))
		return !slices.ContainsFunc(p.Samples.T[from:to], span.Contains)
	})
}
