package conformance

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/tenant"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

func one(metric string, v float64) []byte {
	return workload.Write(workload.Labels(metric), prompb.Sample{Timestamp: ms(0), Value: v})
}

func inflated(body []byte) []byte {
	plain, _ := snappy.Decode(nil, body)
	return plain
}

func gzipped(plain []byte) []byte {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	_, _ = z.Write(plain)
	_ = z.Close()
	return b.Bytes()
}

// refused checks the status of a reply, and that it names the cause.
func (s *silt) refused(status int, cause string) func(rig.Reply, error) {
	return func(r rig.Reply, err error) {
		s.t.Helper()
		require.NoError(s.t, err)
		require.Equal(s.t, status, r.Status, "%s", r.Body)
		require.Contains(s.t, string(r.Body), cause)
		require.Equal(s.t, status == http.StatusServiceUnavailable, r.Header.Get("Retry-After") != "")
	}
}

func TestEncodingsOfSenders(t *testing.T) {
	s := start(t)
	for i, c := range []struct {
		encoding string
		encode   func([]byte) []byte
	}{
		{"snappy", func(b []byte) []byte { return snappy.Encode(nil, b) }},
		{"", func(b []byte) []byte { return snappy.Encode(nil, b) }},
		{"", bytes.Clone},
		{"gzip", gzipped},
		{"zstd", func(b []byte) []byte { return zstd.EncodeTo(nil, b) }},
	} {
		metric := fmt.Sprint("m", i)
		r := s.ok(s.Do(http.MethodPost, "/api/v1/push", c.encode(inflated(one(metric, 7))), "Content-Encoding", c.encoding))
		require.Equal(t, http.StatusNoContent, r.Status)
		require.Len(t, r.Header.Get("X-Silt-Commit-Token"), 57)
		require.Equal(t, []float64{7}, s.at(0, metric).Values())
	}
	s.get("/api/v1/write")
	s.ok(s.Write(snappy.Encode(nil, nil)))
}

func TestWriteIsOneRequestToTheStore(t *testing.T) {
	s := start(t)
	want := s.store.Usage().Requests
	want[memstore.Put]++
	s.floats("m", 1)
	require.Equal(t, want, s.store.Usage().Requests)
}

func TestRemoteWrite2(t *testing.T) {
	s := start(t)
	r := s.ok(s.writeV2(workload.Snappy(&writev2.Request{
		Symbols: []string{"", "__name__", "jobs.done", "k8s.pod", "pod \"é\"", "trace_id", "ab", "Jobs done.", "jobs", "size"},
		Timeseries: []writev2.TimeSeries{{
			LabelsRefs: []uint32{1, 2, 3, 4},
			Samples:    []writev2.Sample{{Timestamp: ms(10 * sec), StartTimestamp: ms(0), Value: 5}, {Timestamp: ms(20 * sec), StartTimestamp: ms(15 * sec), Value: 6}},
			Exemplars:  []writev2.Exemplar{{LabelsRefs: []uint32{5, 6}, Timestamp: ms(1500 * time.Millisecond), Value: 0.5}},
			Metadata:   writev2.Metadata{Type: writev2.Metadata_METRIC_TYPE_COUNTER, HelpRef: 7, UnitRef: 8},
		}, {
			LabelsRefs: []uint32{1, 9}, Histograms: []writev2.Histogram{writev2.FromIntHistogram(0, ms(0), tsdbutil.GenerateTestHistogram(1))},
		}},
	})))
	for kind, want := range map[string]string{"Samples": "2", "Histograms": "1", "Exemplars": "1"} {
		require.Equal(t, want, r.Header.Get("X-Prometheus-Remote-Write-"+kind+"-Written"))
	}
	s.atEveryStage(func(t *testing.T) {
		require.Equal(t, []float64{11}, s.at(20*sec, `increase({"jobs.done", "k8s.pod"="pod \"é\""}[1m])`).Values(), "the start times show a reset")
		require.JSONEq(t, `{"status":"success","data":["pod \"é\""]}`, s.get("/api/v1/label/U__k8s_2e_pod/values"))
		require.JSONEq(t, `{"status":"success","data":{"jobs.done":[{"type":"counter","unit":"jobs","help":"Jobs done."}]}}`, s.get("/api/v1/metadata"))
		require.JSONEq(t, fmt.Sprintf(`{"status":"success","data":[{"seriesLabels":{"__name__":"jobs.done","k8s.pod":"pod \"é\""},
			"exemplars":[{"labels":{"trace_id":"ab"},"value":"0.5","timestamp":%d.5}]}]}`, base.Unix()+1), s.get(`/api/v1/query_exemplars?query={"jobs.done"}`))
	})
}

