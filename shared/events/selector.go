package events

import (
	"bytes"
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
		if f.covers(b) {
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
	if hint := f.hint(c, len(rows)); hint != nil {
		test = func(code uint32) bool { return bytes.Contains(c.Entry(code), hint) && f.matches(c.Entry(code)) }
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

// hint returns the end of a searched text, from the byte that is rarest in the column,
// or nil. bytes.Index stops at each place where the first byte matches, so looking for
// this first is several times faster.
func (f *Filter) hint(c *table.Column, rows int) (hint []byte) {
	const worthSampling, samples, shortest = 256, 4096, 3
	if f.Op != Like && f.Op != Word || f.Not || min(rows, c.Entries()) < worthSampling {
		return nil
	}
	var counts [256]int
	for i := 0; i < len(c.Data); i += 1 + len(c.Data)/samples {
		counts[c.Data[i]]++
	}
	searched := f.Texts
	if f.Op == Like {
		searched = searched[1 : len(searched)-1] // The ends need no search.
	}
	for _, text := range searched {
		for i := 0; i+shortest <= len(text); i++ {
			if hint == nil || counts[text[i]] < counts[hint[0]] {
				hint = text[i:]
			}
		}
	}
	return hint
}

func keep(dst, rows []uint32, passes func(row uint32) bool) []uint32 {
	for _, row := range rows {
		if passes(row) {
			dst = append(dst, row)
		}
	}
	return dst
}
