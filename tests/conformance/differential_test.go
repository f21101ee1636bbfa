package conformance

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// Random queries over awkward data give the same values, errors and annotations
// with the tuned path as without it.
func TestTunedPathEqualsEngine(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := generator{rand.New(rand.NewPCG(seed, 0))}
			s := start(t, func(s *app.Settings) {
				if seed%4 == 3 {
					s.Features = []string{"promql-delayed-name-removal"}
				}
			})
			// Part is merged, part folded and part left in the inbox.
			for i, body := range g.data() {
				s.ok(s.writeV2(body))
				if route := []string{"compact?full=true", "fold", ""}[i]; route != "" {
					require.NoError(t, s.Admin(route))
				}
			}
			paths, points := map[prom.Path]int{}, 0
			for range 2000 {
				req := g.request()
				req.Unit = s.Unit
				path, n := compare(t, s, req)
				paths[path], points = paths[path]+1, points+n
			}
			require.Greater(t, paths[prom.Tuned], 400, paths)
			require.Greater(t, paths[prom.Mixed], 100, paths)
			require.Greater(t, points, 30_000)
		})
	}
}

// A group of thousands is added up in shares, on several cores.
func TestTunedPathEqualsEngineOnWideGroups(t *testing.T) {
	s := start(t)
	shards, end := workload.NewFleet(40, base, 1).Scrape(30)
	for _, body := range slices.Concat(shards[:]...) {
		s.ok(s.Write(body))
	}
	s.atEveryStage(func(t *testing.T) {
		for _, op := range []string{"sum", "avg", "min", "max", "count", "group", "topk(7,", "bottomk by (cpu) (300,"} {
			if !strings.Contains(op, "(") {
				op += "("
			}
			path, points := compare(t, s, prom.Request{Unit: s.Unit, Query: op + "rate(node_cpu_seconds_total[2m]))", Start: base, End: end, Step: 20 * time.Second})
			require.Equal(t, prom.Tuned, path)
			require.Positive(t, points)
		}
	})
}

func compare(t *testing.T, s *silt, req prom.Request) (prom.Path, int) {
	t.Helper()
	about := fmt.Sprintf("%s from %v to %v step %v", req.Query, req.Start.Sub(base), req.End.Sub(base), req.Step)
	got, gotErr := s.Queries.Query(context.Background(), req)
	req.EngineOnly = true
	want, wantErr := s.Queries.Query(context.Background(), req)
	if wantErr != nil {
		require.Error(t, gotErr, "%s: the engine says %v", about, wantErr)
		return "error", 0
	}
	require.NoError(t, gotErr, about)
	require.Equal(t, prom.Engine, want.Path)
	require.Equal(t, want.Value.Type(), got.Value.Type(), about)
	gotSeries, wantSeries := asMatrix(got.Value), asMatrix(want.Value)
	require.Len(t, gotSeries, len(wantSeries), about)
	for i, w := range wantSeries {
		require.Equal(t, w.Metric.String(), gotSeries[i].Metric.String(), about)
		if !slices.EqualFunc(w.Floats, gotSeries[i].Floats, func(a, b promql.FPoint) bool { return a.T == b.T && rig.Close(a.F, b.F) }) {
			t.Fatalf("%s\n got %v\nwant %v", about, gotSeries[i], w)
		}
	}
	require.Equal(t, annotationsOf(want), annotationsOf(got), about)
	return got.Path, wantSeries.TotalSamples()
}

func annotationsOf(r prom.Result) []string {
	var list []string
	for message := range r.Warnings {
		list = append(list, message)
	}
	slices.Sort(list)
	return list
}

func asMatrix(v parser.Value) (m promql.Matrix) {
	switch v := v.(type) {
	case promql.Scalar:
		return promql.Matrix{{Floats: []promql.FPoint{{T: v.T, F: v.V}}}}
	case promql.Vector:
		for _, s := range v {
			m = append(m, promql.Series{Metric: s.Metric, Floats: []promql.FPoint{{T: s.T, F: s.F}}})
		}
		slices.SortFunc(m, func(a, b promql.Series) int { return labels.Compare(a.Metric, b.Metric) })
		return m
	}
	return v.(promql.Matrix)
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// data returns three requests that between them hold some of each series.
func (g generator) data() [][]byte {
	symbols := writev2.NewSymbolTable()
	var requests [3]writev2.Request
	add := func(name string, samples []writev2.Sample, more ...string) {
		refs := symbols.SymbolizeLabels(labels.FromStrings(append([]string{"__name__", name}, more...)...), nil)
		for _, s := range samples {
			r := &requests[g.IntN(len(requests))]
			r.Timeseries = append(r.Timeseries, writev2.TimeSeries{LabelsRefs: refs, Samples: []writev2.Sample{s}})
		}
	}
	for _, job := range []string{"a", "b"} {
		add("job_info", g.samples("gauge"), "job", job, "team", "team-"+job)
		for _, instance := range []string{"1", "2", "3"} {
			for name, kind := range []string{"counter", "started", "delta", "gauge", "wild"} {
				add([]string{"requests_total", "started_total", "deltas", "level", "wild"}[name], g.samples(kind), "job", job, "instance", instance)
			}
			for _, le := range []string{"0.1", "1", "10", "+Inf"} {
				add("latency_bucket", g.samples("counter"), "job", job, "instance", instance, "le", le)
			}
		}
	}
	var bodies [][]byte
	for i := range requests {
		requests[i].Symbols = symbols.Symbols()
		bodies = append(bodies, workload.Snappy(&requests[i]))
	}
	return bodies
}

func (g generator) samples(kind string) (list []writev2.Sample) {
	t, regular := ms(time.Duration(g.IntN(40))*15*time.Second), g.IntN(2) == 0
	start, v := t-int64(g.IntN(3))*4000, float64(g.IntN(3)*50)
	for t < ms(30*time.Minute) {
		s := writev2.Sample{Timestamp: t}
		switch kind {
		case "gauge":
			v = float64(g.IntN(5))
		case "wild":
			v = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, -1, 1e-3, g.NormFloat64(), g.NormFloat64()}[g.IntN(8)]
		case "delta":
			v, s.StartTimestamp, start = float64(g.IntN(9)), start, t
		default:
			if v += float64(g.IntN(1000)) / 100; g.IntN(30) == 0 {
				v, start = float64(g.IntN(2)*500), t-int64(g.IntN(3))*500
			}
			if kind == "started" {
				s.StartTimestamp = start
			}
		}
		if s.Value = v; g.IntN(40) == 0 {
			s.Value = math.Float64frombits(value.StaleNaN)
		}
		if list, t = append(list, s), t+15_000; !regular {
			t += int64(g.IntN(20_000) - 10_000)
		}
		if g.IntN(60) == 0 {
			t += 6 * 60_000
		}
	}
	return list
}

