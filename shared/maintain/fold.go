package maintain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	// foldListing is how much of a backlog one fold looks at. Names sort by shard
	// before time, so a short listing would thin every series out.
	foldListing = 20_000
	// foldBatches bounds a fold where the engine's memory does not.
	foldBatches = 4_000
	// Batches are fetched in waves of this many, or of this many bytes, batchReads at
	// a time.
	waveBatches = 512
	waveBytes   = 4 << 20
	batchReads  = 64
	// namedBatches bounds the unreadable batches that one fold reports: a lost permission
	// makes them all so.
	namedBatches = 20
)

// FoldResult is what folding did.
type FoldResult struct {
	Batches  int `json:"batches"`
	Segments int `json:"segments"`
	// Unreadable names the first batches that were passed over, with the cause.
	Unreadable []string `json:"unreadable,omitempty"`
	// More is whether batches that were there at the start are still unfolded.
	More bool `json:"-"`
}

// Fold folds what the unit's inbox holds now, or as much as fits before the
// context's deadline. It does not chase batches that arrive meanwhile.
func (m *Maintainer) Fold(ctx context.Context, unit layout.Unit) (FoldResult, error) {
	release, err := m.takeTurn(ctx, JobFold, unit)
	if err != nil {
		return FoldResult{}, err
	}
	defer release()
	return m.fold(ctx, unit, host.Left(ctx))
}

// fold starts no step once it has run for slice.
func (m *Maintainer) fold(ctx context.Context, unit layout.Unit, slice time.Duration) (FoldResult, error) {
	f, began := &folder{Maintainer: m, unit: unit, skip: map[string]bool{}}, m.Host.Now()
	for pace := m.newPace(); ; {
		if len(f.pending) == 0 {
			if err := f.list(ctx); err != nil {
				return f.result, err
			}
		}
		err := f.step(ctx)
		if errors.Is(err, catalog.ErrDeleted) { // A process that had not heard took these.
			err = f.remove(ctx, nil, f.pending)
		}
		if err != nil && !errors.Is(err, catalog.ErrOvertaken) {
			return f.result, err
		}
		f.result.More = len(f.pending) > 0 || f.unlisted
		if !f.result.More || !pace.another(ctx, 0) || m.since(began) >= slice {
			return f.result, nil
		}
	}
}

// folder is one call of Fold.
type folder struct {
	*Maintainer
	unit   layout.Unit
	result FoldResult
	// pending is the listed batches that have not been dealt with, and unlisted is
	// whether the inbox had more.
	pending  []inbox.Entry
	unlisted bool
	// skip holds the keys of unreadable batches.
	skip map[string]bool
}

func (f *folder) list(ctx context.Context) error {
	listing, err := inbox.List(ctx, f.Store, f.unit, foldListing+len(f.skip))
	if listing.Newer != nil {
		f.Log.Warn("fold leaves a batch to a newer build", "unit", f.unit, "cause", listing.Newer)
	}
	f.pending = slices.DeleteFunc(listing.Batches, func(e inbox.Entry) bool { return f.skip[e.Key] })
	f.unlisted = listing.More && len(f.pending) > 0
	return err
}

// step commits one bounded fold of the oldest pending batches.
func (f *folder) step(ctx context.Context) error {
	if len(f.pending) == 0 {
		return nil
	}
	return f.Catalog.View(ctx, f.unit, func(head *catalog.Head) error {
		uncovered, covered, err := f.Catalog.Sort(ctx, f.unit, head, f.pending)
		if err != nil {
			return err
		}
		// These have expired, were folded by a job that died before deleting them, or
		// came again.
		if covered, err = f.disposable(ctx, head, covered); err == nil {
			err = f.remove(ctx, head, covered)
		}
		if err != nil {
			return err
		}
		var out output
		taken, err := f.feed(ctx, uncovered[:min(len(uncovered), foldBatches)], out.sink(ctx, f.Maintainer, f.unit, head, 0))
		f.pending = slices.DeleteFunc(slices.Clone(f.pending), func(e inbox.Entry) bool { return f.skip[e.Key] })
		if err != nil || len(taken) == 0 {
			return err
		}
		head, err = f.Catalog.Commit(ctx, f.unit, head.Epoch, func(tx *catalog.Txn) error {
			// Fold never filters: an erasure folds all that came before it, so these
			// rows came after every erasure up to the commit.
			for i := range out.segments {
				out.segments[i].Stamp, out.segments[i].Arrived = tx.Head.Erasure, taken[len(taken)-1].Arrival
			}
			tx.AddSegments(out.segments)
			return tx.AddReceipt(ctx, taken)
		})
		if err != nil {
			return err
		}
		f.result.Batches, f.result.Segments = f.result.Batches+len(taken), f.result.Segments+len(out.segments)
		f.folded.Add(float64(len(taken)))
		return f.remove(ctx, head, taken)
	})
}

