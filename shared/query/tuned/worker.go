package tuned

import (
	"slices"
	"sort"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/sample"
)

const (
	// taskCost is the values in one task: enough to repay waking another core.
	taskCost = 1 << 15
	// keptRows is how many spare rows a worker keeps for the next query.
	keptRows = 8
)

// worker is the scratch memory of one goroutine.
type worker struct {
	reader metrics.Reader
	// spare is rows that are not in use.
	spare [][]float64
	// samples is the current series, and the rest is for kernels.
	samples   sample.Samples
	times     []int64
	timelines timelines
	resets    []int32
}

func (e *evaluation) worker(i int) *worker {
	if e.busy[i] == nil {
		w, ok := e.workers.Get().(*worker)
		if !ok {
			w = new(worker)
		}
		w.reader.Charge(e.account)
		e.busy[i] = w
	}
	return e.busy[i]
}

func (e *evaluation) releaseWorkers() {
	for _, w := range e.busy {
		if w != nil {
			w.timelines.reset()
			w.spare = slices.Delete(w.spare, min(len(w.spare), keptRows), len(w.spare))
			e.workers.Put(w)
		}
	}
}

// borrow returns a row of n arbitrary values.
func (w *worker) borrow(n int) (row []float64) {
	if last := len(w.spare) - 1; last >= 0 {
		row, w.spare = w.spare[last], w.spare[:last]
	}
	return slices.Grow(row[:0], n)[:n]
}

func (w *worker) giveBack(row []float64) { w.spare = append(w.spare, row) }

// each runs fn over [0, n) in ranges, on as many cores as the cost of an item
// justifies.
func (e *evaluation) each(n, cost int, fn func(w *worker, from, to int) error) error {
	size := max(taskCost/(cost+e.steps), 1)
	return e.Host.Each((n+size-1)/size, e.Workers, func(worker, task int) error {
		if err := e.ctx.Err(); err != nil {
			return err
		}
		return fn(e.worker(worker), task*size, min((task+1)*size, n))
	})
}

// holdScratch charges for rows that each worker will borrow.
func (e *evaluation) holdScratch(rows int) error {
	return e.account.Hold(8 * rows * e.steps * e.Workers)
}

// newRows returns n rows of zeros, charged to the query.
func (e *evaluation) newRows(n int) ([][]float64, error) {
	if err := e.account.Hold(n * (8*e.steps + 24)); err != nil {
		return nil, err
	}
	return slices.AppendSeq(make([][]float64, 0, n), slices.Chunk(make([]float64, n*e.steps), e.steps)), nil
}

// rows computes all the rows of an operand.
func (e *evaluation) rows(o *operand) ([][]float64, error) {
	rows, err := e.newRows(len(o.labels))
	if err != nil {
		return nil, err
	}
	return rows, e.compute(o, 0, rows)
}

// compute fills rows with those of an operand from number first on.
func (e *evaluation) compute(o *operand, first int, rows [][]float64) error {
	return e.each(len(rows), o.cost, func(w *worker, from, to int) error {
		for i := from; i < to; i++ {
			if err := o.row(w, first+i, rows[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// stored returns an operand of finished rows.
func stored(series []labels.Labels, rows [][]float64, dropName bool) *operand {
	return &operand{labels: series, dropName: dropName, row: func(_ *worker, i int, dst []float64) error {
		copy(dst, rows[i])
		return nil
	}}
}

// keep returns o with its rows computed once, for an operand that is read often.
func (e *evaluation) keep(o *operand) (*operand, error) {
	rows, err := e.rows(o)
	return stored(o.labels, rows, o.dropName), err
}

// result turns the root operand into the engine's form of an answer.
func (e *evaluation) result(o *operand) (parser.Value, error) {
	matrix := make(promql.Matrix, len(o.labels))
	err := e.each(len(matrix), o.cost, func(w *worker, from, to int) error {
		row := w.borrow(e.steps)
		defer w.giveBack(row)
		var points []promql.FPoint
		for i := from; i < to; i++ {
			if err := o.row(w, i, row); err != nil {
				return err
			}
			if cap(points) < e.steps {
				if err := e.account.Hold(16 * e.steps * (to - i)); err != nil {
					return err
				}
				points = make([]promql.FPoint, 0, e.steps*(to-i))
			}
			for j, v := range row {
				if !isAbsent(v) {
					points = append(points, promql.FPoint{T: e.start + int64(j)*e.step, F: v})
				}
			}
			matrix[i], points = promql.Series{Metric: o.labels[i], Floats: points}, points[len(points):]
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	matrix = slices.DeleteFunc(matrix, func(s promql.Series) bool { return len(s.Floats) == 0 })
	switch {
	case !e.instant:
		sort.Sort(matrix)
		return matrix, nil
	case o.scalar:
		return promql.Scalar{T: e.start, V: matrix[0].Floats[0].F}, nil
	}
	vector := make(promql.Vector, len(matrix))
	for i, s := range matrix {
		vector[i] = promql.Sample{Metric: s.Metric, T: e.start, F: s.Floats[0].F}
	}
	return vector, nil
}
