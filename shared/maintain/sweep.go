package maintain

import (
	"context"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// sweep deletes the trash that has outlived the GC delay. It deletes before it
// forgets, so that a crash in between leaves nothing unlisted.
func (m *Maintainer) sweep(ctx context.Context, unit layout.Unit) (deleted int, err error) {
	// Forgetting trash can retire a page of it, which is trash in turn.
	for pace, more := m.newPace(), true; more && err == nil; more = more && pace.another(ctx, 0) {
		err = m.Catalog.View(ctx, unit, func(head *catalog.Head) error {
			expired, err := m.Catalog.Trash(ctx, unit, head, m.Host.Now().Add(-m.GCDelay).UnixMilli())
			if more = len(expired) > 0; err != nil || !more {
				return err
			}
			var keys []string
			for _, t := range expired {
				keys = append(keys, t.Keys(unit)...)
			}
			if err := objstore.DeleteAll(ctx, m.Store, keys); err != nil {
				return err
			}
			deleted += len(keys)
			m.deleted.Add(float64(len(keys)))
			_, err = m.Catalog.Commit(ctx, unit, head.Epoch, func(tx *catalog.Txn) error { return tx.ForgetTrash(ctx, expired) })
			return err
		})
	}
	return deleted, err
}
