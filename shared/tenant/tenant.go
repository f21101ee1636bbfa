// Package tenant keeps the records of tenants, and says which one a credential
// acts on.
package tenant

import (
	"context"
	"errors"
	"fmt"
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
}

// Retention is what ingest must know to refuse events that would not be seen.
type Retention struct {
	// Millis is how long events are kept. 0 is for ever.
	Millis int64 `json:"millis"`
	// Floor is at least HEAD's floor. It stays when Millis is lengthened.
	Floor int64 `json:"floor"`
}

// Unit returns one of the tenant's signals.
func (r *Record) Unit(signal layout.Signal) layout.Unit {
	return layout.Unit{Tenant: r.ID, Signal: signal}
}

// Oldest returns the earliest event time that the signal accepts at now.
func (r *Record) Oldest(signal layout.Signal, now int64) int64 {
	retention, ok := r.Retention[signal]
	switch {
	case !ok:
		return layout.MinTime
	case retention.Millis == 0:
		return retention.Floor
	default:
		return max(retention.Floor, now-retention.Millis)
	}
}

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
	key := layout.TenantRoot + name
	object, err := r.store.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	record := new(Record)
	if err := recordFormat().Unmarshal(key, object.Data, record); err != nil {
		return nil, err
	}
	// Without the monotonic reading, which stands still while Lambda is frozen.
	r.recent.Store(name, cached{record, now.Round(0)})
	return record, nil
}

// Names returns the names of all tenants.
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
	data, err := recordFormat().Marshal(mine)
	if err != nil {
		return nil, err
	}
	if err := r.store.Create(ctx, layout.TenantRoot+name, data); err != nil && !errors.Is(err, objstore.ErrPrecondition) {
		return nil, err
	}
	record, err := r.Get(ctx, name)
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