func TestGoodSamplesOfAMixedRequestAreKept(t *testing.T) {
	now := []prompb.Sample{{Timestamp: ms(0), Value: 1}}
	var many []string
	for i := range 300 {
		many = append(many, fmt.Sprint("l", i), "v")
	}
	for cause, bad := range map[string]prompb.TimeSeries{
		"no metric name":           {Labels: []prompb.Label{{Name: "job", Value: "a"}}, Samples: now},
		`"job" is given twice`:     {Labels: workload.Labels("m", "job", "a", "job", "b"), Samples: now},
		"not valid UTF-8":          {Labels: workload.Labels("m", "job", "a\xff\xfeb"), Samples: now},
		"a label has no name":      {Labels: workload.Labels("m", "", "a"), Samples: now},
		"more than 256 labels":     {Labels: workload.Labels("m", many...), Samples: now},
		"the limit is 65536":       {Labels: workload.Labels("m", "job", strings.Repeat("x", 1<<16)), Samples: now},
		"send milliseconds":        {Labels: workload.Labels("m"), Samples: []prompb.Sample{{Timestamp: nanos(0)}}},
		"invalid native histogram": {Labels: workload.Labels("m"), Histograms: []prompb.Histogram{prompb.FromIntHistogram(ms(0), &histogram.Histogram{PositiveBuckets: []int64{1}})}},
	} {
		t.Run(cause, func(t *testing.T) {
			s := start(t)
			s.refused(400, cause)(s.Write(workload.Snappy(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{
				{Labels: workload.Labels("good", "job", "a"), Samples: now}, bad, {Labels: workload.Labels("good", "job", "b"), Samples: now}, bad,
			}})))
			s.atEveryStage(func(t *testing.T) { require.Equal(t, []float64{1, 1}, s.at(0, `{__name__=~".+"}`).Values()) })
		})
	}
}

func TestBadBodiesAreRefusedWhole(t *testing.T) {
	s := start(t)
	good, huge := one("m", 1), make([]byte, gate.MaxBody+1)
	plain := inflated(good)
	v2 := workload.Snappy(&writev2.Request{Symbols: []string{"", "__name__"}, Timeseries: []writev2.TimeSeries{{LabelsRefs: []uint32{1, 2}}}})
	// One long label, on so many series that a fold could not hold them.
	wide := writev2.Request{Symbols: []string{"", "__name__", strings.Repeat("x", 60_000)}}
	for range 5000 {
		wide.Timeseries = append(wide.Timeseries, writev2.TimeSeries{LabelsRefs: []uint32{1, 2}, Samples: []writev2.Sample{{Value: 1}}})
	}
	s.refused(400, "not valid snappy")(s.Write(good[:len(good)-3]))
	s.refused(400, "not a valid prometheus.WriteRequest")(s.Write(snappy.Encode(nil, append(plain, plain[:len(plain)-3]...))))
	s.refused(400, "not valid gzip")(s.Write(gzipped(plain)[:20], "Content-Encoding", "gzip"))
	s.refused(400, "fields of remote write 2.0")(s.Write(v2))
	s.refused(400, "fields of remote write 1.0")(s.writeV2(good))
	s.refused(400, "refers to symbol 2")(s.writeV2(v2))
	s.refused(400, "Idempotency-Key has 300 bytes")(s.Write(good, "Idempotency-Key", strings.Repeat("k", 300)))
	s.refused(413, "inflates to more than 32 MiB")(s.Write(snappy.Encode(nil, huge)))
	s.refused(413, "inflates to more than 32 MiB")(s.Write(gzipped(huge), "Content-Encoding", "gzip"))
	s.refused(413, "inflates to more than 32 MiB")(s.Write(zstd.EncodeTo(nil, huge), "Content-Encoding", "zstd"))
	s.refused(413, "once decoded")(s.writeV2(workload.Snappy(&wide)))
	s.refused(413, "once decoded")(s.Do(http.MethodPost, "/v1/metrics", []byte(export(resource("", deltaSum(strings.Repeat("{},", 2e6)+"{}")))), "Content-Type", "application/json"))
	s.refused(415, `"br" is not supported`)(s.Write(good, "Content-Encoding", "br"))
	s.refused(415, "Content-Type")(s.Write(good, "Content-Type", "application/x-protobuf;proto=io.prometheus.write.v3.Request"))
	s.refused(415, "Content-Type")(s.Do(http.MethodPost, "/v1/metrics", nil, "Content-Type", "text/plain"))
	require.JSONEq(t, `{"status":"success","data":[]}`, s.get("/api/v1/labels"))
}

// head sends a write's head, and none of its body.
func (s *silt) head(token string, length int, headers string) (net.Conn, func() *http.Response) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(20*sec)))
	fmt.Fprintf(conn, "POST /api/v1/write HTTP/1.1\r\nHost: silt\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n%s\r\n", token, length, headers)
	replies := bufio.NewReader(conn)
	return conn, func() *http.Response {
		resp, err := http.ReadResponse(replies, nil)
		require.NoError(s.t, err)
		return resp
	}
}

