// Package maintainapp wires the fold, compact and scrub functions.
package maintainapp

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltdb/silt/shared/api/admin"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	// maxRequests is half of a process's connections to S3. The rest are always there
	// for writes and queries.
	maxRequests = 128
	// jobShare is the part of the memory that one job takes.
	jobShare = 8
)

// Jobs is the maintenance of a process.
type Jobs struct {
	*maintain.Maintainer
	app *app.App
}

// New returns the jobs, and mounts nothing.
func New(a *app.App, timing maintain.Timing) Jobs {
	config := maintain.Config{Store: objstore.Limit(a.Store, maxRequests), Host: a.Host, Log: a.Log, GCDelay: a.GCDelay, Timing: timing}
	return Jobs{build(config, a.Cache, a.Share("memory for one maintenance job", jobShare), a.Metrics), a}
}

// Direct returns the jobs for a command that works on a store. It does not set the
// store up, and has no cache, so it starts on a damaged store and sees the damage.
func Direct(backend objstore.Store, h host.Host, s app.Settings, log *slog.Logger) *maintain.Maintainer {
	config := maintain.Config{Store: objstore.NewClient(backend, h, nil), Host: h, Log: log, GCDelay: s.GCDelay}
	return build(config, nil, s.Memory/jobShare, nil)
}

func build(c maintain.Config, pages *cache.Cache, memory int64, reg prometheus.Registerer) *maintain.Maintainer {
	c.Catalog = catalog.New(c.Store, c.Host, pages)
	c.Tenants = tenant.NewRegistry(c.Store, c.Catalog, c.Host)
	c.Engines = map[layout.Signal]maintain.Engine{layout.Metrics: metrics.NewEngine(c.Store, c.Host, memory, reg)}
	for _, signal := range table.Signals() {
		c.Engines[signal] = events.NewEngine(table.Of(signal), c.Store, c.Host, memory)
	}
	return maintain.New(c, reg)
}

// MountFold adds the route that folds.
func (j Jobs) MountFold() { j.app.Gate.Add(admin.Fold(j.Maintainer)) }

// MountCompact adds the route that compacts.
func (j Jobs) MountCompact() { j.app.Gate.Add(admin.Compact(j.Maintainer)) }

// MountScrub adds the routes that scrub, and that tell the state of maintenance.
func (j Jobs) MountScrub() { j.app.Gate.Add(admin.Scrub(j.Maintainer), admin.Status(j.Maintainer)) }

// Scheduled returns what a schedule invokes for a task. number tells which of the
// task's workers an invocation is.
func (j Jobs) Scheduled(task string, number func(context.Context) int) func(context.Context) error {
	return func(ctx context.Context) error { return j.Invoke(ctx, task, number(ctx)) }
}
