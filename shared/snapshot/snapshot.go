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
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// worthPrefetching is the listing time from which it pays to work alongside.
const worthPrefetching = 10 * time.Millisecond

// Snapshot is a unit at one moment. B is the engine's decoded batch.
type Snapshot[B any] struct {
	Unit layout.Unit
	// Span is what was asked for, less what has expired.
	Span layout.Span
	// Events is the part of Span that the segments and batches reach.
	Events   layout.Span
	Segments []catalog.Segment
	// Batches is the unfolded batches, but for those that Request.Seal left sealed.
	Batches []B

	sealed []func(context.Context, func(B) error) error
}

// Sealed returns how many unfolded batches are not in Batches.
func (s *Snapshot[B]) Sealed() int { return len(s.sealed) }

// VisitSealed decodes sealed batch i, which is charged only until visit returns. It
// makes no request, and is safe for concurrent use.
func (s *Snapshot[B]) VisitSealed(ctx context.Context, i int, visit func(B) error) error {
	return s.sealed[i](ctx, visit)
}

// EachSealed visits all the sealed batches in turn.
func (s *Snapshot[B]) EachSealed(ctx context.Context, visit func(B) error) error {
	for i := range s.Sealed() {
		if err := s.VisitSealed(ctx, i, visit); err != nil {
			return err
		}
	}
	return nil
}

// Request says what a snapshot must hold.
type Request[B any] struct {
	Unit layout.Unit
	Span layout.Span
	// Latest, if positive, narrows the segments to those within that long of the
	// newest one, or of the present if that is earlier.
	Latest time.Duration
	// Seal keeps batches as they are stored once the decoded ones fill their share of
	// the budget, so that a backlog costs a query little memory. The caller must then
	// read EachSealed as well as Batches.
	Seal bool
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
	var batches *tail[B]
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
		snap.Events = layout.Never()
		for _, s := range snap.Segments {
			snap.Events = snap.Events.Union(s.Events)
		}
		for _, b := range needed {
			snap.Events = snap.Events.Union(b.Events)
		}
		if snap.Events = snap.Events.Intersect(snap.Span); r.Listed != nil {
			r.Listed(len(needed))
		}
		r.evict(req.Unit, head, listed)
		account.Enter("inbox")
		batches = r.newTail(account, needed, req.Seal, batches)
		if err := batches.load(ctx, snap); err != nil {
			return batches.blame(err)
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
