package repair

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	haltCause = "the unit has been repaired"
	// receiptBatches bounds a receipt that repair writes.
	receiptBatches = 4000
)

// mender plans the repair of one unit.
type mender struct {
	*Repairer
	plan *Plan
	unit layout.Unit
	// title names the unit for the operator.
	title string
	// saved is HEAD's copy, as it was before anything else was read.
	saved objstore.Object
	// segments and batches are the sound ones, and newest is the latest epoch of any.
	segments []maintain.Segment
	batches  []inbox.Entry
	newest   uint64
	broken   []maintain.Finding
}

func (r *Repairer) planUnit(ctx context.Context, p *Plan, t *tenant.Record, signal layout.Signal) error {
	m := &mender{Repairer: r, plan: p, unit: t.Unit(signal), title: fmt.Sprintf("the %s of tenant %s", signal, t.Name)}
	m.saved, _ = r.Store.Get(ctx, m.unit.Catalog(catalog.CopyName)) // Verify says what is wrong with it.
	findings, err := r.Verify(ctx, m.unit, m.note)
	if err == nil {
		m.broken, err = p.broken(findings)
	}
	if err != nil || len(m.broken) == 0 && m.unit != r.Rebuild {
		return err
	}
	steps := len(p.Steps)
	if err := m.planRestores(ctx); err != nil {
		return err
	}
	if len(p.Steps) == steps {
		isHead := func(f maintain.Finding) bool { return f.Key == m.unit.Catalog(catalog.HeadName) }
		switch {
		case m.unit == r.Rebuild || slices.ContainsFunc(m.broken, isHead):
			// What cannot be read could be any part of the unit.
			if len(findings) > len(m.broken) {
				p.Left = append(p.Left, "HEAD of "+m.title+" cannot be rebuilt until the rest of the unit can be read")
				return nil
			}
			err = m.planHead(ctx, t.RetentionOf(signal).Floor)
		case slices.ContainsFunc(findings, isHead):
			return nil
		default:
			err = m.planCommit(ctx)
		}
	}
	p.step("halt garbage collection of %s", m.title)
	p.then(func(ctx context.Context) error { return r.Forget(ctx, m.unit) })
	return err
}

func (m *mender) note(listed objstore.Entry, o maintain.Object) {
	origin, ok := catalog.ParseName(path.Base(o.Key))
	if ok {
		m.newest = max(m.newest, origin.Epoch)
	}
	switch contents := o.Contents.(type) {
	case maintain.Segment:
		contents.Entry.Size, contents.Entry.Arrived = int64(o.Size), listed.Modified.UnixMilli()
		m.segments = append(m.segments, contents)
	case maintain.Batch:
		name, _ := inbox.ParseName(path.Base(o.Key)) // It has been verified.
		m.batches = append(m.batches, inbox.Entry{Name: name, Key: o.Key})
	}
}

// planRestores puts back what the backup has. Those objects never change, so the same
// name is the same contents.
func (m *mender) planRestores(ctx context.Context) error {
	restored := false
	for _, f := range m.broken {
		o, data, err := m.fromBackup(ctx, f.Key)
		if err != nil {
			return err
		}
		if root, _, _, _ := layout.Split(f.Key); data == nil || o.Kind == "HEAD" || root == layout.MarkerRoot {
			continue
		}
		restored = true
		m.keepAside(m.plan, f)
		m.plan.step("copy %s from the backup", f.Key)
		m.plan.then(func(ctx context.Context) error {
			sound, err := m.Backup.Get(ctx, f.Key)
			if err != nil {
				return err
			}
			return objstore.Put(ctx, m.Store, m.Host, f.Key, sound.Data)
		})
	}
	// If HEAD is broken too, the next round halts.
	if head, _ := m.Catalog.Head(ctx, m.unit); restored && head != nil {
		m.plan.then(func(ctx context.Context) error { return m.commit(ctx, head, func(*catalog.Txn) error { return nil }) })
	}
	return nil
}

func (m *mender) commit(ctx context.Context, head *catalog.Head, change func(*catalog.Txn) error) error {
	head, err := m.Catalog.Commit(ctx, m.unit, head.Epoch, func(tx *catalog.Txn) error {
		tx.Head.Halt(m.newest, haltCause)
		return change(tx)
	})
	if err != nil {
		return err
	}
	return m.Catalog.Secure(ctx, m.unit, head)
}

// planHead rebuilds HEAD: from its copy, which is exact, or else from the segments.
func (m *mender) planHead(ctx context.Context, floor int64) error {
	key, copyKey := m.unit.Catalog(catalog.HeadName), m.unit.Catalog(catalog.CopyName)
	old, err := objstore.Find(ctx, m.Store, key)
	if err != nil {
		return err
	}
	if old.ETag != "" {
		m.keepAside(m.plan, maintain.Finding{Key: key, Kind: maintain.Damaged})
	}
	change := func(context.Context, *catalog.Txn) error { return nil }
	base, copyErr := catalog.DecodeHead(copyKey, m.saved.Data)
	if copyErr == nil && m.unit != m.Rebuild {
		m.plan.step("rebuild %s from its copy; with the inbox, that has every acknowledged write", key)
	} else {
		base = catalog.NewHead(m.Host.Now().UnixMilli())
		base.Floor = floor
		found := salvage(m.segments, nil, nil, m.batches)
		m.plan.step("rebuild %s from %d of the %d sound segments; the rest were replaced, or never committed", key, len(found.segments), len(m.segments))
		// A segment can outlast the one that replaced it, and then nothing shows that it was.
		if m.warn(found); found.unproven == 0 && len(found.segments) > 1 {
			m.plan.loss("the proof that none of the %d segments of %s was replaced: if one was, its rows will count twice", len(found.segments), m.title)
		}
		change = found.adopt(m.Catalog, m.unit)
		for _, f := range m.broken {
			if root, _, _, _ := layout.Split(f.Key); root == layout.DataRoot {
				m.plan.loss("the rows of %s, unless other segments have them", f.Key)
			}
		}
		if len(m.segments) > 0 {
			m.plan.loss("the list of the segments of %s: one that is missing as well goes unnoticed", m.title)
		}
	}
	m.plan.then(func(ctx context.Context) error {
		return m.Catalog.Rebuild(ctx, m.unit, m.saved.ETag, base, m.newest, func(tx *catalog.Txn) error {
			tx.Head.GC.Halt = haltCause
			return change(ctx, tx)
		})
	})
	return nil
}

