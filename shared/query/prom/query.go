package prom

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/query/promstore"
	"github.com/siltdb/silt/shared/query/tuned"
	"github.com/siltdb/silt/shared/snapshot"
)

// Path says what evaluated a query.
type Path string

// The paths.
const (
	Tuned Path = "tuned"
	// Mixed is the engine, over subtrees from the tuned path.
	Mixed  Path = "mixed"
	Engine Path = "engine"
)

// Request is a PromQL query.
type Request struct {
	Unit  layout.Unit
	Query string
	// With no Step it is an instant query at Start.
	Start, End time.Time
	Step       time.Duration
	// Lookback is 5 minutes if it is zero.
	Lookback time.Duration
	// EngineOnly keeps the query off the tuned path, to compare the two.
	EngineOnly bool
}

// Result is an answer.
type Result struct {
	Value    parser.Value
	Warnings annotations.Annotations
	Path     Path
}

// statement is a parsed query, good for one run.
type statement struct {
	promql.Query
	*parser.EvalStmt
	storage *promstore.Queryable
}

func (s *Service) prepare(ctx context.Context, req Request) (st statement, err error) {
	st.storage = new(promstore.Queryable)
	opts := promql.NewPrometheusQueryOpts(false, req.Lookback, nil)
	if req.Step == 0 {
		st.Query, err = s.engine.NewInstantQuery(ctx, st.storage, opts, req.Query, req.Start)
	} else {
		st.Query, err = s.engine.NewRangeQuery(ctx, st.storage, opts, req.Query, req.Start, req.End, req.Step)
	}
	if err != nil {
		return st, fault.Invalid.Errorf("%w", err)
	}
	st.EvalStmt = st.Statement().(*parser.EvalStmt)
	return st, nil
}

// Query evaluates a query.
func (s *Service) Query(ctx context.Context, req Request) (result Result, err error) {
	if err := checkLength(req.Query); err != nil {
		return Result{}, err
	}
	st, err := s.prepare(ctx, req)
	if err != nil {
		return Result{}, err
	}
	if _, err := growth(st.Expr); err != nil {
		return Result{}, err
	}
	// Evaluation uses a statement up, so each further run parses again.
	used := false
	run := func(view *metrics.View) (err error) {
		for how := (method{req.EngineOnly, ratesASubquery(st.Expr)}); ; {
			if used {
				if st, err = s.prepare(ctx, req); err != nil {
					return err
				}
			}
			used = true
			switch result, err = s.evaluate(ctx, view, st, how); {
			case errors.Is(err, tuned.ErrDeclined) && !how.engineOnly:
				how.engineOnly = true
			case errors.Is(err, promstore.ErrDeltas) && !how.sumDeltas:
				how.sumDeltas = true
			default:
				return err
			}
		}
	}
	if selectors := parser.ExtractSelectors(st.Expr); len(selectors) == 0 && !callsInfo(st.Expr) {
		err = run(nil)
	} else {
		var span layout.Span
		span.Min, span.Max = promql.FindMinMaxTime(st.EvalStmt)
		err = s.View(ctx, snapshot.Request[*batch.Batch]{Unit: req.Unit, Span: span, Prefetch: func(ctx context.Context, stale *metrics.Snapshot) {
			view := metrics.NewView(s.source, stale)
			_ = s.source.Host.Each(len(selectors), 4, func(_, i int) error { // The real run meets any error again.
				_, err := view.Select(ctx, span, selectors[i])
				return err
			})
		}}, run)
	}
	if err == nil {
		s.answered[result.Path].Inc()
	}
	return result, err
}

// callsInfo reports whether expr calls the one function that selects by itself.
func callsInfo(expr parser.Expr) (found bool) {
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		call, ok := node.(*parser.Call)
		found = found || ok && call.Func.Name == "info"
		return nil
	})
	return found
}

// method is what earlier runs of a query have shown it to need.
type method struct{ engineOnly, sumDeltas bool }

func (s *Service) evaluate(ctx context.Context, view *metrics.View, st statement, how method) (Result, error) {
	if how.sumDeltas {
		if err := (deltaRewriter{view, st.EvalStmt}).rewrite(ctx, &st.Expr, ""); err != nil {
			return Result{}, err
		}
	}
	var outcome tuned.Outcome
	if !how.engineOnly {
		var err error
		if outcome, err = s.tuned.Evaluate(ctx, view, st.EvalStmt); err != nil || outcome.Value != nil {
			return Result{outcome.Value, outcome.Warnings, Tuned}, err
		}
	}
	if err := holdSubqueries(budget.From(ctx), st.Expr, float64(st.End.UnixMilli()-st.Start.UnixMilli())); err != nil {
		return Result{}, err
	}
	st.storage.View = view
	// The query is never closed: that would hand the result's memory back for reuse.
	answer := st.Exec(ctx)
	var tooMany promql.ErrTooManySamples
	switch {
	case st.storage.Err != nil:
		return Result{}, st.storage.Err
	case answer.Err == nil && outcome.Subtrees > 0:
		return Result{answer.Value, answer.Warnings.Merge(outcome.Warnings), Mixed}, nil
	case answer.Err == nil:
		return Result{answer.Value, answer.Warnings.Merge(outcome.Warnings), Engine}, nil
	case ctx.Err() != nil:
		return Result{}, ctx.Err()
	case errors.As(answer.Err, &tooMany):
		return Result{}, budget.From(ctx).OverMemory()
	default:
		return Result{}, fault.Refused.Errorf("%w", answer.Err)
	}
}
