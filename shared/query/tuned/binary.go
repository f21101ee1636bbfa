package tuned

import (
	"math"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/schema"
)

func (e *evaluation) unary(n *parser.UnaryExpr, in *operand) *operand {
	if n.Op != parser.SUB {
		return in
	}
	out := *in
	out.row = func(w *worker, i int, dst []float64) error {
		err := in.row(w, i, dst)
		for j, v := range dst {
			if isAbsent(-v) {
				dst[j] = math.NaN()
			} else if !isAbsent(v) {
				dst[j] = -v
			}
		}
		return err
	}
	return e.loseName(out)
}

// operator returns what a binary expression makes of two values, or nil. A
// comparison that filters returns the left one, or with keepRight the right.
func operator(n *parser.BinaryExpr, keepRight bool) func(l, r float64) float64 {
	var holds func(l, r float64) bool
	switch n.Op {
	case parser.ADD:
		return func(l, r float64) float64 { return l + r }
	case parser.SUB:
		return func(l, r float64) float64 { return l - r }
	case parser.MUL:
		return func(l, r float64) float64 { return l * r }
	case parser.DIV:
		return func(l, r float64) float64 { return l / r }
	case parser.POW:
		return math.Pow
	case parser.MOD:
		return math.Mod
	case parser.EQLC:
		holds = func(l, r float64) bool { return l == r }
	case parser.NEQ:
		holds = func(l, r float64) bool { return l != r }
	case parser.GTR:
		holds = func(l, r float64) bool { return l > r }
	case parser.LSS:
		holds = func(l, r float64) bool { return l < r }
	case parser.GTE:
		holds = func(l, r float64) bool { return l >= r }
	case parser.LTE:
		holds = func(l, r float64) bool { return l <= r }
	default:
		return nil
	}
	return func(l, r float64) float64 {
		switch ok := holds(l, r); {
		case n.ReturnBool && ok:
			return 1
		case n.ReturnBool:
			return 0
		case !ok:
			return absent()
		case keepRight:
			return r
		default:
			return l
		}
	}
}

// pair is the rows of the two sides that make one row of the result.
type pair struct{ left, right int }

// zip returns an operand, still without labels, that applies f to pairs of rows.
func zip(f func(l, r float64) float64, lhs, rhs *operand, pairOf func(i int) pair) operand {
	return operand{cost: lhs.cost + rhs.cost, row: func(w *worker, i int, dst []float64) error {
		p := pairOf(i)
		if err := lhs.row(w, p.left, dst); err != nil {
			return err
		}
		right := w.borrow(len(dst))
		defer w.giveBack(right)
		if err := rhs.row(w, p.right, right); err != nil {
			return err
		}
		for j, r := range right {
			if isAbsent(r) {
				dst[j] = r
			} else if !isAbsent(dst[j]) {
				dst[j] = f(dst[j], r)
			}
		}
		return nil
	}}
}

func (e *evaluation) binary(n *parser.BinaryExpr, lhs, rhs *operand) (_ *operand, err error) {
	f := operator(n, lhs.scalar)
	if f == nil {
		return nil, nil
	}
	if err := e.holdScratch(1); err != nil {
		return nil, err
	}
	if !lhs.scalar && !rhs.scalar {
		return e.join(n, f, lhs, rhs)
	}
	vector, scalar, pairOf := lhs, &rhs, func(i int) pair { return pair{i, 0} }
	if lhs.scalar {
		vector, scalar, pairOf = rhs, &lhs, func(i int) pair { return pair{0, i} }
	}
	constant := lhs.constant && rhs.constant
	if !(*scalar).constant {
		if *scalar, err = e.keep(*scalar); err != nil {
			return nil, err
		}
	}
	out := zip(f, lhs, rhs, pairOf)
	out.labels, out.scalar, out.dropName, out.constant = vector.labels, vector.scalar, vector.dropName, constant
	if n.Op.IsComparisonOperator() && !n.ReturnBool {
		return &out, nil
	}
	return e.loseName(out), nil
}

// join matches two vectors. It declines if any match is ambiguous by labels alone:
// whether that is an error depends on the samples.
func (e *evaluation) join(n *parser.BinaryExpr, f func(l, r float64) float64, lhs, rhs *operand) (_ *operand, err error) {
	m := n.VectorMatching
	if m.FillValues.LHS != nil || m.FillValues.RHS != nil {
		return nil, nil
	}
	many, one := &lhs, &rhs
	if m.Card == parser.CardOneToMany {
		many, one = one, many
	}
	by := newSignature(m.MatchingLabels, !m.On)
	for i, series := range (*one).labels {
		if by.number(series) != i {
			return nil, nil
		}
	}
	var (
		pairs   []pair
		joined  []labels.Labels
		reused  bool
		matched = make([]bool, len((*one).labels))
		b       = labels.NewBuilder(labels.EmptyLabels())
	)
	for i, series := range (*many).labels {
		partner := by.number(series)
		if partner >= len(matched) {
			continue
		}
		reused, matched[partner] = reused || matched[partner], true
		if pairs = append(pairs, pair{i, partner}); m.Card == parser.CardOneToMany {
			pairs[len(pairs)-1] = pair{partner, i}
		}
		joined = append(joined, e.joinLabels(b, n, series, (*one).labels[partner]))
	}
	if reused && m.Card == parser.CardOneToOne || !distinct(joined) {
		return nil, nil
	}
	if reused {
		if *one, err = e.keep(*one); err != nil {
			return nil, err
		}
	}
	out := zip(f, lhs, rhs, func(i int) pair { return pairs[i] })
	out.labels, out.dropName = joined, n.ReturnBool && e.DelayedNameRemoval
	return &out, nil
}

func (e *evaluation) joinLabels(b *labels.Builder, n *parser.BinaryExpr, many, one labels.Labels) labels.Labels {
	if !n.Op.IsComparisonOperator() || n.ReturnBool && !e.DelayedNameRemoval {
		many = many.DropReserved(schema.IsMetadataLabel)
	}
	b.Reset(many)
	m := n.VectorMatching
	if m.Card == parser.CardOneToOne && m.On {
		b.Keep(m.MatchingLabels...)
	} else if m.Card == parser.CardOneToOne {
		b.Del(m.MatchingLabels...)
	}
	for _, name := range m.Include {
		b.Set(name, one.Get(name)) // An empty value deletes.
	}
	return b.Labels()
}
