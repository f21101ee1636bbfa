package otlp

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// infoPeriod is how often a resource gets a sample of target_info while it has
// points: half of PromQL's lookback.
const infoPeriod = 150_000

// Translator turns OTLP metrics into series, named as Prometheus names them. The
// zero value is ready, for one goroutine. It keeps translated names between
// requests.
type Translator struct {
	labelNames  map[string]string
	metricNames map[otlptranslator.Metric]translatedName

	b         *batch.Builder
	rejected  int
	untimed   pcommon.Timestamp
	described map[sample.Metadata]bool
	// scope is the labels of the current resource and scope, and point adds those
	// of the current point.
	scope, point []label
	// seen holds the resource's earliest point in each infoPeriod.
	seen map[int64]int64

	attributes []attribute
	refs       []index.Ref
	text       []byte
	scratch    labels.ScratchBuilder
}

type translatedName struct{ name, unit string }

// Decode adds an ExportMetricsServiceRequest to a batch, and returns how many of
// its points were rejected.
func (t *Translator) Decode(format string, body []byte, b *batch.Builder) (rejected int, err error) {
	t.b, t.rejected, t.described, t.seen = b, 0, map[sample.Metadata]bool{}, map[int64]int64{}
	defer func() { *t = Translator{labelNames: t.labelNames, metricNames: t.metricNames} }()
	err = eachMetrics(format, body, t.resources)
	return t.rejected, err
}

func (t *Translator) resources(md pmetric.Metrics) error {
	for _, rm := range md.ResourceMetrics().All() {
		identity, others := t.identify(rm.Resource().Attributes())
		for _, sm := range rm.ScopeMetrics().All() {
			t.scope = t.fixedLabels(identity, "otel_scope_name", sm.Scope().Name(), "otel_scope_version", sm.Scope().Version())
			t.scope = t.withAttributes(nil, t.scope, sm.Scope().Attributes(), "otel_scope_", "")
			for _, m := range sm.Metrics().All() {
				t.metric(m)
			}
			if err := t.b.Err(); err != nil {
				return err
			}
		}
		t.targetInfo(identity, others)
	}
	return t.b.Err()
}

// targetInfo records a resource's attributes, for joining by job and instance.
func (t *Translator) targetInfo(identity []label, others pcommon.Map) {
	if others.Len() > 0 && len(t.seen) > 0 {
		t.point = t.withAttributes(t.point, identity, others, "", "")
		t.series(t.intern(model.MetricNameLabel, "target_info"))
		for _, at := range slices.Sorted(maps.Values(t.seen)) {
			t.b.Float(at, 0, 1)
		}
		t.describe(sample.Metadata{Family: "target_info", Type: string(model.MetricTypeGauge), Help: "Target metadata"})
	}
	clear(t.seen)
}

func (t *Translator) describe(m sample.Metadata) {
	if !t.described[m] {
		t.described[m] = true
		t.b.Metadata(m)
	}
}

// family is the metric whose points are being added.
type family struct {
	name  string
	delta bool
	// problem is why all its points are rejected.
	problem string
}

func (t *Translator) metric(m pmetric.Metric) {
	key := otlptranslator.Metric{Name: m.Name(), Unit: m.Unit()}
	kind, temporality := model.MetricTypeGauge, pmetric.AggregationTemporalityCumulative
	var add func(family)
	switch m.Type() {
	case pmetric.MetricTypeGauge:
		key.Type, add = otlptranslator.MetricTypeGauge, func(f family) { t.numbers(f, m.Gauge().DataPoints()) }
	case pmetric.MetricTypeSum:
		key.Type, add = otlptranslator.MetricTypeNonMonotonicCounter, func(f family) { t.numbers(f, m.Sum().DataPoints()) }
		if temporality = m.Sum().AggregationTemporality(); m.Sum().IsMonotonic() {
			key.Type, kind = otlptranslator.MetricTypeMonotonicCounter, model.MetricTypeCounter
		}
	case pmetric.MetricTypeHistogram:
		key.Type, add = otlptranslator.MetricTypeHistogram, func(f family) { t.histograms(f, m.Histogram().DataPoints()) }
		kind, temporality = model.MetricTypeHistogram, m.Histogram().AggregationTemporality()
	case pmetric.MetricTypeExponentialHistogram:
		key.Type, add = otlptranslator.MetricTypeExponentialHistogram, func(f family) { t.exponentials(f, m.ExponentialHistogram().DataPoints()) }
		kind, temporality = model.MetricTypeHistogram, m.ExponentialHistogram().AggregationTemporality()
	case pmetric.MetricTypeSummary:
		key.Type, add = otlptranslator.MetricTypeSummary, func(f family) { t.summaries(f, m.Summary().DataPoints()) }
		kind = model.MetricTypeSummary
	default:
		return // It has no points.
	}
	names := t.metricName(key)
	f := family{name: names.name, delta: temporality == pmetric.AggregationTemporalityDelta}
	if names.name == "" {
		f.problem = fmt.Sprintf("metric name %.80q must have a letter or a digit", key.Name)
	} else if !f.delta && temporality != pmetric.AggregationTemporalityCumulative {
		f.problem = fmt.Sprintf("metric %.80q must have an aggregationTemporality: 1 for delta or 2 for cumulative", key.Name)
	}
	before := t.b.Floats + t.b.Histograms
	if add(f); t.b.Floats+t.b.Histograms > before {
		t.describe(sample.Metadata{Family: names.name, Type: string(kind), Unit: names.unit, Help: m.Description()})
	}
}

