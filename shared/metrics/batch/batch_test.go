package batch_test

import (
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

func example(t testing.TB) inbox.Part {
	var b batch.Builder
	b.Reset(inbox.Terms{Arrival: 1000, Oldest: 10})
	b.Series([]index.Ref{b.Label([]byte("job"), []byte("a")), b.Label([]byte("empty"), nil), b.Label([]byte("__name__"), []byte("up"))})
	b.Float(9, 0, 1)
	b.Float(30, sample.NewStart(20, true), 2)
	b.Histogram(15, 0, &histogram.FloatHistogram{Count: 3, PositiveSpans: []histogram.Span{{Length: 1}}, PositiveBuckets: []float64{3}})
	b.Exemplar(sample.Exemplar{Labels: labels.FromStrings("trace_id", "ab"), T: 40, V: 5})
	b.Metadata(sample.Metadata{Family: "up", Type: "gauge"})
	part, err := b.Finish()
	require.NoError(t, err)
	require.Contains(t, b.Rejection(), "rejected 1 and stored 3")
	return part
}

func TestPartHoldsWhatWasAccepted(t *testing.T) {
	encoded := example(t)
	require.Equal(t, layout.Span{Min: 15, Max: 40}, encoded.Events)
	var p batch.Part
	require.NoError(t, p.Read("key", encoded.Data))
	require.Equal(t, `{__name__="up", job="a"}`, p.Index.Labels(0).String())
	require.Equal(t, []int64{30, 15}, p.Samples.T)
	require.Equal(t, sample.NewStart(20, true), p.Samples.Start(0))
	require.Equal(t, []float64{3}, p.Samples.H[1].PositiveBuckets)
	require.Equal(t, []sample.Exemplar{{Labels: labels.FromStrings("trace_id", "ab"), T: 40, V: 5}}, p.Exemplars[0])

	encoded.Data[0]++
	require.ErrorIs(t, p.Read("key", encoded.Data), fault.Newer)
}

func FuzzRead(f *testing.F) {
	f.Add(example(f).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := batch.Decode("key", [][]byte{data})
		if err != nil {
			require.NotEmpty(t, fault.KindOf(err))
			return
		}
		p := &b.Parts[0]
		for i := range p.Index.Len() {
			s := p.Samples.Slice(p.Range(i))
			s.Normalize()
			require.IsIncreasing(t, s.T)
		}
	})
}
