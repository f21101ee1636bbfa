// Package lease divides maintenance among processes that share only the bucket.
// Members announce themselves, rendezvous hashing gives each unit an owner among
// them, and the owner takes a lease when there is work.
//
// All of it only saves work. Two owners at once cost money, never correctness, so
// every doubt is settled in favor of going ahead. Times are the store's.
package lease

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	// MemberRoot is before each member's name.
	MemberRoot = layout.LeaseRoot + "members/"
	// maxLasts bounds how long one heartbeat can count, and forgotten is the silence
	// after which a member's record is deleted.
	maxLasts  = 2 * time.Hour
	forgotten = 24 * time.Hour
)

func memberFormat() frame.Format { return frame.Format{Kind: [2]byte{'L', 'M'}, Version: 1} }

// Member is the record of one who does maintenance.
type Member struct {
	Name string   `json:"name"`
	Jobs []string `json:"jobs"`
	// Process is set by a member that only one process can be at a time, as a server
	// is. The leases of its earlier processes are then void.
	Process uint64 `json:"process,omitempty"`
	// Lasts is how long the heartbeat counts.
	Lasts time.Duration `json:"lasts"`
	// Passed is when the member last went through all of its units.
	Passed int64 `json:"passed,omitempty"`
	// Seen is when the store took the heartbeat.
	Seen time.Time `json:"-"`
}

func decodeMember(key string, o objstore.Object) (m Member, err error) {
	err = memberFormat().Unmarshal(key, o.Data, &m)
	m.Seen = o.Modified
	return m, err
}

// Roster is the members that were alive at one moment.
type Roster []Member

// Owner returns the name of the member that does a kind of job on a unit, or "".
func (r Roster) Owner(job string, unit layout.Unit) (owner string) {
	var best uint64
	for _, m := range r {
		if score := xxh3.HashString(m.Name + "\n" + unit.String()); score >= best && slices.Contains(m.Jobs, job) {
			owner, best = m.Name, score
		}
	}
	return owner
}

// ReadRoster returns the members that are alive at now.
func ReadRoster(ctx context.Context, store objstore.Store, h host.Host, now time.Time) (Roster, error) {
	listed, _, err := objstore.ListAll(ctx, store, MemberRoot, 1<<30)
	if err != nil {
		return nil, err
	}
	return alive(ctx, store, h, listed, now)
}

func alive(ctx context.Context, store objstore.Store, h host.Host, listed []objstore.Entry, now time.Time) (Roster, error) {
	roster := make(Roster, len(listed))
	err := h.Each(len(listed), 16, func(_, i int) error {
		if key := listed[i].Key; now.Sub(listed[i].Modified) < maxLasts {
			// A member whose record cannot be read does not count, and holds up nobody.
			if o, err := store.Get(ctx, key); err == nil {
				roster[i], _ = decodeMember(key, o)
			}
		}
		return ctx.Err()
	})
	return slices.DeleteFunc(roster, func(m Member) bool { return m.Name == "" || now.Sub(m.Seen) > m.Lasts }), err
}

// Self is a member, as its own process knows it. It is safe for concurrent use.
type Self struct {
	store objstore.Store
	host  host.Host
	key   string

	mu     sync.Mutex
	record Member
	loaded bool
	roster Roster
	// beaten is when the roster was read, by this process's clock.
	beaten time.Time
}

// Join returns a member that does those jobs. It makes no request. With sole, no
// other process has that name while this one lives.
func Join(store objstore.Store, h host.Host, name string, sole bool, jobs ...string) *Self {
	name = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, name)
	s := &Self{store: store, host: h, key: MemberRoot + name, record: Member{Name: name, Jobs: jobs}}
	if sole {
		s.record.Process = h.Uint64() | 1
	}
	return s
}

// Name returns the name that the member is listed under.
func (s *Self) Name() string { return s.key[len(MemberRoot):] }

// Passed returns the time given to SetPassed, by this process or, through a
// heartbeat, by an earlier one.
func (s *Self) Passed(ctx context.Context) (time.Time, error) {
	s.mu.Lock()
	loaded := s.loaded
	s.mu.Unlock()
	if !loaded {
		old, err := objstore.Find(ctx, s.store, s.key)
		if err != nil {
			return time.Time{}, err
		}
		stored, _ := decodeMember(s.key, old) // A damaged record says "never".
		s.SetPassed(time.UnixMilli(stored.Passed))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.UnixMilli(s.record.Passed), nil
}

// SetPassed notes a time for the next heartbeat to store.
func (s *Self) SetPassed(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.Passed, s.loaded = t.UnixMilli(), true
}

// Roster returns the roster of the last heartbeat, or nil if that is older than age.
func (s *Self) Roster(age time.Duration) Roster {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.host.Now().Sub(s.beaten).Abs() >= age {
		return nil
	}
	return s.roster
}

// Beat says that the member will live for lasts, and returns who else does.
func (s *Self) Beat(ctx context.Context, lasts time.Duration) (Roster, error) {
	old, err := objstore.Find(ctx, s.store, s.key)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.record.Lasts = min(lasts, maxLasts)
	record := s.record
	s.mu.Unlock()
	if _, err := decodeMember(s.key, old); !errors.Is(err, fault.Newer) {
		data, err := memberFormat().Marshal(record)
		if err == nil {
			err = objstore.Replace(ctx, s.store, s.key, old, data)
		}
		// A false condition is another heartbeat of ours, which is as good.
		if err != nil && !errors.Is(err, objstore.ErrPrecondition) {
			return nil, err
		}
	}
	roster, err := s.others(ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	roster = append(roster, record)
	s.roster, s.beaten = roster, s.host.Now()
	return roster, nil
}

// others lists the other members, and forgets those that are long gone.
func (s *Self) others(ctx context.Context) (Roster, error) {
	listed, _, err := objstore.ListAll(ctx, s.store, MemberRoot, 1<<30)
	if err != nil {
		return nil, err
	}
	var now time.Time // The latest heartbeat, which is ours or later.
	for _, e := range listed {
		if e.Modified.After(now) {
			now = e.Modified
		}
	}
	listed = slices.DeleteFunc(listed, func(e objstore.Entry) bool { return e.Key == s.key })
	for _, e := range listed {
		if now.Sub(e.Modified) >= forgotten {
			s.forget(ctx, e.Key)
		}
	}
	return alive(ctx, s.store, s.host, listed, now)
}

// forget deletes a member's record, unless a newer build wrote it. If that fails, the
// next heartbeat tries again.
func (s *Self) forget(ctx context.Context, key string) {
	if o, err := s.store.Get(ctx, key); err == nil {
		if _, err := decodeMember(key, o); !errors.Is(err, fault.Newer) {
			_ = s.store.Delete(ctx, []string{key})
		}
	}
}

// Leave hands the member's units to the others at once.
func (s *Self) Leave(ctx context.Context) error { return s.store.Delete(ctx, []string{s.key}) }
