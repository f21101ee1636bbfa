// Package tenant keeps the records of tenants, and says which one a credential
// acts on.
package tenant

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Default is the tenant that a new store has.
const Default = "default"

// freshFor is how long a process goes by a record without reading it again.
const freshFor = 30 * time.Second

func recordFormat() frame.Format { return frame.Format{Kind: [2]byte{'T', 'R'}, Version: 1} }

// Record is a tenant. One that the registry returns is shared, and must not be
// changed.
type Record struct {
	Name string `json:"name"`
	// ID is random and never reused, so a new tenant of an old name starts empty.
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	// Retention is by signal. A signal with no entry keeps everything.
	Retention map[layout.Signal]Retention `json:"retention,omitempty"`
	// Deleted makes the record a tombstone, which a new tenant of that name replaces.
	Deleted bool `json:"deleted,omitempty"`
	// Written is when the store took this version of the record.
	Written time.Time `json:"-"`
}

// Unit returns one of the tenant's signals.
func (r *Record) Unit(signal layout.Signal) layout.Unit {
	return layout.Unit{Tenant: r.ID, Signal: signal}
}

// Decode reads a stored record.
func Decode(key string, data []byte) (*Record, error) {
	record := new(Record)
	if err := recordFormat().Unmarshal(key, data, record); err != nil {
		return nil, err
	}
	return record, nil
}

// Encode returns the record as it is stored.
func (r *Record) Encode() ([]byte, error) { return recordFormat().Marshal(r) }

// Registry reads and creates tenants. It is safe for concurrent use.
type Registry struct {
	store   objstore.Store
	catalog *catalog.Catalog
	host    host.Host
	// recent maps a name to its cached.
	recent sync.Map
}

type cached struct {
	record *Record
	read   time.Time
}

// NewRegistry returns the registry of a store.
func NewRegistry(store objstore.Store, c *catalog.Catalog, h host.Host) *Registry {
	return &Registry{store: store, catalog: c, host: h}
}

// Get returns a tenant's record as of at most freshFor ago, or
// objstore.ErrNotFound.
func (r *Registry) Get(ctx context.Context, name string) (*Record, error) {
	now := r.host.Now()
	if c, ok := r.recent.Load(name); ok && now.Sub(c.(cached).read).Abs() < freshFor {
		return c.(cached).record, nil
	}
	return r.Fresh(ctx, name)
}

// Fresh is Get, from the store.
func (r *Registry) Fresh(ctx context.Context, name string) (*Record, error) {
	// Without the monotonic reading, which stands still while Lambda is frozen.
	now := r.host.Now().Round(0)
	record, err := r.read(ctx, layout.TenantRoot+name)
	if err != nil {
		return nil, err
	}
	if record.Deleted {
		return nil, errDeleted(name)
	}
	r.recent.Store(name, cached{record, now})
	return record, nil
}

func errDeleted(name string) error {
	return fmt.Errorf("tenant %s has been deleted: %w", name, objstore.ErrNotFound)
}

func (r *Registry) read(ctx context.Context, key string) (*Record, error) {
	object, err := r.store.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	record, err := Decode(key, object.Data)
	if err == nil {
		record.Written = object.Modified
	}
	return record, err
}

// update changes the stored record of t, or returns objstore.ErrNotFound.
func (r *Registry) update(ctx context.Context, t *Record, change func(*Record)) error {
	defer r.recent.Delete(t.Name)
	key := layout.TenantRoot + t.Name
	return objstore.Update(ctx, r.store, r.host, key, func(old objstore.Object) ([]byte, error) {
		record, err := Decode(key, old.Data)
		if old.ETag == "" || err == nil && (record.Deleted || record.ID != t.ID) {
			return nil, errDeleted(t.Name)
		} else if err != nil {
			return nil, err
		}
		change(record)
		return record.Encode()
	})
}

// All reads every tenant from the store. It returns those that it could read, along
// with the errors of the rest.
func (r *Registry) All(ctx context.Context) ([]*Record, error) {
	names, err := r.Names(ctx)
	if err != nil {
		return nil, err
	}
	records, errs := make([]*Record, len(names)), make([]error, len(names))
	err = r.host.Each(len(names), 32, func(_, i int) error {
		if records[i], errs[i] = r.Fresh(ctx, names[i]); errors.Is(errs[i], objstore.ErrNotFound) {
			errs[i] = nil
		}
		return nil
	})
	return slices.DeleteFunc(records, func(r *Record) bool { return r == nil }), errors.Join(append(errs, err)...)
}

// Names returns the names of all tenants, deleted ones too.
func (r *Registry) Names(ctx context.Context) ([]string, error) {
	entries, _, err := objstore.ListAll(ctx, r.store, layout.TenantRoot, 1<<30)
	var names []string
	for _, e := range entries {
		if name := strings.TrimPrefix(e.Key, layout.TenantRoot); name != "" {
			names = append(names, name)
		}
	}
	return names, err
}

// Create makes a tenant, or returns the one of that name that exists.
func (r *Registry) Create(ctx context.Context, name string) (*Record, error) {
	mine := Record{Name: name, ID: fmt.Sprintf("%016x", r.host.Uint64()), Created: r.host.Now().UTC().Truncate(time.Second)}
	// HEADs come first, so that whoever can see the tenant can count on them.
	signals := layout.Signals()
	err := r.host.Each(len(signals), len(signals), func(_, i int) error { return r.catalog.Create(ctx, mine.Unit(signals[i])) })
	if err != nil {
		return nil, err
	}
	key, record := layout.TenantRoot+name, &mine
	err = objstore.Update(ctx, r.store, r.host, key, func(old objstore.Object) ([]byte, error) {
		if record = &mine; old.ETag != "" {
			theirs, err := Decode(key, old.Data)
			if err != nil {
				return nil, err
			} else if !theirs.Deleted {
				record = theirs
			}
		}
		return record.Encode()
	})
	if err != nil || record.ID == mine.ID {
		return record, err
	}
	// Another process won, and nobody ever learnt our ID.
	var unused []string
	for _, signal := range signals {
		unused = append(unused, mine.Unit(signal).Catalog(catalog.HeadName))
	}
	return record, r.store.Delete(ctx, unused)
}
