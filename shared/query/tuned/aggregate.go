package tuned

import (
	"math"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
)

// shareSeries is the most series of a group that one core adds up. It does not
// depend on the number of cores, so neither does the rounding of a sum.
const shareSeries = 256

// accumulator is a group's state at each step.
type accumulator struct {
	// value is the sum or the extreme, and lost what rounding took from the sum.
	value, lost, count []float64
}

// share is some series of one group.
type share struct {
	group   int
	members []int
	// partial is kept only if the group has other shares.
	partial accumulator
}

func (e *evaluation) aggregate(n *parser.AggregateExpr, in *operand) (*operand, error) {
	switch n.Op {
	case parser.SUM, parser.AVG, parser.MIN, parser.MAX, parser.COUNT, parser.GROUP:
	default:
		return nil, nil
	}
	by := newSignature(n.Grouping, n.Without)
	groups := by.group(in.labels)
	rows, err := e.reduce(n.Op, in, groups)
	return stored(by.labelsOf(in.labels, groups), rows, in.dropName), err
}

// reduce returns one row for each group.
func (e *evaluation) reduce(op parser.ItemType, in *operand, groups [][]int) ([][]float64, error) {
	var shares []share
	for g, members := range groups {
		for from := 0; from < len(members); from += shareSeries {
			s := share{group: g, members: members[from:min(from+shareSeries, len(members))]}
			if len(members) > shareSeries {
				rows, err := e.newRows(3)
				if err != nil {
					return nil, err
				}
				s.partial = accumulator{rows[0], rows[1], rows[2]}
			}
			shares = append(shares, s)
		}
	}
	out, err := e.newRows(len(groups))
	if err != nil || len(shares) == 0 {
		return nil, err
	}
	err = e.each(len(shares), (in.cost+e.steps)*len(in.labels)/len(shares), func(w *worker, from, to int) error {
		row, lost, count := w.borrow(e.steps), w.borrow(e.steps), w.borrow(e.steps)
		defer func() { w.spare = append(w.spare, row, lost, count) }()
		for _, s := range shares[from:to] {
			acc := s.partial
			if acc.value == nil {
				clear(lost)
				clear(count)
				acc = accumulator{out[s.group], lost, count}
			}
			for _, i := range s.members {
				if err := in.row(w, i, row); err != nil {
					return err
				}
				acc.add(op, row)
			}
			if s.partial.value == nil && !acc.finish(op, out[s.group]) {
				return ErrDeclined
			}
		}
		return nil
	})
	for i := 0; i < len(shares) && err == nil; {
		first := shares[i]
		for i++; i < len(shares) && shares[i].group == first.group; i++ {
			first.partial.merge(op, shares[i].partial)
		}
		if first.partial.value != nil && !first.partial.finish(op, out[first.group]) {
			err = ErrDeclined
		}
	}
	return out, err
}

func signOf(op parser.ItemType) float64 {
	if op == parser.MIN || op == parser.BOTTOMK {
		return -1
	}
	return 1
}

func (a accumulator) add(op parser.ItemType, row []float64) {
	value, lost, count := a.value[:len(row)], a.lost[:len(row)], a.count[:len(row)]
	switch sign := signOf(op); op {
	case parser.SUM, parser.AVG:
		for j, v := range row {
			if !isAbsent(v) {
				value[j], lost[j] = add(v, value[j], lost[j])
				count[j]++
			}
		}
	default:
		for j, v := range row {
			if !isAbsent(v) {
				if count[j] == 0 || beats(v, value[j], sign) {
					value[j] = v
				}
				count[j]++
			}
		}
	}
}

func (a accumulator) merge(op parser.ItemType, b accumulator) {
	for j, v := range b.value {
		switch {
		case b.count[j] == 0:
		case op == parser.SUM || op == parser.AVG:
			a.value[j], a.lost[j] = add(v, a.value[j], a.lost[j]+b.lost[j])
		case a.count[j] == 0 || beats(v, a.value[j], signOf(op)):
			a.value[j] = v
		}
		a.count[j] += b.count[j]
	}
}

// finish writes the results to dst, which may be a.value. It may decline.
func (a accumulator) finish(op parser.ItemType, dst []float64) bool {
	for j, count := range a.count {
		ok := true
		switch {
		case count == 0:
			dst[j] = absent()
		case op == parser.SUM:
			dst[j], ok = corrected(a.value[j], a.lost[j])
		case op == parser.AVG:
			dst[j], ok = mean(a.value[j], a.lost[j], count)
		case op == parser.COUNT:
			dst[j] = count
		case op == parser.GROUP:
			dst[j] = 1
		default:
			dst[j] = a.value[j]
		}
		if !ok {
			return false
		}
	}
	return true
}

// toScalar is scalar(): the value at each step that has exactly one.
func (e *evaluation) toScalar(in *operand) (*operand, error) {
	rows, err := e.rows(in)
	return &operand{labels: []labels.Labels{labels.EmptyLabels()}, scalar: true, row: func(_ *worker, _ int, dst []float64) error {
		for j := range dst {
			found := 0
			for _, row := range rows {
				if !isAbsent(row[j]) {
					dst[j], found = row[j], found+1
				}
			}
			if found != 1 {
				dst[j] = math.NaN()
			}
		}
		return nil
	}}, err
}