// metricName returns an empty name if the metric can have none.
func (t *Translator) metricName(key otlptranslator.Metric) translatedName {
	names, ok := t.metricNames[key]
	if !ok {
		namer := otlptranslator.MetricNamer{WithMetricSuffixes: true}
		if name, err := namer.Build(key); err == nil && key.Name != "" {
			names = translatedName{name, new(otlptranslator.UnitNamer).Build(key.Unit)}
		}
		remember(&t.metricNames, key, names, len(key.Name)+len(key.Unit))
	}
	return names
}

// dataPoint is what the kinds of point have in common.
type dataPoint interface {
	Attributes() pcommon.Map
	Timestamp() pcommon.Timestamp
	StartTimestamp() pcommon.Timestamp
	Flags() pmetric.DataPointFlags
}

// moment is when a point's samples are.
type moment struct {
	t     int64
	start sample.Start
	// stale is whether the point says only that the series has ended.
	stale bool
	// origin tells a delta point from others that come to the same series and time.
	origin uint64
}

func millis(t pcommon.Timestamp) int64 { return int64(t / 1e6) }

// addPoint calls add with t.point set, and counts the point as rejected if none of
// its samples is accepted. own is the label that add will add.
func addPoint[P dataPoint](t *Translator, f family, p P, own string, add func(moment) (problem string)) {
	if t.b.Err() != nil {
		return
	}
	at := moment{t: millis(p.Timestamp()), start: sample.NewStart(millis(p.StartTimestamp()), f.delta), stale: p.Flags().NoRecordedValue()}
	if p.Timestamp() == 0 {
		at.t = t.b.Arrival()
	}
	before, problem := t.b.Floats+t.b.Histograms, f.problem
	if problem == "" && len(t.scope)+p.Attributes().Len() > batch.MaxLabels {
		problem = fmt.Sprintf("a point of %.80s has more than %d labels", f.name, batch.MaxLabels)
	}
	if problem == "" {
		if f.delta {
			at.origin = t.origin(p.Timestamp(), p.Attributes())
		}
		t.point = t.withAttributes(t.point, t.scope, p.Attributes(), "", own)
		if problem = add(at); problem != "" {
			problem = fmt.Sprintf("a point of %.80s %s", f.name, problem)
		}
	}
	if problem != "" {
		t.b.Reject(1, func() string { return problem })
	}
	if t.b.Floats+t.b.Histograms == before {
		t.rejected++
	} else if earliest, ok := t.seen[at.t/infoPeriod]; !ok || at.t < earliest {
		t.seen[at.t/infoPeriod] = at.t
	}
}

// origin is equal only for a point and its repeats. A point with no time has none.
func (t *Translator) origin(at pcommon.Timestamp, attributes pcommon.Map) uint64 {
	if at == 0 {
		t.untimed++
		at = t.untimed
	}
	t.text = binary.LittleEndian.AppendUint64(t.text[:0], uint64(at))
	for key, v := range attributes.All() {
		t.text = append(frame.AppendBytes(t.text, key), byte(v.Type()))
	}
	return xxh3.Hash(t.text)
}

// float adds one sample of the current point, in a series of its own.
func (t *Translator) float(at moment, v float64, more ...label) {
	switch t.series(more...); {
	case at.stale:
		t.b.Float(at.t, at.start, math.Float64frombits(value.StaleNaN))
	case at.start.Delta():
		t.b.Delta(at.t, at.start, v, at.origin)
	default:
		t.b.Float(at.t, at.start, v)
	}
}
