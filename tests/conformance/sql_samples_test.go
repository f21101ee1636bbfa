package conformance

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/tests/workload"
)

func TestSamplesHaveNoStaleMarkersAndHistogramsAreNull(t *testing.T) {
	s := start(t)
	s.floats("m", 1, math.Float64frombits(value.StaleNaN), math.NaN(), math.Inf(-1), 0)
	s.floats("stale", math.Float64frombits(value.StaleNaN))
	s.ok(s.Write(workload.Snappy(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{{Labels: workload.Labels("h", "a", "b"), Histograms: []prompb.Histogram{
		prompb.FromIntHistogram(ms(0), &histogram.Histogram{Count: 1, Sum: 1, ZeroCount: 1}),
		prompb.FromIntHistogram(ms(sec), &histogram.Histogram{Sum: math.Float64frombits(value.StaleNaN)}),
	}}}})))
	s.atEveryStage(func(t *testing.T) {
		require.Equal(t, `["h",{"a":"b"},0,null] ["m",{},0,1.0] ["m",{},20,"NaN"] ["m",{},30,"-Infinity"] ["m",{},40,0.0]`,
			s.sqlAnswer("SELECT name, labels, second(ts), value FROM samples ORDER BY name, ts").rows())
	})
}

func TestSamplesLargerThanMemoryAreAllRead(t *testing.T) {
	// Values without a pattern take 8 bytes each, so these are 19 MB, and a statement has 16.
	const series, hours, perHour = 40, 8, 7200
	s := start(t)
	for hour := range hours {
		var request prompb.WriteRequest
		for i := range series {
			samples := make([]prompb.Sample, perHour)
			for j := range samples {
				at := ms(time.Duration(hour)*time.Hour + time.Duration(j)*time.Hour/perHour)
				samples[j] = prompb.Sample{Timestamp: at, Value: math.Sin(float64(at) + float64(i)/series)}
			}
			request.Timeseries = append(request.Timeseries, prompb.TimeSeries{Labels: workload.Labels("m", "i", fmt.Sprint(i)), Samples: samples})
		}
		s.ok(s.Write(workload.Snappy(&request)))
		require.NoError(t, s.Admin("fold"))
	}
	s.adjust = append(s.adjust, sqlMemory(64<<20, 0))
	s.restart()
	n := hours * perHour
	require.Equal(t, fmt.Sprintf("[%d,%d,true]", series*n, series*500*n*(n-1)/2), s.sqlAnswer(
		"SELECT count(*), sum(epoch_ms(ts) - $1), max(abs(value - sin(epoch_ms(ts) + labels['i']::INT / $2))) < 1e-6 FROM samples", ms(0), series).rows())
	s.sqlAwaitIdle()
}
