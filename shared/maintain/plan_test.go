package maintain

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
)

func TestPlan(t *testing.T) {
	const today, mb = 100, 1 << 20
	now, serial := time.UnixMilli(today*layout.Day).Add(12*time.Hour), 0
	runs := func(n int, day int64, level int, size int64) (segments []catalog.Segment) {
		for range n {
			serial++
			at := day*layout.Day + int64(serial)
			segments = append(segments, catalog.Segment{Run: fmt.Sprint(serial), Level: level, Size: size, Events: layout.Span{Min: at, Max: at}})
		}
		return segments
	}
	wide := func(n int, size int64) []catalog.Segment {
		segments := runs(n, 0, 0, size)
		for i := range segments {
			segments[i].Events.Max += 50 * layout.Day
		}
		return segments
	}
	arriving := func(segments []catalog.Segment) []catalog.Segment {
		segments[0].Arrived = now.Add(-time.Hour).UnixMilli()
		return segments
	}
	dense := runs(5, today, 2, mb)
	for i := range dense {
		dense[i].Rows = 1_900_000_000
	}
	parts := runs(9, today-1, 1, 30*mb)
	for i := range parts {
		parts[i].Run, parts[i].Part = "one", i
	}
	for name, c := range map[string]struct {
		segments []catalog.Segment
		full     bool
		want     []int
	}{
		"a tier that is not full":    {slices.Concat(runs(7, today, 0, mb), runs(7, today, 1, mb)), false, nil},
		"a full tier":                {slices.Concat(runs(8, today, 0, mb), runs(3, today, 1, mb)), false, []int{8}},
		"a day that has ended":       {slices.Concat(runs(3, today-1, 2, 9*mb), runs(2, today-1, 0, mb)), false, []int{5}},
		"a little late data":         {slices.Concat(runs(1, today-5, 3, 99*mb), runs(1, today-5, 0, 100)), false, nil},
		"more late data":             {slices.Concat(runs(1, today-5, 3, 99*mb), runs(2, today-5, 0, 100)), false, []int{2}},
		"late data that still comes": {arriving(runs(5, today-5, 0, mb)), false, nil},
		"the last tier waits":        {runs(lastTierRuns-1, today, topLevel-1, mb), false, nil},
		"the top is left alone":      {slices.Concat(runs(9, today-5, topLevel, 9*mb), runs(1, today-5, 1, 9*mb)), false, nil},
		"but for crumbs":             {runs(8, today-5, topLevel, 100), false, []int{8}},
		"days stay apart":            {slices.Concat(runs(2, today, 0, mb), runs(3, today-1, 0, mb)), true, []int{2, 3}},
		"a lone fold is rewritten":   {runs(1, today, 0, mb), true, []int{1}},
		"one run is the final shape": {parts, true, nil},
		"bounded by count":           {runs(100, today, 0, mb), true, []int{mergeRuns}},
		"bounded by size":            {runs(5, today, 2, 900*mb), true, []int{2}},
		"bounded by time":            {dense, true, []int{3}},
		"shared days are split":      {wide(1, mb), false, []int{1}},
		"unless they are small":      {wide(mergeRuns-1, 100), true, nil},
		"or pile up":                 {wide(mergeRuns, 100), false, []int{mergeRuns}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []int
			for _, merge := range (planner{now: now, floor: layout.MinTime, full: c.full, effort: 10 * time.Minute}).plan(c.segments) {
				got = append(got, len(merge))
			}
			require.Equal(t, c.want, got)
		})
	}
}

// A day of folds at any pace, with a merge after each, and then late data.
func TestByteIsWrittenAtMostSixTimes(t *testing.T) {
	for _, period := range []time.Duration{2 * time.Second, 7500 * time.Millisecond, time.Minute} {
		var (
			live         []catalog.Segment
			serial, most int
		)
		now := time.UnixMilli(0)
		add := func(level int, size int64, events layout.Span, arrived int64) {
			serial++
			live = append(live, catalog.Segment{Run: fmt.Sprint(serial), Level: level, Size: size, Events: events, Arrived: arrived})
			require.LessOrEqual(t, 2+level, 6)
		}
		merge := func() {
			p := planner{now: now, effort: 7 * time.Minute}
			for merges := p.plan(live); len(merges) > 0; merges = p.plan(live) {
				all, level := run{events: layout.Never()}, 0
				for _, r := range merges[0] {
					live = slices.DeleteFunc(live, func(s catalog.Segment) bool { return s == r.segments[0] })
					all.size, all.events, all.arrived, level = all.size+r.size, all.events.Union(r.events), max(all.arrived, r.arrived), max(level, r.level()+1)
				}
				add(level, all.size, all.events, all.arrived)
			}
			most = max(most, len(live))
		}
		for ; now.UnixMilli() < layout.Day; now = now.Add(period) {
			add(0, period.Milliseconds()*10, layout.Span{Min: now.UnixMilli(), Max: now.UnixMilli()}, now.UnixMilli())
			merge()
		}
		require.Less(t, most, 3*tierRuns+lastTierRuns+3)
		for range 20 {
			now = now.Add(3 * time.Hour)
			merge()
			add(0, 5<<20, layout.Span{}, now.UnixMilli())
		}
		require.Less(t, len(live), 12)
	}
}
