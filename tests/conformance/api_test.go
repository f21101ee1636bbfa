package conformance

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

func TestCallsThatGrafanaMakes(t *testing.T) {
	s := start(t)
	series := func(at time.Duration, metric string, more ...string) prompb.TimeSeries {
		return prompb.TimeSeries{Labels: workload.Labels(metric, more...), Samples: []prompb.Sample{{Timestamp: ms(at), Value: 1.5}}}
	}
	s.ok(s.Write(workload.Snappy(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{
		series(0, "up", "job", "a"), series(0, "up", "job", "b,c"), series(0, "load", "job", "a", "zone", "z"), series(-time.Hour, "up", "job", "gone"),
	}})))
	s.ok(s.Write(workload.Snappy(&prompb.WriteRequest{Metadata: []prompb.MetricMetadata{
		{MetricFamilyName: "up", Type: prompb.MetricMetadata_GAUGE, Help: "Is it."}, {MetricFamilyName: "load", Help: "How much."},
	}})))
	now, recent := rig.Seconds(base), fmt.Sprintf("start=%d&end=%s", base.Unix()-600, url.QueryEscape(base.In(time.FixedZone("", 3600)).Format(time.RFC3339)))
	s.atEveryStage(func(t *testing.T) {
		for call, data := range map[string]string{
			"query?query=1%2B1&time=4":                    `{"resultType":"scalar","result":[4,"2"]}`,
			"query?query=%22a%22&time=4.05":               `{"resultType":"string","result":[4.05,"a"]}`,
			"query?query=load&time=" + now:                `{"resultType":"vector","result":[{"metric":{"__name__":"load","job":"a","zone":"z"},"value":[` + now + `,"1.5"]}]}`,
			"query?query=nothing":                         `{"resultType":"vector","result":[]}`,
			"query?query=abs(nothing)":                    `{"resultType":"vector","result":[]}`,
			"query?query=nothing[1m]":                     `{"resultType":"matrix","result":[]}`,
			"query_range?query=sum(up)&step=5m&" + recent: `{"resultType":"matrix","result":[{"metric":{},"values":[[` + now + `,"3"]]}]}`,
			"labels":                     `["__name__","job","zone"]`,
			"labels?match[]=up":          `["__name__","job"]`,
			"labels?match[]=nothing":     `[]`,
			"label/job/values":           `["a","b,c","gone"]`,
			"label/job/values?" + recent: `["a","b,c"]`,
			"label/__name__/values?match[]=%7Bjob%3D%22a%22%7D":                 `["load","up"]`,
			"series?match[]=load&match[]=%7Bjob%3D~%22a%7Cgone%22%7D&" + recent: `[{"__name__":"load","job":"a","zone":"z"},{"__name__":"up","job":"a"}]`,
			"series?match[]=nothing":                                            `[]`,
			"metadata?metric=up":                                                `{"up":[{"type":"gauge","unit":"","help":"Is it."}]}`,
			"metadata?limit=1":                                                  `{"load":[{"type":"unknown","unit":"","help":"How much."}]}`,
			"query_exemplars?query=test&start=1798900000000&end=1798901800000":  `[]`,
			"format_query?query=sum(a)by(b)":                                    `"sum by (b) (a)"`,
		} {
			want := `{"status":"success","data":` + data + `}`
			require.JSONEq(t, want, s.get("/api/v1/"+call), call)
			path, form, _ := strings.Cut(call, "?")
			require.JSONEq(t, want, string(s.ok(s.Do(http.MethodPost, "/api/v1/"+path, []byte(form), "Content-Type", "application/x-www-form-urlencoded")).Body), call)
		}
		require.JSONEq(t, `{"status":"success","data":["a"],"warnings":["results truncated due to limit"]}`, s.get("/api/v1/label/job/values?limit=1"))
	})
	info := s.get("/api/v1/status/buildinfo")
	require.Contains(t, info, `"version":"3.`)
	require.NotContains(t, info, "features")
}

