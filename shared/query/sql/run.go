package sql

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/query/duck"
	"github.com/siltdb/silt/shared/query/sql/plan"
	"github.com/siltdb/silt/shared/snapshot"
)

// run is one call of Query.
type run struct {
	*Service
	Request
	conn      *duck.Conn
	statement *plan.Statement
	plan      *plan.Plan
	sink      Sink
	sources   []*source

	mu    sync.Mutex
	stats Stats
}

// source is a table in one snapshot.
type source struct {
	*plan.Scan
	// window holds for all the table's rows, whatever the plan.
	window events.Filter
	// One of events and samples is set.
	events  *events.View
	samples *metrics.View
	skip    map[any]bool
	// gone is an error that says that an object of this snapshot has been deleted.
	gone error
}

// errOutdated is a snapshot of which an object has been replaced and deleted.
var errOutdated = errors.New("the snapshot is out of date")

func (r *run) answer(ctx context.Context) error {
	for tune := true; ; {
		err := r.attempt(ctx, tune)
		// An error must speak of the statement as it was written.
		if _, ok := errors.AsType[*duck.Error](err); ok && r.plan.Text != r.statement.Text && r.sink.Reset() {
			tune = false
		} else if !errors.Is(err, errOutdated) {
			return err
		}
		if err := r.conn.StartClock(); err != nil {
			return err
		}
	}
}

func (r *run) attempt(ctx context.Context, tune bool) error {
	if r.plan = r.statement.Plain(); !r.Plain {
		bound, err := r.statement.Bind(ctx, r.conn, r.Params, tune)
		if err != nil {
			return err
		}
		r.plan = bound
	}
	return r.read(ctx, 0)
}

// read takes a snapshot of table number i and of those after it, and runs the plan.
func (r *run) read(ctx context.Context, i int) error {
	if i == len(r.plan.Scans) {
		return r.evaluate(ctx)
	}
	s := &source{Scan: r.plan.Scans[i], window: r.Window}
	r.sources = append(r.sources[:i], s)
	// Only this snapshot can tell whether an object of its own was replaced or is
	// lost. If it was replaced, all starts again, since the plan depends on the time.
	var outcome error
	use := func() error {
		if s.gone != nil {
			outcome = errOutdated
		} else if outcome = r.read(ctx, i+1); outcome != nil && s.gone != nil {
			if r.sink.Reset() {
				return s.gone
			}
			outcome = fault.Unavailable.Errorf("the statement outlasted --gc-delay, and an object that it needed was deleted; retry")
		}
		return nil
	}
	part, done := budget.Part(ctx)
	defer done()
	unit, filter := r.Tenant.Unit(s.Signal), s.filter()
	var err error
	if s.Signal == layout.Metrics {
		err = r.Metrics.View(part, snapshot.Request[*batch.Batch]{Unit: unit, Span: sampleSpan(&filter)}, func(v *metrics.View) error {
			s.samples = v
			return use()
		})
	} else {
		least, most := filter.Times()
		err = r.Events[s.Signal].Read(part, unit, layout.Span{Min: table.Millis(least), Max: table.Millis(most)}, func(v *events.View) error {
			s.events = v
			return use()
		})
	}
	if err != nil {
		return err
	}
	return outcome
}

func (s *source) filter() events.Filter { return events.And(s.window, s.Filter) }

// note records an error of the source's, and returns it.
func (r *run) note(s *source, err error) error {
	if errors.Is(err, objstore.ErrNotFound) {
		r.mu.Lock()
		defer r.mu.Unlock()
		s.gone = err
	}
	return err
}

func (r *run) evaluate(ctx context.Context) error {
	budget.From(ctx).Enter("evaluate")
	r.stats = Stats{}
	switch {
	case r.statement.Explain:
		return r.explainPlan(ctx)
	case r.plan.Top != nil:
		return r.top(ctx)
	default:
		return r.execute(ctx, r.sink)
	}
}

// execute runs the plan once.
func (r *run) execute(ctx context.Context, sink duck.Sink) error {
	t := newTables(ctx, r)
	defer t.close()
	// A plan for several tables depends on their sizes.
	reusable := !r.Plain && !r.statement.Explain && len(r.sources) <= 1
	return r.conn.Query(ctx, duck.Statement{Text: r.plan.Text, Params: r.Params, Tables: t, Reusable: reusable}, sink)
}

func (r *run) count(s *source, stats events.Stats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stats[s.Name] = r.stats[s.Name].Add(stats)
}

// sampleSpan returns the milliseconds that a filter's times hold the start of.
func sampleSpan(f *events.Filter) layout.Span {
	span := layout.Always()
	least, most := f.Times()
	if least != math.MinInt64 {
		span.Min = table.Millis(least-1) + 1
	}
	if most != math.MaxInt64 {
		span.Max = table.Millis(most)
	}
	return span
}
