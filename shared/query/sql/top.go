package sql

import (
	"context"
	"math"

	"github.com/apache/arrow/go/v17/arrow"

	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/query/duck"
)

const (
	// Each try at a Top looks at topGrowth times as many rows as the one before, and
	// the one after maxTopRows at all.
	topGrowth  = 8
	maxTopRows = 1 << 20
)

// top answers an ORDER BY time with a LIMIT from as few rows as will do.
func (r *run) top(ctx context.Context) error {
	s, top, window := r.sources[0], r.plan.Top, r.Window
	defer func() { s.window = window }()
	s.skip = map[any]bool{}
	for rows := top.Limit + top.Offset; ; rows *= topGrowth {
		s.window = window
		if rows > maxTopRows {
			return r.execute(ctx, r.sink)
		}
		q := events.Query{Filter: s.filter(), Workers: r.Workers, Oldest: top.Oldest, Skip: s.skip}
		edge, enough, err := s.events.Edge(ctx, q, rows)
		if err != nil {
			return r.note(s, err)
		} else if !enough {
			return r.execute(ctx, r.sink)
		}
		// Rows in the same microsecond are tied, so all of those count.
		if s.window = events.And(window, events.During(max(edge, math.MinInt64+999)-999, math.MaxInt64)); top.Oldest {
			s.window = events.And(window, events.During(math.MinInt64, min(edge, math.MaxInt64-999)+999))
		}
		counted := &counter{Sink: r.sink}
		r.sink.Hold(true)
		err = r.execute(ctx, counted)
		if r.sink.Hold(false); err != nil || counted.rows == top.Limit {
			return err
		}
		r.sink.Reset()
	}
}

// counter counts the rows of a result.
type counter struct {
	duck.Sink
	rows int
}

func (c *counter) Write(rows arrow.Record) error {
	c.rows += int(rows.NumRows())
	return c.Sink.Write(rows)
}
