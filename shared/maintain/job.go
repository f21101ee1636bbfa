// Package maintain keeps units in shape. Fold moves batches into segments,
// compaction merges segments, retention drops old ones, garbage collection deletes
// what nothing names, and scrub reads what is left. A Worker runs them on a schedule.
//
// A job writes new objects first, then commits, and only then deletes. So it can
// die at any point, and any number can race, at a cost in money only.
package maintain

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

// Engine is the part of maintenance that knows a signal's format.
type Engine interface {
	// Version is the Format of the segments that it reads and writes.
	Version() int
	// Fold turns batches into a bounded number of segments. It may stop taking
	// batches after the first, and it sets Err on one that it cannot decode.
	Fold(ctx context.Context, batches iter.Seq[*inbox.Batch], sink catalog.Sink) error
	// Merge rewrites runs, each in key order, as one run for each day. If they span
	// a great many days, the new runs may each span fewer.
	Merge(ctx context.Context, unit layout.Unit, runs [][]catalog.Segment, sink catalog.Sink) error
	// Check decodes and verifies a whole segment. It returns the entry that the Sink
	// was given, and the names of the batches or segments that it was made from.
	// Errors are of kind fault.Corrupt or fault.Newer, and name key.
	Check(key string, data []byte) (entry catalog.Segment, inputs []string, err error)
	// CheckBatch verifies a batch likewise.
	CheckBatch(key string, parts [][]byte) error
}

// Config is what a Maintainer depends on.
type Config struct {
	Store   objstore.Store
	Catalog *catalog.Catalog
	Tenants *tenant.Registry
	Host    host.Host
	Log     *slog.Logger
	// Engines is by signal. Units of other signals are left alone.
	Engines map[layout.Signal]Engine
	// GCDelay is how long a replaced object stays for running queries.
	GCDelay time.Duration
	Timing
}

// Maintainer runs jobs. It is safe for concurrent use.
type Maintainer struct {
	Config
	// turns maps a kind of job on a unit to a channel with room for one, so that a
	// process does not race itself.
	turns sync.Map

	alarms *alarms

	folded, unreadable, merged, expired, deleted, scrubbed prometheus.Counter
	findings, failures                                     *prometheus.CounterVec
	succeeded                                              *prometheus.GaugeVec
}

// New returns a Maintainer.
func New(c Config, reg prometheus.Registerer) *Maintainer {
	with := promauto.With(reg)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &Maintainer{
		Config:     c,
		alarms:     newAlarms(c, reg),
		folded:     counter("silt_folded_batches_total", "Batches folded into segments."),
		unreadable: counter("silt_unreadable_batches_total", "Times that fold passed over a batch that it could not read."),
		merged:     counter("silt_merged_segments_total", "Segments replaced by compaction."),
		expired:    counter("silt_expired_segments_total", "Segments dropped by retention."),
		deleted:    counter("silt_deleted_objects_total", "Objects deleted by garbage collection."),
		scrubbed:   counter("silt_scrubbed_objects_total", "Objects that scrub has read."),
		findings: with.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_scrub_findings_total", Help: "Times that scrub could not verify an object, by kind.",
		}, []string{"kind"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_maintenance_failures_total", Help: "Scheduled runs that failed.",
		}, []string{"task"}),
		succeeded: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "silt_maintenance_last_success_timestamp_seconds", Help: "When a scheduled run last succeeded.",
		}, []string{"task"}),
	}
	// A series that starts at its first failure would show no increase.
	for _, kind := range []Kind{Damaged, Missing, Unreadable, Newer, Passing} {
		m.findings.WithLabelValues(string(kind))
	}
	for _, task := range Tasks() {
		m.failures.WithLabelValues(task)
	}
	return m
}

// Signals returns those that have an engine.
func (m *Maintainer) Signals() []layout.Signal { return slices.Sorted(maps.Keys(m.Engines)) }

func (m *Maintainer) turn(kind string, unit layout.Unit) chan struct{} {
	entry, _ := m.turns.LoadOrStore(unit.Lease(kind), make(chan struct{}, 1))
	return entry.(chan struct{})
}

// takeTurn waits until this process runs no other such job on the unit.
func (m *Maintainer) takeTurn(ctx context.Context, kind string, unit layout.Unit) (release func(), err error) {
	turn := m.turn(kind, unit)
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// safely turns a panic into an error.
func (m *Maintainer) safely(job func() error) error {
	return m.Host.Each(1, 1, func(int, int) error { return job() })
}

// since returns how far t is from now. A time that a wrong clock put in the future
// must not hold work up until then.
func (m *Maintainer) since(t time.Time) time.Duration { return m.Host.Now().Sub(t).Abs() }

// passing reports whether err says nothing about the object that it was met on.
func passing(ctx context.Context, err error) bool {
	return err != nil && (errors.Is(err, fault.Unavailable) || ctx.Err() != nil)
}

// pace tells a loop of steps whether another fits before the deadline.
type pace struct {
	host    host.Host
	last    time.Time
	longest time.Duration
}

func (m *Maintainer) newPace() *pace { return &pace{host: m.Host, last: m.Host.Now()} }

// another ends a step, and reports whether there is time for a wait and one more.
func (p *pace) another(ctx context.Context, wait time.Duration) bool {
	now := p.host.Now()
	p.longest, p.last = max(p.longest, now.Sub(p.last)), now.Add(wait)
	return ctx.Err() == nil && host.Left(ctx) > wait+2*p.longest+time.Second
}

// output stores a job's segments, and collects their entries.
type output struct {
	segments []catalog.Segment
}

// sink names and stores each segment, for a job that began at head.
func (o *output) sink(ctx context.Context, m *Maintainer, unit layout.Unit, head *catalog.Head, level int) catalog.Sink {
	job, parts := catalog.ObjectName(head.Epoch, m.Host.Uint64()), map[int]int{}
	return func(run int, data []byte, entry catalog.Segment) error {
		entry = catalog.Origin{Job: job, Level: level, Run: run, Part: parts[run]}.Name(entry)
		entry.Stamp = head.Erasure
		parts[run]++
		o.segments = append(o.segments, entry)
		return objstore.CreateUnique(ctx, m.Store, unit.Data(entry.Name), data)
	}
}

func (o *output) keys(unit layout.Unit) (keys []string) {
	for _, s := range o.segments {
		keys = append(keys, unit.Data(s.Name))
	}
	return keys
}
