package conformance

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/prometheus/prometheus/promql"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/tests/workload"
)

// These are inputs on which other databases have given wrong answers.

const sec = time.Second

// floats writes samples of one series, 10 s apart from base.
func (s *silt) floats(metric string, values ...float64) {
	s.t.Helper()
	samples := make([]prompb.Sample, len(values))
	for i, v := range values {
		samples[i] = prompb.Sample{Timestamp: ms(time.Duration(i) * 10 * sec), Value: v}
	}
	s.ok(s.Write(workload.Write(workload.Labels(metric), samples...)))
}

// raw returns one series as it is stored, without going through JSON.
func (s *silt) raw(expr string) promql.Series {
	s.t.Helper()
	at := base.Add(10 * time.Hour)
	result, err := s.Queries.Query(context.Background(), prom.Request{Unit: s.Unit, Query: expr + "[11h]", Start: at, End: at})
	require.NoError(s.t, err)
	require.Len(s.t, result.Value, 1)
	return result.Value.(promql.Matrix)[0]
}

func TestStaleMarkerIsNoOrdinaryNaN(t *testing.T) {
	s := start(t)
	s.floats("m", 1, math.Float64frombits(value.StaleNaN), math.NaN())
	s.atEveryStage(func(t *testing.T) {
		values := s.at(25*sec, "m[1m]").Values()
		require.Len(t, values, 2)
		require.True(t, values[0] == 1 && math.IsNaN(values[1]))
		require.Empty(t, s.at(10*sec, "m").Values())
		require.True(t, math.IsNaN(s.at(20*sec, "m").Values()[0]))
	})
}

func TestZeroThatProtobufOmits(t *testing.T) {
	s := start(t)
	s.floats("m", 5, 0, 7)
	s.atEveryStage(func(t *testing.T) { require.Equal(t, []float64{5, 0, 7}, s.at(25*sec, "m[1m]").Values()) })
}

func TestEveryFloatReadsBackBitForBit(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	values := []float64{
		workload.NegativeZero, 0.1 + 0.2, 1<<53 + 2, math.MaxFloat64, math.SmallestNonzeroFloat64, math.Inf(-1),
		math.Float64frombits(0x7ff0000000000001), math.Float64frombits(0xfff8000000001234), 123456789.123456789,
	}
	for range 1000 {
		values = append(values, math.Float64frombits(r.Uint64()), float64(r.IntN(1e6))/100, float64(r.IntN(1e6))*0.001)
	}
	s := start(t)
	s.floats("m", values...)
	values[0] = math.Copysign(0, -1)
	s.atEveryStage(func(t *testing.T) {
		points := s.raw("m").Floats
		require.Len(t, points, len(values))
		for i, p := range points {
			require.Equal(t, math.Float64bits(values[i]), math.Float64bits(p.F), i)
		}
	})
}

func TestHistogramWithCustomBuckets(t *testing.T) {
	s := start(t)
	s.ok(s.writeV2(workload.Snappy(&writev2.Request{Symbols: []string{"", "__name__", "h"}, Timeseries: []writev2.TimeSeries{{
		LabelsRefs: []uint32{1, 2},
		Histograms: []writev2.Histogram{writev2.FromIntHistogram(0, ms(0), &histogram.Histogram{
			Schema: -53, CustomValues: []float64{0.1, 1}, Count: 6, Sum: 4, PositiveSpans: []histogram.Span{{Length: 3}}, PositiveBuckets: []int64{2, 1, -2},
		})},
	}}})))
	s.atEveryStage(func(t *testing.T) {
		require.InDeltaSlice(t, []float64{0.4}, s.at(0, "histogram_quantile(0.5, h)").Values(), 1e-15)
	})
}

func TestHistogramsWithDifferentSpansAndEmptyBuckets(t *testing.T) {
	sent := []*histogram.Histogram{
		{Count: 3, Sum: 1, PositiveSpans: []histogram.Span{{Offset: 0, Length: 3}}, PositiveBuckets: []int64{1, -1, 2}},
		{Count: 9, Sum: 2, PositiveSpans: []histogram.Span{{Offset: -2, Length: 1}, {Offset: 1, Length: 0}, {Offset: 0, Length: 3}}, PositiveBuckets: []int64{0, 4, -4, 5}},
		{Count: 7, Sum: 3, ZeroCount: 1, ZeroThreshold: 0.01, NegativeSpans: []histogram.Span{{Offset: 5, Length: 2}}, NegativeBuckets: []int64{6, -6}},
	}
	series := prompb.TimeSeries{Labels: workload.Labels("h")}
	for i, h := range sent {
		series.Histograms = append(series.Histograms, prompb.FromIntHistogram(ms(time.Duration(i)*sec), h))
	}
	s := start(t)
	s.ok(s.Write(workload.Snappy(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{series}})))
	s.atEveryStage(func(t *testing.T) {
		points := s.raw("h").Histograms
		require.Len(t, points, len(sent))
		for i, p := range points {
			require.NoError(t, p.H.Validate())
			require.True(t, p.H.Equals(sent[i].ToFloat(nil)), "got %v, want %v", p.H, sent[i])
		}
	})
}

func TestUnorderedAndConflictingSamples(t *testing.T) {
	samples := []prompb.Sample{{Timestamp: ms(30 * sec), Value: 3}, {Timestamp: ms(0), Value: 1}, {Timestamp: ms(0), Value: 1}, {Timestamp: ms(0), Value: 9}}
	for name, send := range map[string]func(*silt){
		"in one request": func(s *silt) { s.ok(s.Write(workload.Write(workload.Labels("m"), samples...))) },
		"backwards, with folds between": func(s *silt) {
			for i := range samples {
				require.NoError(s.t, s.Admin("fold"))
				s.ok(s.Write(workload.Write(workload.Labels("m"), samples[len(samples)-1-i])))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			send(s)
			require.NoError(t, s.Admin("compact?full=true"))
			require.Contains(t, s.get("/metrics"), "silt_sample_conflicts_total 2\n")
			send(s)
			s.atEveryStage(func(t *testing.T) { require.Equal(t, []float64{9, 3}, s.at(30*sec, "m[1m]").Values()) })
		})
	}
}

func TestLateDataInCompactedPeriods(t *testing.T) {
	s := start(t)
	write := func(v float64, shift time.Duration) {
		for _, age := range []time.Duration{3 * time.Hour, 7 * 24 * time.Hour} {
			s.ok(s.Write(workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: ms(shift - age), Value: v})))
		}
	}
	write(1, 0)
	require.NoError(t, s.Admin("compact?full=true"))
	require.Equal(t, []float64{2}, s.at(0, "sum_over_time(m[8d])").Values())
	write(10, -sec)
	s.atEveryStage(func(t *testing.T) { require.Equal(t, []float64{22}, s.at(0, "sum_over_time(m[8d])").Values()) })
}
