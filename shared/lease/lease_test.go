package lease_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

const key = "leases/fold/t/logs"

type fixture struct {
	t       *testing.T
	clock   *host.Seeded
	backend *memstore.Store
}

func setUp(t *testing.T) fixture {
	clock := host.NewSeeded(1, time.Unix(1e9, 0))
	return fixture{t, clock, memstore.New(clock)}
}

func (f fixture) join(name string, sole bool) *lease.Self {
	return lease.Join(objstore.NewClient(f.backend, f.clock, nil), f.clock, name, sole, "fold")
}

func (f fixture) beat(s *lease.Self) lease.Roster {
	roster, err := s.Beat(f.t.Context(), 3*time.Minute)
	require.NoError(f.t, err)
	return roster
}

func (f fixture) acquire(s *lease.Self, note *string) (*lease.Hold, error) {
	return s.Acquire(f.t.Context(), f.beat(s), key, 10*time.Minute, note)
}

func TestLeaseEnds(t *testing.T) {
	for name, c := range map[string]struct {
		// end returns who comes next.
		end       func(f fixture, holder *lease.Self, hold *lease.Hold) *lease.Self
		abandoned bool
	}{
		"when it is released": {func(f fixture, _ *lease.Self, hold *lease.Hold) *lease.Self {
			require.NoError(t, hold.Release(t.Context(), "a note"))
			return f.join("b", true)
		}, false},
		"when its time is up": {func(f fixture, holder *lease.Self, _ *lease.Hold) *lease.Self {
			f.clock.Advance(11 * time.Minute)
			f.beat(holder)
			return f.join("b", true)
		}, true},
		"when its holder falls silent": {func(f fixture, _ *lease.Self, _ *lease.Hold) *lease.Self {
			f.clock.Advance(4 * time.Minute)
			return f.join("b", true)
		}, true},
		"when its holder restarts": {func(f fixture, _ *lease.Self, _ *lease.Hold) *lease.Self { return f.join("a", true) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			holder := f.join("a", true)
			first, err := f.acquire(holder, new("a note"))
			require.NoError(t, err)
			_, err = f.acquire(f.join("b", true), new(string))
			require.ErrorIs(t, err, lease.ErrHeld)

			var note string
			second, err := f.acquire(c.end(f, holder, first), &note)
			require.NoError(t, err)
			require.Equal(t, []any{"a note", c.abandoned}, []any{note, second.Abandoned})
			require.ErrorIs(t, first.Save(t.Context(), "too late"), lease.ErrHeld)
			require.NoError(t, first.Release(t.Context(), "too late"))
			require.NoError(t, second.Save(t.Context(), note))
		})
	}
}

func TestInvocationsOfOneWorkerKeepEachOtherOut(t *testing.T) {
	f := setUp(t)
	f.backend.Behave(memstore.Behavior{Faults: memstore.Faults{LostAck: 0.5}})
	for range 10 {
		hold, err := f.acquire(f.join("fold-0", false), new(string))
		require.NoError(t, err)
		_, err = f.acquire(f.join("fold-0", false), new(string))
		require.ErrorIs(t, err, lease.ErrHeld)
		require.NoError(t, hold.Release(t.Context(), ""))
	}
}

func TestOnlyTheUnitsOfAMemberThatLeavesMove(t *testing.T) {
	f := setUp(t)
	a, b, c := f.join("a", true), f.join("b", true), f.join("c", true)
	f.beat(b)
	f.beat(c)
	before := f.beat(a)
	require.NoError(t, c.Leave(t.Context()))
	after, owned := f.beat(b), map[string]int{}
	for i := range 3000 {
		unit := layout.Unit{Tenant: fmt.Sprint(i), Signal: layout.Logs}
		owner := before.Owner("fold", unit)
		require.Equal(t, owner != "c", after.Owner("fold", unit) == owner)
		require.Empty(t, before.Owner("scrub", unit))
		owned[owner]++
	}
	require.InDeltaMapValues(t, map[string]int{"a": 1000, "b": 1000, "c": 1000}, owned, 100)

	f.clock.Advance(25 * time.Hour)
	require.Len(t, f.beat(a), 1)
	left, _, err := f.backend.List(t.Context(), lease.MemberRoot, "")
	require.NoError(t, err)
	require.Len(t, left, 1)
}
