// Package sample is what a series holds, and the one rule by which samples that
// arrive in any order, any number of times, become one sequence.
package sample

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"

	"github.com/siltdb/silt/shared/layout"
)

// Start is a sample's start timestamp, with whether the sample is a delta in its
// lowest bit. The zero value is a cumulative sample with no known start.
type Start int64

// NewStart returns the Start of a sample. A time out of range counts as unknown.
func NewStart(t int64, delta bool) Start {
	if !layout.Always().Contains(t) {
		t = 0
	}
	if delta {
		return Start(t<<1 | 1)
	}
	return Start(t << 1)
}

// Time returns the start timestamp, or 0.
func (s Start) Time() int64 { return int64(s >> 1) }

// Delta reports whether the sample counts only what happened since its start.
func (s Start) Delta() bool { return s&1 != 0 }

// Samples is a series' samples, by column.
type Samples struct {
	T []int64
	// V is 0 where the sample is a histogram.
	V []float64
	// Starts holds Start values. It is empty if they are all zero.
	Starts []int64
	// H is empty if all samples are floats, and else nil where one is.
	H []*histogram.FloatHistogram
}

// Reset empties s and keeps its memory.
func (s *Samples) Reset() {
	clear(s.H)
	s.T, s.V, s.Starts, s.H = s.T[:0], s.V[:0], s.Starts[:0], s.H[:0]
}

// pad extends an optional column to n values with zeros.
func pad[T any](column []T, n int) []T {
	old := len(column)
	column = slices.Grow(column, n-old)[:n]
	clear(column[old:])
	return column
}

// Extend adds n samples, and returns them for the caller to fill in. They have
// the optional columns that are asked for, zeroed.
func (s *Samples) Extend(n int, starts, histograms bool) Samples {
	old := len(s.T)
	s.T, s.V = slices.Grow(s.T, n)[:old+n], slices.Grow(s.V, n)[:old+n]
	if starts || len(s.Starts) > 0 {
		s.Starts = pad(s.Starts, old+n)
	}
	if histograms || len(s.H) > 0 {
		s.H = pad(s.H, old+n)
	}
	return s.Slice(old, old+n)
}

// Append adds one sample. h is nil for a float.
func (s *Samples) Append(t int64, start Start, v float64, h *histogram.FloatHistogram) {
	if start != 0 || len(s.Starts) > 0 {
		s.Starts = append(pad(s.Starts, len(s.T)), int64(start))
	}
	if h != nil || len(s.H) > 0 {
		s.H = append(pad(s.H, len(s.T)), h)
	}
	s.T, s.V = append(s.T, t), append(s.V, v)
}

// AppendFrom adds sample i of o.
func (s *Samples) AppendFrom(o *Samples, i int) { s.Append(o.T[i], o.Start(i), o.V[i], o.Histogram(i)) }

// Start returns the start of sample i.
func (s *Samples) Start(i int) Start {
	if len(s.Starts) == 0 {
		return 0
	}
	return Start(s.Starts[i])
}

// Histogram returns sample i if it is a histogram, and else nil.
func (s *Samples) Histogram(i int) *histogram.FloatHistogram {
	if len(s.H) == 0 {
		return nil
	}
	return s.H[i]
}

// Slice returns samples [from, to), which share memory with s.
func (s *Samples) Slice(from, to int) Samples {
	part := Samples{T: s.T[from:to], V: s.V[from:to]}
	if len(s.Starts) > 0 {
		part.Starts = s.Starts[from:to]
	}
	if len(s.H) > 0 {
		part.H = s.H[from:to]
	}
	return part
}

// DropFirst removes the first n samples, and keeps the memory.
func (s *Samples) DropFirst(n int) {
	s.T, s.V = slices.Delete(s.T, 0, n), slices.Delete(s.V, 0, n)
	s.Starts, s.H = slices.Delete(s.Starts, 0, min(n, len(s.Starts))), slices.Delete(s.H, 0, min(n, len(s.H)))
}

// Within returns the part of normalized samples that lies in span.
func (s *Samples) Within(span layout.Span) Samples {
	from, _ := slices.BinarySearch(s.T, span.Min)
	n, found := slices.BinarySearch(s.T[from:], span.Max)
	if found {
		n++
	}
	return s.Slice(from, from+n)
}

// Normalize sorts the samples and keeps the greatest at each time. It returns how
// many of those that it dropped differed from the one kept.
func (s *Samples) Normalize() (conflicts int) {
	sorted := true
	for i := 1; i < len(s.T) && sorted; i++ {
		sorted = s.T[i-1] < s.T[i]
	}
	if sorted {
		return 0
	}
	order := make([]int, len(s.T))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int {
		if c := cmp.Compare(s.T[a], s.T[b]); c != 0 {
			return c
		}
		return s.compare(b, a)
	})
	out := Samples{T: make([]int64, 0, len(s.T)), V: make([]float64, 0, len(s.T))}
	kept := -1
	for _, i := range order {
		if kept < 0 || s.T[i] != s.T[kept] {
			out.AppendFrom(s, i)
			kept = i
		} else if s.compare(i, kept) != 0 {
			conflicts++
		}
	}
	*s = out
	return conflicts
}

// compare is a total order on samples of one time, so that the winner does not
// depend on the order of arrival or of merging: a stale marker, then floats in
// IEEE 754's total order, then histograms by count.
func (s *Samples) compare(a, b int) int {
	rank := func(i int) (kind int, bits int64) {
		v := s.V[i]
		if h := s.Histogram(i); h != nil {
			kind, v = 2, h.Count
		} else if !value.IsStaleNaN(v) {
			kind = 1
		}
		bits = int64(math.Float64bits(v))
		return kind, bits ^ int64(uint64(bits>>63)>>1)
	}
	kindA, bitsA := rank(a)
	kindB, bitsB := rank(b)
	c := cmp.Or(cmp.Compare(kindA, kindB), cmp.Compare(bitsA, bitsB))
	if c == 0 && kindA == 2 {
		c = bytes.Compare(AppendHistogram(nil, s.H[a]), AppendHistogram(nil, s.H[b]))
	}
	return cmp.Or(c, cmp.Compare(s.Start(a), s.Start(b)))
}

// HasDeltas reports whether any sample is a delta.
func (s *Samples) HasDeltas() bool {
	return slices.ContainsFunc(s.Starts, func(start int64) bool { return Start(start).Delta() })
}
