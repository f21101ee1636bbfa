// Package queryapp wires the query function.
package queryapp

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/api/promapi"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/shared/snapshot"
)

// maxRequests bounds the store requests of a query: under a cent at S3's prices.
const maxRequests = 20_000

// Mount adds the query routes. listed is told how many unfolded batches each query
// met.
func Mount(a *app.App, listed func(batches int)) (*prom.Service, error) {
	features, err := prom.ParseFeatures(a.Features)
	if err != nil {
		return nil, err
	}
	pool := budget.NewPool(a.Share("memory for queries", 2))
	limits := budget.Limits{Memory: a.Share("memory for one query", 3), Requests: maxRequests, Time: a.QueryTimeout}
	promauto.With(a.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "silt_query_memory_bytes", Help: "Memory charged to running queries."},
		func() float64 { return float64(pool.Used()) })
	snapshots := &snapshot.Reader[*batch.Batch]{Store: a.Store, Catalog: a.Catalog, Cache: a.Cache, Host: a.Host, Decode: batch.Decode, Listed: listed}
	service := prom.New(prom.Config{Snapshots: snapshots, Features: features, Limits: limits, Workers: a.Workers}, a.Metrics)
	api := &promapi.API{Service: service, Host: a.Host, Workers: a.Workers, Pool: pool, Limits: limits, Version: app.Version()}
	a.Gate.Add(api.Routes()...)
	return service, nil
}
