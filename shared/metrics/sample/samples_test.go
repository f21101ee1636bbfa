package sample_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/metrics/sample"
)

// Of samples at one time the greatest wins, in any order and any grouping.
func TestOneOrderDecidesConflicts(t *testing.T) {
	var ascending sample.Samples
	for _, v := range []float64{math.Float64frombits(value.StaleNaN), math.Inf(-1), -2, -1, math.Copysign(0, -1), 0, 1, 9, math.Inf(1), math.NaN()} {
		ascending.Append(5, 0, v, nil)
	}
	ascending.Append(5, sample.NewStart(2, false), math.NaN(), nil)
	for _, h := range []*histogram.FloatHistogram{{Count: 1}, {Count: 1, Schema: 1}, {Count: 2}} {
		ascending.Append(5, 0, 0, h)
	}
	r := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var all, some sample.Samples
		greatest := 0
		for range 1 + r.IntN(6) {
			i := r.IntN(len(ascending.T))
			greatest = max(greatest, i)
			if some.AppendFrom(&ascending, i); r.IntN(2) == 0 {
				some.Normalize()
			}
			all.AppendFrom(&ascending, i)
		}
		for _, s := range []*sample.Samples{&all, &some} {
			s.Normalize()
			require.Len(t, s.T, 1)
			require.Equal(t, math.Float64bits(ascending.V[greatest]), math.Float64bits(s.V[0]))
			require.Equal(t, ascending.Start(greatest), s.Start(0))
			require.Same(t, ascending.Histogram(greatest), s.Histogram(0))
		}
	}
}

func TestRepeatsAreNoConflicts(t *testing.T) {
	s := sample.Samples{T: []int64{30, 0, 0, 0, 30}, V: []float64{3, 1, 9, 9, 3}}
	require.Equal(t, 1, s.Normalize())
	require.Equal(t, sample.Samples{T: []int64{0, 30}, V: []float64{9, 3}}, s)
}

func FuzzMetadata(f *testing.F) {
	f.Add(sample.AppendMetadata(nil, sample.Metadata{Family: "up", Type: "gauge", Help: "Whether it is."}, 5))
	f.Fuzz(func(t *testing.T, data []byte) {
		set, again := sample.MetadataSet{}, sample.MetadataSet{}
		if set.Read(data) != nil {
			return
		}
		for m, seen := range set {
			require.NoError(t, again.Read(sample.AppendMetadata(nil, m, seen)))
		}
		require.Equal(t, set, again)
	})
}
