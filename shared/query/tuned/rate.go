package tuned

import (
	"slices"

	"github.com/siltdb/silt/shared/metrics/sample"
)

// change is rate, increase or delta: the change across a window's samples,
// stretched towards the window's edges. The operations come in the engine's order,
// so that the results have the same bits.
type change struct {
	counter bool
	// per is the seconds that the result is divided by.
	per float64
}

// stretch is where a window's samples lie in it, in seconds, with its edges cut
// back where the series seems to begin or end inside the window.
type stretch struct{ lead, covered, trail float64 }

func (t *timeline) stretch(step int) stretch {
	first, last, end := t.first[step], t.end[step]-1, t.from+int64(step)*t.step
	s := stretch{float64(t.times[first]-(end-t.width)) / 1000, float64(t.times[last]-t.times[first]) / 1000, float64(end-t.times[last]) / 1000}
	var gap float64
	if last > first {
		gap = s.covered / float64(last-first)
	}
	if s.lead >= gap*1.1 {
		s.lead = gap / 2
	}
	if s.trail >= gap*1.1 {
		s.trail = gap / 2
	}
	return s
}

func (c change) factor(s stretch) float64 { return (s.covered + s.lead + s.trail) / s.covered / c.per }

// edge is what a step's rise is multiplied by, for a counter whose first value is
// more than clearance times its rise.
type edge struct{ factor, clearance float64 }

func (c change) edges(t *timeline) []edge {
	if len(t.edges) > 0 && t.edgesOf == c {
		return t.edges
	}
	t.edges, t.edgesOf = slices.Grow(t.edges[:0], t.steps)[:t.steps], c
	// With regular scrapes, each window is like the one before.
	var before [3]int64
	for j := range t.edges {
		first, last := t.first[j], t.end[j]-1
		if first >= last {
			before = [3]int64{}
			continue
		}
		shape := [3]int64{t.times[first] - int64(j)*t.step, t.times[last] - t.times[first], int64(last - first)}
		if shape == before {
			t.edges[j] = t.edges[j-1]
			continue
		}
		s := t.stretch(j)
		t.edges[j], before = edge{c.factor(s), 2 * s.lead / s.covered}, shape
	}
	return t.edges
}

func (c change) run(w *worker, t *timeline, s *sample.Samples, dst []float64) error {
	var resets []int32
	if c.counter {
		if !w.findResets(s) {
			return ErrDeclined
		}
		resets = w.resets
	}
	values, started := s.V, c.counter && len(s.Starts) > 0
	firsts, ends, edges := t.first[:len(dst)], t.end[:len(dst)], c.edges(t)[:len(dst)]
	for j := range dst {
		first, last := firsts[j], ends[j]-1
		if first > last {
			dst[j] = absent()
			continue
		}
		base := values[first]
		rise := values[last] - base
		if len(resets) > 0 && resets[0] <= last {
			for len(resets) > 0 && resets[0] <= first {
				resets = resets[1:]
			}
			for i := 0; i < len(resets) && resets[i] <= last; i++ {
				rise += values[resets[i]-1]
			}
		}
		switch {
		case started && t.startsWithin(j, s.Start(int(first)).Time()):
			// A counter that started inside the window rose from zero at that time.
			covered := float64(t.times[last]-s.Start(int(first)).Time()) / 1000
			dst[j] = (rise + base) * c.factor(stretch{0, covered, t.stretch(j).trail})
		case first == last:
			dst[j] = absent()
		case base > rise*edges[j].clearance || !c.counter || !(rise > 0 && base >= 0):
			dst[j] = rise * edges[j].factor
		default:
			// A counter is not stretched back past the time when it would have been zero.
			near := t.stretch(j)
			if toZero := near.covered * (base / rise); toZero < near.lead {
				near.lead = toZero
			}
			dst[j] = rise * c.factor(near)
		}
	}
	return nil
}

func (t *timeline) startsWithin(step int, start int64) bool {
	return start != 0 && start > t.from+int64(step)*t.step-t.width && start < t.times[t.first[step]]
}

// findResets sets w.resets to the samples at which a counter began again. It
// returns false if start times overlap, which the engine warns of.
func (w *worker) findResets(s *sample.Samples) bool {
	w.resets = w.resets[:0]
	values := s.V
	if len(s.Starts) == 0 {
		for i := 1; i < len(values); i++ {
			if values[i] < values[i-1] {
				w.resets = append(w.resets, int32(i))
			}
		}
		return true
	}
	for i := 1; i < len(values); i++ {
		if start := s.Start(i).Time(); s.Starts[i] != s.Starts[i-1] && start != 0 && start < s.T[i-1] {
			return false
		}
		if values[i] < values[i-1] || restarted(s, i) {
			w.resets = append(w.resets, int32(i))
		}
	}
	return true
}

// restarted reports whether start times show that sample i counts from zero.
func restarted(s *sample.Samples, i int) bool {
	start, previous := s.Start(i).Time(), s.Start(i-1).Time()
	if start == previous || start == 0 || start >= s.T[i] || start < s.T[i-1] {
		return false
	}
	// Starting at the previous sample, it is a delta, unless that sample only marked
	// the beginning of a series whose real start is unknown.
	return start > s.T[i-1] || previous != 0 && previous < s.T[i-1]
}

// lastChange is irate or idelta: the change between a window's last two samples.
func lastChange(perSecond bool) kernel {
	return func(_ *worker, t *timeline, s *sample.Samples, dst []float64) error {
		for j := range dst {
			last := int(t.end[j]) - 1
			if last <= int(t.first[j]) {
				dst[j] = absent()
				continue
			}
			if dst[j] = s.V[last] - s.V[last-1]; !perSecond {
				continue
			}
			if s.V[last] < s.V[last-1] || restarted(s, last) {
				dst[j] = s.V[last]
			}
			dst[j] /= float64(s.T[last]-s.T[last-1]) / 1000
		}
		return nil
	}
}
