package tuned

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/query/promstore"
)

// rowMaker computes a row from a series' samples, which it may change.
type rowMaker func(w *worker, at windows, s *sample.Samples, dst []float64) error

// kernel computes a row from a series' samples and their timeline.
type kernel func(w *worker, t *timeline, s *sample.Samples, dst []float64) error

// leaf selects series, and computes each one's row from its samples.
func (e *evaluation) leaf(n *parser.VectorSelector, width int64, compute rowMaker) (*operand, error) {
	if n.Timestamp != nil || n.Anchored || n.Smoothed || width <= 0 || n.OriginalOffset%time.Millisecond != 0 {
		return nil, nil
	}
	at := windows{e.start - n.OriginalOffset.Milliseconds(), e.step, width, e.steps}
	span := at.span()
	selection, err := e.view.Select(e.ctx, span, n.LabelMatchers)
	if err != nil || selection.Histograms {
		return nil, err
	}
	// The cost is a guess: at least part of a chunk, and a scrape every 15 s.
	o := &operand{labels: make([]labels.Labels, len(selection.Series)), cost: int(min(256+(span.Max-span.Min)/15_000, taskCost))}
	for i, s := range selection.Series {
		o.labels[i] = s.Labels
	}
	o.row = func(w *worker, i int, dst []float64) (err error) {
		if w.samples, err = w.reader.Read(selection, i); err != nil {
			return err
		}
		return cmp.Or(compute(w, at, &w.samples, dst), e.ctx.Err())
	}
	return o, nil
}

func (e *evaluation) selector(n *parser.VectorSelector) (*operand, error) {
	return e.leaf(n, e.lookback, latest)
}

// latest is an instant selector. A stale marker reads as absent.
func latest(_ *worker, at windows, s *sample.Samples, dst []float64) error {
	times, next, end := s.T, 0, at.from
	for j := range dst {
		for next < len(times) && times[next] <= end {
			next++
		}
		if dst[j] = absent(); next > 0 && times[next-1] > end-at.width {
			dst[j] = s.V[next-1]
		}
		end += at.step
	}
	return nil
}

// rangeFunction plans a function of one range, which is a selector or a subquery.
func (e *evaluation) rangeFunction(name string, arg parser.Expr, width time.Duration) (o *operand, err error) {
	run := rangeKernel(name, width.Seconds())
	if run == nil || width%time.Millisecond != 0 {
		return nil, nil
	}
	cumulative := promstore.ExpectsCumulative(name)
	compute := func(w *worker, at windows, s *sample.Samples, dst []float64) error {
		if cumulative && s.HasDeltas() {
			return promstore.ErrDeltas
		}
		dropStale(s)
		return run(w, w.timelines.of(at, s.T), s, dst)
	}
	if matrix, ok := arg.(*parser.MatrixSelector); ok {
		o, err = e.leaf(matrix.VectorSelector.(*parser.VectorSelector), width.Milliseconds(), compute)
	} else {
		o, err = e.subquery(arg.(*parser.SubqueryExpr), compute)
	}
	if o == nil || name == "last_over_time" {
		return o, err
	}
	if name == "rate" || name == "increase" {
		if err := e.noteNonCounters(o, arg); err != nil {
			return nil, err
		}
	}
	return e.loseName(*o), nil
}

// dropStale removes stale markers, which range functions do not see.
func dropStale(s *sample.Samples) {
	kept := slices.IndexFunc(s.V, isAbsent)
	if kept < 0 {
		return
	}
	for i := kept; i < len(s.V); i++ {
		if !isAbsent(s.V[i]) {
			if s.T[kept], s.V[kept] = s.T[i], s.V[i]; len(s.Starts) > 0 {
				s.Starts[kept] = s.Starts[i]
			}
			kept++
		}
	}
	*s = s.Slice(0, kept)
}

// noteNonCounters gives the engine's hint for each metric that has a rate and is
// not named as a counter.
func (e *evaluation) noteNonCounters(o *operand, arg parser.Expr) error {
	w := e.worker(0)
	row := w.borrow(e.steps)
	defer w.giveBack(row)
	settled := ""
	for i, series := range o.labels {
		name := series.Get(model.MetricNameLabel)
		if name == settled || name == "" {
			continue
		}
		if strings.HasSuffix(name, "_total") || strings.HasSuffix(name, "_sum") ||
			strings.HasSuffix(name, "_count") || strings.HasSuffix(name, "_bucket") {
			settled = name
			continue
		}
		if err := o.row(w, i, row); err != nil {
			return err
		}
		if slices.ContainsFunc(row, func(v float64) bool { return !isAbsent(v) }) {
			e.annotate(annotations.NewPossibleNonCounterInfo(name, arg.PositionRange()))
			settled = name
		}
	}
	return nil
}
