package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/objstore/qualify"
	"github.com/siltdb/silt/shared/tenant"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// sequential makes one request at a time, so that a test can count them.
type sequential struct{ host.Real }

func (h sequential) Each(n, _ int, fn func(worker, i int) error) error { return h.Real.Each(n, 1, fn) }

// process starts another silt on the same store.
func (s *silt) process() *rig.Embedded {
	e, err := rig.Embed(s.store, sequential{})
	require.NoError(s.t, err)
	s.t.Cleanup(e.Close)
	return e
}

// history leaves five samples in two segments and three batches.
func (s *silt) history() {
	for i := range 5 {
		s.ok(s.Write(workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: ms(time.Duration(i) * sec), Value: float64(i)})))
		if i < 2 {
			require.NoError(s.t, s.Admin("fold"))
		}
	}
}

// atRequest runs act before request number n from now, and returns whether it has.
func (s *silt) atRequest(n int, act func() error) (reached *bool) {
	reached = new(bool)
	s.store.Behave(memstore.Behavior{Before: func(memstore.Op, string) error {
		if n--; n >= 0 {
			return nil
		}
		*reached = true
		s.store.Behave(memstore.Behavior{})
		return act()
	}})
	return reached
}

// forEachRequest runs an operation once for each request that it makes, with
// something else happening just before that request.
func forEachRequest(t *testing.T, meanwhile func(*silt) error, operation func(*silt, *rig.Embedded)) {
	for n := 0; ; n++ {
		s := start(t)
		s.history()
		other := s.process()
		reached := s.atRequest(n, func() error { return meanwhile(s) })
		operation(s, other)
		if s.store.Behave(memstore.Behavior{}); !*reached {
			require.GreaterOrEqual(t, n, 7)
			return
		}
		require.Equal(t, []float64{0, 1, 2, 3, 4}, s.at(5*sec, "m[1m]").Values(), "request %d", n)
		require.NoError(t, s.Admin("compact?full=true"))
		head, err := s.Catalog.Head(t.Context(), s.Unit)
		require.NoError(t, err)
		require.Len(t, head.Segments.Items, 1)
		require.EqualValues(t, 5, head.Segments.Items[0].Rows)
		require.Empty(t, s.keys(layout.InboxRoot))
	}
}

func mergeAll(s *silt) error { return s.Admin("compact?full=true") }

func TestQuerySeesEveryWriteWhileAllIsReplaced(t *testing.T) {
	forEachRequest(t, mergeAll, func(_ *silt, other *rig.Embedded) {
		answer, err := other.Query(rig.Query{Expr: "m[1m]", End: base.Add(5 * sec)})
		require.NoError(t, err)
		require.Equal(t, []float64{0, 1, 2, 3, 4}, answer.Values())
	})
}

func TestMaintenanceRacesItself(t *testing.T) {
	forEachRequest(t, mergeAll, func(_ *silt, other *rig.Embedded) { require.NoError(t, other.Admin("compact?full=true")) })
}

func TestMaintenanceDiesAtEachStep(t *testing.T) {
	forEachRequest(t, func(s *silt) error {
		dead := errors.New("the process has died")
		s.store.Behave(memstore.Behavior{Before: func(memstore.Op, string) error { return dead }})
		return dead
	}, func(_ *silt, other *rig.Embedded) { _ = other.Admin("compact?full=true") })
}

// Writes, folds, merges and queries on a store with every fault of S3. A write
// that was acknowledged is in every later answer, and nothing unsent is in any.
func TestAcknowledgedWritesSurviveAFaultyStore(t *testing.T) {
	for seed := range uint64(20) {
		h := host.NewSeeded(seed, base)
		store := memstore.New(h)
		var processes [2]*rig.Embedded
		for i := range processes {
			var err error
			processes[i], err = rig.Embed(store, h)
			require.NoError(t, err)
			defer processes[i].Close()
		}
		store.Behave(memstore.Behavior{Faults: memstore.Faults{Throttle: 0.2, Conflict: 0.15, LostAck: 0.2, Late: 0.15, LateBy: time.Minute, PartialDelete: 0.3}})
		var acknowledged []float64
		answers := 0
		for step := range 200 {
			h.Advance(sec)
			switch p := processes[h.Uint64()%2]; h.Uint64() % 8 {
			case 0:
				_ = p.Admin("fold")
			case 1:
				_ = p.Admin("compact?full=true")
			case 2, 3:
				answer, err := p.Query(rig.Query{Expr: "m[30d]", End: base})
				if err != nil {
					require.ErrorContains(t, err, "status 503", "seed %d", seed)
					continue
				}
				values := answer.Values()
				require.Subset(t, values, acknowledged, "seed %d", seed)
				require.Len(t, slices.Compact(slices.Sorted(slices.Values(values))), len(values))
				answers++
			default:
				sample := prompb.Sample{Timestamp: ms(0) - int64(step%3)*layout.Day - int64(step), Value: float64(step)}
				key := []string{"", fmt.Sprint(step)}[step%2]
				if _, err := rig.OK(p.Write(workload.Write(workload.Labels("m"), sample), "Idempotency-Key", key)); err == nil {
					acknowledged = append(acknowledged, sample.Value)
				}
			}
		}
		require.Greater(t, len(acknowledged), 60)
		require.Greater(t, answers, 25)
	}
}