func (m *mender) warn(found salvaged) {
	if found.unproven > 0 {
		m.plan.loss("the proof that %d segments of %s were committed: if a job that lost a race wrote one, its rows will count twice", found.unproven, m.title)
	}
}

// planCommit takes broken objects out from under a sound HEAD.
func (m *mender) planCommit(ctx context.Context) error {
	head, err := m.Catalog.Head(ctx, m.unit)
	if err != nil {
		return err
	}
	keys := map[string]bool{}
	for _, f := range m.broken {
		m.keepAside(m.plan, f)
		keys[f.Key] = f.Key != m.unit.Catalog(catalog.CopyName)
	}
	maps.DeleteFunc(keys, func(_ string, remove bool) bool { return !remove })
	rest, dropped, err := m.Catalog.Without(ctx, m.unit, head, keys)
	if err != nil {
		return err
	}
	inventory := m.Catalog.Inventory(ctx, m.unit, rest, 0)
	if err := inventory.Err(); err != nil {
		return err
	}
	lost := slices.DeleteFunc(slices.Clone(inventory.Segments), func(s catalog.Segment) bool { return !keys[m.unit.Data(s.Name)] })
	for _, s := range lost {
		m.plan.step("take %s out of the catalog", m.unit.Data(s.Name))
		m.plan.loss("%d rows of %s, from %s", s.Rows, m.title, between(s.Events))
	}
	if err := m.planSmallLosses(ctx, rest); err != nil {
		return err
	}
	found, err := m.planPages(ctx, rest, dropped, inventory)
	m.plan.then(func(ctx context.Context) error {
		err := m.commit(ctx, head, func(tx *catalog.Txn) error {
			// A server that has a lost page in its cache can write its entries anew, and
			// adopting the same segments beside those would double their rows.
			if now, err := tx.DropPages(ctx, keys); err != nil {
				return err
			} else if len(now.Segments) != len(dropped.Segments) {
				return fmt.Errorf("%w: maintenance has changed %s since the plan was made; repair again", catalog.ErrOvertaken, m.unit)
			}
			return errors.Join(tx.RemoveSegments(ctx, lost), found.adopt(m.Catalog, m.unit)(ctx, tx))
		})
		if err != nil {
			return err
		}
		return objstore.DeleteAll(ctx, m.Store, slices.Sorted(maps.Keys(keys)))
	})
	return err
}

// planSmallLosses says what goes with damaged batches and markers.
func (m *mender) planSmallLosses(ctx context.Context, head *catalog.Head) error {
	var batches []inbox.Entry
	for _, f := range m.broken {
		root, _, text, _ := layout.Split(f.Key)
		if name, err := inbox.ParseName(text); err == nil && root == layout.InboxRoot {
			batches = append(batches, inbox.Entry{Name: name, Key: f.Key})
		} else if root == layout.MarkerRoot {
			m.plan.loss("one idempotency key of %s: a retry with it will be stored again", m.title)
		}
	}
	uncovered, _, err := m.Catalog.Sort(ctx, m.unit, head, batches)
	for _, b := range uncovered {
		m.plan.loss("the write %s to %s, with events from %s", b.Name, m.title, between(b.Events))
	}
	return err
}

// planPages finds again what the dropped pages listed.
func (m *mender) planPages(ctx context.Context, rest *catalog.Head, dropped catalog.Dropped, inventory *catalog.Inventory) (found salvaged, err error) {
	for _, p := range slices.Concat(dropped.Segments, dropped.Receipts, dropped.Trash) {
		m.plan.step("take %s out of the catalog", m.unit.Catalog(p.Name))
	}
	for _, p := range dropped.Receipts {
		m.plan.loss("receipts for writes to %s from %s: one that is sent again, or is still in the inbox, may count twice", m.title, between(p.Span))
	}
	if len(dropped.Segments)+len(dropped.Receipts) == 0 {
		return found, nil
	}
	waiting, _, err := m.Catalog.Sort(ctx, m.unit, rest, m.batches)
	if err != nil {
		return found, err
	}
	live, trashed := map[string]bool{}, map[string]bool{}
	for _, s := range inventory.Segments {
		live[s.Name] = true
	}
	for _, key := range inventory.Trash {
		trashed[path.Base(key)] = true
	}
	found = salvage(m.segments, live, trashed, waiting)
	found.segments = slices.DeleteFunc(found.segments, func(s catalog.Segment) bool {
		return !slices.ContainsFunc(dropped.Segments, func(p catalog.Page) bool { return p.Span.Union(s.Events) == p.Span })
	})
	listed := 0
	for _, p := range dropped.Segments {
		listed += p.Items
	}
	if listed > 0 {
		m.plan.step("list again %d segments of %s, where the lost pages listed %d", len(found.segments), m.title, listed)
	}
	if len(found.segments) < listed {
		m.plan.loss("%d segments of %s that the lost pages listed", listed-len(found.segments), m.title)
	} else if found.unproven = len(found.segments) - listed; found.unproven > 0 {
		m.warn(found)
	}
	return found, nil
}
