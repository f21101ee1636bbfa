// Package app wires what every process has: its settings, the store, the catalog,
// the tenants and the gate. The packages below it add one function each, so that
// a Lambda bootstrap links only its own.
package app

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/health"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

// App is the parts that functions share.
type App struct {
	Settings
	Host    host.Host
	Log     *slog.Logger
	Metrics *prometheus.Registry
	Store   objstore.Store
	Cache   *cache.Cache
	Catalog *catalog.Catalog
	Tenants *tenant.Registry
	Monitor *health.Monitor
	// Gate serves all routes.
	Gate *gate.Gate
	// Workers is how many cores one request may use.
	Workers int
}

// New wires a process around a back end, and sets the store up if it is new.
func New(ctx context.Context, s Settings, backend objstore.Store, h host.Host, log *slog.Logger) (*App, error) {
	a := &App{Settings: s, Host: h, Log: log, Metrics: prometheus.NewRegistry(), Monitor: health.NewMonitor(h), Workers: runtime.GOMAXPROCS(0)}
	log.Info("setting", "name", "workers", "value", a.Workers, "source", "cores")
	a.Store = objstore.NewClient(backend, h, a.Metrics)
	cacheSize := heapOf(s.Memory) / 3
	log.Info("setting", "name", "cache", "value", Bytes(cacheSize), "source", "1/3 of the heap that memory allows")
	a.Cache = cache.New(cacheSize)
	a.Catalog = catalog.New(a.Store, h, a.Cache)
	a.Tenants = tenant.NewRegistry(a.Store, a.Catalog, h)
	a.Gate = gate.New(tenant.NewAuthenticator(a.Tenants, s.Token), a.Monitor, log, a.Metrics)
	a.mountMetrics()
	if err := a.setUp(ctx); err != nil {
		return nil, fmt.Errorf("store %s: %w", s.Store, err)
	}
	return a, nil
}

// Share returns and logs the part of the memory that is for a purpose.
func (a *App) Share(purpose string, divisor int64) int64 {
	share := a.Memory / divisor
	a.Log.Info("setting", "name", purpose, "value", Bytes(share), "source", fmt.Sprintf("1/%d of memory", divisor))
	return share
}

func (a *App) mountMetrics() {
	a.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(a.Metrics)
	with.NewGauge(prometheus.GaugeOpts{
		Name: "silt_build_info", Help: "Always 1, with the version as a label.", ConstLabels: prometheus.Labels{"version": Version()},
	}).Set(1)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "silt_cache_bytes", Help: "Memory that the cache of immutable objects accounts for."},
		func() float64 { return float64(a.Cache.Size()) })
	exposition := promhttp.HandlerFor(a.Metrics, promhttp.HandlerOpts{})
	a.Gate.Add(gate.Route{
		Methods: []string{http.MethodGet}, Path: "/metrics", Timeout: 10 * time.Second, Errors: reply.Text, Storeless: true,
		Handle: func(w http.ResponseWriter, r *http.Request, _ *tenant.Record) error {
			exposition.ServeHTTP(w, r)
			return nil
		},
	})
}

// Version returns the module's version, which the go command derives from git.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// NewLogger logs to standard error: text on a terminal, and else JSON.
func NewLogger() *slog.Logger {
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		return slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, nil))
}

// heapOf returns what Go may use. It leaves a quarter for DuckDB's work, and room for
// DuckDB itself.
func heapOf(memory int64) int64 {
	const idleDuckDB = 32 << 20
	return max(memory/4*3-idleDuckDB, memory/2)
}

// LimitHeap tells the Go runtime of the memory setting, unless GOMEMLIMIT has.
func LimitHeap(memory int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapOf(memory))
	}
}
