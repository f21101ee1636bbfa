package conformance

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/promqltest"
	"github.com/prometheus/prometheus/storage"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// The suite needs every feature on. Its loads go through remote write 2.0.
func TestPrometheusSuite(t *testing.T) {
	for stage, route := range map[string]string{"unfolded": "", "folded": "fold", "merged": "compact?full=true"} {
		t.Run(stage, func(t *testing.T) {
			engine := &suiteEngine{paths: map[prom.Path]int{}}
			promqltest.RunBuiltinTestsWithStorage(t, engine, func(t testing.TB) storage.Storage {
				return &suiteStorage{silt: start(t, func(s *app.Settings) { s.Features = prom.FeatureNames() }), route: route}
			})
			t.Log("queries by path:", engine.paths)
			require.Greater(t, engine.paths[prom.Tuned], 1000)
			require.Greater(t, engine.paths[prom.Mixed], 500)
		})
	}
}

// suiteStorage has the methods of storage.Storage that the suite calls.
type suiteStorage struct {
	storage.Storage
	silt  *silt
	route string
}

func (*suiteStorage) Close() error { return nil }

func (s *suiteStorage) AppenderV2(context.Context) storage.AppenderV2 {
	return &suiteAppender{suiteStorage: s, symbols: writev2.NewSymbolTable()}
}

type suiteAppender struct {
	*suiteStorage
	symbols writev2.SymbolsTable
	request writev2.Request
}

func (a *suiteAppender) Append(_ storage.SeriesRef, series labels.Labels, st, t int64, v float64,
	h *histogram.Histogram, fh *histogram.FloatHistogram, _ storage.AppendV2Options,
) (storage.SeriesRef, error) {
	ts := writev2.TimeSeries{LabelsRefs: a.symbols.SymbolizeLabels(series, nil)}
	if v == 0 && math.Signbit(v) {
		v = workload.NegativeZero
	}
	switch {
	case h != nil:
		ts.Histograms = append(ts.Histograms, writev2.FromIntHistogram(st, t, h))
	case fh != nil:
		ts.Histograms = append(ts.Histograms, writev2.FromFloatHistogram(st, t, fh))
	default:
		ts.Samples = append(ts.Samples, writev2.Sample{Timestamp: t, StartTimestamp: st, Value: v})
	}
	a.request.Timeseries = append(a.request.Timeseries, ts)
	return 0, nil
}

func (*suiteAppender) Rollback() error { return nil }

func (a *suiteAppender) Commit() error {
	a.request.Symbols = a.symbols.Symbols()
	if _, err := rig.OK(a.silt.writeV2(workload.Snappy(&a.request))); err != nil || a.route == "" {
		return err
	}
	return a.silt.Admin(a.route)
}

// suiteEngine implements promql.QueryEngine with silt's query service.
type suiteEngine struct{ paths map[prom.Path]int }

func (e *suiteEngine) NewInstantQuery(ctx context.Context, q storage.Queryable, opts promql.QueryOpts, expr string, at time.Time) (promql.Query, error) {
	return e.NewRangeQuery(ctx, q, opts, expr, at, at, 0)
}

func (e *suiteEngine) NewRangeQuery(_ context.Context, q storage.Queryable, _ promql.QueryOpts, expr string, start, end time.Time, step time.Duration) (promql.Query, error) {
	s := q.(*suiteStorage).silt
	return &suiteQuery{engine: e, silt: s, request: prom.Request{Unit: s.Unit, Query: expr, Start: start, End: end, Step: step}}, nil
}

type suiteQuery struct {
	promql.Query
	engine  *suiteEngine
	silt    *silt
	request prom.Request
}

func (*suiteQuery) Close() {}

func (q *suiteQuery) Exec(ctx context.Context) *promql.Result {
	result, err := q.silt.Queries.Query(ctx, q.request)
	q.engine.paths[result.Path]++
	return &promql.Result{Value: result.Value, Warnings: result.Warnings, Err: err}
}
