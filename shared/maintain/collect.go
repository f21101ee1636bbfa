package maintain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	// fullSweep is the period of the search for orphans in all epochs. The searches
	// in between cover only new ones.
	fullSweep = 7 * 24 * time.Hour
	// trashEntries bounds one step of emptying the trash.
	trashEntries = 2000
)

// Collect deletes the unit's garbage: what commits replaced at least GCDelay ago
// and, once in an epoch, orphans and old key markers. It returns how many objects
// that was, and why it is halted, if it is.
func (m *Maintainer) Collect(ctx context.Context, unit layout.Unit) (deleted int, halt string, err error) {
	c := &collector{Maintainer: m, unit: unit}
	err = errors.Join(unlessOvertaken(c.emptyTrash(ctx)), unlessOvertaken(c.turnEpoch(ctx)))
	if c.head != nil {
		halt = c.head.GC.Halt
		m.alarms.set(AlarmHalt, unit, halt)
	}
	return c.count, halt, err
}

// collector is one call of Collect.
type collector struct {
	*Maintainer
	unit layout.Unit
	// head is the latest that it has seen.
	head  *catalog.Head
	count int
}

func (m *Maintainer) collectDue(head *catalog.Head) bool {
	return head.GC.Halt == "" && head.Trash.Span().Min <= m.trashCutoff() || m.epochDue(head)
}

func (m *Maintainer) trashCutoff() int64 { return m.Host.Now().Add(-m.GCDelay).UnixMilli() }

func (m *Maintainer) epochDue(head *catalog.Head) bool {
	gc := head.GC
	orphans := gc.Halt == "" && (gc.Swept <= gc.Active || m.since(time.UnixMilli(gc.Full)) >= fullSweep)
	return m.since(time.UnixMilli(gc.Began)) >= nearly(m.Hour()) && (orphans || gc.Markers != 0 && m.markersDue(gc))
}

func (c *collector) delete(ctx context.Context, keys []string) error {
	err := objstore.DeleteAll(ctx, c.Store, keys)
	if err == nil {
		c.count += len(keys)
		c.deleted.Add(float64(len(keys)))
	}
	return err
}

func (c *collector) commit(ctx context.Context, change func(*catalog.Txn) error) error {
	head, err := c.Catalog.Commit(ctx, c.unit, c.head.Epoch, change)
	if err == nil {
		c.head = head
	}
	return err
}

// emptyTrash deletes before it forgets, so that a crash in between leaves nothing
// unlisted.
func (c *collector) emptyTrash(ctx context.Context) (err error) {
	// Forgetting trash can retire a page of it, which is trash in turn.
	for pace, more := c.newPace(), true; more && err == nil; more = more && pace.another(ctx, 0) {
		err = c.Catalog.View(ctx, c.unit, func(head *catalog.Head) error {
			if c.head, more = head, false; head.GC.Halt != "" {
				return nil
			}
			expired, err := c.Catalog.Trash(ctx, c.unit, head, c.trashCutoff())
			if more = len(expired) > 0; err != nil || !more {
				return err
			}
			expired = expired[:min(len(expired), trashEntries)]
			var keys []string
			for _, t := range expired {
				keys = append(keys, t.Keys(c.unit)...)
			}
			if err := c.Catalog.Secure(ctx, c.unit, head); err != nil {
				return err
			}
			if err := c.delete(ctx, keys); err != nil {
				return err
			}
			return c.commit(ctx, func(tx *catalog.Txn) error { return tx.ForgetTrash(ctx, expired) })
		})
	}
	if err == nil && c.count > 0 { // So that the copy does not go on listing what has gone.
		err = c.Catalog.Secure(ctx, c.unit, c.head)
	}
	return err
}

// turnEpoch begins a new epoch, and fences off the jobs from before the one that
// ends. They have had a whole epoch to commit in.
func (c *collector) turnEpoch(ctx context.Context) error {
	if c.head == nil || !c.epochDue(c.head) {
		return nil
	}
	ending := c.head.Epoch
	err := c.commit(ctx, func(tx *catalog.Txn) error {
		if tx.Head.Epoch != ending {
			return fmt.Errorf("%w: the epoch has turned", catalog.ErrOvertaken)
		}
		tx.Head.MinEpoch, tx.Head.Epoch, tx.Head.GC.Began = ending, ending+1, c.Host.Now().UnixMilli()
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(c.sweepOrphans(ctx), c.sweepMarkers(ctx))
}

// Resume ends a halt. The operator has confirmed that what the catalog does not name
// is garbage.
func (m *Maintainer) Resume(ctx context.Context, unit layout.Unit) error {
	return m.Catalog.Resume(ctx, unit)
}
