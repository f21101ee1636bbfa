package tuned

import "github.com/siltdb/silt/shared/metrics/sample"

// change is rate, increase or delta: the change across a window's samples,
// stretched towards the window's edges. The operations come in the engine's order,
// so that the results have the same bits.
type change struct {
	counter bool
	// per is the seconds that the result is divided by.
	per float64
}

// geometry is where a window's samples lie in it, in ms. With regular scrapes it
// is the same at each step, and so is all that follows from it.
type geometry struct {
	lead, covered, trail int64
	gaps                 int32
}

// stretch is a geometry in seconds, with its edges cut back where the series
// seems to begin or end inside the window.
type stretch struct{ lead, covered, trail, factor float64 }

func (c change) stretch(g geometry) stretch {
	s := stretch{lead: float64(g.lead) / 1000, covered: float64(g.covered) / 1000, trail: float64(g.trail) / 1000}
	var gap float64
	if g.gaps > 0 {
		gap = s.covered / float64(g.gaps)
	}
	if s.lead >= gap*1.1 {
		s.lead = gap / 2
	}
	if s.trail >= gap*1.1 {
		s.trail = gap / 2
	}
	s.factor = c.factor(s.lead, s.covered, s.trail)
	return s
}

func (c change) factor(lead, covered, trail float64) float64 {
	return (covered + lead + trail) / covered / c.per
}

func (c change) run(w *worker, at windows, s *sample.Samples, dst []float64) error {
	var resets []int32
	if c.counter {
		if !w.findResets(s) {
			return ErrDeclined
		}
		resets = w.resets
	}
	times, values, started := s.T, s.V, c.counter && len(s.Starts) > 0
	firsts, ends := w.first[:len(dst)], w.end[:len(dst)]
	var (
		known geometry
		edges stretch
	)
	for j := range dst {
		first, last, end := firsts[j], ends[j]-1, at.end+int64(j)*at.step
		if first > last {
			dst[j] = absent()
			continue
		}
		rise := values[last] - values[first]
		for len(resets) > 0 && resets[0] <= first {
			resets = resets[1:]
		}
		for _, reset := range resets {
			if reset > last {
				break
			}
			rise += values[reset-1]
		}
		if g := (geometry{times[first] - (end - at.width), times[last] - times[first], end - times[last], last - first}); g != known {
			known, edges = g, c.stretch(g)
		}
		if started {
			// A counter that started inside the window rose from zero at that time.
			if start := s.Start(int(first)).Time(); start != 0 && start > end-at.width && start < times[first] {
				dst[j] = (rise + values[first]) * c.factor(0, float64(times[last]-start)/1000, edges.trail)
				continue
			}
		}
		factor := edges.factor
		// A counter is not stretched back past the time when it would have been zero.
		// The products only spare the division where that time is plainly far off.
		if base := values[first]; c.counter && !(base*edges.covered > 2*rise*edges.lead) && rise > 0 && base >= 0 {
			if toZero := edges.covered * (base / rise); toZero < edges.lead {
				factor = c.factor(toZero, edges.covered, edges.trail)
			}
		}
		if dst[j] = rise * factor; first == last {
			dst[j] = absent()
		}
	}
	return nil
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
	return func(w *worker, _ windows, s *sample.Samples, dst []float64) error {
		for j := range dst {
			last := int(w.end[j]) - 1
			if last <= int(w.first[j]) {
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
