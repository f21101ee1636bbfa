package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Objects are fetched in waves of this many, or of this many bytes.
const (
	checkReads = 32
	checkBytes = 4 << 20
)

// Kind is what is wrong with an object.
type Kind string

// The kinds of finding.
const (
	// Damaged is a checksum mismatch, or contents that do not decode.
	Damaged Kind = "damaged"
	// Missing is an object that the catalog names and the store lacks.
	Missing Kind = "missing"
	// Unreadable is a lasting error of the store, such as a denial or a bad disk.
	Unreadable Kind = "unreadable"
	// Newer is a format that this build does not know.
	Newer Kind = "newer"
	// Passing is an error that says nothing of the object.
	Passing Kind = "passing"
)

// Finding is an object that could not be verified.
type Finding struct {
	Key   string `json:"key"`
	Kind  Kind   `json:"kind"`
	Cause string `json:"cause"`
}

// StoreWide stands for the objects that belong to no unit.
func StoreWide() layout.Unit { return layout.Unit{Tenant: "store", Signal: "all"} }

// checker goes through a unit's objects in key order: those that the store lists, and
// those that the catalog names.
type checker struct {
	*Maintainer
	unit     layout.Unit
	prefixes []string
	// version is that of the HEAD that live and entries come from.
	version uint64
	live    []string
	entries map[string]catalog.Segment
}

func (m *Maintainer) newChecker(ctx context.Context, unit layout.Unit) (*checker, error) {
	c := &checker{Maintainer: m, unit: unit}
	if unit == StoreWide() {
		c.prefixes = []string{layout.ConfigRoot, layout.LeaseRoot}
		return c, nil
	}
	for _, root := range layout.UnitRoots() {
		c.prefixes = append(c.prefixes, unit.Key(root, ""))
	}
	c.live = []string{unit.Catalog(catalog.HeadName)}
	return c, c.refresh(ctx)
}

// refresh reads what the catalog names. What is wrong with the catalog's own objects
// is found when their turn comes.
func (c *checker) refresh(ctx context.Context) error {
	head, err := c.Catalog.Head(ctx, c.unit)
	if passing(ctx, err) || errors.Is(err, catalog.ErrDeleted) {
		return err
	}
	if head == nil || head.Version == c.version {
		return nil
	}
	inventory := c.Catalog.Inventory(ctx, c.unit, head, 0)
	c.live = append(inventory.Live(c.unit), c.unit.Catalog(catalog.HeadName))
	slices.Sort(c.live)
	c.version, c.entries = head.Version, map[string]catalog.Segment{}
	for _, s := range inventory.Segments {
		c.entries[c.unit.Data(s.Name)] = s
	}
	return nil
}

// list returns the next objects after a key, or none at the end.
func (c *checker) list(ctx context.Context, after string) ([]objstore.Entry, error) {
	for _, prefix := range c.prefixes {
		if after > prefix && !strings.HasPrefix(after, prefix) {
			continue
		}
		page, more, err := c.Store.List(ctx, prefix, max(after, prefix))
		if err != nil {
			return nil, err
		}
		listed := objstore.KeysOf(page)
		for _, key := range c.live {
			if _, ok := slices.BinarySearch(listed, key); !ok && key > after && strings.HasPrefix(key, prefix) && (!more || key < listed[len(listed)-1]) {
				page = append(page, objstore.Entry{Key: key})
			}
		}
		if len(page) > 0 {
			slices.SortFunc(page, func(a, b objstore.Entry) int { return strings.Compare(a.Key, b.Key) })
			return page, nil
		}
	}
	return nil, nil
}

// wave returns as many of the first objects as are fetched together. A large one is
// alone.
func wave(page []objstore.Entry) []objstore.Entry {
	n, size := 1, page[0].Size
	for ; n < min(len(page), checkReads) && size+page[n].Size < checkBytes; n++ {
		size += page[n].Size
	}
	return page[:n]
}

