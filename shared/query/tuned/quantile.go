package tuned

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"
)

// histogramQuantile is histogram_quantile over classic buckets.
func (e *evaluation) histogramQuantile(n *parser.Call, param, in *operand) (*operand, error) {
	q, ok := e.constantOf(param)
	if !ok || !(q >= 0 && q <= 1) {
		return nil, nil
	}
	bounds := make([]float64, len(in.labels))
	for i, series := range in.labels {
		var err error
		if bounds[i], err = strconv.ParseFloat(series.Get(model.BucketLabel), 64); err != nil || math.IsNaN(bounds[i]) {
			return nil, nil //nolint:nilerr // The engine warns of a bad bound.
		}
	}
	by := &signature{names: []string{model.BucketLabel}, except: true}
	groups := by.group(in.labels)
	named, largest := by.labelsOf(in.labels, groups), 0
	for _, members := range groups {
		slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(bounds[a], bounds[b]) })
		largest = max(largest, len(members))
	}
	out := e.loseName(operand{labels: named, cost: largest * (in.cost + 4*e.steps), row: func(w *worker, g int, dst []float64) error {
		members := groups[g]
		counts := w.borrow(len(members) * len(dst))
		defer w.giveBack(counts)
		for m, i := range members {
			if err := in.row(w, i, counts[m*len(dst):][:len(dst)]); err != nil {
				return err
			}
		}
		buckets := make(promql.Buckets, 0, len(members))
		for j := range dst {
			buckets = buckets[:0]
			for m, i := range members {
				if count := counts[m*len(dst)+j]; !isAbsent(count) {
					buckets = append(buckets, promql.Bucket{UpperBound: bounds[i], Count: count})
				}
			}
			if dst[j] = absent(); len(buckets) == 0 {
				continue
			}
			result, forced, _, lowest, highest, most := promql.BucketQuantile(q, buckets)
			if dst[j] = result; forced {
				var name string
				if e.DelayedNameRemoval {
					name = named[g].Get(model.MetricNameLabel)
				}
				e.annotate(annotations.NewHistogramQuantileForcedMonotonicityInfo(
					name, n.Args[1].PositionRange(), e.start+int64(j)*e.step, lowest, highest, most))
			}
		}
		return nil
	}})
	if out == nil {
		return nil, nil
	}
	if err := e.holdScratch(largest); err != nil {
		return nil, err
	}
	return e.keep(out) // So that each hint is given once.
}
