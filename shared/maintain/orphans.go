package maintain

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Jobs that die or lose a race leave a few orphans. More segments or bytes than this
// in one sweep suggest that HEAD has lost track of data.
const (
	bulkOrphans = 100
	bulkBytes   = 2 * mergeBytes
)

// Orphan is an object that the catalog does not name. Unless its epoch is fenced off,
// its job may yet commit.
type Orphan struct {
	objstore.Entry
	Epoch uint64
}

// Orphans returns those of the unit's segments and pages from the epoch since on that
// the returned HEAD does not name. A page that cannot be read is an error, since it
// may name any of them.
func (m *Maintainer) Orphans(ctx context.Context, unit layout.Unit, since uint64) (orphans []Orphan, head *catalog.Head, err error) {
	var listed []Orphan
	for _, prefix := range []string{unit.Catalog(""), unit.Data("")} {
		entries, _, err := objstore.ListAfter(ctx, m.Store, prefix, prefix+catalog.EpochPrefix(since), math.MaxInt)
		if err != nil {
			return nil, nil, err
		}
		for _, e := range entries {
			if origin, ok := catalog.ParseName(e.Key[len(prefix):]); ok {
				listed = append(listed, Orphan{e, origin.Epoch})
			}
		}
	}
	// HEAD is read after the listing, so no listed object can be of a later epoch.
	err = m.Catalog.View(ctx, unit, func(h *catalog.Head) error {
		inventory := m.Catalog.Inventory(ctx, unit, h, since)
		if err := inventory.Err(); err != nil {
			return err
		}
		named := inventory.Named(unit)
		for _, o := range listed {
			if !named[o.Key] {
				orphans = append(orphans, o)
			}
		}
		head = h
		return nil
	})
	return orphans, head, err
}

// sweepOrphans deletes what no job can commit any more, and HEAD does not name.
func (c *collector) sweepOrphans(ctx context.Context) error {
	if c.head.GC.Halt != "" {
		return nil
	}
	since := c.head.GC.Swept
	if c.since(time.UnixMilli(c.head.GC.Full)) >= fullSweep {
		since = 0
	}
	orphans, head, err := c.Orphans(ctx, c.unit, since)
	if err != nil || head.GC.Halt != "" {
		return err
	}
	c.head = head
	if newest, cause := suspicious(orphans, head); cause != "" {
		return c.commit(ctx, func(tx *catalog.Txn) error {
			tx.Head.Halt(newest, cause)
			return nil
		})
	}
	if len(orphans) > 0 {
		if err := c.Catalog.Secure(ctx, c.unit, head); err != nil {
			return err
		}
	}
	young, pace := false, c.newPace()
	for _, o := range orphans {
		if o.Epoch >= head.MinEpoch {
			young = true
		} else if err := c.deleteOrphan(ctx, o.Key); err != nil || !pace.another(ctx, 0) {
			return err
		}
	}
	return c.commit(ctx, func(tx *catalog.Txn) error {
		gc := &tx.Head.GC
		if gc.Swept = max(gc.Swept, head.MinEpoch); young {
			gc.Active = max(gc.Active, head.Epoch)
		}
		if since == 0 {
			gc.Full = c.Host.Now().UnixMilli()
		}
		return nil
	})
}

// deleteOrphan spares one that a newer build may have written.
func (c *collector) deleteOrphan(ctx context.Context, key string) error {
	if _, err := c.Inspect(ctx, key); passing(ctx, err) {
		return err
	} else if !known(err) {
		return nil
	}
	return c.delete(ctx, []string{key})
}

// suspicious returns the latest epoch among the orphans, and why they may be data.
func suspicious(orphans []Orphan, head *catalog.Head) (newest uint64, cause string) {
	var segments, bytes int64
	for _, o := range orphans {
		newest = max(newest, o.Epoch)
		if o.Epoch < head.MinEpoch && o.Epoch >= head.GC.Confirmed && strings.HasPrefix(o.Key, layout.DataRoot) {
			segments, bytes = segments+1, bytes+o.Size
		}
	}
	if newest > head.Epoch {
		return newest, catalog.PutBack
	} else if segments >= bulkOrphans || bytes >= bulkBytes {
		return newest, fmt.Sprintf("%d segments (%d MiB) are not in the catalog", segments, bytes>>20)
	}
	return newest, ""
}