func TestFullMergeDeletesWhatItReplaced(t *testing.T) {
	s := start(t, func(s *app.Settings) { s.GCDelay = time.Hour })
	s.history()
	require.NoError(t, mergeAll(s))
	require.Len(t, s.keys(layout.DataRoot), 4, "running queries may need the three that were replaced")
	s.adjust = nil
	s.restart()
	require.NoError(t, mergeAll(s))
	require.Len(t, s.keys(layout.DataRoot), 1)
	require.Empty(t, s.keys(layout.InboxRoot))
}

func TestFinalShapeKeepsReceiptsOnce(t *testing.T) {
	s := start(t)
	for i := range 500 {
		if s.floats("m", 1); i%20 == 0 {
			require.NoError(t, s.Admin("fold"))
		}
	}
	require.NoError(t, mergeAll(s))
	for _, key := range s.keys(s.Unit.Catalog("HEAD")) {
		data, _ := s.store.Peek(key)
		require.Less(t, len(data), 1000, key)
	}
}

func TestSmallWriteOverManyDaysStaysFewSegments(t *testing.T) {
	s := start(t)
	samples := []prompb.Sample{{Timestamp: layout.MaxTime, Value: 1}}
	for day := range int64(21_000) {
		samples = append(samples, prompb.Sample{Timestamp: ms(0) - day*layout.Day, Value: 1})
	}
	s.ok(s.Write(workload.Write(workload.Labels("m"), samples...)))
	require.NoError(t, s.Admin("fold"))
	require.Len(t, s.keys(layout.DataRoot), 8)
	s.atEveryStage(func(t *testing.T) { require.Equal(t, []float64{21_000}, s.at(0, "count_over_time(m[200y])").Values()) })
	require.Len(t, s.keys(layout.DataRoot), 8)
}

func TestFoldDrainsABacklogOfAnySize(t *testing.T) {
	const batches = 21_000
	s := start(t)
	require.NoError(t, host.Real{}.Each(batches, 1, func(_, i int) error {
		_, err := rig.OK(s.Write(workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: ms(0) - int64(i), Value: 1})))
		return err
	}))
	require.NoError(t, s.Admin("fold"))
	require.Empty(t, s.keys(layout.InboxRoot))
	require.Equal(t, []float64{batches}, s.at(0, "count_over_time(m[1h])").Values())
}

func TestFoldInLittleMemoryTakesSeveralSteps(t *testing.T) {
	s := start(t, func(s *app.Settings) { s.Memory = 32 << 20 })
	end := s.loadFleet(20, 200)
	require.NoError(t, s.Admin("fold"))
	require.Greater(t, len(s.keys(layout.DataRoot)), 3)
	s.atEveryStage(func(t *testing.T) {
		require.Equal(t, []float64{20 * 64 * 200}, s.at(end.Sub(base), "sum(count_over_time(node_cpu_seconds_total[1h]))").Values())
	})
}

func TestScheduledFoldGoesOnOnlyWhileBusy(t *testing.T) {
	for batches, wantListings := range map[int]int64{0: 1, 150: 3, 600: 4} {
		h := host.NewSeeded(1, base)
		store := memstore.New(h)
		s, err := rig.Embed(store, h)
		require.NoError(t, err)
		defer s.Close()
		for range batches {
			_, err := rig.OK(s.Write(one("m", 1)))
			require.NoError(t, err)
		}
		before := store.Usage().Requests[memstore.List]
		require.NoError(t, s.Jobs.Invoke(t.Context(), maintain.JobFold, 0))
		require.Equal(t, wantListings, store.Usage().Requests[memstore.List]-before)
		if batches == 600 {
			require.Equal(t, 15*sec, h.Now().Sub(base), "the time in which 150 more gather")
		}
	}
}

