package events

import (
	"cmp"
	"context"
	"slices"

	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/layout"
)

// packer gathers rows, and cuts them by time into row groups.
type packer struct {
	encoder segment.Encoder
	// limit is the bytes of a full group.
	limit   int
	sources []*table.Rows
	rows    []loose
	bytes   int
	picks   []segment.Pick
}

// loose is a row of one of the sources.
type loose struct {
	time        int64
	source, row uint32
	bytes       uint32
}

const (
	// minRowBytes is what a row counts as at least, so that a group that is full by
	// bytes has at most segment.GroupRows.
	minRowBytes = segment.GroupBytes / segment.GroupRows
	// sharedDiscount is for a resource or scope that an earlier row had. It takes
	// time to encode, but no room.
	sharedDiscount = 32
)

func (e *Engine) newPacker() *packer {
	return &packer{encoder: segment.Encoder{Schema: e.source.Schema}, limit: min(segment.GroupBytes, e.memory/16)}
}

// add takes the rows that are within span.
func (p *packer) add(rows *table.Rows, span layout.Span) {
	source := uint32(len(p.sources))
	p.sources = append(p.sources, rows)
	// Codes are given out in order, so those below met have been counted.
	var met [table.Extra + 1]uint32
	for row := range uint32(rows.Len) {
		t, size := rows.Columns[table.EventTime].Int(row), 0
		if !span.Contains(table.Millis(t)) {
			continue
		}
		for i, c := range rows.Columns {
			if len(c.Texts) == 0 {
				continue
			}
			code := c.Code(row)
			length := len(c.Entry(code))
			if i < len(met) && code < met[i] {
				length /= sharedDiscount
			} else if i < len(met) {
				met[i] = code + 1
			}
			size += length
		}
		size = max(size, minRowBytes)
		p.rows, p.bytes = append(p.rows, loose{t, source, row, uint32(size)}), p.bytes+size
	}
}

// take returns the rows in order of time.
func (p *packer) take() []loose {
	slices.SortFunc(p.rows, func(a, b loose) int {
		if a.time != b.time {
			return cmp.Compare(a.time, b.time)
		}
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.row, b.row))
	})
	return p.rows
}

// takeDays returns the rows of each day. Beyond limit days, the oldest stay together.
func (p *packer) takeDays(limit int) (days [][]loose) {
	for rows := p.take(); len(rows) > 0; {
		from := 0
		if len(days) < limit-1 {
			start := layout.DayOf(table.Millis(rows[len(rows)-1].time)).Min
			from, _ = slices.BinarySearchFunc(rows, start, func(r loose, t int64) int { return cmp.Compare(table.Millis(r.time), t) })
		}
		days, rows = append(days, rows[from:]), rows[:from]
	}
	slices.Reverse(days)
	return days
}

// pack writes sorted rows as groups of about one size.
func (p *packer) pack(ctx context.Context, rows []loose, w *segment.Writer) error {
	left := 0
	for _, r := range rows {
		left += int(r.bytes)
	}
	for len(rows) > 0 {
		size, share := 0, left/((left+p.limit-1)/p.limit)
		for p.picks = p.picks[:0]; size < share; rows = rows[1:] {
			p.picks, size = append(p.picks, segment.Pick{Rows: p.sources[rows[0].source], Row: rows[0].row}), size+int(rows[0].bytes)
		}
		left -= size
		group, err := p.encoder.Encode(p.picks)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		group.Bytes = size
		if err := w.Add(group); err != nil {
			return err
		}
	}
	return nil
}

// flush writes all rows, and forgets them.
func (p *packer) flush(ctx context.Context, w *segment.Writer) error {
	err := p.pack(ctx, p.take(), w)
	clear(p.picks)
	p.sources, p.rows, p.bytes = nil, p.rows[:0], 0
	return err
}
