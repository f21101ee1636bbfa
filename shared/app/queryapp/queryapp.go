// Package queryapp wires the query function.
package queryapp

import (
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/api/promapi"
	"github.com/siltdb/silt/shared/api/sqlapi"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/events"
	eventbatch "github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/shared/query/sql"
	"github.com/siltdb/silt/shared/snapshot"
)

// maxRequests bounds the store requests of a query: under a cent at S3's prices.
const maxRequests = 20_000

// Services is what answers queries.
type Services struct {
	Queries *prom.Service
	SQL     *sql.Service
}

// Mount adds the query routes. listed is told how many unfolded batches each query
// met.
func Mount(a *app.App, listed func(batches int)) (Services, error) {
	features, err := prom.ParseFeatures(a.Features)
	if err != nil {
		return Services{}, err
	}
	shared := a.Share("memory for queries", 2)
	pool := budget.NewPool(shared)
	limits := budget.Limits{Memory: a.Share("memory for one PromQL query", 3), Requests: maxRequests, Time: a.QueryTimeout}
	promauto.With(a.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "silt_query_memory_bytes", Help: "Memory charged to running queries."},
		func() float64 { return float64(pool.Used()) })
	snapshots := &snapshot.Reader[*batch.Batch]{Store: a.Store, Catalog: a.Catalog, Cache: a.Cache, Host: a.Host, Decode: batch.Decode, Listed: listed}
	s := Services{Queries: prom.New(prom.Config{Snapshots: snapshots, Features: features, Limits: limits, Workers: a.Workers}, a.Metrics)}
	a.Gate.Add((&promapi.API{Service: s.Queries, Host: a.Host, Workers: a.Workers, Pool: pool, Limits: limits, Version: app.Version()}).Routes()...)

	config := sql.Config{
		Events: map[layout.Signal]*events.Reader{}, Metrics: s.Queries, Cache: a.Cache, Pool: pool, Workers: a.Workers,
		Memory: a.Share("memory for SQL's sorts, joins and aggregations", 4), Spill: a.Spill, TempDir: os.TempDir(),
	}
	for _, signal := range table.Signals() {
		config.Events[signal] = events.NewReader(table.Of(signal),
			&snapshot.Reader[*eventbatch.Batch]{Store: a.Store, Catalog: a.Catalog, Cache: a.Cache, Host: a.Host, Listed: listed})
	}
	s.SQL, limits.Memory = sql.New(config, a.Metrics), shared-config.Memory
	a.Gate.Add((&sqlapi.API{Query: s.SQL.Query, Pool: pool, Limits: limits}).Route())
	return s, nil
}
