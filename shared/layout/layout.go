// Package layout says where things are in the bucket, and how stored things are
// placed in time.
package layout

import "strings"

// Signal is a kind of telemetry. A tenant has one inbox and one catalog for each.
type Signal string

// The signals.
const (
	Metrics Signal = "metrics"
	Logs    Signal = "logs"
	Spans   Signal = "spans"
	Alerts  Signal = "alerts"
	Audit   Signal = "audit"
)

// Signals returns every signal.
func Signals() []Signal { return []Signal{Metrics, Logs, Spans, Alerts, Audit} }

// Unit is one signal of one tenant: what a commit is atomic over.
type Unit struct {
	// Tenant is the tenant's random ID, not its name.
	Tenant string
	Signal Signal
}

// String returns the unit as it stands in keys.
func (u Unit) String() string { return u.Tenant + "/" + string(u.Signal) }

// Prefixes that span tenants.
const (
	InboxRoot   = "inbox/"
	DataRoot    = "data/"
	CatalogRoot = "catalog/"
	MarkerRoot  = "keys/"
	LeaseRoot   = "leases/"
	ConfigRoot  = "config/"
	// AsideRoot is before the key of each object that repair has set aside.
	AsideRoot  = "aside/"
	TenantRoot = ConfigRoot + "tenants/"
	// GraveRoot lists deleted tenants by ID.
	GraveRoot = ConfigRoot + "deleted/"
	// StoreRecord exists once the store has qualified.
	StoreRecord = ConfigRoot + "store"
	// BackupRecord exists in a backup, and in a restore that has not finished.
	BackupRecord = ConfigRoot + "backup"
)

// UnitRoots returns, in byte order, the prefixes under which a unit has its data.
func UnitRoots() []string { return []string{CatalogRoot, DataRoot, InboxRoot, MarkerRoot} }

// Split takes apart a key under one of the UnitRoots.
func Split(key string) (root string, unit Unit, name string, ok bool) {
	path := strings.SplitN(key, "/", 4)
	if len(path) < 4 {
		return "", Unit{}, "", false
	}
	return key[:len(path[0])+1], Unit{path[1], Signal(path[2])}, path[3], true
}

// Inbox returns the key of a batch, or with "" the prefix of all.
func (u Unit) Inbox(name string) string { return u.Key(InboxRoot, name) }

// Data returns the key of a segment.
func (u Unit) Data(name string) string { return u.Key(DataRoot, name) }

// Catalog returns the key of HEAD or of a page.
func (u Unit) Catalog(name string) string { return u.Key(CatalogRoot, name) }

// Marker returns the key of an idempotency marker.
func (u Unit) Marker(name string) string { return u.Key(MarkerRoot, name) }

// Lease returns the key of the lease for a kind of job.
func (u Unit) Lease(job string) string { return LeaseRoot + job + "/" + u.String() }

// Key returns the key of an object under one of the UnitRoots.
func (u Unit) Key(root, name string) string {
	return root + u.Tenant + "/" + string(u.Signal) + "/" + name
}