// disposable returns the covered batches that can go now. Those below the floor may
// never have been read, so it reads a wave of them, and passes over any that a newer
// build may have written.
func (f *folder) disposable(ctx context.Context, head *catalog.Head, covered []inbox.Entry) (disposable []inbox.Entry, err error) {
	var expired []inbox.Entry
	for _, e := range covered {
		if e.Events.Max < head.Floor {
			expired = append(expired, e)
		} else {
			disposable = append(disposable, e)
		}
	}
	wave, err := f.fetch(ctx, expired, false)
	if err != nil {
		return nil, err
	}
	for i, got := range wave {
		e := expired[i]
		if got.err == nil {
			_, got.err = f.Decode(e.Key, got.Data)
		}
		if known(got.err) || errors.Is(got.err, objstore.ErrNotFound) {
			disposable = append(disposable, e)
		} else {
			f.passOver(&inbox.Batch{Entry: e, Err: got.err})
		}
	}
	return disposable, nil
}

// remove deletes batches that head covers, or with none those of a deleted tenant.
func (f *folder) remove(ctx context.Context, head *catalog.Head, covered []inbox.Entry) error {
	if len(covered) > 0 && head != nil {
		if err := f.Catalog.Secure(ctx, f.unit, head); err != nil {
			return err
		}
	}
	keys, gone := make([]string, len(covered)), make(map[inbox.ID]bool, len(covered))
	for i, e := range covered {
		keys[i], gone[e.ID] = e.Key, true
	}
	f.pending = slices.DeleteFunc(slices.Clone(f.pending), func(e inbox.Entry) bool { return gone[e.ID] })
	return objstore.DeleteAll(ctx, f.Store, keys)
}

// feed fetches batches for the engine, and returns those that it folded.
func (f *folder) feed(ctx context.Context, entries []inbox.Entry, sink catalog.Sink) (taken []inbox.Entry, err error) {
	var fetchErr error
	// The rest of the time is for encoding and the commit.
	spare := host.Left(ctx) / 3 * 2
	err = f.Engines[f.unit.Signal].Fold(ctx, func(yield func(*inbox.Batch) bool) {
		for len(entries) > 0 {
			var wave []fetched
			if wave, fetchErr = f.fetch(ctx, entries, true); fetchErr != nil {
				return
			}
			for _, got := range wave {
				// One at a time, since the engine checks its memory only between batches.
				b := &inbox.Batch{Entry: entries[0], Err: got.err}
				if entries = entries[1:]; b.Err == nil {
					b.Parts, b.Err = got.Open()
				}
				more := b.Err != nil || yield(b)
				if b.Err == nil {
					taken = append(taken, b.Entry)
				} else {
					f.passOver(b)
				}
				if !more || host.Left(ctx) < spare {
					return
				}
			}
		}
	}, func(run int, data []byte, entry catalog.Segment) error {
		if fetchErr != nil {
			return fetchErr
		}
		return sink(run, data, entry)
	})
	return taken, cmp.Or(fetchErr, err)
}

// fetched is a batch, or the lasting error that reading it met.
type fetched struct {
	inbox.Sealed
	err error
}

// fetch reads the first few entries. If they are needed, it stops at one that has gone.
func (f *folder) fetch(ctx context.Context, entries []inbox.Entry, needed bool) ([]fetched, error) {
	n := 0
	for size := int64(0); n < min(len(entries), waveBatches) && size < waveBytes; n++ {
		size += entries[n].Size
	}
	wave := make([]fetched, n)
	return wave, f.Host.Each(n, batchReads, func(_, i int) error {
		sealed, err := inbox.Fetch(ctx, f.Store, entries[i].Key)
		if needed && errors.Is(err, objstore.ErrNotFound) || passing(ctx, err) {
			return err
		}
		wave[i] = fetched{sealed, err}
		return nil
	})
}

func (f *folder) passOver(b *inbox.Batch) {
	f.skip[b.Key] = true
	if f.unreadable.Inc(); len(f.skip) <= namedBatches {
		f.result.Unreadable = append(f.result.Unreadable, b.Err.Error())
		f.Log.Error("fold passed over an unreadable batch; queries that need it will fail", "key", b.Key, "cause", b.Err)
	}
}