func (s *silt) damage(key string) {
	o, err := s.store.Get(s.t.Context(), key)
	require.NoError(s.t, err)
	o.Data[len(o.Data)-6] ^= 1
	require.NoError(s.t, s.store.Swap(s.t.Context(), key, o.Data, o.ETag))
	s.restart()
}

func TestUnreadableBatchIsPassedOverAndNeverIgnored(t *testing.T) {
	s := start(t)
	s.floats("m", 1)
	bad := s.keys(layout.InboxRoot)[0]
	s.damage(bad)
	s.ok(s.Write(workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: ms(time.Hour), Value: 2})))
	require.Contains(t, string(s.ok(s.Do(http.MethodPost, "/api/v1/admin/fold", nil)).Body), bad)
	require.Equal(t, []string{bad}, s.keys(layout.InboxRoot))
	require.Contains(t, s.get("/metrics"), "silt_unreadable_batches_total 1\n")
	s.refused(500, bad)(s.Do(http.MethodGet, rig.Query{Expr: "m", End: base}.Path(), nil))
	require.Equal(t, []float64{2}, s.at(time.Hour, "m").Values())
}

func TestBatchThatTheStoreWillNotGiveIsPassedOver(t *testing.T) {
	s := start(t)
	s.history()
	bad := s.keys(layout.InboxRoot)[1]
	s.store.Behave(memstore.Behavior{Before: func(op memstore.Op, key string) error {
		if op == memstore.Get && key == bad {
			return errors.New("input/output error")
		}
		return nil
	}})
	require.NoError(t, s.Admin("fold"))
	require.Equal(t, []string{bad}, s.keys(layout.InboxRoot))
}

func TestLostOrDamagedObjectIsAnErrorThatNamesIt(t *testing.T) {
	for _, prefix := range []string{"data/%s/", "catalog/%s/HEAD"} {
		s := start(t)
		s.history()
		key := s.keys(fmt.Sprintf(prefix, s.Unit))[0]
		s.damage(key)
		s.refused(500, key)(s.Do(http.MethodGet, rig.Query{Expr: "m", End: base.Add(5 * sec)}.Path(), nil))
		require.ErrorContains(t, mergeAll(s), key)
		require.NoError(t, s.store.Delete(t.Context(), []string{key}))
		s.refused(500, key)(s.Do(http.MethodGet, rig.Query{Expr: "m", End: base.Add(5 * sec)}.Path(), nil))
	}
}

// careless ignores the condition of a create.
type careless struct{ *memstore.Store }

func (c careless) Create(ctx context.Context, key string, data []byte) error {
	_ = c.Store.Create(ctx, key, data)
	return nil
}

func TestSetUp(t *testing.T) {
	t.Run("a store qualifies once", func(t *testing.T) {
		s := start(t)
		before := s.store.Usage().Requests
		s.restart()
		before[memstore.Get] += 2
		require.Equal(t, before, s.store.Usage().Requests)
	})
	t.Run("a store that fails is refused", func(t *testing.T) {
		store := memstore.New(host.Real{})
		_, err := rig.Embed(careless{store}, host.Real{})
		require.ErrorIs(t, err, qualify.ErrUnfit)
		require.Zero(t, store.Usage().Stored)
	})
	t.Run("processes that start together agree", func(t *testing.T) {
		store := memstore.New(host.Real{})
		store.Behave(memstore.Behavior{Latency: memstore.Latency{BytesPerSecond: 1e7}})
		tenants := make([]string, 4)
		require.NoError(t, host.Real{}.Each(len(tenants), len(tenants), func(_, i int) error {
			e, err := rig.Embed(store, host.Real{})
			if err == nil {
				tenants[i] = e.Unit.Tenant
				e.Close()
			}
			return err
		}))
		require.Len(t, slices.Compact(tenants), 1)
		heads, _, err := objstore.ListAll(t.Context(), store, "catalog/", 100)
		require.NoError(t, err)
		require.Len(t, heads, len(layout.Signals()))
	})
	t.Run("data without its tenant is not taken for empty", func(t *testing.T) {
		s := start(t)
		s.history()
		require.NoError(t, s.store.Delete(t.Context(), []string{layout.TenantRoot + tenant.Default}))
		_, err := rig.Embed(s.store, host.Real{})
		require.ErrorIs(t, err, fault.Corrupt)
		require.True(t, strings.Contains(err.Error(), "config/tenants/default"))
	})
}
