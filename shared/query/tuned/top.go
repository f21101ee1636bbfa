package tuned

import (
	"container/heap"
	"math"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
)

// topRows is how many input rows topk holds at a time.
const topRows = 512

type candidate struct {
	value  float64
	series int
}

// leaders is a heap with the weakest on top. It moves as the engine's heap does,
// so that ties fall the same way.
type leaders struct {
	list []candidate
	sign float64
}

func (l *leaders) Len() int      { return len(l.list) }
func (l *leaders) Swap(i, j int) { l.list[i], l.list[j] = l.list[j], l.list[i] }
func (l *leaders) Push(x any)    { l.list = append(l.list, x.(candidate)) }
func (l *leaders) Pop() any      { panic("leaders are replaced, never popped") }
func (l *leaders) Less(i, j int) bool {
	return beats(l.list[j].value, l.list[i].value, l.sign)
}

// constantOf returns the value of a scalar that is the same at every step.
func (e *evaluation) constantOf(o *operand) (v float64, ok bool) {
	var one [1]float64
	ok = o.constant && o.row(e.worker(0), 0, one[:]) == nil
	return one[0], ok
}

// top is topk and bottomk over several steps. At one step the engine orders the
// result, and is fast enough.
func (e *evaluation) top(n *parser.AggregateExpr, param, in *operand) (*operand, error) {
	k, ok := e.constantOf(param)
	if n.Op != parser.TOPK && n.Op != parser.BOTTOMK || e.steps == 1 || !ok || !(k >= 1 && k < math.MaxInt32) {
		return nil, nil
	}
	// heapsOf is by series, and then by step.
	heapsOf := make([][]leaders, len(in.labels))
	groups := newSignature(n.Grouping, n.Without).group(in.labels)
	for _, members := range groups {
		size := min(int(k), len(members))
		if err := e.account.Hold(e.steps * (32 + 16*size)); err != nil {
			return nil, err
		}
		heaps, room := make([]leaders, e.steps), make([]candidate, e.steps*size)
		for j := range heaps {
			heaps[j] = leaders{room[j*size : j*size : (j+1)*size], signOf(n.Op)}
		}
		for _, i := range members {
			heapsOf[i] = heaps
		}
	}
	rows, err := e.newRows(min(topRows, len(in.labels)))
	for first := 0; first < len(in.labels) && err == nil; first += topRows {
		rows = rows[:min(topRows, len(in.labels)-first)]
		err = e.compute(in, first, rows)
		for i, row := range rows {
			offer(heapsOf[first+i], first+i, row)
		}
	}
	if err != nil {
		return nil, err
	}
	return e.winners(in, groups, heapsOf)
}

func offer(heaps []leaders, series int, row []float64) {
	for j, v := range row {
		switch l := &heaps[j]; {
		case isAbsent(v):
		case len(l.list) < cap(l.list):
			heap.Push(l, candidate{v, series})
		case beats(v, l.list[0].value, l.sign) && !math.IsNaN(v):
			l.list[0] = candidate{v, series}
			heap.Fix(l, 0)
		}
	}
}

// winners returns the series that lead at some step, with their values there.
func (e *evaluation) winners(in *operand, groups [][]int, heapsOf [][]leaders) (*operand, error) {
	var (
		series []labels.Labels
		rows   [][]float64
	)
	rowOf := make([][]float64, len(in.labels))
	for _, members := range groups {
		for j, l := range heapsOf[members[0]] {
			for _, c := range l.list {
				if rowOf[c.series] == nil {
					one, err := e.newRows(1)
					if err != nil {
						return nil, err
					}
					fill(one[0], absent())
					rowOf[c.series], series, rows = one[0], append(series, in.labels[c.series]), append(rows, one[0])
				}
				rowOf[c.series][j] = c.value
			}
		}
	}
	return stored(series, rows, in.dropName), nil
}
