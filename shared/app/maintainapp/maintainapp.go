// Package maintainapp wires the fold and compact functions.
package maintainapp

import (
	"context"
	"errors"
	"time"

	"github.com/siltdb/silt/shared/api/admin"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/metrics"
)

// JobTimeout bounds a run of maintenance, where Lambda's own timeout is no shorter.
const JobTimeout = 14 * time.Minute

// Jobs is the maintenance of a process.
type Jobs struct {
	*maintain.Maintainer
	app *app.App
}

// New returns the jobs, and mounts nothing.
func New(a *app.App) Jobs {
	engine := metrics.NewEngine(a.Store, a.Host, a.Share("memory for one maintenance job", 8), a.Metrics)
	return Jobs{maintain.New(maintain.Config{
		Store: a.Store, Catalog: a.Catalog, Host: a.Host, Log: a.Log, GCDelay: a.GCDelay,
		Engines: map[layout.Signal]maintain.Engine{layout.Metrics: engine},
	}, a.Metrics), a}
}

// MountFold adds the route that folds.
func (j Jobs) MountFold() { j.app.Gate.Add(admin.Fold(j.Maintainer, JobTimeout)) }

// MountCompact adds the route that compacts.
func (j Jobs) MountCompact() { j.app.Gate.Add(admin.Compact(j.Maintainer, JobTimeout)) }

// CompactAll is the scheduled compaction. One tenant's failure holds up no other.
func (j Jobs) CompactAll(ctx context.Context) error {
	names, failures := j.app.Tenants.Names(ctx)
	for _, name := range names {
		record, err := j.app.Tenants.Get(ctx, name)
		for _, signal := range j.Signals() {
			if record != nil {
				_, err = j.Compact(ctx, record.Unit(signal), false)
			}
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
