package metrics_test

import (
	"flag"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
)

var update = flag.Bool("update", false, "write the golden objects again, after a change of format")

const noon = 1_767_268_800_000

// goldenPart returns a request that uses every feature of the formats, and what it
// holds. regular is the length of a series that can take a segment to several
// windows and pieces.
func goldenPart(t *testing.T, regular int) ([]byte, contents) {
	var b batch.Builder
	b.Reset(inbox.Terms{Arrival: noon, Oldest: layout.MinTime})
	want := newContents()
	add := func(series labels.Labels, s sample.Samples, exemplars ...sample.Exemplar) {
		var refs []index.Ref
		series.Range(func(l labels.Label) { refs = append(refs, b.Label([]byte(l.Name), []byte(l.Value))) })
		b.Series(refs)
		for i, at := range s.T {
			if h := s.Histogram(i); h != nil {
				b.Histogram(at, s.Start(i), h)
			} else {
				b.Float(at, s.Start(i), s.V[i])
			}
		}
		for _, e := range exemplars {
			b.Exemplar(e)
		}
		want.add(series, s, exemplars)
	}
	floats := func(start sample.Start, values ...float64) (s sample.Samples) {
		for i, v := range values {
			s.Append(noon+int64(i*15_000+i%3), start, v, nil)
		}
		return s
	}
	exemplar := sample.Exemplar{Labels: labels.FromStrings("span_id", "0f", "trace_id", "ab"), T: noon + 7, V: 0.25}
	add(named("decimals", 0), floats(0, 0.1, 0.2, 0.30000000000000004, 12.5, 12.5, 12.5, 12.5, 12.5, -7))
	add(named("decimals", 1), floats(sample.NewStart(noon-1000, false), 4096, 8192, 16384, 1<<40, 0, 4096, 4096, 4096, 4096), exemplar)
	add(labels.FromStrings("__name__", "größe.total", "höhe", "☃"), floats(sample.NewStart(noon-5, true), 1, 2))
	add(named("special", 0), floats(0, math.Pi, math.NaN(), math.Float64frombits(value.StaleNaN), math.Inf(-1), math.Copysign(0, -1), 5e-324))
	add(named("only_exemplars", 0), sample.Samples{}, exemplar)
	mixed := floats(0, 3)
	mixed.Append(noon+10, 0, 0, &histogram.FloatHistogram{
		Schema: 3, Count: 10, Sum: -1.5, ZeroThreshold: 0.001, ZeroCount: 1, NegativeSpans: []histogram.Span{{Offset: -2, Length: 1}}, NegativeBuckets: []float64{4},
		PositiveSpans: []histogram.Span{{Length: 1}, {Offset: 3, Length: 1}}, PositiveBuckets: []float64{2, 3},
	})
	mixed.Append(noon+20, 0, 0, &histogram.FloatHistogram{
		CounterResetHint: histogram.GaugeType, Schema: histogram.CustomBucketsSchema, Count: 2.5, Sum: 9, CustomValues: []float64{0.5, 10},
		PositiveSpans: []histogram.Span{{Offset: 1, Length: 2}}, PositiveBuckets: []float64{2, 0.5},
	})
	add(named("histograms", 0), mixed)
	add(named("regular", 0), floats(0, slices.Repeat([]float64{1}, 3)...))
	var long sample.Samples
	for i := range regular {
		long.Append(noon+int64(i)*100, 0, float64(i), nil)
	}
	add(named("regular", 1), long)
	for _, m := range []sample.Metadata{{Family: "decimals", Type: "counter", Unit: "seconds", Help: "Some help."}, {Family: "special", Type: "gauge"}} {
		b.Metadata(m)
		want.metadata.Add(m, noon)
	}
	part, err := b.Finish()
	require.NoError(t, err)
	require.Empty(t, b.Rejection())
	return part.Data, want
}

func golden(t *testing.T, name string, current func() []byte) []byte {
	if *update {
		require.NoError(t, os.WriteFile("testdata/"+name, current(), 0o644))
	}
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

func TestGoldenPart(t *testing.T) {
	current, want := goldenPart(t, 2)
	parts := [][]byte{golden(t, "part.bin", func() []byte { return current })}
	require.NoError(t, newBench(t, 1<<20).CheckBatch("key", parts))
	decoded, err := batch.Decode("key", parts)
	require.NoError(t, err)
	want.requireIn(t, metrics.NewView(segment.Source{}, &metrics.Snapshot{Span: layout.Always(), Batches: []*batch.Batch{decoded}}))
}

func TestGoldenSegment(t *testing.T) {
	part, want := goldenPart(t, 12_000)
	b := newBench(t, 64<<20)
	data := golden(t, "segment.bin", func() (folded []byte) {
		batches := slices.Values([]*inbox.Batch{{Entry: inbox.Entry{Key: "inbox/some-batch"}, Parts: [][]byte{part}}})
		require.NoError(t, b.Fold(t.Context(), batches, func(_ int, data []byte, _ catalog.Segment) error {
			folded = data
			return nil
		}))
		return folded
	})
	entry, inputs, err := b.Check("key", data)
	require.NoError(t, err)
	require.Equal(t, []string{"some-batch"}, inputs)
	require.Equal(t, catalog.Segment{
		Size: int64(len(data)), Format: 1, Footer: entry.Footer, Events: layout.Span{Min: noon, Max: noon + 1_199_900},
		FirstKey: "decimals", LastKey: "special", Rows: 12_032, Streams: 8,
	}, entry)
	want.requireIn(t, b.view(b.put(data, entry)))
}
