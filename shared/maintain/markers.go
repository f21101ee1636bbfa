package maintain

import (
	"context"
	"slices"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/objstore"
)

// markerRest is the time between looks at key markers. Their names say nothing of
// their age, so each look lists them all.
const markerRest = 6 * time.Hour

func (m *Maintainer) markersDue(gc catalog.GC) bool {
	wait := time.UnixMilli(gc.Markers).Sub(m.Host.Now())
	return wait <= 0 || wait > markerRest
}

// sweepMarkers deletes the key markers that have outlived inbox.MarkerLife. It goes by
// the store's clock alone: one deleted early would let a retry store its rows again.
func (c *collector) sweepMarkers(ctx context.Context) error {
	before := c.head.GC
	if !c.markersDue(before) {
		return nil
	}
	var now time.Time
	after, left, more := before.MarkersAfter, before.MarkersAfter != "", true
	for pace, began := c.newPace(), c.Host.Now(); more && pace.another(ctx, 0) && c.since(began) < c.JobLimit()/4; {
		page, truncated, err := c.Store.List(ctx, c.unit.Marker(""), after)
		if more = truncated; err == nil && len(page) > 0 && now.IsZero() {
			now, err = lease.Now(ctx, c.Store, c.Host)
		}
		if err != nil {
			return err
		}
		old, err := c.expiredMarkers(ctx, page, now)
		if err == nil {
			err = c.delete(ctx, old)
		}
		if err != nil {
			return err
		}
		if left = left || len(old) < len(page); more {
			after = page[len(page)-1].Key
		}
	}
	var next int64
	if more {
		next = c.Host.Now().UnixMilli()
	} else if after = ""; left {
		next = c.Host.Now().Add(markerRest).UnixMilli()
	}
	if next == before.Markers && after == before.MarkersAfter {
		return nil
	}
	return c.commit(ctx, func(tx *catalog.Txn) error {
		tx.Head.GC.Markers, tx.Head.GC.MarkersAfter = next, after
		return nil
	})
}

// expiredMarkers reads the old ones among listed markers, to spare those that a newer
// build may have written, or that have been used again since the listing.
func (c *collector) expiredMarkers(ctx context.Context, listed []objstore.Entry, now time.Time) ([]string, error) {
	young := func(written time.Time) bool { return now.Sub(written) <= inbox.MarkerLife }
	keys := objstore.KeysOf(slices.DeleteFunc(slices.Clone(listed), func(e objstore.Entry) bool { return young(e.Modified) }))
	err := c.Host.Each(len(keys), batchReads, func(_, i int) error {
		o, err := c.Store.Get(ctx, keys[i])
		if passing(ctx, err) {
			return err
		}
		if _, unsound := inbox.DecodeMarker(keys[i], o.Data); err != nil || young(o.Modified) || !known(unsound) {
			keys[i] = ""
		}
		return nil
	})
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" }), err
}