func (g generator) request() prom.Request {
	req := prom.Request{Query: g.vector(g.IntN(4)), Start: base.Add(time.Duration(g.IntN(100)) * 15 * time.Second)}
	if g.IntN(10) == 0 {
		req.Query = g.scalar(2)
	}
	if req.End = req.Start; g.IntN(4) > 0 {
		req.Step = []time.Duration{7 * time.Second, 15 * time.Second, time.Minute, 4 * time.Minute}[g.IntN(4)]
		req.End = req.Start.Add(req.Step * time.Duration(g.IntN(40)))
	}
	if g.IntN(8) == 0 {
		req.Lookback = 20 * time.Second
	}
	return req
}

func (g generator) selector(window string) string {
	return g.pick("requests_total", "started_total", "deltas", "level", "wild", "level", `{__name__=~"level|wild"}`, `level{job="a"}`,
		`requests_total{instance!="2"}`, `{job="b",le="",team=""}`, "nothing") + window + g.pick("", "", "", "", " offset 1m", " offset -45s", " @ end()")
}

func (g generator) leaf() string {
	if g.IntN(3) == 0 {
		return g.selector("")
	}
	return g.pick("rate", "rate", "increase", "delta", "irate", "idelta", "sum_over_time", "avg_over_time", "min_over_time", "max_over_time",
		"count_over_time", "last_over_time", "present_over_time", "changes") + "(" + g.selector(g.pick("[20s]", "[1m]", "[90s]", "[5m]")) + ")"
}

func (g generator) grouping() string {
	return g.pick("", " by (job)", " by (job, instance)", " without (instance)", " without ()", " by (__name__, job)")
}

func (g generator) operator() string {
	return g.pick(" + ", " - ", " * ", " / ", " % ", " ^ ", " > ", " <= ", " == ", " != ", " >= bool ", " < bool ", " atan2 ")
}

func (g generator) scalar(depth int) string {
	switch n := g.IntN(6); {
	case n == 0 && depth > 0:
		return "scalar(" + g.vector(depth-1) + ")"
	case n == 1 && depth > 0:
		return "(" + g.scalar(depth-1) + g.pick(" + ", " / ", " > bool ") + g.scalar(depth-1) + ")"
	}
	return g.pick("0", "1", "2", "-3", "0.5", "NaN", "time()")
}

// The engine passes some results on in map order, which decides ties and rounding.
// So only leaves go into what depends on order, and the rest into what does not.
func (g generator) vector(depth int) string {
	if depth == 0 {
		return g.leaf()
	}
	inner := g.vector(depth - 1)
	switch g.IntN(12) {
	case 0, 1:
		return g.pick("sum", "avg", "min", "max", "stddev") + g.grouping() + " (" + g.leaf() + ")"
	case 2:
		return g.pick("count", "group") + g.grouping() + " (" + inner + ")"
	case 3:
		return g.pick("topk", "bottomk") + g.grouping() + " (" + g.pick("1", "2", "4", "100", "0") + ", " + g.leaf() + ")"
	case 4:
		return "(" + inner + g.operator() + g.scalar(depth-1) + ")"
	case 5:
		return "(" + g.scalar(depth-1) + g.operator() + inner + ")"
	case 6, 7:
		return "(" + inner + g.operator() + g.pick("", "", "on (job, instance) ", "ignoring (le) ", "on (job) ") + g.vector(depth-1) + ")"
	case 8:
		return g.pick("("+inner+g.operator()+"on (job) group_left (team) job_info)", "(job_info"+g.operator()+"on (job) group_right (team) "+inner+")")
	case 9:
		return "histogram_quantile(" + g.pick("0.5", "0.99", "0", "2") + ", " +
			g.pick("sum by (le) (rate(latency_bucket[5m]))", "latency_bucket", "rate(latency_bucket[1m])", inner) + ")"
	case 10:
		return "(-" + inner + ")"
	}
	return fmt.Sprintf(g.pick("abs(%s)", "timestamp(%s)", "absent(%s)", "(%s or job_info)", "max_over_time((%s)[2m:30s])", "last_over_time((%s)[3m:1m] offset 20s)",
		"count_over_time((%s)[5m:])", "irate((%s)[1m:7s])", "quantile_over_time(1, (%s)[2m:1m])", `label_replace(%s, "was", "$1", "__name__", "(.*)")`), inner)
}