// check verifies objects, and calls visit, if it is set, with the sound ones.
func (c *checker) check(ctx context.Context, objects []objstore.Entry, visit func(objstore.Entry, Object)) (findings []Finding, err error) {
	limited, cancel := host.WithTimeout(ctx, c.Host, min(host.Left(ctx), LongestJob)/2)
	defer cancel()
	stored, errs := make([]objstore.Object, len(objects)), make([]error, len(objects))
	err = c.Host.Each(len(objects), checkReads, func(_, i int) error {
		stored[i], errs[i] = c.Store.Get(limited, objects[i].Key)
		return ctx.Err()
	})
	for i := 0; i < len(objects) && err == nil; i++ {
		key, cause := objects[i].Key, errs[i]
		if cause == nil { // One at a time, since a small object can inflate to a large one.
			cause = c.safely(func() error {
				o, err := c.decode(key, stored[i].Data)
				if err == nil && visit != nil {
					visit(objects[i], o)
				}
				return err
			})
		}
		kind := Unreadable
		switch {
		case cause == nil || errors.Is(cause, ErrForeign):
			continue
		case errors.Is(cause, objstore.ErrNotFound):
			if !c.isLive(key) {
				continue
			}
			if err = c.refresh(ctx); !c.isLive(key) { // A commit has replaced it.
				continue
			}
			kind, cause = Missing, fmt.Errorf("object %s is missing", key)
		case errors.Is(cause, fault.Corrupt):
			kind = Damaged
		case errors.Is(cause, fault.Newer):
			kind = Newer
		case errors.Is(cause, fault.Unavailable) || errors.Is(cause, context.DeadlineExceeded):
			kind = Passing
		}
		findings = append(findings, Finding{key, kind, fmt.Sprintf("%.400s", cause)})
	}
	return findings, err
}

func (c *checker) isLive(key string) bool {
	_, ok := slices.BinarySearch(c.live, key)
	return ok
}

// decode also holds a segment to its entry in the catalog. The entry's format decides,
// since the bytes of an unknown one may look like damage, which repair would remove.
func (c *checker) decode(key string, data []byte) (Object, error) {
	want, ok := c.entries[key]
	if engine := c.Engines[c.unit.Signal]; ok && engine != nil && want.Format != engine.Version() {
		return Object{}, fault.Newer.Errorf("object %s has format version %d and this build reads version %d; upgrade silt", key, want.Format, engine.Version())
	}
	o, err := c.Decode(key, data)
	if ok && err == nil {
		if got := o.Contents.(Segment).Entry; int64(len(data)) != want.Size || got.Rows != want.Rows || got.Events != want.Events {
			return o, frame.Damaged(key, errors.New("it is not the segment that the catalog describes"))
		}
	}
	return o, err
}

// Verify reads all of a unit's objects now, and changes nothing. It calls visit, if
// that is set, with each sound one.
func (m *Maintainer) Verify(ctx context.Context, unit layout.Unit, visit func(objstore.Entry, Object)) (findings []Finding, err error) {
	c, err := m.newChecker(ctx, unit)
	for after := ""; err == nil; {
		var page []objstore.Entry
		if page, err = c.list(ctx, after); err == nil && len(page) == 0 {
			return append(findings, m.rolledBack(ctx, unit)...), nil
		}
		for len(page) > 0 && err == nil {
			var found []Finding
			objects := wave(page)
			found, err = c.check(ctx, objects, visit)
			findings, after, page = append(findings, found...), objects[len(objects)-1].Key, page[len(objects):]
		}
	}
	return findings, err
}

// rolledBack finds a HEAD that is sound, but older than its copy.
func (m *Maintainer) rolledBack(ctx context.Context, unit layout.Unit) []Finding {
	saved, copyErr := m.Inspect(ctx, unit.Catalog(catalog.CopyName))
	if copyErr == nil {
		if head, err := m.Catalog.Head(ctx, unit); err == nil && saved.Contents.(*catalog.Head).After(head) {
			key := unit.Catalog(catalog.HeadName)
			return []Finding{{key, Damaged, fmt.Sprintf("object %s is older than its copy, as if it had been put back", key)}}
		}
	}
	return nil
}
