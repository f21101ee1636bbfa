// Package maintain keeps a unit in shape: fold moves batches into segments,
// compaction merges segments, and the sweep deletes what those replaced.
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
)

// Engine is the part of maintenance that knows a signal's format.
type Engine interface {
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
	Host    host.Host
	Log     *slog.Logger
	// Engines is by signal. Units of other signals are left alone.
	Engines map[layout.Signal]Engine
	// GCDelay is how long a replaced object stays for running queries.
	GCDelay time.Duration
}

// Maintainer runs jobs. It is safe for concurrent use.
type Maintainer struct {
	Config
	// turns maps a kind of job on a unit to a channel with room for one, so that a
	// process does not race itself.
	turns sync.Map

	folded, unreadable, merged, deleted prometheus.Counter
}

// New returns a Maintainer.
func New(c Config, reg prometheus.Registerer) *Maintainer {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(reg).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &Maintainer{
		Config:     c,
		folded:     counter("silt_folded_batches_total", "Batches folded into segments."),
		unreadable: counter("silt_unreadable_batches_total", "Times that fold passed over a batch that it could not read."),
		merged:     counter("silt_merged_segments_total", "Segments replaced by compaction."),
		deleted:    counter("silt_deleted_objects_total", "Replaced segments and catalog pages deleted."),
	}
}

// Signals returns those that have an engine.
func (m *Maintainer) Signals() []layout.Signal { return slices.Sorted(maps.Keys(m.Engines)) }

// takeTurn waits until this process runs no other such job on the unit.
func (m *Maintainer) takeTurn(ctx context.Context, kind string, unit layout.Unit) (release func(), err error) {
	entry, _ := m.turns.LoadOrStore(kind+unit.String(), make(chan struct{}, 1))
	turn := entry.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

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
	deadline, ok := ctx.Deadline()
	return ctx.Err() == nil && (!ok || time.Until(deadline) > wait+2*p.longest+time.Second)
}

// output stores a job's segments, and collects their entries.
type output struct {
	segments []catalog.Segment
}

// sink names and stores each segment, for a job that began at head.
func (o *output) sink(ctx context.Context, m *Maintainer, unit layout.Unit, head *catalog.Head, level int) catalog.Sink {
	last := map[int]catalog.Segment{}
	return func(run int, data []byte, entry catalog.Segment) error {
		entry.Name, entry.Level, entry.Stamp = catalog.ObjectName(head.Epoch, m.Host.Uint64()), level, head.Erasure
		entry.Run = entry.Name
		if previous, ok := last[run]; ok {
			entry.Run, entry.Part = previous.Run, previous.Part+1
		}
		last[run], o.segments = entry, append(o.segments, entry)
		return objstore.CreateUnique(ctx, m.Store, unit.Data(entry.Name), data)
	}
}
