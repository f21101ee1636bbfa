package maintain

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
)

const (
	// tierRuns runs of one level and day merge into one of the next. With a fold a
	// minute, a day goes through three tiers before its last merge.
	tierRuns = 8
	// mergeRuns and mergeBytes bound one merge.
	mergeRuns  = 48
	mergeBytes = 2 << 30
	// smallRun is a size that costs less to read than one request does. Such a run is
	// not split by day: a few kilobytes can span thousands of days.
	smallRun = 1 << 20
	// settling is how long after its end a day waits for late data.
	settling = 2 * time.Hour
)

// run is segments that hold ascending ranges of keys.
type run struct {
	segments []catalog.Segment
	events   layout.Span
	size     int64
}

func (r run) level() int { return r.segments[0].Level }

func runsOf(segments []catalog.Segment) []run {
	segments = slices.SortedFunc(slices.Values(segments), func(a, b catalog.Segment) int {
		return cmp.Or(cmp.Compare(a.Run, b.Run), cmp.Compare(a.Part, b.Part))
	})
	var runs []run
	for i, s := range segments {
		if i == 0 || s.Run != segments[i-1].Run {
			runs = append(runs, run{events: layout.Never()})
		}
		r := &runs[len(runs)-1]
		r.segments, r.events, r.size = append(r.segments, s), r.events.Union(s.Events), r.size+s.Size
	}
	return runs
}

// plan returns the merges that are due, newest day first. Each is a list of runs
// in order of time. With full, every day is taken to its final shape: one run.
func plan(segments []catalog.Segment, now time.Time, full bool) (merges [][]run) {
	days := map[int64][]run{}
	var wide []run
	for _, r := range runsOf(segments) {
		if day := layout.DayOf(r.events.Min); day.Contains(r.events.Max) {
			days[day.Min] = append(days[day.Min], r)
		} else if r.size >= smallRun {
			merges = append(merges, []run{r})
		} else {
			wide = append(wide, r)
		}
	}
	if pile := piledUp(wide); pile != nil {
		merges = append(merges, pile)
	}
	for _, day := range slices.Backward(slices.Sorted(maps.Keys(days))) {
		runs := days[day]
		slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.size, b.size) })
		switch {
		case full:
			// A lone fold is rewritten too, since it lists every batch that it came from.
			if len(runs) == 1 && runs[0].level() == 0 {
				merges = append(merges, runs)
				continue
			}
		case now.Sub(time.UnixMilli(day+layout.Day)) > settling:
			runs = worthSettling(runs)
		default:
			runs = fullTier(runs)
		}
		if runs = bounded(runs); len(runs) > 1 {
			slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.events.Min, b.events.Min) })
			merges = append(merges, runs)
		}
	}
	return merges
}

// piledUp returns mergeRuns of the runs that share a moment, if so many do. Merging
// fewer could cut them into more runs than there were.
func piledUp(runs []run) []run {
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.events.Min, b.events.Min) })
	var pile []run
	for _, r := range runs {
		pile = slices.DeleteFunc(pile, func(p run) bool { return p.events.Max < r.events.Min })
		if pile = append(pile, r); len(pile) == mergeRuns {
			return pile
		}
	}
	return nil
}

// fullTier returns the runs of the lowest level that has enough of them.
func fullTier(runs []run) []run {
	byLevel := map[int][]run{}
	for _, r := range runs {
		byLevel[r.level()] = append(byLevel[r.level()], r)
	}
	for _, level := range slices.Sorted(maps.Keys(byLevel)) {
		if len(byLevel[level]) >= tierRuns {
			return byLevel[level]
		}
	}
	return nil
}

// worthSettling returns those runs of a past day, sorted by size, that are worth
// rewriting. A trickle of late data must not rewrite the whole day each time.
func worthSettling(runs []run) []run {
	var smaller int64
	n := 0
	for i, r := range runs {
		if smaller*4 >= r.size || r.size < smallRun {
			n = i + 1
		}
		smaller += r.size
	}
	return runs[:n]
}

// bounded returns as many of the runs, sorted by size, as one merge may take.
func bounded(runs []run) []run {
	var size int64
	for i, r := range runs {
		if size += r.size; i == mergeRuns || size > mergeBytes {
			return runs[:i]
		}
	}
	return runs
}
