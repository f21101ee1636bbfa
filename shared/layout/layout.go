// Package layout says where things are in the bucket, and how stored things are
// placed in time.
package layout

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
	InboxRoot  = "inbox/"
	DataRoot   = "data/"
	TenantRoot = "config/tenants/"
	// StoreRecord exists once the store has qualified.
	StoreRecord = "config/store"
)

// Inbox returns the key of a batch, or with "" the prefix of all.
func (u Unit) Inbox(name string) string { return u.key(InboxRoot, name) }

// Data returns the key of a segment.
func (u Unit) Data(name string) string { return u.key(DataRoot, name) }

// Catalog returns the key of HEAD or of a page.
func (u Unit) Catalog(name string) string { return u.key("catalog/", name) }

// Marker returns the key of an idempotency marker.
func (u Unit) Marker(name string) string { return u.key("keys/", name) }

func (u Unit) key(root, name string) string {
	return root + u.Tenant + "/" + string(u.Signal) + "/" + name
}
