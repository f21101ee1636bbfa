package memstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/objstore/storetest"
)

func TestContract(t *testing.T) { storetest.Run(t, memstore.New(host.Real{}), storetest.Quirks{}) }

func TestFaults(t *testing.T) {
	for name, c := range map[string]struct {
		faults     memstore.Faults
		now, later bool
	}{
		"throttled":            {memstore.Faults{Throttle: 1}, false, false},
		"conflict":             {memstore.Faults{Conflict: 1}, false, false},
		"lost acknowledgement": {memstore.Faults{LostAck: 1}, true, true},
		"late":                 {memstore.Faults{Late: 1, LateBy: time.Hour}, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			h := host.NewSeeded(1, time.Now())
			s := memstore.New(h)
			exists := func() bool {
				_, err := s.Get(t.Context(), "a")
				return err == nil
			}
			s.Behave(memstore.Behavior{Faults: c.faults})
			require.ErrorIs(t, s.Create(t.Context(), "a", nil), fault.Unavailable)
			s.Behave(memstore.Behavior{})
			require.Equal(t, c.now, exists())
			h.Advance(time.Hour)
			require.Equal(t, c.later, exists())
		})
	}
}

func TestAbsentKeyIsForbiddenWithoutTheRightToList(t *testing.T) {
	s := memstore.New(host.Real{})
	s.Behave(memstore.Behavior{Faults: memstore.Faults{NoListRight: true}})
	_, err := s.Get(t.Context(), "a")
	require.ErrorContains(t, err, "403")
	require.NotErrorIs(t, err, objstore.ErrNotFound)
}

func TestLatencyAndPrices(t *testing.T) {
	h := host.NewSeeded(1, time.Unix(0, 0))
	s := memstore.New(h)
	s.Behave(memstore.Behavior{Latency: memstore.S3Latency()})
	require.NoError(t, s.Create(t.Context(), "a", make([]byte, 9e6)))
	require.Equal(t, 150*time.Millisecond, h.Now().Sub(time.Unix(0, 0)), "50 ms, and 9 MB at 90 MB/s")
	_, err := s.Get(t.Context(), "a")
	require.NoError(t, err)
	require.InEpsilon(t, 5.4e-6, s.Usage().RequestDollars(), 1e-9)
	require.InEpsilon(t, 0.023*9e6/(1<<30), s.Usage().StorageDollars(), 1e-9)
	require.NoError(t, s.Delete(t.Context(), []string{"a"}))
	require.Zero(t, s.Usage().Stored)
}
