package tuned

import (
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// windows is where a selector looks at each step: the width milliseconds that end
// at end, and at each step after it.
type windows struct{ end, step, width int64 }

// kernel computes a row from a series' samples, which it may change.
type kernel func(w *worker, at windows, s *sample.Samples, dst []float64) error

// leaf selects series and runs a kernel over each.
func (e *evaluation) leaf(n *parser.VectorSelector, width int64, run kernel) (*operand, error) {
	if n.Timestamp != nil || n.Anchored || n.Smoothed || width <= 0 {
		return nil, nil
	}
	at := windows{e.start - n.OriginalOffset.Milliseconds(), e.step, width}
	span := layout.Span{Min: at.end - width + 1, Max: at.end + int64(e.steps-1)*e.step}
	selection, err := e.view.Select(e.ctx, span, n.LabelMatchers)
	if err != nil || selection.Histograms {
		return nil, err
	}
	// The cost is a guess: at least part of a chunk, and a scrape every 15 s.
	o := &operand{labels: make([]labels.Labels, len(selection.Series)), cost: int(min(256+(span.Max-span.Min)/15_000, taskCost))}
	for i, s := range selection.Series {
		o.labels[i] = s.Labels
	}
	o.row = func(w *worker, i int, dst []float64) error {
		samples, err := w.reader.Read(selection, i)
		if err != nil {
			return err
		}
		return run(w, at, &samples, dst)
	}
	return o, nil
}

func (e *evaluation) selector(n *parser.VectorSelector) (*operand, error) {
	return e.leaf(n, e.lookback, latest)
}

// latest is the kernel of an instant selector. A stale marker reads as absent.
func latest(_ *worker, at windows, s *sample.Samples, dst []float64) error {
	times, next := s.T, 0
	for j := range dst {
		for next < len(times) && times[next] <= at.end {
			next++
		}
		if dst[j] = absent(); next > 0 && times[next-1] > at.end-at.width {
			dst[j] = s.V[next-1]
		}
		at.end += at.step
	}
	return nil
}

func (e *evaluation) rangeFunction(name string, matrix *parser.MatrixSelector) (*operand, error) {
	run := rangeKernel(name, matrix.Range.Seconds())
	if run == nil {
		return nil, nil
	}
	o, err := e.leaf(matrix.VectorSelector.(*parser.VectorSelector), matrix.Range.Milliseconds(),
		func(w *worker, at windows, s *sample.Samples, dst []float64) error {
			dropStale(s)
			w.locate(at, s.T, len(dst))
			return run(w, at, s, dst)
		})
	if o == nil || name == "last_over_time" {
		return o, err
	}
	if name == "rate" || name == "increase" {
		if err := e.noteNonCounters(o, matrix); err != nil {
			return nil, err
		}
	}
	return e.loseName(*o), nil
}

// dropStale removes stale markers, which range functions do not see. It settles
// the start times first, as they depend on the sample before.
func dropStale(s *sample.Samples) {
	for i := len(s.Starts) - 1; i >= 0; i-- {
		s.Starts[i] = int64(sample.NewStart(s.StartTime(i), false))
	}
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

// locate sets w.first and w.end.
func (w *worker) locate(at windows, times []int64, steps int) {
	w.first, w.end = slices.Grow(w.first[:0], steps)[:steps], slices.Grow(w.end[:0], steps)[:steps]
	after := func(dst []int32, t int64) {
		next := 0
		for j := range dst {
			for next < len(times) && times[next] <= t {
				next++
			}
			dst[j], t = int32(next), t+at.step
		}
	}
	after(w.end, at.end)
	// A range is usually whole steps, and then a window starts where another ended.
	own := steps
	if at.width%at.step == 0 {
		own = int(min(at.width/at.step, int64(steps)))
		copy(w.first[own:], w.end)
	}
	after(w.first[:own], at.end-at.width)
}

// noteNonCounters gives the engine's hint for each metric that has a rate and is
// not named as a counter.
func (e *evaluation) noteNonCounters(o *operand, matrix *parser.MatrixSelector) error {
	w := e.worker(0)
	row := w.borrow(e.steps)
	defer w.giveBack(row)
	settled := ""
	for i, series := range o.labels {
		name := series.Get(model.MetricNameLabel)
		if name == settled {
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
			e.annotate(annotations.NewPossibleNonCounterInfo(name, matrix.PositionRange()))
			settled = name
		}
	}
	return nil
}
