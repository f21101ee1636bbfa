package events

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/snapshot"
)

// Reader reads one signal. It is safe for concurrent use.
type Reader struct {
	source    segment.Source
	snapshots *snapshot.Reader[*batch.Batch]
}

// NewReader completes a reader of snapshots with the signal's decoder.
func NewReader(schema table.Schema, snapshots *snapshot.Reader[*batch.Batch]) *Reader {
	snapshots.Decode = func(key string, parts [][]byte) (*batch.Batch, error) { return batch.Decode(schema, key, parts) }
	return &Reader{segment.Source{Schema: schema, Store: snapshots.Store, Host: snapshots.Host, Cache: snapshots.Cache, Latency: new(atomic.Int64)}, snapshots}
}

// Read calls use with a view of the unit. use may be called again, as in
// snapshot.Reader.Read.
func (r *Reader) Read(ctx context.Context, unit layout.Unit, span layout.Span, use func(*View) error) error {
	return r.snapshots.Read(ctx, snapshot.Request[*batch.Batch]{Unit: unit, Span: span, Seal: true}, func(snap *snapshot.Snapshot[*batch.Batch]) error {
		return use(&View{r.source, snap})
	})
}

// View is the rows of one snapshot. It is safe for concurrent use.
type View struct {
	source segment.Source
	snap   *snapshot.Snapshot[*batch.Batch]
}

// Rows returns about how many there are.
func (v *View) Rows() (rows int64) {
	for _, s := range v.snap.Segments {
		rows += s.Rows
	}
	for _, b := range v.snap.Batches {
		for _, part := range b.Parts {
			rows += int64(part.Len)
		}
	}
	return rows
}

// unexpired returns the filter of the snapshot's span, which retention may have cut.
func (v *View) unexpired() Filter {
	const perMilli = 1_000_000
	if v.snap.Span.Min <= table.Millis(math.MinInt64) {
		return Filter{}
	}
	return During(min(v.snap.Span.Min, math.MaxInt64/perMilli)*perMilli, math.MaxInt64)
}

// Edge finds a time such that at least n rows from then on pass the query's filter,
// or with q.Oldest up to then. It looks at few blocks, from that end, and adds to
// q.Skip those that have no such row. enough is false if there are fewer than n.
func (v *View) Edge(ctx context.Context, q Query, n int) (edge int64, enough bool, err error) {
	q.Refs, q.Hesitant = []Ref{{Field: table.EventTime}}, true
	scan, err := v.Scan(ctx, q)
	if err != nil {
		return 0, false, err
	}
	defer scan.Close(ctx)
	var (
		mu    sync.Mutex
		times []int64
		empty []any
	)
	// step looks at one block, and reports whether another is needed.
	step := func(s *Selector) (more bool, err error) {
		b, err := scan.Next(ctx)
		if b == nil {
			return false, err
		}
		rows, err := s.Select(b, &scan.Filter)
		var c *table.Column
		if len(rows) > 0 {
			c, err = b.Column(q.Refs[0])
		}
		mu.Lock()
		defer mu.Unlock()
		if len(rows) == 0 && (b.place.Group != nil || v.snap.Sealed() == 0) { // The ID of a sealed one would keep it.
			empty = append(empty, b.ID())
		}
		for i := 0; i < len(rows) && err == nil; i++ {
			times = append(times, c.Int(rows[i]))
		}
		return len(times) < n && err == nil, err
	}
	// Most often the first block is enough.
	more, err := step(new(Selector))
	if more {
		err = v.source.Host.Each(q.Workers, q.Workers, func(int, int) (err error) {
			for s, more := new(Selector), true; more; {
				more, err = step(s)
			}
			return err
		})
	}
	for _, id := range empty {
		q.Skip[id] = true
	}
	if err != nil || len(times) < n {
		return 0, false, err
	}
	if slices.Sort(times); q.Oldest {
		return times[n-1], true, nil
	}
	return times[len(times)-n], true, nil
}
