package conformance

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/snapshot"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

func TestBacklogLargerThanAQuerysMemoryIsAnswered(t *testing.T) {
	const batches, hosts, metrics = 120, 100, 100
	s := start(t)
	var series []prompb.TimeSeries
	for i := range hosts * metrics {
		series = append(series, prompb.TimeSeries{Samples: make([]prompb.Sample, 1), Labels: workload.Labels(fmt.Sprint("node_network_receive_bytes_total_", i%metrics),
			"instance", workload.Instance(i/metrics), "job", "node-exporter", "device", "eth0", "namespace", "monitoring", "pod", fmt.Sprint("node-exporter-", i/metrics))})
	}
	for n := range batches {
		for i := range series {
			series[i].Samples[0] = prompb.Sample{Timestamp: ms(time.Duration(n) * sec), Value: float64(n * i)}
		}
		s.ok(s.Write(workload.Snappy(&prompb.WriteRequest{Timeseries: series})))
	}
	// The last to arrive, so it is among those that stay sealed.
	s.ok(s.Write(workload.Snappy(&prompb.WriteRequest{
		Metadata: []prompb.MetricMetadata{{MetricFamilyName: "rare", Help: "Seldom seen."}},
		Timeseries: []prompb.TimeSeries{series[0], {
			Labels:     workload.Labels("rare", "only", "here"),
			Histograms: []prompb.Histogram{{Timestamp: ms(0), Sum: 7, Count: &prompb.Histogram_CountInt{}}},
			Exemplars:  []prompb.Exemplar{{Timestamp: ms(0), Labels: []prompb.Label{{Name: "trace_id", Value: "abc"}}}},
		}},
	})))
	s.adjust = append(s.adjust, func(s *app.Settings) { s.Memory = 128 << 20 })
	s.restart()

	one := fmt.Sprintf(`node_network_receive_bytes_total_1{instance=%q}[1h]`, workload.Instance(0))
	var want []float64
	for n := range batches {
		want = append(want, float64(n))
	}
	require.Equal(t, want, s.at(batches*sec, one).Values())
	warm := s.at(batches*sec, one)
	require.Equal(t, want, warm.Values())
	require.Less(t, warm.Stats.Requests, int64(10), "sealed batches are cached too")
	s.refused(422, fmt.Sprintf("backlog of %d unfolded batches", batches+1))(s.Do(http.MethodGet, rig.Query{Expr: `count(count_over_time({job=~".+"}[1h]))`, End: base.Add(batches * sec)}.Path(), nil))

	paths := []string{
		rig.Query{Expr: "sum(rate(node_network_receive_bytes_total_7[1m]))", Start: base, End: base.Add(batches * sec), Step: 10 * sec}.Path(),
		rig.Query{Expr: "histogram_sum(rare)", End: base.Add(batches * sec)}.Path(),
		"/api/v1/labels", "/api/v1/series?match[]=rare", "/api/v1/query_exemplars?query=rare", "/api/v1/metadata",
	}
	var answers []string
	for _, path := range paths {
		answers = append(answers, s.get(path))
	}
	require.NoError(t, s.Admin("fold"))
	require.Empty(t, s.keys(layout.InboxRoot))
	for i, path := range paths {
		require.Equal(t, s.get(path), answers[i], path)
	}
}

func TestBatchIsChargedBeforeItIsInflated(t *testing.T) {
	const batches, length = 6, 400_000
	s := start(t)
	samples := make([]prompb.Sample, length)
	for i := range samples {
		samples[i] = prompb.Sample{Timestamp: ms(0) - length + int64(i), Value: 1}
	}
	body := workload.Write(workload.Labels("m"), samples...)
	for range batches {
		s.ok(s.Write(body))
	}
	read := func(memory int64, seal bool) (decoded int, err error) {
		ctx, done := budget.Open(t.Context(), budget.NewPool(1<<30), budget.Limits{Memory: memory, Requests: 100})
		defer done()
		r := snapshot.Reader[*batch.Batch]{Store: s.store, Catalog: s.Catalog, Host: s.Host, Decode: func(key string, parts [][]byte) (*batch.Batch, error) {
			decoded++
			return batch.Decode(key, parts)
		}}
		err = r.Read(ctx, snapshot.Request[*batch.Batch]{Unit: s.Unit, Span: layout.Always(), Seal: seal}, func(snap *snapshot.Snapshot[*batch.Batch]) error {
			return snap.EachSealed(ctx, func(*batch.Batch) error { return nil })
		})
		return decoded, err
	}
	// A batch is a few kilobytes in the store, 4 MB inflated and 6.4 MB decoded.
	for _, seal := range []bool{false, true} {
		decoded, err := read(3<<20, seal)
		require.ErrorIs(t, err, fault.Refused)
		require.Zero(t, decoded)
	}
	decoded, err := read(16<<20, false)
	require.ErrorIs(t, err, fault.Refused)
	require.Equal(t, 2, decoded)
	decoded, err = read(16<<20, true)
	require.NoError(t, err)
	require.Equal(t, batches, decoded)
}