func TestBadQueriesNameTheirFault(t *testing.T) {
	s := start(t)
	s.floats("a", 1)
	s.floats("b", 1)
	for call, cause := range map[string]string{
		"query":                                        `\"query\": it is required`,
		"query?query=sum(":                             "1:5: parse error",
		"query?query=1&time=yesterday":                 "Unix seconds or RFC 3339",
		"query?query=1&time=1798900000000":             "give seconds, not milliseconds",
		"query?query=1&timeout=soon":                   `\"timeout\"`,
		"query?query=%zz":                              "not URL-encoded",
		"query?query=" + strings.Repeat("(", 1e5):      "more than 10000 tokens",
		"query_range?query=1&start=5&end=1&step=1":     "must not be before start",
		"query_range?query=1&start=1&end=5&step=0":     "at least 1ms",
		"query_range?query=1&start=0&end=20000&step=1": "11,000 points",
		"query_range?query=a[1m]&start=1&end=5&step=1": "range vector",
		"series":                          "match[]",
		"labels?match[]=%7Ba%3D%22%22%7D": "non-empty matcher",
		"query?query=rate(a[1m:0.0001])":  "at least 1ms",
		"query?query=" + strings.Repeat("label_join(", 9) + "a" + strings.Repeat(`,'i','','i','i')`, 9): "over 256 times as long",
		"labels?limit=many":       "not a count",
		"query_exemplars?query=(": "parse error",
	} {
		s.refused(400, cause)(s.Do(http.MethodGet, "/api/v1/"+call, nil))
	}
	s.refused(422, "same labelset")(s.Do(http.MethodGet, rig.Query{Expr: `-{__name__=~"a|b"}`, End: base}.Path(), nil))
}

func (s *silt) loadFleet(hosts, scrapes int) (end time.Time) {
	shards, end := workload.NewFleet(hosts, base, 1).Scrape(scrapes)
	for _, body := range slices.Concat(shards[:]...) {
		s.ok(s.Write(body))
	}
	return end
}

func TestReplyReportsItsCostByPhase(t *testing.T) {
	s := start(t)
	s.floats("m", 1)
	require.NoError(t, s.Admin("fold"))
	s.floats("m", 1, 2)
	s.restart()
	before := s.store.Usage()
	stats := s.at(10*sec, "m").Stats
	requests := map[string]int64{}
	for _, p := range stats.Phases {
		requests[p.Name] = p.Requests
		require.Positive(t, p.Seconds)
	}
	require.Equal(t, map[string]int64{"parse": 0, "list": 1, "catalog": 1, "inbox": 1, "evaluate": 1, "encode": 0}, requests)
	require.Equal(t, s.store.Usage().Bytes[memstore.Get]-before.Bytes[memstore.Get], stats.Bytes)
	require.Equal(t, "tuned", stats.Path)
	require.EqualValues(t, 2, s.at(10*sec, "m").Stats.Requests, "warm, it lists and reads HEAD")
	require.Contains(t, s.get("/api/v1/labels?stats=all"), `"phases"`)
}

func TestLargeRepliesAreCompressedOnRequest(t *testing.T) {
	s := start(t)
	path := rig.Query{Expr: "node_cpu_seconds_total", Start: base, End: s.loadFleet(4, 40), Step: 15 * sec}.Path()
	r := s.ok(s.Do(http.MethodGet, path, nil, "Accept-Encoding", "br, gzip"))
	require.Equal(t, "gzip", r.Header.Get("Content-Encoding"))
	z, err := gzip.NewReader(bytes.NewReader(r.Body))
	require.NoError(t, err)
	plain, err := io.ReadAll(z)
	require.NoError(t, err)
	require.Equal(t, s.get(path), string(plain))
}

func TestQueryOverItsBudgetIsRefused(t *testing.T) {
	s := start(t, func(s *app.Settings) { s.Memory = 128 << 20 })
	end := s.loadFleet(20, 40)
	t.Run("memory", func(t *testing.T) {
		for _, expr := range []string{"node_cpu_seconds_total", "abs(node_cpu_seconds_total)", "changes(node_cpu_seconds_total[5m])", "max_over_time(up[1y:1ms])",
			"max_over_time((" + strings.Repeat("1+(", 500) + "up" + strings.Repeat(")", 500) + ")[5m:20ms])"} {
			s.refused(422, "42 MiB of memory")(s.Do(http.MethodGet, rig.Query{Expr: expr, Start: base, End: end, Step: 60 * time.Millisecond}.Path(), nil))
		}
		require.Contains(t, s.get("/metrics"), "silt_query_memory_bytes 0\n")
	})
	t.Run("requests", func(t *testing.T) {
		s.restart()
		ctx, done := budget.Open(t.Context(), budget.NewPool(1<<30), budget.Limits{Memory: 1 << 30, Requests: 10})
		defer done()
		_, err := s.Queries.Query(ctx, prom.Request{Unit: s.Unit, Query: "up", Start: base, End: end, Step: time.Minute})
		require.ErrorIs(t, err, fault.Refused)
		require.ErrorContains(t, err, fmt.Sprintf("backlog of %d unfolded batches", len(s.keys(layout.InboxRoot))))
		require.ErrorContains(t, err, "10 store requests")
	})
	t.Run("time", func(*testing.T) {
		var slow memstore.Latency
		slow.Median[memstore.List] = time.Hour
		s.store.Behave(memstore.Behavior{Latency: slow})
		s.refused(503, `"errorType":"timeout"`)(s.Do(http.MethodGet, "/api/v1/query?query=up&timeout=10ms", nil))
	})
}
