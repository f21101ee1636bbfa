package tuned

import (
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"

	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/query/promstore"
)

// plan returns the operand of an expression. If the engine must evaluate the
// expression it returns nil, having handed over the children that it could do.
func (e *evaluation) plan(expr parser.Expr) (*operand, error) {
	switch n := expr.(type) {
	case *parser.NumberLiteral:
		return number(n.Val), nil
	case *parser.VectorSelector:
		return e.selector(n)
	case *parser.ParenExpr:
		return e.plan(n.Expr)
	case *parser.StepInvariantExpr:
		if arithmetic(n.Expr) {
			return e.plan(n.Expr)
		}
	case *parser.UnaryExpr:
		return e.combine(func(in []*operand) (*operand, error) { return e.unary(n, in[0]), nil }, &n.Expr)
	case *parser.BinaryExpr:
		return e.combine(func(in []*operand) (*operand, error) { return e.binary(n, in[0], in[1]) }, &n.LHS, &n.RHS)
	case *parser.AggregateExpr:
		if n.Param == nil {
			return e.combine(func(in []*operand) (*operand, error) { return e.aggregate(n, in[0]) }, &n.Expr)
		}
		return e.combine(func(in []*operand) (*operand, error) { return e.top(n, in[0], in[1]) }, &n.Param, &n.Expr)
	case *parser.Call:
		return e.call(n)
	}
	return nil, nil
}

// arithmetic reports whether an expression is made of numbers alone.
func arithmetic(expr parser.Expr) bool {
	switch n := expr.(type) {
	case *parser.ParenExpr:
		return arithmetic(n.Expr)
	case *parser.UnaryExpr:
		return arithmetic(n.Expr)
	case *parser.BinaryExpr:
		return arithmetic(n.LHS) && arithmetic(n.RHS)
	}
	_, ok := expr.(*parser.NumberLiteral)
	return ok
}

func number(v float64) *operand {
	return &operand{labels: []labels.Labels{labels.EmptyLabels()}, scalar: true, constant: true, row: func(_ *worker, _ int, dst []float64) error {
		fill(dst, v)
		return nil
	}}
}

func (e *evaluation) call(n *parser.Call) (*operand, error) {
	switch n.Func.Name {
	case "timestamp", "start_timestamp", "absent", "info":
		return nil, nil // These look at the selectors among their arguments.
	}
	if len(n.Args) == 1 {
		switch arg := n.Args[0].(type) {
		case *parser.MatrixSelector:
			return e.rangeFunction(n.Func.Name, arg, arg.Range)
		case *parser.SubqueryExpr:
			return e.rangeFunction(n.Func.Name, arg, arg.Range)
		}
	}
	args := make([]*parser.Expr, len(n.Args))
	for i := range n.Args {
		args[i] = &n.Args[i]
	}
	return e.combine(func(in []*operand) (*operand, error) {
		switch n.Func.Name {
		case "scalar":
			return e.toScalar(in[0])
		case "histogram_quantile":
			return e.histogramQuantile(n, in[0], in[1])
		}
		return nil, nil
	}, args...)
}

// combine plans the children of a node, and then the node.
func (e *evaluation) combine(node func(in []*operand) (*operand, error), children ...*parser.Expr) (*operand, error) {
	in, all := make([]*operand, len(children)), true
	for i, child := range children {
		var err error
		if in[i], err = e.plan(*child); err != nil {
			return nil, err
		}
		all = all && in[i] != nil
	}
	if all {
		if out, err := node(in); out != nil || err != nil {
			return out, err
		}
	}
	for i, child := range children {
		if in[i] != nil && !in[i].constant {
			if err := e.handOver(child, in[i]); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

// handOver replaces a subtree by a selector that already has its series. They have
// a sample at every step, with stale markers to keep the engine from looking back.
func (e *evaluation) handOver(subtree *parser.Expr, o *operand) error {
	rows, err := e.rows(o)
	if err != nil {
		return err
	}
	// The engine makes its own copy, at 16 bytes a point.
	if err := e.account.Hold(16 * len(rows) * e.steps); err != nil {
		return err
	}
	times := e.times()
	position := (*subtree).PositionRange()
	ready := &parser.VectorSelector{Series: make([]storage.Series, len(rows)), PosRange: position}
	for i, row := range rows {
		ready.Series[i] = promstore.NewSeries(o.labels[i], sample.Samples{T: times, V: row})
	}
	negate := func(expr parser.Expr) parser.Expr {
		return &parser.UnaryExpr{Op: parser.SUB, Expr: expr, StartPos: position.Start}
	}
	switch {
	case o.scalar:
		*subtree = &parser.Call{Func: parser.Functions["scalar"], Args: parser.Expressions{ready}, PosRange: position}
	case o.dropName: // A selector cannot say so, and two negations change nothing else.
		*subtree = negate(negate(ready))
	default:
		*subtree = ready
	}
	e.outcome.Subtrees++
	return nil
}
