package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Secure brings HEAD's copy up to head, or past it. Whoever deletes an object on
// the strength of a HEAD calls it first, so the copy and the inbox together always
// hold every acknowledged write, and a lost HEAD can be rebuilt exactly.
//
// It always writes. In a folder that syncs the directory, and with it a HEAD whose
// writer died before syncing.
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
		case err == nil && saved.After(head):
			return old.Data, nil
		}
		return mine, nil
	})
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
