package catalog

import (
	"context"
	"errors"
	"sync"

	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Catalog reads and changes the catalogs of all units. It is safe for
// concurrent use.
type Catalog struct {
	store objstore.Store
	host  host.Host
	cache *cache.Cache
	// last maps a unit to the *stored that was read last, to spare decoding.
	last sync.Map
}

type stored struct {
	head *Head
	etag string
}

// New returns a catalog that keeps pages in c.
func New(store objstore.Store, h host.Host, c *cache.Cache) *Catalog {
	return &Catalog{store: store, host: h, cache: c}
}

// Create writes the HEAD of a new unit.
func (c *Catalog) Create(ctx context.Context, unit layout.Unit) error {
	data, err := headFormat().Marshal(Head{Version: 1, Epoch: 1, MinEpoch: 1, Floor: layout.MinTime})
	if err != nil {
		return err
	}
	return objstore.CreateUnique(ctx, c.store, unit.Catalog(HeadName), data)
}

// Head reads the unit's HEAD from the store.
func (c *Catalog) Head(ctx context.Context, unit layout.Unit) (*Head, error) {
	s, err := c.read(ctx, unit)
	return s.head, err
}

// LastHead returns the HEAD that this process read last, or nil. It may be out
// of date, so it can guide a prefetch but never an answer.
func (c *Catalog) LastHead(unit layout.Unit) *Head {
	if s, ok := c.last.Load(unit); ok {
		return s.(stored).head
	}
	return nil
}

func (c *Catalog) read(ctx context.Context, unit layout.Unit) (stored, error) {
	key := unit.Catalog(HeadName)
	object, err := c.store.Get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		// HEAD is created with the tenant: without it the unit is lost, not empty.
		return stored{}, fault.Corrupt.Errorf("object %s is missing; restore it from a backup", key)
	} else if err != nil {
		return stored{}, err
	}
	if s, ok := c.last.Load(unit); ok && s.(stored).etag == object.ETag {
		return s.(stored), nil
	}
	s := stored{new(Head), object.ETag}
	if err := headFormat().Unmarshal(key, object.Data, s.head); err != nil {
		return stored{}, err
	}
	c.last.Store(unit, s)
	return s, nil
}

// Segments returns the live segments that may hold events within span.
func (c *Catalog) Segments(ctx context.Context, unit layout.Unit, head *Head, span layout.Span) ([]Segment, error) {
	return find(ctx, c, unit, head.Segments, span.Overlaps)
}

// Trash returns what was replaced at or before a time.
func (c *Catalog) Trash(ctx context.Context, unit layout.Unit, head *Head, until int64) ([]Trash, error) {
	return find(ctx, c, unit, head.Trash, func(s layout.Span) bool { return s.Min <= until })
}

// View calls use with the current HEAD. If an object that use reads has gone, a
// later commit may have replaced it, so View reads HEAD and calls use again. If
// HEAD has not changed, the object is lost.
func (c *Catalog) View(ctx context.Context, unit layout.Unit, use func(*Head) error) error {
	var (
		seen uint64
		gone error
	)
	for {
		head, err := c.Head(ctx, unit)
		if err != nil {
			return err
		}
		if head.Version == seen {
			return lost(gone)
		}
		if seen, gone = head.Version, use(head); !errors.Is(gone, objstore.ErrNotFound) {
			return gone
		}
	}
}

func lost(gone error) error {
	return fault.Corrupt.Errorf("an object that holds acknowledged data is missing: %s", gone.Error())
}
