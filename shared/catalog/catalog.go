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

// NewHead returns the HEAD of an empty unit.
func NewHead(now int64) *Head {
	return &Head{Version: 1, Epoch: 1, MinEpoch: 1, Floor: layout.MinTime, GC: GC{Began: now, Swept: 1, Full: now}}
}

// ErrDeleted is a unit whose tenant has been deleted.
var ErrDeleted = fault.Unauthenticated.Errorf("the tenant has been deleted")

// Create writes the HEAD of a new unit.
func (c *Catalog) Create(ctx context.Context, unit layout.Unit) error {
	data, err := headFormat().Marshal(NewHead(c.host.Now().UnixMilli()))
	if err != nil {
		return err
	}
	return objstore.CreateUnique(ctx, c.store, unit.Catalog(HeadName), data)
}

// Head reads the unit's HEAD from the store.
func (c *Catalog) Head(ctx context.Context, unit layout.Unit) (*Head, error) {
	s, err := c.read(ctx, unit)
	if err == nil && s.head.Deleted {
		return nil, ErrDeleted
	}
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
		return stored{}, fault.Corrupt.Errorf("object %s is missing; run `silt repair`", key)
	} else if err != nil {
		return stored{}, err
	}
	if s, ok := c.last.Load(unit); ok && s.(stored).etag == object.ETag {
		return s.(stored), nil
	}
	head, err := DecodeHead(key, object.Data)
	if err != nil {
		return stored{}, err
	}
	s := stored{head, object.ETag}
	c.last.Store(unit, s)
	return s, nil
}

// DecodeHead reads a stored HEAD, or a copy of one.
func DecodeHead(key string, data []byte) (*Head, error) {
	head := new(Head)
	if err := headFormat().Unmarshal(key, data, head); err != nil {
		return nil, err
	}
	return head, nil
}

// SegmentsWhere returns the live segments whose events are wanted. wanted must hold
// for every span that contains one for which it holds.
func (c *Catalog) SegmentsWhere(ctx context.Context, unit layout.Unit, head *Head, wanted func(layout.Span) bool) ([]Segment, error) {
	return find(ctx, c, unit, head.Segments, wanted)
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
