// Package snapshot is the only way to read a unit. A snapshot holds every write
// that was acknowledged before it was taken, exactly once.
//
// It lists the inbox and only then reads HEAD. In that order, a batch is either
// in the listing or was folded before HEAD was read; HEAD's receipts say which of
// the listed ones its segments already hold.
package snapshot

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	batchReads = 32
	// worthPrefetching is the listing time from which it pays to work alongside.
	worthPrefetching = 10 * time.Millisecond
)

// Snapshot is a unit at one moment. B is the engine's decoded batch.
type Snapshot[B any] struct {
	Unit layout.Unit
	// Span is what was asked for, less what has expired.
	Span     layout.Span
	Segments []catalog.Segment
	Batches  []B
}

// Request says what a snapshot must hold.
type Request[B any] struct {
	Unit layout.Unit
	Span layout.Span
	// Latest, if positive, narrows the segments to those within that long of the
	// newest one, or of the present if that is earlier.
	Latest time.Duration
	// Prefetch, if set, may be called with an outdated snapshot that has no
	// batches, while the inbox is being listed. It can warm the cache.
	Prefetch func(context.Context, *Snapshot[B])
}

// Reader takes snapshots. It is safe for concurrent use.
type Reader[B cache.Value] struct {
	Store   objstore.Store
	Catalog *catalog.Catalog
	Cache   *cache.Cache
	Host    host.Host
	// Decode makes the engine's form of the batch at key.
	Decode func(key string, parts [][]byte) (B, error)
	// Listed, if set, is told how many unfolded batches each snapshot met.
	Listed func(batches int)

	listTime atomic.Int64
	// seen maps a unit to its *residents.
	seen sync.Map
}

// Read calls use with a snapshot. If an object has been replaced and deleted by
// the time that use reads it, use must return the store's error, and is called
// again with a newer snapshot. So use must not reply before it returns.
func (r *Reader[B]) Read(ctx context.Context, req Request[B], use func(*Snapshot[B]) error) error {
	account := budget.From(ctx)
	account.Enter("list")
	listed, err := r.list(ctx, req)
	if err != nil {
		return err
	}
	fetched := map[string]B{}
	account.Enter("catalog")
	return r.Catalog.View(ctx, req.Unit, func(head *catalog.Head) error {
		account.Reset()
		account.Enter("catalog")
		snap, err := r.plan(ctx, req, head)
		if err != nil {
			return err
		}
		relevant := slices.DeleteFunc(slices.Clone(listed), func(b inbox.Entry) bool { return !b.Events.Overlaps(snap.Span) })
		needed, _, err := r.Catalog.Sort(ctx, req.Unit, head, relevant)
		if err != nil {
			return err
		}
		if r.Listed != nil {
			r.Listed(len(needed))
		}
		r.evict(req.Unit, head, listed)
		account.Enter("inbox")
		if snap.Batches, err = r.fetch(ctx, needed, fetched); fault.KindOf(err) == fault.Refused {
			return fault.Refused.Errorf("the inbox holds a backlog of %d unfolded batches for this time range: %w", len(needed), err)
		} else if err != nil {
			return err
		}
		return use(snap)
	})
}

// list makes its own listing: one that was already under way could miss a write
// acknowledged before this read began.
func (r *Reader[B]) list(ctx context.Context, req Request[B]) ([]inbox.Entry, error) {
	var listing inbox.Listing
	tasks, stale := 1, r.Catalog.LastHead(req.Unit)
	if req.Prefetch != nil && stale != nil && time.Duration(r.listTime.Load()) > worthPrefetching {
		tasks = 2
	}
	err := r.Host.Each(tasks, tasks, func(_, task int) (err error) {
		if task == 1 {
			if snap, err := r.plan(ctx, req, stale); err == nil {
				req.Prefetch(ctx, snap)
			}
			return nil
		}
		start := r.Host.Now()
		listing, err = inbox.List(ctx, r.Store, req.Unit, math.MaxInt)
		r.listTime.Store(int64(r.Host.Now().Sub(start)))
		return err
	})
	if err == nil {
		err = listing.Newer
	}
	return listing.Batches, err
}

func (r *Reader[B]) plan(ctx context.Context, req Request[B], head *catalog.Head) (*Snapshot[B], error) {
	snap := &Snapshot[B]{Unit: req.Unit, Span: req.Span.Intersect(layout.Span{Min: head.Floor, Max: layout.MaxTime})}
	span := snap.Span
	if req.Latest > 0 {
		newest := min(head.Segments.Span().Max, r.Host.Now().UnixMilli())
		span.Min = max(span.Min, newest-req.Latest.Milliseconds())
	}
	var err error
	snap.Segments, err = r.Catalog.Segments(ctx, req.Unit, head, span)
	return snap, err
}

// fetch returns the decoded batches, and keeps new ones in fetched.
func (r *Reader[B]) fetch(ctx context.Context, needed []inbox.Entry, fetched map[string]B) ([]B, error) {
	account := budget.From(ctx)
	batches := make([]B, len(needed))
	var missing []int
	for i, e := range needed {
		b, ok := fetched[e.Key]
		if !ok {
			b, ok = cache.Get[B](r.Cache, cache.Key{Object: e.Key})
		}
		if batches[i] = b; !ok {
			missing = append(missing, i)
		} else if err := account.Hold(b.Size()); err != nil {
			return nil, err
		}
	}
	var mu sync.Mutex
	return batches, r.Host.Each(len(missing), batchReads, func(_, m int) error {
		key := needed[missing[m]].Key
		parts, err := inbox.Read(ctx, r.Store, key)
		if err != nil {
			return err
		}
		b, err := r.Decode(key, parts)
		if err != nil {
			return err
		}
		r.Cache.Put(cache.Key{Object: key}, b)
		mu.Lock()
		batches[missing[m]], fetched[key] = b, b
		mu.Unlock()
		return account.Hold(b.Size())
	})
}
