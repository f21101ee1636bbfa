package otlp

import (
	"fmt"
	"math"
	"strconv"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// defaultZeroThreshold is what Prometheus gives a point that sets none.
const defaultZeroThreshold = 1e-128

func (t *Translator) name(f family, suffix string) label {
	return t.intern(model.MetricNameLabel, f.name+suffix)
}

// bound returns a label whose value is a number, spelt as Prometheus's OTLP
// receiver spells it.
func (t *Translator) bound(name string, v float64) label {
	t.text = strconv.AppendFloat(append(t.text[:0], name...), v, 'f', -1, 64)
	return label{name: name, ref: t.b.Label(t.text[:len(name)], t.text[len(name):])}
}

func (t *Translator) numbers(f family, points pmetric.NumberDataPointSlice) {
	name := t.name(f, "")
	for _, p := range points.All() {
		addPoint(t, f, p, "", func(at moment) string {
			v := p.DoubleValue()
			if p.ValueType() == pmetric.NumberDataPointValueTypeInt {
				v = float64(p.IntValue())
			} else if p.ValueType() == pmetric.NumberDataPointValueTypeEmpty && !at.stale {
				return "has neither asDouble nor asInt"
			}
			t.float(at, v, name)
			t.exemplars(p.Exemplars(), at, nil)
			return ""
		})
	}
}

func (t *Translator) summaries(f family, points pmetric.SummaryDataPointSlice) {
	name, sum, count := t.name(f, ""), t.name(f, "_sum"), t.name(f, "_count")
	for _, p := range points.All() {
		addPoint(t, f, p, model.QuantileLabel, func(at moment) string {
			t.float(at, p.Sum(), sum)
			t.float(at, float64(p.Count()), count)
			for _, q := range p.QuantileValues().All() {
				if t.b.Err() == nil {
					t.float(at, q.Value(), name, t.bound(model.QuantileLabel, q.Quantile()))
				}
			}
			return ""
		})
	}
}

func (t *Translator) histograms(f family, points pmetric.HistogramDataPointSlice) {
	bucket, sum, count := t.name(f, "_bucket"), t.name(f, "_sum"), t.name(f, "_count")
	for _, p := range points.All() {
		addPoint(t, f, p, model.BucketLabel, func(at moment) string {
			bounds, counts := p.ExplicitBounds(), p.BucketCounts()
			if n := counts.Len(); n != bounds.Len()+1 && n != 0 || bounds.Len() > sample.MaxBuckets {
				return fmt.Sprintf("has %d bucket counts for %d bounds; it needs one count more, and at most %d bounds", n, bounds.Len(), sample.MaxBuckets)
			}
			if p.HasSum() || at.stale {
				t.float(at, p.Sum(), sum)
			}
			t.float(at, float64(p.Count()), count)
			var below uint64
			lower := math.NaN()
			for i := 0; i < bounds.Len() && t.b.Err() == nil && (counts.Len() > 0 || at.stale) && !math.IsInf(bounds.At(i), 1); i++ {
				if counts.Len() > 0 {
					below += counts.At(i)
				}
				t.float(at, float64(below), bucket, t.bound(model.BucketLabel, bounds.At(i)))
				t.exemplars(p.Exemplars(), at, func(v float64) bool { return !(v <= lower) && v <= bounds.At(i) })
				lower = bounds.At(i)
			}
			t.float(at, float64(p.Count()), bucket, t.bound(model.BucketLabel, math.Inf(1)))
			t.exemplars(p.Exemplars(), at, func(v float64) bool { return !(v <= lower) })
			return ""
		})
	}
}

func (t *Translator) exponentials(f family, points pmetric.ExponentialHistogramDataPointSlice) {
	name := t.name(f, "")
	for _, p := range points.All() {
		addPoint(t, f, p, "", func(at moment) string {
			if n := p.Positive().BucketCounts().Len() + p.Negative().BucketCounts().Len(); n > sample.MaxBuckets {
				return fmt.Sprintf("has %d buckets and the limit is %d", n, sample.MaxBuckets)
			}
			h := &histogram.FloatHistogram{
				Schema: p.Scale(), Count: float64(p.Count()), Sum: p.Sum(),
				ZeroCount: float64(p.ZeroCount()), ZeroThreshold: max(p.ZeroThreshold(), defaultZeroThreshold),
			}
			h.PositiveSpans, h.PositiveBuckets = side(p.Positive())
			h.NegativeSpans, h.NegativeBuckets = side(p.Negative())
			if at.stale {
				h.Sum = math.Float64frombits(value.StaleNaN)
			}
			if t.series(name); f.delta && !at.stale && t.b.Collides(at.t, at.origin) {
				return "has the labels and the millisecond of another delta histogram; merge them before sending"
			}
			t.b.Histogram(at.t, at.start, h)
			t.exemplars(p.Exemplars(), at, nil)
			return ""
		})
	}
}

// side converts buckets. OTLP numbers a bucket by its lower bound, and Prometheus
// by its upper.
func side(b pmetric.ExponentialHistogramDataPointBuckets) ([]histogram.Span, []float64) {
	n := b.BucketCounts().Len()
	if n == 0 {
		return nil, nil
	}
	counts := make([]float64, n)
	for i, count := range b.BucketCounts().All() {
		counts[i] = float64(count)
	}
	return []histogram.Span{{Offset: b.Offset() + 1, Length: uint32(n)}}, counts
}

// maxExemplars bounds those of one point. SDKs keep one for each bucket or core.
const maxExemplars = 1 << 10

// exemplars adds to the current series those whose value belongs, or with nil all.
func (t *Translator) exemplars(list pmetric.ExemplarSlice, at moment, belongs func(float64) bool) {
	for i, e := range list.All() {
		if i == maxExemplars {
			t.b.RejectSample(fmt.Sprintf("a point has more than %d exemplars", maxExemplars))
			return
		}
		out := sample.Exemplar{T: millis(e.Timestamp()), V: e.DoubleValue()}
		if e.ValueType() == pmetric.ExemplarValueTypeInt {
			out.V = float64(e.IntValue())
		}
		if belongs != nil && !belongs(out.V) {
			continue
		}
		if e.Timestamp() == 0 {
			out.T = at.t
		}
		t.scratch.Reset()
		ids := map[string]string{"trace_id": e.TraceID().String(), "span_id": e.SpanID().String()}
		size := 0
		for _, a := range t.translate(e.FilteredAttributes(), "", func(name, _ string) string { return name }) {
			if size += len(a.name) + len(a.value); ids[a.name] == "" {
				t.scratch.Add(a.name, a.value)
			}
		}
		if size > batch.MaxLabelBytes {
			t.b.RejectSample(batch.ExemplarRule)
			continue
		}
		for name, id := range ids {
			if id != "" {
				t.scratch.Add(name, id)
			}
		}
		t.scratch.Sort()
		out.Labels = t.scratch.Labels()
		t.b.Exemplar(out)
	}
}
