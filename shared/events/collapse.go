package events

import (
	"slices"

	"github.com/siltdb/silt/shared/events/table"
)

// Aspect is something in which rows are alike or not: a field or an attribute, and
// for a time with a Period, which of those periods since 1970 it is in.
type Aspect struct {
	Ref    Ref
	Period int64
}

// Collapse returns one row for each set of rows that pass a filter and are alike in all
// aspects, and how many each stands for. Alike rows may end up in several sets, or all
// alone, in which case weights is nil.
func (s *Selector) Collapse(b *Block, f *Filter, aspects []Aspect) (rows []uint32, weights []int64, err error) {
	c, ok := soleColumn(b, f, aspects)
	if !ok {
		if rows, err = s.Select(b, f); len(rows) == 0 {
			return nil, nil, err
		}
		return s.collapse(b, rows, aspects)
	}
	s.firsts, s.weights = s.firsts[:0], s.weights[:0]
	for _, t := range c.Tallies {
		if t.Rows > 0 {
			s.firsts = append(s.firsts, t.Row)
		}
	}
	rows, err = s.narrow(b, f, s.firsts, s.firsts[:0])
	for _, row := range rows {
		s.weights = append(s.weights, int64(c.Tallies[c.Code(row)].Rows))
	}
	return rows, s.weights, err
}

// soleColumn returns a column with tallies, if rows that have the same entry in it are
// alike to the filter and in all aspects. Then no row need be looked at.
func soleColumn(b *Block, f *Filter, aspects []Aspect) (sole *table.Column, ok bool) {
	note := func(ref Ref) bool {
		c, err := b.Column(ref) // Select will meet the error again.
		if err != nil || c.Entries() == 1 {
			return err == nil
		} else if sole == nil {
			sole = c
		}
		return c.Tallies != nil && &c.Tallies[0] == &sole.Tallies[0]
	}
	var visit func(*Filter) bool
	visit = func(f *Filter) bool {
		for i := range f.Children {
			if !visit(&f.Children[i]) {
				return false
			}
		}
		// A search of text is left for the rows that pass the rest.
		return f.Op <= Any || f.covers(b) || (f.Op == Between || f.Op == Among || f.Op == Present) && note(f.Ref)
	}
	if b.place.Group == nil || !visit(f) || slices.ContainsFunc(aspects, func(a Aspect) bool { return !a.uniform(b) && !note(a.Ref) }) {
		return nil, false
	}
	if sole == nil {
		sole = &table.Column{Ints: []int64{0}, Tallies: []table.Tally{{Rows: uint32(b.Len())}}}
	}
	return sole, true
}

// covers reports whether the directory shows that all rows pass a Between.
func (f *Filter) covers(b *Block) bool {
	g := b.place.Group
	return f.Op == Between && g != nil && !f.Not && f.Min <= g.Chunks[f.Ref.Field].Min && g.Chunks[f.Ref.Field].Max <= f.Max
}

// uniform reports whether the directory shows that all rows are in one period.
func (a Aspect) uniform(b *Block) bool {
	g := b.place.Group
	return a.Period > 0 && g != nil && table.Floor(g.Chunks[a.Ref.Field].Min, a.Period) == table.Floor(g.Chunks[a.Ref.Field].Max, a.Period)
}

func (s *Selector) collapse(b *Block, rows []uint32, aspects []Aspect) (firsts []uint32, weights []int64, err error) {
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
	for i := 0; i < len(rows); {
		first, class := i, classes[rows[i]]
		for i++; i < len(rows) && classes[rows[i]] == class; { // Alike rows come in runs.
			i++
		}
		if counts[class] == 0 {
			firsts = append(firsts, rows[first])
		}
		counts[class] += int64(i - first)
	}
	for _, row := range firsts {
		weights = append(weights, counts[classes[row]])
	}
	s.counts, s.firsts, s.weights = counts, firsts, weights
	return firsts, weights, nil
}

// classify returns a code below n for each row. n is 0 if that would not pay.
func (s *Selector) classify(b *Block, a Aspect) (codes []uint32, n int, err error) {
	if a.uniform(b) {
		return nil, 1, nil
	}
	c, err := b.Column(a.Ref)
	switch {
	case err != nil:
		return nil, 0, err
	case c.Entries() == 1 || a.Period == 0 && c.Codes != nil:
		return c.Codes, c.Entries(), nil
	case a.Period == 0:
		return nil, 0, nil
	}
	var least, most int64
	if g := b.place.Group; g != nil {
		least, most = g.Chunks[a.Ref.Field].Min, g.Chunks[a.Ref.Field].Max
	} else {
		least, most = slices.Min(c.Ints), slices.Max(c.Ints)
	}
	if least, most = table.Floor(least, a.Period), table.Floor(most, a.Period); most-least >= int64(b.Len()) {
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
