package remotewrite_test

import (
	"fmt"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/siltdb/silt/shared/api/remotewrite"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
)

// decode returns the samples of a request, as the inbox gives them back.
func decode(t require.TestingT, decoder func([]byte, *batch.Builder) error, body []byte) (lines []string) {
	var b batch.Builder
	b.Reset(inbox.Terms{Oldest: layout.MinTime})
	if err := decoder(body, &b); err != nil {
		require.NotEmpty(t, fault.KindOf(err))
		return nil
	}
	encoded, err := b.Finish()
	require.NoError(t, err)
	if len(encoded.Data) == 0 {
		return nil
	}
	var p batch.Part
	require.NoError(t, p.Read("key", encoded.Data), "what ingest accepts, readers can read")
	for i := range p.Index.Len() {
		for j, end := p.Range(i); j < end; j++ {
			require.True(t, encoded.Events.Contains(p.Samples.T[j]))
			lines = append(lines, fmt.Sprint(p.Index.Labels(i), p.Samples.T[j], p.Samples.V[j]))
		}
	}
	return lines
}

func TestBothVersionsDecodeWhatPrometheusEncodes(t *testing.T) {
	text := rapid.OneOf(rapid.SampledFrom([]string{"a", "b", "job", "k8s.pod", "A", "ü"}), rapid.StringN(1, 200, -1))
	rapid.Check(t, func(t *rapid.T) {
		var (
			v1   prompb.WriteRequest
			v2   writev2.Request
			want []string
		)
		symbols := writev2.NewSymbolTable()
		for range rapid.IntRange(1, 20).Draw(t, "series") {
			named := rapid.MapOfN(text, text, 0, 10).Draw(t, "labels")
			named["__name__"] = text.Draw(t, "name")
			series := labels.FromMap(named)
			one := prompb.TimeSeries{Labels: rapid.Permutation(prompb.FromLabels(series, nil)).Draw(t, "order")}
			two := writev2.TimeSeries{LabelsRefs: symbols.SymbolizeLabels(series, nil)}
			for range rapid.IntRange(0, 3).Draw(t, "samples") {
				at, v := rapid.Int64Range(layout.MinTime, layout.MaxTime).Draw(t, "time"), float64(rapid.Int().Draw(t, "value"))/8
				one.Samples, two.Samples = append(one.Samples, prompb.Sample{Timestamp: at, Value: v}), append(two.Samples, writev2.Sample{Timestamp: at, Value: v})
				want = append(want, fmt.Sprint(series, at, v))
			}
			v1.Timeseries, v2.Timeseries = append(v1.Timeseries, one), append(v2.Timeseries, two)
		}
		v2.Symbols = symbols.Symbols()
		require.Equal(t, want, decode(t, remotewrite.DecodeV1, marshal(&v1)))
		require.Equal(t, want, decode(t, remotewrite.DecodeV2, marshal(&v2)))
	})
}

func marshal(m interface{ Marshal() ([]byte, error) }) []byte {
	body, err := m.Marshal()
	if err != nil {
		panic(err)
	}
	return body
}

func FuzzDecodeV1(f *testing.F) {
	series := []prompb.Label{{Name: "__name__", Value: "up"}, {Name: "job", Value: "a"}}
	f.Add(marshal(&prompb.WriteRequest{
		Timeseries: []prompb.TimeSeries{
			{Labels: series, Samples: []prompb.Sample{{Value: 1, Timestamp: 1798900000000}}, Exemplars: []prompb.Exemplar{{Labels: series[1:], Value: 2}}},
			{Labels: series, Histograms: []prompb.Histogram{prompb.FromIntHistogram(5, tsdbutil.GenerateTestHistogram(1))}},
		},
		Metadata: []prompb.MetricMetadata{{Type: 1, MetricFamilyName: "up", Help: "Help."}},
	}))
	f.Fuzz(func(t *testing.T, body []byte) { decode(t, remotewrite.DecodeV1, body) })
}

func FuzzDecodeV2(f *testing.F) {
	f.Add(marshal(&writev2.Request{Symbols: []string{"", "__name__", "up", "job", "a"}, Timeseries: []writev2.TimeSeries{{
		LabelsRefs: []uint32{1, 2, 3, 4}, Samples: []writev2.Sample{{Value: 1, Timestamp: 5, StartTimestamp: 2}},
		Histograms: []writev2.Histogram{writev2.FromFloatHistogram(1, 6, tsdbutil.GenerateTestCustomBucketsFloatHistogram(1))},
		Exemplars:  []writev2.Exemplar{{LabelsRefs: []uint32{3, 4}}}, Metadata: writev2.Metadata{Type: 3, HelpRef: 4},
	}}}))
	f.Fuzz(func(t *testing.T, body []byte) { decode(t, remotewrite.DecodeV2, body) })
}