func TestRequestsAreJudgedBeforeTheirBodies(t *testing.T) {
	s := start(t, func(s *app.Settings) { s.Memory = 128 << 20 })
	_, response := s.head("wrong", 1<<20, "")
	require.Equal(t, 401, response().StatusCode)
	_, response = s.head(rig.Token, gate.MaxBody+1, "")
	require.Equal(t, 413, response().StatusCode)

	// "100 Continue" is sent when the server first reads the body.
	var stalled []net.Conn
	for {
		conn, response := s.head(rig.Token, 30<<20, "Expect: 100-continue\r\n")
		if resp := response(); resp.StatusCode != http.StatusContinue {
			require.Equal(t, 503, resp.StatusCode)
			require.NotEmpty(t, resp.Header.Get("Retry-After"))
			break
		}
		stalled = append(stalled, conn)
	}
	require.Len(t, stalled, 5)
	s.get("/-/ready")

	conn, response := s.head(rig.Token, 1000, "")
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	require.Equal(t, 400, response().StatusCode, "a body cut short")
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	s := start(t)
	require.Greater(t, len(s.Gate.Routes()), 10)
	for _, route := range s.Gate.Routes() {
		for _, method := range route.Methods {
			path := strings.ReplaceAll(route.Path, "{name}", "job")
			s.refused(401, "no token")(s.Do(method, path, nil, "Authorization", ""))
			s.refused(401, "not valid")(s.Do(method, path, nil, "Authorization", "Bearer "+rig.Token+"x"))
		}
	}
	req := http.Request{Header: http.Header{}}
	req.SetBasicAuth("anyone", rig.Token)
	s.ok(s.Do(http.MethodGet, "/api/v1/labels", nil, "Authorization", req.Header.Get("Authorization")))
	s.ok(s.Do(http.MethodGet, "/-/healthy", nil, "Authorization", ""))
}

func TestStoreFailureIsRetryable(t *testing.T) {
	s := start(t)
	s.store.Behave(memstore.Behavior{Before: func(memstore.Op, string) error { return errors.New("no space left on device") }})
	s.refused(503, "no space left")(s.Write(one("m", 1)))
	s.refused(503, "no space left")(s.send("application/json", everyTypeAt(0)))
	s.refused(503, "no space left")(s.Do(http.MethodGet, "/api/v1/query?query=m", nil))
	require.Contains(t, s.get("/metrics"), `silt_store_failures_total{op="put"} 2`)
}

func TestKeyedWriteIsFoldedOnce(t *testing.T) {
	s := start(t)
	token := s.ok(s.Write(one("m", 1), "Idempotency-Key", "k")).Header.Get("X-Silt-Commit-Token")
	s.atEveryStage(func(t *testing.T) {
		require.Equal(t, token, s.ok(s.Write(one("m", 1), "Idempotency-Key", "k")).Header.Get("X-Silt-Commit-Token"))
		s.refused(422, "different request")(s.Write(one("m", 2), "Idempotency-Key", "k"))
		require.Equal(t, []float64{1}, s.at(0, "m").Values())
	})
	require.NoError(t, s.Admin("fold"))
	require.Contains(t, s.get("/metrics"), "silt_folded_batches_total 0\n", "the receipt covers the name")
	require.Empty(t, s.keys(layout.InboxRoot))
}

// Retention was 7 days and is now 90, and the floor stays where 7 days left it.
func TestWriteBelowTheRetentionFloorIsRefused(t *testing.T) {
	s, key := start(t), layout.TenantRoot+tenant.Default
	stored, err := s.store.Get(t.Context(), key)
	require.NoError(t, err)
	record, err := frame.Format{Kind: [2]byte{'T', 'R'}, Version: 1}.Marshal(tenant.Record{Name: tenant.Default, ID: s.Unit.Tenant,
		Retention: map[layout.Signal]tenant.Retention{layout.Metrics: {Millis: 90 * layout.Day, Floor: ms(0) - 7*layout.Day}}})
	require.NoError(t, err)
	require.NoError(t, s.store.Swap(t.Context(), key, record, stored.ETag))
	s.restart()
	s.refused(400, "where the tenant's retention begins")(s.Write(workload.Write(workload.Labels("m"),
		prompb.Sample{Timestamp: ms(0) - 30*layout.Day, Value: 1}, prompb.Sample{Timestamp: ms(0) - 6*layout.Day, Value: 2})))
	s.atEveryStage(func(t *testing.T) { require.Equal(t, []float64{2}, s.at(0, "m[90d]").Values()) })
}
