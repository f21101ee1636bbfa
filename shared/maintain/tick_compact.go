package maintain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	// visitReads units are looked at at once.
	visitReads = 32
	// slowest bounds how often the size of a merge is halved.
	slowest = 8
)

// visit is a unit, and the jobs that are due on it.
type visit struct {
	unit layout.Unit
	// tenant is set in a pass.
	tenant                   *tenant.Record
	retain, collect, compact bool
	err                      error
}

// CompactAll is one tick of compaction. It does the merges that are due on the
// worker's units that were folded lately. Once an hour it makes a pass through all of
// its units instead, with retention and garbage collection. A unit that fails holds up
// no other.
func (w *Worker) CompactAll(ctx context.Context) error {
	passed, failures := w.Self.Passed(ctx)
	if !w.steady { // A server watches by itself.
		_, err := w.Watch(ctx)
		failures = errors.Join(failures, err)
	}
	pass := w.since(passed) >= nearly(min(max(w.GCDelay, w.Period()), w.Hour()))
	list := w.foldedLately
	if pass {
		list = w.everyUnit
		w.Self.SetPassed(w.Host.Now())
	}
	visits, err := list(ctx)
	if failures = errors.Join(failures, err); len(visits) == 0 && !pass {
		return failures
	}
	roster, err := w.roster(ctx, min(host.Left(ctx), w.JobLimit()))
	if err != nil {
		w.Self.SetPassed(passed)
		return errors.Join(failures, err)
	}
	visits = rotate(w.Host, slices.DeleteFunc(visits, func(v visit) bool { return !w.owns(roster, JobCompact, v.unit) }))
	finished, err := w.work(ctx, roster, visits)
	if pass {
		err = errors.Join(err, w.sweepGraves(ctx, roster))
	}
	if pass && !finished { // The next tick makes another.
		w.Self.SetPassed(passed)
		_, beatErr := w.Self.Beat(ctx, w.Silence())
		err = errors.Join(err, beatErr)
	}
	return errors.Join(failures, err)
}

// foldedLately returns the units that were folded lately, which their leases tell.
func (w *Worker) foldedLately(ctx context.Context) (visits []visit, err error) {
	prefix := layout.LeaseRoot + JobFold + "/"
	leases, _, err := objstore.ListAll(ctx, w.Store, prefix, math.MaxInt)
	for _, e := range leases {
		id, signal, _ := strings.Cut(e.Key[len(prefix):], "/")
		if w.Engines[layout.Signal(signal)] != nil && w.since(e.Modified) < w.JobLimit()+w.Silence() {
			visits = append(visits, visit{unit: layout.Unit{Tenant: id, Signal: layout.Signal(signal)}})
		}
	}
	return visits, err
}

func (w *Worker) everyUnit(ctx context.Context) (visits []visit, err error) {
	tenants, err := w.Tenants.All(ctx)
	for _, t := range tenants {
		for _, signal := range w.Signals() {
			visits = append(visits, visit{unit: t.Unit(signal), tenant: t})
		}
	}
	return visits, err
}

// work does the jobs that are due, and reports whether it had time for all. The merges,
// which take long, come last.
func (w *Worker) work(ctx context.Context, roster lease.Roster, visits []visit) (finished bool, failures error) {
	effort := min(host.Left(ctx), LongestJob) / 2
	_ = w.Host.Each(len(visits), visitReads, func(_, i int) error { // Each visit keeps its own error.
		ctx, cancel := host.WithTimeout(ctx, w.Host, effort/2)
		defer cancel()
		visits[i].err = w.safely(func() error { return w.look(ctx, &visits[i], effort) })
		return nil
	})
	finished = true
	run := func(due bool, kind string, v visit, limit time.Duration, job func(context.Context, *lease.Hold, *Note) error) {
		if due && host.Left(ctx) < 3*releaseTime {
			finished = false
		} else if due {
			ctx, cancel := host.WithTimeout(ctx, w.Host, max(limit, 10*time.Second))
			defer cancel()
			failures = errors.Join(failures, unlessHeld(w.leased(ctx, roster, kind, v.unit, job)))
		}
	}
	for _, v := range visits {
		if v.err != nil && !errors.Is(v.err, catalog.ErrDeleted) {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", v.unit, v.err))
		}
		if v.retain && !v.tenant.Settled(w.Host.Now()) {
			finished = false
		}
		run(v.retain, JobRetention, v, effort/2, func(ctx context.Context, _ *lease.Hold, _ *Note) error {
			_, err := w.Retain(ctx, v.tenant, v.unit.Signal)
			return err
		})
		run(v.collect, JobGC, v, effort, func(ctx context.Context, _ *lease.Hold, _ *Note) error {
			_, _, err := w.Collect(ctx, v.unit)
			return err
		})
	}
	for _, v := range visits {
		// A merge that began with less time than it was planned for might never finish.
		if v.compact && host.Left(ctx) < effort {
			finished = false
			continue
		}
		run(v.compact, JobCompact, v, effort*3/2, func(ctx context.Context, hold *lease.Hold, note *Note) error {
			more, err := w.merge(ctx, v, effort, hold.Abandoned, note)
			finished = finished && !more
			return err
		})
	}
	return finished, failures
}

// look finds out which jobs are due, and takes no lease.
func (w *Worker) look(ctx context.Context, v *visit, effort time.Duration) error {
	return w.Catalog.View(ctx, v.unit, func(head *catalog.Head) (err error) {
		if v.tenant != nil {
			w.alarms.set(AlarmHalt, v.unit, head.GC.Halt)
			v.collect = w.collectDue(head)
			v.retain, err = w.retentionDue(ctx, v.unit, v.tenant.RetentionOf(v.unit.Signal), head)
		}
		c := &compactor{Maintainer: w.Maintainer, unit: v.unit, recent: v.tenant == nil, effort: effort}
		merges, planErr := c.planAt(ctx, head)
		if v.compact = len(merges) > 0 || head.Loose(); !v.compact && v.tenant != nil {
			w.alarms.set(AlarmMerge, v.unit, "")
		}
		return errors.Join(err, planErr)
	})
}

// merge does a unit's merges for about a tick. After a run that died or ran out of time
// they are half the size, so that some commit however slow the machine is.
func (w *Worker) merge(ctx context.Context, v visit, effort time.Duration, abandoned bool, note *Note) (more bool, err error) {
	if abandoned {
		note.Slow = min(note.Slow+1, slowest)
	}
	if note.Shunned == nil {
		note.Shunned = map[string]time.Time{}
	}
	effort = time.Duration(float64(effort) / math.Exp2(note.Slow))
	c := &compactor{Maintainer: w.Maintainer, unit: v.unit, recent: v.tenant == nil, effort: effort, shunned: note.Shunned}
	if err = c.compact(ctx, w.Period()); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		note.Slow = min(note.Slow+1, slowest)
	} else if !abandoned {
		note.Slow = max(note.Slow-1.0/16, 0)
	}
	w.alarms.set(AlarmMerge, v.unit, w.mergeBlocked(v.unit, note))
	return c.result.More, err
}

func (m *Maintainer) mergeBlocked(unit layout.Unit, note *Note) string {
	for _, name := range slices.Sorted(maps.Keys(note.Shunned)) {
		if m.since(note.Shunned[name]) <= shunFor {
			return "merges go around " + unit.Data(name) + ", which they could not read"
		}
	}
	return ""
}
