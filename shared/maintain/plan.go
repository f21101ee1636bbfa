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
	// tierRuns runs of one level and day merge into one of the next.
	tierRuns = 8
	// topLevel is where a byte has been written six times: as a batch, by a fold, and
	// by four merges. The last of those waits for the end of the day, or for
	// lastTierRuns runs.
	topLevel     = 4
	lastTierRuns = 24
	// mergeRuns and mergeBytes bound one merge.
	mergeRuns  = 48
	mergeBytes = 2 << 30
	// smallRun is a size that costs less to read than one request does. Such a run is
	// not split by day: a few kilobytes can span thousands of days.
	smallRun = 1 << 20
	// settling is how long a day waits for late data, after its end and after the last
	// that came.
	settling = 2 * time.Hour
)

// run is segments that hold ascending ranges of keys.
type run struct {
	segments            []catalog.Segment
	events              layout.Span
	size, rows, arrived int64
}

// effort is a slow guess at how long a merge takes over the run.
func (r run) effort() time.Duration {
	return time.Duration(r.size)*(time.Second/(4<<20)) + time.Duration(r.rows)*100*time.Nanosecond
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
		r.rows, r.arrived = r.rows+s.Rows, max(r.arrived, s.Arrived)
	}
	return runs
}

// planner chooses merges.
type planner struct {
	now time.Time
	// floor is the retention floor.
	floor int64
	// full takes every day to its final shape: as few runs as merges can make.
	full bool
	// eager does not wait for late data to stop coming.
	eager bool
	// effort bounds one merge.
	effort time.Duration
}

// plan returns the merges that are due, newest day first. Each is a list of runs in
// order of time.
func (p planner) plan(segments []catalog.Segment) (merges [][]run) {
	days := map[int64][]run{}
	var wide []run
	for _, r := range runsOf(segments) {
		switch day := layout.DayOf(r.events.Min); {
		case r.events.Max < p.floor:
		case day.Contains(r.events.Max):
			days[day.Min] = append(days[day.Min], r)
		case r.size >= smallRun || day.Max < p.floor: // Retention drops only whole segments.
			merges = append(merges, []run{r})
		default:
			wide = append(wide, r)
		}
	}
	if pile := piledUp(wide); pile != nil {
		merges = append(merges, pile)
	}
	for _, day := range slices.Backward(slices.Sorted(maps.Keys(days))) {
		if runs := p.planDay(day, days[day]); runs != nil {
			slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.events.Min, b.events.Min) })
			merges = append(merges, runs)
		}
	}
	return merges
}

func (p planner) planDay(day int64, runs []run) []run {
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.size, b.size) })
	if p.full {
		// A lone fold is rewritten too, since it lists every batch that it came from.
		if len(runs) == 1 && runs[0].level() == 0 {
			return runs
		}
		return p.bounded(runs)
	}
	quiet := day + layout.Day
	for _, r := range runs {
		if !p.eager {
			quiet = max(quiet, min(r.arrived, p.now.UnixMilli()))
		}
	}
	if p.now.Sub(time.UnixMilli(quiet)) > settling {
		below := slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.level() >= topLevel })
		if merge := p.bounded(worthSettling(below)); merge != nil {
			return merge
		}
	}
	return p.fullTier(runs)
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
func (p planner) fullTier(runs []run) []run {
	var tiers [topLevel + 1][]run
	for _, r := range runs {
		// At the top only crumbs of late data merge, which would otherwise pile up.
		if level := min(r.level(), topLevel); level < topLevel || r.size < smallRun {
			tiers[level] = append(tiers[level], r)
		}
	}
	for level, tier := range tiers {
		if len(tier) >= lastTierRuns || len(tier) >= tierRuns && level != topLevel-1 {
			if merge := p.bounded(tier); merge != nil {
				return merge
			}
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

// bounded returns as many of the runs, sorted by size, as one merge may take, or nil
// if that is not two. So a day too large for one merge still becomes fewer runs.
func (p planner) bounded(runs []run) []run {
	var total run
	for i, r := range runs {
		if total.size, total.rows = total.size+r.size, total.rows+r.rows; i == mergeRuns || total.size > mergeBytes || total.effort() > p.effort {
			runs = runs[:i]
			break
		}
	}
	if len(runs) < 2 {
		return nil
	}
	return runs
}
