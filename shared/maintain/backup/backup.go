// Package backup copies a store that is in use, and restores the copy into a new one.
//
// A backup has the layout of a store, with one snapshot of each unit and no garbage.
// Objects never change, so a later backup to the same place copies only new ones.
package backup

import (
	"context"
	"errors"
	"time"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/identity"
	"github.com/siltdb/silt/shared/objstore/qualify"
)

// Result is what a copy did.
type Result struct {
	// Taken is a time by which every acknowledged write is in the copy.
	Taken          time.Time
	Objects, Bytes int64
}

// Take brings the backup in target up to date with the store of source. target must be
// empty, or an earlier backup of the same store.
func Take(ctx context.Context, source *maintain.Maintainer, target objstore.Store) (Result, error) {
	store, err := identity.ReadStore(ctx, source.Store)
	if err != nil {
		return Result{}, err
	}
	c := newCopier(source, target, identity.Backup{Of: store.ID})
	taken := source.Host.Now().UTC().Truncate(time.Second)
	if err := c.claim(ctx); err != nil {
		return Result{}, err
	}
	if err := c.copyAll(ctx); err != nil {
		return Result{}, err
	}
	c.record.Taken = taken
	return c.result(), c.record.Write(ctx, target, source.Host)
}

// Restore makes target a store with the contents of a backup. target must be empty, or
// an unfinished restore of the same backup. Garbage collection starts out halted.
func Restore(ctx context.Context, backup *maintain.Maintainer, target objstore.Store) (Result, error) {
	record, err := identity.ReadBackup(ctx, backup.Store)
	switch {
	case errors.Is(err, objstore.ErrNotFound) || record.Restoring:
		return Result{}, fault.Invalid.Errorf("the source is no backup; make one with `silt backup`")
	case err != nil:
		return Result{}, err
	case record.Taken.IsZero():
		return Result{}, fault.Refused.Errorf("the backup never finished, so it lacks data")
	}
	c := newCopier(backup, target, identity.Backup{Of: record.Of, Restoring: true})
	c.halt = "the store was restored from a backup of " + record.Taken.Format(time.RFC3339)
	if err := c.claim(ctx); err != nil {
		return Result{}, err
	}
	if err := qualify.Run(ctx, target, backup.Host, func(string) {}); err != nil {
		return Result{}, err
	}
	if err := c.copyAll(ctx); err != nil {
		return Result{}, err
	}
	c.record.Taken = record.Taken
	if err := identity.Qualified(ctx, target, backup.Host); err != nil {
		return Result{}, err
	}
	return c.result(), target.Delete(ctx, []string{layout.BackupRecord})
}

// claim marks the target as this copy's. A copy deletes what the source lacks, so it
// must not be let loose on anything else.
func (c *copier) claim(ctx context.Context) error {
	before, err := identity.ReadBackup(ctx, c.target)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return err
	}
	prefix := ""
	if err == nil {
		if before.Of != c.record.Of || before.Restoring != c.record.Restoring {
			return fault.Invalid.Errorf("the target holds another backup or restore; give an empty folder or prefix")
		}
		prefix = layout.StoreRecord
	}
	if page, _, err := c.target.List(ctx, prefix, ""); err != nil {
		return err
	} else if len(page) > 0 {
		return fault.Invalid.Errorf("the target holds %s; give an empty folder or prefix", page[0].Key)
	}
	c.record.Run, c.record.Taken = c.Host.Uint64(), before.Taken
	return c.record.Write(ctx, c.target, c.Host)
}

// stillClaimed fails if another copy has begun, whose new objects would look unwanted.
func (c *copier) stillClaimed(ctx context.Context) error {
	record, err := identity.ReadBackup(ctx, c.target)
	if err == nil && record.Run != c.record.Run {
		err = errors.New("another copy to the same target has begun, and this one yields")
	}
	return err
}
