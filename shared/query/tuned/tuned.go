// Package tuned evaluates the parts of a PromQL expression that dominate
// dashboards straight off decoded pages, on all cores.
//
// Prometheus's engine defines every answer. This package gives the same one, up to
// the order of a sum, or declines: it leaves native histograms, @, label
// clashes and whatever else is unusual to the engine, and hands it the finished
// subtrees as ready series.
package tuned

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/metrics"
)

// ErrDeclined means that the samples turned out to need the engine. The statement
// may have been changed, so the caller must parse it again.
var ErrDeclined = errors.New("the tuned path declines")

// Evaluator is safe for concurrent use.
type Evaluator struct {
	Host    host.Host
	Workers int
	// DelayedNameRemoval must be as in the engine's options.
	DelayedNameRemoval bool

	workers sync.Pool
}

// Outcome is how far the tuned path got.
type Outcome struct {
	// Value is the answer, or nil if the engine must finish the statement.
	Value parser.Value
	// Subtrees counts the results that now stand in the statement.
	Subtrees int
	Warnings annotations.Annotations
}

// Evaluate evaluates what it can of a preprocessed statement.
func (ev *Evaluator) Evaluate(ctx context.Context, view *metrics.View, stmt *parser.EvalStmt) (Outcome, error) {
	e := &evaluation{
		statement: &statement{
			Evaluator: ev, ctx: ctx, view: view, account: budget.From(ctx), busy: make([]*worker, ev.Workers),
			lookback: stmt.LookbackDelta.Milliseconds(), instant: stmt.Start.Equal(stmt.End) && stmt.Interval == 0,
		},
		start: stmt.Start.UnixMilli(), step: max(stmt.Interval.Milliseconds(), 1),
	}
	e.steps = int((stmt.End.UnixMilli()-e.start)/e.step) + 1
	defer e.releaseWorkers()
	root, err := e.plan(stmt.Expr)
	if root != nil && err == nil {
		if final := e.withoutName(root); final != nil {
			e.outcome.Value, err = e.result(final)
		} else {
			err = e.handOver(&stmt.Expr, root)
		}
	}
	return e.outcome, err
}

// statement is one call of Evaluate.
type statement struct {
	*Evaluator
	ctx      context.Context //nolint:containedctx // It lives as long as that call.
	view     *metrics.View
	account  *budget.Account
	busy     []*worker
	lookback int64
	instant  bool

	mu      sync.Mutex
	outcome Outcome
}

// evaluation is a statement, or a subquery of it, on its grid of steps.
type evaluation struct {
	*statement
	start, step int64
	steps       int
}

func (e *evaluation) times() []int64 {
	times := make([]int64, e.steps)
	for i := range times {
		times[i] = e.start + int64(i)*e.step
	}
	return times
}

func (e *evaluation) annotate(annotation error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.outcome.Warnings.Add(annotation)
}

// operand is the value of a subtree: a row of values, one per step, for each of a
// set of distinct series. A scalar is one row.
type operand struct {
	labels []labels.Labels
	// row computes row i into dst. Rows are made on demand, so that an aggregation
	// never holds its input.
	row    func(w *worker, i int, dst []float64) error
	scalar bool
	// constant is whether no series went into it.
	constant bool
	// dropName is whether the metric name is to go at the end of the query.
	dropName bool
	// cost is about the values that go into one row.
	cost int
}

// A step with no value holds the stale marker, which no arithmetic gives.
func absent() float64         { return math.Float64frombits(value.StaleNaN) }
func isAbsent(v float64) bool { return value.IsStaleNaN(v) }

func fill(row []float64, v float64) {
	for i := range row {
		row[i] = v
	}
}
