package events

import (
	"slices"

	"github.com/siltdb/silt/shared/events/table"
)

// Selector picks rows of blocks. It is for one goroutine, and what it returns is
// valid until it is given another block.
type Selector struct {
	// every counts from 0, and stands for all the rows of a block.
	every    []uint32
	selected []uint32
	verdicts []bool

	classes []uint32
	counts  []int64
	firsts  []uint32
	weights []int64
}

// Select returns, in order, the rows that pass a filter.
func (s *Selector) Select(b *Block, f *Filter) ([]uint32, error) {
	for len(s.every) < b.Len() {
		s.every = append(s.every, uint32(len(s.every)))
	}
	s.selected = slices.Grow(s.selected[:0], b.Len())
	return s.narrow(b, f, s.every[:b.Len()], s.selected)
}

// narrow returns rows itself if all pass, and else appends those that do to dst,
// which may start where rows does.
func (s *Selector) narrow(b *Block, f *Filter, rows, dst []uint32) (_ []uint32, err error) {
	switch f.Op {
	case All:
		for i := 0; i < len(f.Children) && len(rows) > 0 && err == nil; i++ {
			rows, err = s.narrow(b, &f.Children[i], rows, dst)
		}
		return rows, err
	case Any:
		passed, scratch := make([]bool, b.Len()), make([]uint32, 0, len(rows))
		for i := range f.Children {
			some, err := s.narrow(b, &f.Children[i], rows, scratch)
			if err != nil {
				return nil, err
			}
			for _, row := range some {
				passed[row] = true
			}
		}
		return keep(dst, rows, func(row uint32) bool { return passed[row] }), nil
	case Between:
		if g := b.place.Group; g != nil && !f.Not && f.Min <= g.Chunks[f.Ref.Field].Min && g.Chunks[f.Ref.Field].Max <= f.Max {
			return rows, nil
		}
	}
	c, err := b.Column(f.Ref)
	if err != nil {
		return nil, err
	}
	test := func(code uint32) bool { return f.matches(c.Entry(code)) }
	if f.Op == Between {
		test = func(code uint32) bool { return (f.Min <= c.Ints[code] && c.Ints[code] <= f.Max) != f.Not }
	}
	if c.Entries() >= len(rows) {
		return keep(dst, rows, func(row uint32) bool { return test(c.Code(row)) }), nil
	}
	verdicts := s.verdicts[:0]
	for code := range uint32(c.Entries()) {
		verdicts = append(verdicts, test(code))
	}
	if s.verdicts = verdicts; !slices.Contains(verdicts, true) {
		return dst, nil
	} else if !slices.Contains(verdicts, false) {
		return rows, nil
	}
	codes := c.Codes
	return keep(dst, rows, func(row uint32) bool { return verdicts[codes[row]] }), nil
}

func keep(dst, rows []uint32, passes func(row uint32) bool) []uint32 {
	for _, row := range rows {
		if passes(row) {
			dst = append(dst, row)
		}
	}
	return dst
}

// Aspect is something in which rows are alike or not: a field or an attribute, and
// for a time with a Period, which of those periods since 1970 it is in.
type Aspect struct {
	Ref    Ref
	Period int64
}

// Collapse returns one row for each set of rows that are alike in all aspects, and
// how many each stands for. Alike rows may end up in several sets, or all alone, in
// which case weights is nil.
func (s *Selector) Collapse(b *Block, rows []uint32, aspects []Aspect) (firsts []uint32, weights []int64, err error) {
	var (
		// classes is by row, and nil while all are in one.
		classes []uint32
		kinds   = 1
	)
	for _, a := range aspects {
		codes, n, err := s.classify(b, a)
		if err != nil || n == 0 || kinds*n > 4*len(rows) {
			return rows, nil, err
		}
		if n == 1 {
			continue
		}
		if classes != nil {
			s.classes = slices.Grow(s.classes[:0], b.Len())[:b.Len()]
			for _, row := range rows {
				s.classes[row] = classes[row]*uint32(n) + codes[row]
			}
			codes = s.classes
		}
		classes, kinds = codes, kinds*n
	}
	if classes == nil {
		return rows[:1], append(s.weights[:0], int64(len(rows))), nil
	}
	counts := slices.Grow(s.counts[:0], kinds)[:kinds]
	clear(counts)
	firsts, weights = s.firsts[:0], s.weights[:0]
	for _, row := range rows {
		class := classes[row]
		if counts[class] == 0 {
			firsts = append(firsts, row)
		}
		counts[class]++
	}
	for _, row := range firsts {
		weights = append(weights, counts[classes[row]])
	}
	s.counts, s.firsts, s.weights = counts, firsts, weights
	return firsts, weights, nil
}

// classify returns a code below n for each row. n is 0 if that would not pay.
func (s *Selector) classify(b *Block, a Aspect) (codes []uint32, n int, err error) {
	var least, most int64
	if g := b.place.Group; g != nil && a.Period > 0 {
		least, most = table.Floor(g.Chunks[a.Ref.Field].Min, a.Period), table.Floor(g.Chunks[a.Ref.Field].Max, a.Period)
		if least == most {
			return nil, 1, nil
		}
	}
	c, err := b.Column(a.Ref)
	switch {
	case err != nil:
		return nil, 0, err
	case c.Entries() == 1 || a.Period == 0 && c.Codes != nil:
		return c.Codes, c.Entries(), nil
	case a.Period == 0:
		return nil, 0, nil
	case b.place.Group == nil:
		least, most = table.Floor(slices.Min(c.Ints), a.Period), table.Floor(slices.Max(c.Ints), a.Period)
	}
	if most-least >= int64(b.Len()) {
		return nil, 0, nil
	}
	codes = make([]uint32, b.Len())
	// Rows are mostly in order, so most are in the period of the one before.
	var code, start int64
	for row := range codes {
		if t := c.Int(uint32(row)); row == 0 || uint64(t-start) >= uint64(a.Period) {
			code = table.Floor(t, a.Period)
			start = code * a.Period
		}
		codes[row] = uint32(code - least)
	}
	return codes, int(most-least) + 1, nil
}
