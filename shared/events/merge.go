package events

import (
	"cmp"
	"context"
	"slices"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
)

const (
	// mergePeriods is the most periods that a merge splits its inputs into. Inputs
	// that span more days than that take further merges.
	mergePeriods = 32
	// mergeWave is the most that a merge reads at once.
	mergeWave = 16 << 20
)

// Merge rewrites runs of segments as one run per day. A row group that is at least
// half full is copied as it is, with its sieve, so a row is encoded again only while
// its group is small.
func (e *Engine) Merge(ctx context.Context, unit layout.Unit, runs [][]catalog.Segment, sink catalog.Sink) error {
	entries, all := slices.Concat(runs...), layout.Never()
	slices.SortStableFunc(entries, func(a, b catalog.Segment) int { return cmp.Compare(a.Events.Min, b.Events.Min) })
	var inputs []string
	for _, entry := range entries {
		inputs, all = append(inputs, entry.Name), all.Union(entry.Events)
	}
	first := layout.DayOf(all.Min).Min
	width := ((all.Max-first)/layout.Day/mergePeriods + 1) * layout.Day
	m := &merge{Engine: e, unit: unit, small: e.newPacker(), wave: int64(min(mergeWave, e.memory/8))}
	for run, start := 0, first; start <= all.Max; run, start = run+1, start+width {
		m.period, m.writer = layout.Span{Min: start, Max: start + width - 1}, e.newWriter(run, inputs, sink)
		within := slices.DeleteFunc(slices.Clone(entries), func(s catalog.Segment) bool { return !s.Events.Overlaps(m.period) })
		if err := m.run(ctx, within); err != nil {
			return err
		}
	}
	return m.tally(entries)
}

// merge is one call of Merge.
type merge struct {
	*Engine
	unit   layout.Unit
	wave   int64
	period layout.Span
	writer *segment.Writer
	// small gathers the rows of groups that are not copied, and held is the size of
	// those groups.
	small *packer
	held  int
	rows  int64
}

// prefix returns how many of the items fit in limit, and at least one.
func prefix[T any](items []T, limit int64, size func(T) int64) int {
	for i, item := range items {
		if limit -= size(item); limit < 0 {
			return max(i, 1)
		}
	}
	return len(items)
}

func (m *merge) run(ctx context.Context, entries []catalog.Segment) error {
	for len(entries) > 0 {
		n := prefix(entries, m.wave, func(s catalog.Segment) int64 { return s.Size })
		segments, err := m.source.Open(ctx, m.unit, entries[:n])
		if err != nil {
			return err
		}
		var groups []segment.Place
		for _, s := range segments {
			for i := range s.Groups {
				if s.Groups[i].Events().Overlaps(m.period) {
					groups = append(groups, segment.Place{Segment: s, Group: &s.Groups[i]})
				}
			}
		}
		for entries = entries[n:]; len(groups) > 0; groups = groups[n:] {
			n = prefix(groups, m.wave, segment.Place.Stored)
			if err := m.move(ctx, groups[:n]); err != nil {
				return err
			}
		}
	}
	if err := m.flush(ctx); err != nil {
		return err
	}
	return m.writer.Close()
}

func (m *merge) move(ctx context.Context, groups []segment.Place) error {
	taken, err := m.source.Take(ctx, groups)
	if err != nil {
		return err
	}
	for i, g := range taken {
		if g.Bytes >= m.small.limit/2 && g.Events().Intersect(m.period) == g.Events() {
			m.rows += int64(g.Rows)
			if err := m.writer.Add(g); err != nil {
				return err
			}
			continue
		}
		rows, err := groups[i].Unpack(g)
		if err != nil {
			return err
		}
		m.small.add(rows, m.period)
		if m.held += g.Bytes; m.held > m.small.limit*3/2 {
			if err := m.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *merge) flush(ctx context.Context) error {
	m.rows, m.held = m.rows+int64(len(m.small.rows)), 0
	return m.small.flush(ctx, m.writer)
}

// tally fails a merge that would lose rows, as one does if the catalog is wrong
// about a segment's times.
func (m *merge) tally(entries []catalog.Segment) error {
	var rows int64
	for _, entry := range entries {
		rows += entry.Rows
	}
	if rows != m.rows {
		return fault.Corrupt.Errorf("the catalog gives %d rows for %s and %d other segments, which hold %d within the times that it gives",
			rows, m.unit.Data(entries[0].Name), len(entries)-1, m.rows)
	}
	return nil
}
