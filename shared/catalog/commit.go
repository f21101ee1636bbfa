package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	recentCommits = 16
	// commitAttempts is far more than contention among a few jobs takes.
	commitAttempts = 30
)

// ErrOvertaken is a commit whose inputs have been dealt with already, or whose
// job began too long ago. The job should plan again.
var ErrOvertaken = errors.New("another job came first")

// Txn is one attempt at a commit: the next HEAD, and the pages that it needs.
// Its methods only read, so an attempt that loses the race has changed nothing.
type Txn struct {
	// Head starts as a copy of the current one. Its slices are shared.
	Head Head

	catalog *Catalog
	unit    layout.Unit
	epoch   uint64
	trash   Trash
	pages   []stagedPage
}

type stagedPage struct {
	name string
	data []byte
}

// Commit applies change to the unit's HEAD by compare-and-swap, for a job that
// began in epoch, and returns a HEAD that has the change. change runs again, on the
// newer HEAD, whenever another commit gets in first. After any error the outcome is
// unknown, so the caller must leave the objects that it wrote to garbage collection.
func (c *Catalog) Commit(ctx context.Context, unit layout.Unit, epoch uint64, change func(*Txn) error) (*Head, error) {
	id := c.host.Uint64()
	var (
		seen    uint64
		lastErr error
	)
	for attempt := range commitAttempts {
		current, err := c.read(ctx, unit)
		switch {
		case err != nil:
			return nil, err
		case slices.Contains(current.head.Commits, id):
			return current.head, nil // Our own swap was in the way of its retry.
		case current.head.Version == seen && errors.Is(lastErr, objstore.ErrNotFound):
			return nil, lost(lastErr)
		case current.head.Deleted:
			return nil, ErrDeleted
		case epoch < current.head.MinEpoch:
			return nil, fmt.Errorf("%w: garbage collection has passed epoch %d", ErrOvertaken, epoch)
		}
		tx := c.begin(unit, current.head, epoch)
		next, err := tx.prepare(ctx, id, change)
		if err == nil {
			err = c.store.Swap(ctx, unit.Catalog(HeadName), next, current.etag)
		}
		if seen, lastErr = current.head.Version, err; err == nil {
			return &tx.Head, nil
		}
		if !errors.Is(lastErr, objstore.ErrPrecondition) && !errors.Is(lastErr, objstore.ErrNotFound) {
			return nil, lastErr
		}
		if err := host.Backoff(ctx, c.host, attempt); err != nil {
			return nil, err
		}
	}
	return nil, fault.Unavailable.Errorf("%s changed under %d attempts to commit", unit.Catalog(HeadName), commitAttempts)
}

func (c *Catalog) begin(unit layout.Unit, head *Head, epoch uint64) *Txn {
	return &Txn{Head: *head, catalog: c, unit: unit, epoch: epoch, trash: Trash{Time: c.host.Now().UnixMilli()}}
}

// prepare runs change, stores the pages, and returns the encoded HEAD.
func (tx *Txn) prepare(ctx context.Context, id uint64, change func(*Txn) error) ([]byte, error) {
	if err := change(tx); err != nil {
		return nil, err
	}
	next, err := tx.finish(id)
	if err != nil {
		return nil, err
	}
	return next, tx.catalog.host.Each(len(tx.pages), pageReads, func(_, i int) error {
		return objstore.CreateUnique(ctx, tx.catalog.store, tx.unit.Catalog(tx.pages[i].name), tx.pages[i].data)
	})
}

// finish returns the encoded HEAD.
func (tx *Txn) finish(id uint64) ([]byte, error) {
	h := &tx.Head
	h.Version++
	h.Commits = slices.Concat(h.Commits[max(0, len(h.Commits)-recentCommits+1):], []uint64{id})
	if len(tx.trash.Segments)+len(tx.trash.Pages) > 0 {
		h.Trash.Items = append(slices.Clip(h.Trash.Items), tx.trash)
	}
	var errs [3]error
	h.Segments, errs[0] = balance(tx, h.Segments)
	h.Receipts, errs[1] = balance(tx, h.Receipts)
	h.Trash, errs[2] = balance(tx, h.Trash)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return headFormat().Marshal(h)
}

// AddSegments makes segments live.
func (tx *Txn) AddSegments(segments []Segment) {
	tx.Head.Segments.Items = slices.Concat(tx.Head.Segments.Items, segments)
	tx.Head.GC.Active = tx.Head.Epoch
}

// RemoveSegments moves segments to the trash. They must all be live: if another
// job had replaced one, both jobs' outputs would hold its rows.
func (tx *Txn) RemoveSegments(ctx context.Context, segments []Segment) error {
	span, names := layout.Never(), map[string]bool{}
	for _, s := range segments {
		span, names[s.Name] = span.Union(s.Events), true
		tx.trash.Segments = append(tx.trash.Segments, s.Name)
	}
	rest, n, err := remove(ctx, tx, tx.Head.Segments, span.Overlaps, func(s Segment) bool { return names[s.Name] })
	if err == nil && n != len(segments) {
		err = fmt.Errorf("%w: %d input segments are no longer live", ErrOvertaken, len(segments)-n)
	}
	tx.Head.Segments = rest
	return err
}

// AddReceipt covers batches. None may be covered yet, or its rows would be in
// two segments.
func (tx *Txn) AddReceipt(ctx context.Context, batches []inbox.Entry) error {
	_, covered, err := tx.catalog.Sort(ctx, tx.unit, &tx.Head, batches)
	if err == nil && len(covered) > 0 {
		err = fmt.Errorf("%w: %d batches are already covered", ErrOvertaken, len(covered))
	}
	tx.Head.Receipts.Items = append(slices.Clip(tx.Head.Receipts.Items), newReceipt(batches))
	return err
}

// ForgetTrash drops entries whose objects have been deleted.
func (tx *Txn) ForgetTrash(ctx context.Context, emptied []Trash) (err error) {
	// An object is trashed once, so its name identifies the entry.
	identity := func(t Trash) string { return slices.Concat(t.Segments, t.Pages, []string{""})[0] }
	span, entries := layout.Never(), map[string]bool{}
	for _, t := range emptied {
		span, entries[identity(t)] = span.With(t.Time), true
	}
	tx.Head.Trash, _, err = remove(ctx, tx, tx.Head.Trash, span.Overlaps, func(t Trash) bool { return entries[identity(t)] })
	return err
}
