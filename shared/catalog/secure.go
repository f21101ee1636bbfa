package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Secure brings HEAD's copy up to head, or past it. Whoever deletes an object on
// the strength of a HEAD calls it first, so the copy and the inbox together always
// hold every acknowledged write, and a lost HEAD can be rebuilt exactly.
//
// It always writes. In a folder that syncs the directory, and with it a HEAD whose
// writer died before syncing. If the copy shows that HEAD has been put back, it halts
// garbage collection instead, and returns ErrOvertaken.
func (c *Catalog) Secure(ctx context.Context, unit layout.Unit, head *Head) error {
	key := unit.Catalog(CopyName)
	mine, err := headFormat().Marshal(head)
	if err != nil {
		return err
	}
	return objstore.Update(ctx, c.store, c.host, key, func(old objstore.Object) ([]byte, error) {
		switch saved, err := DecodeHead(key, old.Data); {
		case errors.Is(err, fault.Newer):
			return nil, err
		case err == nil && saved.Generation > head.Generation:
			return nil, fault.Unavailable.Errorf("%s is being rebuilt; if `silt repair` has stopped, run it again", unit.Catalog(HeadName))
		case err == nil:
			if err := c.haltIfPutBack(ctx, unit, head, saved); err != nil || saved.After(head) {
				return old.Data, err
			}
		}
		return mine, nil
	})
}

// PutBack is the cause of a halt when HEAD has lost commits.
const PutBack = "the store has objects that are newer than HEAD, as if HEAD had been put back"

// haltIfPutBack halts garbage collection if HEAD lacks a commit that its copy has. The
// segments of the lost commits would otherwise go as orphans.
func (c *Catalog) haltIfPutBack(ctx context.Context, unit layout.Unit, head, saved *Head) error {
	if !head.lacks(saved) {
		return nil
	}
	// The caller's may only be out of date. One that is read after the copy cannot be.
	head, err := c.Head(ctx, unit)
	if err != nil || !head.lacks(saved) || head.GC.Halt != "" {
		return err
	}
	_, err = c.Commit(ctx, unit, head.Epoch, func(tx *Txn) error {
		tx.Head.Halt(saved.Epoch, PutBack)
		return nil
	})
	return cmp.Or(err, fmt.Errorf("%w: %s", ErrOvertaken, PutBack))
}

// lacks reports whether other's last commit is known not to have led to h.
func (h *Head) lacks(other *Head) bool {
	if h.Generation != other.Generation || len(other.Commits) == 0 {
		return false
	}
	return other.Version > h.Version ||
		h.Version-other.Version < uint64(len(h.Commits)) && !slices.Contains(h.Commits, other.Commits[len(other.Commits)-1])
}

// Halt stops the deletion of a unit's data until Resume. No object may be of an epoch
// after newest.
func (h *Head) Halt(newest uint64, cause string) {
	h.GC.Halt, h.Epoch = cause, max(h.Epoch, newest)+1
}

// Resume ends a halt. The operator has confirmed that what the catalog does not name
// is garbage.
func (c *Catalog) Resume(ctx context.Context, unit layout.Unit) error {
	key := unit.Catalog(CopyName)
	object, err := objstore.Find(ctx, c.store, key)
	if err != nil {
		return err
	}
	saved, _ := DecodeHead(key, object.Data) // Without a sound copy there is none to pass.
	head, err := c.Head(ctx, unit)
	if err != nil {
		return err
	}
	_, err = c.Commit(ctx, unit, head.Epoch, func(tx *Txn) error {
		h := &tx.Head
		if saved != nil && h.GC.Halt != "" && h.lacks(saved) { // So that the copy is no cause to halt again.
			h.Version = max(h.Version, saved.Version) + recentCommits
		}
		h.GC.Halt, h.GC.Confirmed, h.GC.Full = "", head.Epoch, 0
		return nil
	})
	return err
}

// After reports whether h is a later state of its unit than other.
func (h *Head) After(other *Head) bool {
	return cmp.Or(cmp.Compare(h.Generation, other.Generation), cmp.Compare(h.Version, other.Version)) > 0
}

// Rebuild replaces a HEAD that is lost, damaged or out of date by base, with a
// change. Every job that began before is fenced off, even one that wrote in the epoch
// newest.
//
// saved is the ETag, if any, that HEAD's copy had before the unit was examined. The copy
// is replaced first, and only if it has not changed. So nothing has been deleted since
// then on the strength of the old HEAD, and nothing will be.
func (c *Catalog) Rebuild(ctx context.Context, unit layout.Unit, saved string, base *Head, newest uint64, change func(*Txn) error) error {
	tx := c.begin(unit, base, max(base.Epoch, newest)+2)
	// Both come from the clock, since the lost HEAD's may have been higher than base's.
	now := uint64(c.host.Now().UnixMilli())
	tx.Head.Generation, tx.Head.Version = max(base.Generation+1, now), max(base.Version, now)
	tx.Head.Epoch, tx.Head.MinEpoch = tx.epoch, tx.epoch
	next, err := tx.prepare(ctx, c.host.Uint64(), change)
	if err != nil {
		return err
	}
	err = objstore.Update(ctx, c.store, c.host, unit.Catalog(CopyName), func(old objstore.Object) ([]byte, error) {
		if old.ETag != saved && !bytes.Equal(old.Data, next) {
			return nil, fmt.Errorf("%w: maintenance has changed %s since the plan was made; stop it, and repair again", ErrOvertaken, unit)
		}
		return next, nil
	})
	if err != nil {
		return err
	}
	key := unit.Catalog(HeadName)
	return objstore.Update(ctx, c.store, c.host, key, func(old objstore.Object) ([]byte, error) {
		if head, err := DecodeHead(key, old.Data); err == nil && (head.Generation >= tx.Head.Generation || head.Deleted) {
			return old.Data, nil // Ours has landed, or something later has.
		}
		return next, nil
	})
}

// Install makes head the unit's HEAD, whatever was there. It is for a store that no
// process serves, such as a backup.
func (c *Catalog) Install(ctx context.Context, unit layout.Unit, head *Head) error {
	data, err := headFormat().Marshal(head)
	for _, name := range []string{CopyName, HeadName} {
		if err == nil {
			err = objstore.Put(ctx, c.store, c.host, unit.Catalog(name), data)
		}
	}
	return err
}

// Bury makes the unit's HEAD a tombstone. HEAD itself stays for ever: on some stores
// a delayed swap would bring a deleted one back.
func (c *Catalog) Bury(ctx context.Context, unit layout.Unit) error {
	// No epoch is fenced off from this, and it writes no page.
	_, err := c.Commit(ctx, unit, math.MaxUint64, func(tx *Txn) error {
		tx.Head = Head{Version: tx.Head.Version, Generation: tx.Head.Generation, Deleted: true}
		return nil
	})
	switch {
	case errors.Is(err, ErrDeleted):
		return nil
	case errors.Is(err, fault.Corrupt):
		return c.Install(ctx, unit, &Head{Version: 1, Deleted: true})
	}
	return err
}
