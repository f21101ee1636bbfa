package lease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// clockKey is written only to learn the time that the store gives it.
const clockKey = layout.LeaseRoot + "clock"

func leaseFormat() frame.Format { return frame.Format{Kind: [2]byte{'L', 'L'}, Version: 1} }

// ErrHeld is a lease that another holds.
var ErrHeld = errors.New("another process holds the lease")

// Lease is one kind of job on one unit.
type Lease struct {
	Holder  string `json:"holder"`
	Process uint64 `json:"process,omitempty"`
	// Token tells one acquisition from another by the same holder.
	Token uint64 `json:"token"`
	// Lasts is how long after Written the lease is held. It is 0 once released.
	Lasts time.Duration `json:"lasts"`
	// Note is what a holder leaves for the next, and for `silt status`.
	Note    json.RawMessage `json:"note,omitempty"`
	Written time.Time       `json:"-"`
}

// Held reports whether the lease binds others. It ends with its holder.
func (l Lease) Held(roster Roster, now time.Time) bool {
	return l.Lasts > 0 && now.Sub(l.Written).Abs() < l.Lasts &&
		slices.ContainsFunc(roster, func(m Member) bool { return m.Name == l.Holder && m.Process == l.Process })
}

func decodeLease(key string, o objstore.Object, note any) (l Lease, err error) {
	if o.ETag == "" {
		return l, nil
	}
	if err = leaseFormat().Unmarshal(key, o.Data, &l); err == nil && len(l.Note) > 0 {
		if err = json.Unmarshal(l.Note, note); err != nil {
			err = frame.Damaged(key, err)
		}
	}
	l.Written = o.Modified
	return l, err
}

// Read returns a lease, or the zero Lease if there is none, and decodes its note.
func Read(ctx context.Context, store objstore.Store, key string, note any) (Lease, error) {
	o, err := objstore.Find(ctx, store, key)
	if err != nil {
		return Lease{}, err
	}
	return decodeLease(key, o, note)
}

// Decode checks any object under layout.LeaseRoot, and returns its contents for
// display.
func Decode(key string, data []byte) (any, error) {
	if strings.HasPrefix(key, MemberRoot) {
		return decodeMember(key, objstore.Object{Data: data})
	}
	return decodeLease(key, objstore.Object{Data: data, ETag: "any"}, new(any))
}

// Hold is a lease that this process has taken.
type Hold struct {
	// Since is when it was taken, by the store's clock.
	Since time.Time
	// Abandoned is whether the holder before died without releasing it.
	Abandoned bool

	store objstore.Store
	key   string
	lease Lease
	// stored is the object as we left it. Without one, nothing is written.
	stored *objstore.Object
}

// Acquire takes a lease for a time, and decodes its note. Only a holder in roster
// can stand in the way, so with none the lease is taken from anyone.
func (s *Self) Acquire(ctx context.Context, roster Roster, key string, lasts time.Duration, note any) (*Hold, error) {
	old, err := objstore.Find(ctx, s.store, key)
	if err != nil {
		return nil, err
	}
	// A damaged lease is a free one. A newer build's is left alone, and we go without.
	before, err := decodeLease(key, old, note)
	if errors.Is(err, fault.Newer) {
		now, err := Now(ctx, s.store, s.host)
		return &Hold{Since: now}, err
	}
	if before.Held(roster, s.host.Now()) {
		return nil, ErrHeld
	}
	s.mu.Lock()
	mine := Lease{Holder: s.record.Name, Process: s.record.Process, Token: s.host.Uint64(), Lasts: lasts}
	s.mu.Unlock()
	h := &Hold{Abandoned: before.Lasts > 0, store: s.store, key: key, lease: mine, stored: &old}
	if err := h.Save(ctx, note); err != nil {
		return nil, err
	}
	h.Since = h.stored.Modified
	return h, nil
}

// Save stores a note and renews the lease. It returns ErrHeld if another has taken it.
func (h *Hold) Save(ctx context.Context, note any) error {
	if h.stored == nil {
		return nil
	}
	data, err := h.write(ctx, note)
	if err != nil {
		return err
	}
	// Reading back gives the ETag and the time, and tells whether a false condition
	// was our own write, with its answer lost.
	now, err := objstore.Find(ctx, h.store, h.key)
	if err != nil {
		return err
	}
	if h.stored = &now; !bytes.Equal(now.Data, data) {
		h.stored = nil
		return ErrHeld
	}
	return nil
}

// Release stores a note and frees the lease, unless another has taken it. It writes,
// since a delete could remove the next holder's lease.
func (h *Hold) Release(ctx context.Context, note any) error {
	if h.stored == nil {
		return nil
	}
	h.lease.Lasts = 0
	_, err := h.write(ctx, note)
	return err
}

func (h *Hold) write(ctx context.Context, note any) (data []byte, err error) {
	if h.lease.Note, err = json.Marshal(note); err == nil {
		data, err = leaseFormat().Marshal(h.lease)
	}
	if err == nil {
		err = objstore.Replace(ctx, h.store, h.key, *h.stored, data)
	}
	if errors.Is(err, objstore.ErrPrecondition) {
		err = nil
	}
	return data, err
}

// Now returns the time by the store's clock, or a moment before.
func Now(ctx context.Context, store objstore.Store, h host.Host) (time.Time, error) {
	data, err := leaseFormat().Marshal(Lease{Token: h.Uint64()})
	if err == nil {
		err = objstore.Put(ctx, store, h, clockKey, data)
	}
	if err != nil {
		return time.Time{}, err
	}
	o, err := store.Get(ctx, clockKey)
	return o.Modified, err
}
