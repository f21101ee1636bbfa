package prom

import (
	"context"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/query/promstore"
)

// The engine's rate takes the difference between samples and stretches it to the
// window's edges. Deltas are differences already, and a sender leaves out those that
// are zero, so over deltas the right increase is their plain sum.
//
// Evaluation stops with promstore.ErrDeltas when such a function meets a delta. Only
// then is the statement examined and rewritten, so other queries pay nothing.

// deltaRewriter turns rate and increase over deltas into sums.
type deltaRewriter struct {
	view *metrics.View
	stmt *parser.EvalStmt
}

// children returns the places in a node that hold expressions.
func children(expr parser.Expr) (places []*parser.Expr) {
	switch n := expr.(type) {
	case *parser.AggregateExpr:
		return []*parser.Expr{&n.Param, &n.Expr}
	case *parser.BinaryExpr:
		return []*parser.Expr{&n.LHS, &n.RHS}
	case *parser.Call:
		for i := range n.Args {
			places = append(places, &n.Args[i])
		}
	case *parser.ParenExpr:
		return []*parser.Expr{&n.Expr}
	case *parser.StepInvariantExpr:
		return []*parser.Expr{&n.Expr}
	case *parser.SubqueryExpr:
		return []*parser.Expr{&n.Expr}
	case *parser.UnaryExpr:
		return []*parser.Expr{&n.Expr}
	}
	return places
}

// ratesASubquery reports whether there is such a function of a subquery. That hides
// the kind of its samples, so evaluation would not stop.
func ratesASubquery(expr parser.Expr) bool {
	if call, ok := expr.(*parser.Call); ok && promstore.ExpectsCumulative(call.Func.Name) {
		if _, ok := call.Args[0].(*parser.SubqueryExpr); ok {
			return true
		}
	}
	return slices.ContainsFunc(children(expr), func(child *parser.Expr) bool { return ratesASubquery(*child) })
}

// rewrite works on one place. under names the function whose subquery it is in.
func (r deltaRewriter) rewrite(ctx context.Context, place *parser.Expr, under string) error {
	switch n := (*place).(type) {
	case *parser.VectorSelector:
		if under == "" {
			return nil
		}
		deltas, _, err := r.kinds(ctx, n)
		if err == nil && deltas != "" {
			err = fault.Refused.Errorf("%s holds deltas, which a subquery does not add up; take %s of the selector itself, as in sum(rate(%s[5m])), or use sum_over_time",
				deltas, under, n)
		}
		return err
	case *parser.Call:
		if promstore.ExpectsCumulative(n.Func.Name) {
			if matrix, ok := n.Args[0].(*parser.MatrixSelector); ok {
				return r.toSum(ctx, place, n, matrix)
			}
			under = n.Func.Name
		}
	}
	for _, child := range children(*place) {
		if err := r.rewrite(ctx, child, under); err != nil {
			return err
		}
	}
	return nil
}

func (r deltaRewriter) toSum(ctx context.Context, place *parser.Expr, call *parser.Call, matrix *parser.MatrixSelector) error {
	selector := matrix.VectorSelector.(*parser.VectorSelector)
	deltas, cumulative, err := r.kinds(ctx, selector)
	if err != nil || deltas == "" {
		return err
	}
	sum := "sum_over_time(" + (&parser.VectorSelector{Name: selector.Name, LabelMatchers: selector.LabelMatchers}).String() +
		"[" + model.Duration(matrix.Range).String() + "])"
	if call.Func.Name != "increase" {
		sum += " / " + (&parser.NumberLiteral{Val: matrix.Range.Seconds()}).String()
	}
	switch {
	case cumulative != "":
		return fault.Refused.Errorf("%s holds deltas and %s cumulative samples; select each kind apart, or a time range with one kind, or for the deltas use %s",
			deltas, cumulative, sum)
	case call.Func.Name == "irate" || selector.Anchored || selector.Smoothed:
		return fault.Refused.Errorf("%s holds deltas; use rate or increase with no modifier, or %s", deltas, sum)
	}
	if call.Func.Name == "rate" {
		*place = &parser.BinaryExpr{Op: parser.DIV, LHS: call, RHS: &parser.NumberLiteral{Val: matrix.Range.Seconds(), PosRange: call.PosRange}}
	}
	call.Func = parser.Functions["sum_over_time"]
	return nil
}

// kinds returns one of the selector's series that has deltas, and one that has other
// samples, where there are any within the times that the statement reads.
func (r deltaRewriter) kinds(ctx context.Context, selector *parser.VectorSelector) (deltas, cumulative string, err error) {
	var span layout.Span
	span.Min, span.Max = promql.FindMinMaxTime(r.stmt)
	selection, err := r.view.Select(ctx, span, selector.LabelMatchers)
	if err != nil {
		return "", "", err
	}
	var reader metrics.Reader
	reader.Charge(budget.From(ctx))
	for i := 0; i < len(selection.Series) && err == nil; i++ {
		var s sample.Samples
		if s, err = reader.Read(selection, i); err == nil {
			err = ctx.Err()
		}
		for j := range s.T {
			if delta := s.Start(j).Delta(); delta && deltas == "" {
				deltas = selection.Series[i].Labels.String()
			} else if !delta && cumulative == "" {
				cumulative = selection.Series[i].Labels.String()
			}
		}
	}
	return deltas, cumulative, err
}
