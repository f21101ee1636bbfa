package conformance

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// With only the scheduled jobs, a past day becomes one segment and today stays a few.
func TestSchedulesKeepAUnitInShape(t *testing.T) {
	const minutes = 30 * 60
	midnight := base.Add(-60 * time.Hour)
	h := host.NewSeeded(1, midnight)
	store, fleet := memstore.New(h), workload.NewFleet(1, midnight, 1)
	s, err := rig.Embed(store, h, func(s *app.Settings) { s.GCDelay = time.Hour })
	require.NoError(t, err)
	defer s.Close()
	segments := func(span layout.Span) int {
		head, err := s.Catalog.Head(t.Context(), s.Unit)
		require.NoError(t, err)
		list, err := s.Catalog.Segments(t.Context(), s.Unit, head, span)
		require.NoError(t, err)
		return len(list)
	}
	for range minutes {
		shards, _ := fleet.Scrape(4)
		h.Advance(time.Minute)
		for _, body := range slices.Concat(shards[:]...) {
			_, err := rig.OK(s.Write(body))
			require.NoError(t, err)
		}
		require.NoError(t, s.Jobs.Invoke(t.Context(), maintain.JobFold, 0))
		require.NoError(t, s.Jobs.Invoke(t.Context(), maintain.JobCompact, 0))
		require.Less(t, segments(layout.Always()), 40)
	}
	require.Equal(t, 1, segments(layout.DayOf(midnight.UnixMilli())))
	stored, _, err := store.List(t.Context(), layout.DataRoot, "")
	require.NoError(t, err)
	require.Less(t, len(stored), 100, "the live ones, and an hour of replaced ones")

	cold, err := rig.Embed(store, h)
	require.NoError(t, err)
	defer cold.Close()
	answer, err := cold.Query(rig.Query{Expr: "count_over_time(node_load1[2d])", End: h.Now()})
	require.NoError(t, err)
	require.Equal(t, []float64{4 * minutes}, answer.Values())
	require.Less(t, answer.Stats.Requests, int64(40))
	t.Logf("%d requests; %d bytes written for %d stored", answer.Stats.Requests, store.Usage().Bytes[memstore.Put], store.Usage().Stored)
}
