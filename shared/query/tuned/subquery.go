package tuned

import (
	"cmp"
	"time"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/siltdb/silt/shared/metrics/sample"
)

const (
	// SubqueryStep is the step of a subquery that gives none.
	SubqueryStep = time.Minute
	// maxSubquerySteps keeps a row small. The engine takes longer subqueries.
	maxSubquerySteps = 1 << 16
)

// subquery plans an expression on a grid of its own, and treats its rows as samples.
func (e *evaluation) subquery(n *parser.SubqueryExpr, compute rowMaker) (*operand, error) {
	at := windows{e.start - n.OriginalOffset.Milliseconds(), e.step, n.Range.Milliseconds(), e.steps}
	span, step := at.span(), cmp.Or(n.Step, SubqueryStep).Milliseconds()
	if n.Timestamp != nil || step <= 0 || span.Min <= 0 || n.OriginalOffset%time.Millisecond != 0 {
		return nil, nil
	}
	inner := &evaluation{statement: e.statement, start: (span.Min + step - 1) / step * step, step: step}
	if span.Max < inner.start || (span.Max-inner.start)/step >= maxSubquerySteps {
		return nil, nil
	}
	inner.steps = int((span.Max-inner.start)/step) + 1
	in, err := inner.plan(n.Expr)
	if in == nil || err != nil {
		return nil, err
	}
	if err := inner.holdScratch(4); err != nil { // The row, its times, and its timeline.
		return nil, err
	}
	times := inner.times()
	out := *in
	out.cost, out.row = in.cost+inner.steps, func(w *worker, i int, dst []float64) error {
		row := w.borrow(inner.steps)
		defer w.giveBack(row)
		if err := in.row(w, i, row); err != nil {
			return err
		}
		w.times = append(w.times[:0], times...)
		w.samples = sample.Samples{T: w.times, V: row}
		return cmp.Or(compute(w, at, &w.samples, dst), e.ctx.Err())
	}
	return &out, nil
}
