package backup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/identity"
)

// This many objects are copied at once. Segments are large, and few keep the cores busy.
const (
	smallLanes   = 16
	segmentLanes = 2
)

// copier is one backup or restore. Its Maintainer is the source's.
type copier struct {
	*maintain.Maintainer
	target  objstore.Store
	catalog *catalog.Catalog
	record  identity.Backup
	// halt, if set, halts garbage collection in the target.
	halt string

	mu sync.Mutex
	// held is the target's objects of the unit at hand.
	held           map[string]objstore.Entry
	objects, bytes int64
}

func newCopier(source *maintain.Maintainer, target objstore.Store, record identity.Backup) *copier {
	return &copier{Maintainer: source, target: target, catalog: catalog.New(target, source.Host, nil), record: record}
}

func (c *copier) result() Result { return Result{c.record.Taken, c.objects, c.bytes} }

// copyAll copies every tenant. A unit that fails keeps its earlier snapshot.
func (c *copier) copyAll(ctx context.Context) error {
	tenants, failures := c.Tenants.All(ctx)
	wanted := map[string]bool{}
	for _, t := range tenants {
		var failed error
		for _, signal := range layout.Signals() {
			if err := c.copyUnit(ctx, t.Unit(signal)); err != nil {
				failed = errors.Join(failed, fmt.Errorf("%s of %s: %w", signal, t.Name, err))
			}
		}
		// The record comes last, so that a tenant that has one has all its HEADs, and
		// floors no lower than theirs.
		key := layout.TenantRoot + t.Name
		if failed == nil {
			failed = c.copyObject(ctx, key)
		}
		failures = errors.Join(failures, failed)
		wanted[key], wanted[t.ID] = true, true
	}
	if failures != nil {
		return failures
	}
	return c.prune(ctx, append([]string{layout.TenantRoot}, layout.UnitRoots()...), func(key string) bool {
		_, unit, _, _ := layout.Split(key)
		return wanted[key] || wanted[unit.Tenant]
	})
}

// copyUnit copies a snapshot, which it takes as a query does: the inbox is listed, and
// only then is HEAD read. If maintenance deletes an object meanwhile, it goes on from
// a newer HEAD with what it has copied.
func (c *copier) copyUnit(ctx context.Context, unit layout.Unit) error {
	var prefixes, keys []string
	c.held = map[string]objstore.Entry{}
	for _, root := range layout.UnitRoots() {
		entries, _, err := objstore.ListAll(ctx, c.target, unit.Key(root, ""), math.MaxInt)
		if err != nil {
			return err
		}
		for _, e := range entries {
			c.held[e.Key] = e
		}
		prefixes = append(prefixes, unit.Key(root, ""))
	}
	listing, err := inbox.List(ctx, c.Store, unit, math.MaxInt)
	if err := errors.Join(err, listing.Newer); err != nil {
		return err
	}
	var snapshot catalog.Head
	err = c.Catalog.View(ctx, unit, func(head *catalog.Head) (err error) {
		snapshot = *head
		keys, err = c.copySnapshot(ctx, unit, head, listing.Batches)
		return err
	})
	if err != nil {
		return err
	}
	// After the snapshot, so that no write in it is without its marker.
	markers, err := c.copyMarkers(ctx, unit)
	if c.halt != "" {
		snapshot.Halt(0, c.halt)
	}
	if err = errors.Join(err, c.stillClaimed(ctx)); err == nil {
		err = c.catalog.Install(ctx, unit, &snapshot)
	}
	if err != nil {
		return err
	}
	keys = slices.Concat(keys, markers, []string{unit.Catalog(catalog.HeadName), unit.Catalog(catalog.CopyName)})
	slices.Sort(keys)
	return c.prune(ctx, prefixes, func(key string) bool {
		_, ok := slices.BinarySearch(keys, key)
		return ok
	})
}

// copySnapshot copies the batches first, since they are the soonest to go.
func (c *copier) copySnapshot(ctx context.Context, unit layout.Unit, head *catalog.Head, listed []inbox.Entry) ([]string, error) {
	uncovered, _, err := c.Catalog.Sort(ctx, unit, head, listed)
	inventory := c.Catalog.Inventory(ctx, unit, head, 0)
	if err := errors.Join(err, inventory.Err()); err != nil {
		return nil, err
	}
	var small, segments []string
	for _, b := range uncovered {
		small = append(small, b.Key)
	}
	small = append(small, inventory.Pages...)
	for _, s := range inventory.Segments {
		segments = append(segments, unit.Data(s.Name))
	}
	if err := c.copyNew(ctx, small, smallLanes); err != nil {
		return nil, err
	}
	return append(small, segments...), c.copyNew(ctx, segments, segmentLanes)
}

func (c *copier) copyNew(ctx context.Context, keys []string, lanes int) error {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return c.held[key].Key != "" })
	return c.Host.Each(len(keys), lanes, func(_, i int) error { return c.copyObject(ctx, keys[i]) })
}

func (c *copier) copyMarkers(ctx context.Context, unit layout.Unit) ([]string, error) {
	markers, _, err := objstore.ListAll(ctx, c.Store, unit.Marker(""), math.MaxInt)
	if err != nil {
		return nil, err
	}
	// A key can be used again once its marker has expired.
	changed := slices.DeleteFunc(slices.Clone(markers), func(e objstore.Entry) bool {
		return strings.HasSuffix(e.Key, "/") || c.held[e.Key].Modified.After(e.Modified)
	})
	return objstore.KeysOf(markers), c.Host.Each(len(changed), smallLanes, func(_, i int) error {
		if err := c.copyObject(ctx, changed[i].Key); !errors.Is(err, objstore.ErrNotFound) {
			return err
		}
		return nil
	})
}

// copyObject verifies what it copies, so damage is never passed on.
func (c *copier) copyObject(ctx context.Context, key string) error {
	o, err := c.Store.Get(ctx, key)
	if err != nil {
		return err
	}
	if _, err := c.Decode(key, o.Data); err != nil && !errors.Is(err, maintain.ErrForeign) {
		return err
	}
	if err = c.target.Create(ctx, key, o.Data); errors.Is(err, objstore.ErrPrecondition) {
		err = objstore.Put(ctx, c.target, c.Host, key, o.Data)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held[key], c.objects, c.bytes = objstore.Entry{Key: key}, c.objects+1, c.bytes+int64(len(o.Data))
	return nil
}

// prune deletes from the target what is under the prefixes and is not wanted.
func (c *copier) prune(ctx context.Context, prefixes []string, wanted func(key string) bool) error {
	var keys []string
	for _, prefix := range prefixes {
		entries, _, err := objstore.ListAll(ctx, c.target, prefix, math.MaxInt)
		if err != nil {
			return err
		}
		keys = append(keys, slices.DeleteFunc(objstore.KeysOf(entries), wanted)...)
	}
	if err := c.stillClaimed(ctx); err != nil {
		return err
	}
	return objstore.DeleteAll(ctx, c.target, keys)
}
