package tuned

import (
	"slices"

	"github.com/siltdb/silt/shared/layout"
)

// keptBytes bounds the timelines that a worker keeps.
const keptBytes = 4 << 20

// windows is where a selector looks at each step: the width milliseconds that end
// at from, and at each step after it.
type windows struct {
	from, step, width int64
	steps             int
}

func (at windows) span() layout.Span {
	return layout.Span{Min: at.from - at.width + 1, Max: at.from + int64(at.steps-1)*at.step}
}

// timeline is all that follows from a series' timestamps alone. Series that are
// scraped together share it.
type timeline struct {
	windows
	times []int64
	// first and end bound the samples of each step's window.
	first, end []int32
	// edges is by step, for the kernel edgesOf. It is empty until one needs it.
	edges   []edge
	edgesOf change
}

type timelineKey struct {
	windows
	count               int
	first, middle, last int64
}

// timelines is those that a worker has met.
type timelines struct {
	known map[timelineKey]*timeline
	// The first used of all are in known, and have taken size bytes.
	all        []*timeline
	used, size int
}

func (ts *timelines) reset() {
	clear(ts.known)
	ts.used, ts.size = 0, 0
}

// of returns the timeline of some times. It is valid until the next call.
func (ts *timelines) of(at windows, times []int64) *timeline {
	key := timelineKey{windows: at, count: len(times)}
	if n := len(times); n > 0 {
		key.first, key.middle, key.last = times[0], times[n/2], times[n-1]
	}
	t := ts.known[key]
	if t != nil && slices.Equal(t.times, times) {
		return t
	}
	if t == nil {
		if ts.used == len(ts.all) {
			ts.all = append(ts.all, new(timeline))
		}
		// Once there is no room, the spare one is used again and again.
		if t = ts.all[ts.used]; ts.size < keptBytes {
			if ts.known == nil {
				ts.known = map[timelineKey]*timeline{}
			}
			ts.known[key] = t
			ts.used, ts.size = ts.used+1, ts.size+8*max(len(times), cap(t.times))+24*max(at.steps, cap(t.first))+256
		}
	}
	t.windows, t.times, t.edges = at, append(t.times[:0], times...), t.edges[:0]
	t.locate()
	return t
}

func (t *timeline) locate() {
	t.first, t.end = slices.Grow(t.first[:0], t.steps)[:t.steps], slices.Grow(t.end[:0], t.steps)[:t.steps]
	after := func(dst []int32, at int64) {
		times, next := t.times, 0
		for j := range dst {
			for next < len(times) && times[next] <= at {
				next++
			}
			dst[j], at = int32(next), at+t.step
		}
	}
	after(t.end, t.from)
	// A range is usually whole steps, and then a window starts where another ended.
	own := t.steps
	if t.width%t.step == 0 {
		own = int(min(t.width/t.step, int64(t.steps)))
		copy(t.first[own:], t.end)
	}
	after(t.first[:own], t.from-t.width)
}
