package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/maintainapp"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/maintain/repair"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/tenant"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

const oneDay = 24 * time.Hour

// kept is a silt whose clock a test moves, and whose schedules it fires.
type kept struct {
	*silt
	clock *host.Seeded
}

func startKept(t *testing.T) kept {
	k := kept{&silt{t: t}, host.NewSeeded(1, base)}
	k.store = memstore.New(k.clock)
	k.restart()
	t.Cleanup(func() { k.Close() })
	return k
}

func (k kept) restart() {
	if k.Embedded != nil {
		k.Close()
	}
	var err error
	k.Embedded, err = rig.Embed(k.store, k.clock, func(s *app.Settings) { s.GCDelay = time.Hour })
	require.NoError(k.t, err)
}

// direct returns the jobs as the command line has them.
func (k kept) direct() *maintain.Maintainer {
	return maintainapp.Direct(k.store, k.clock, k.Settings, slog.New(slog.DiscardHandler))
}

// hours fires each schedule once an hour, and returns the failures.
func (k kept) hours(n int) (failures error) {
	for range n {
		k.clock.Advance(time.Hour)
		for _, task := range maintain.Tasks() {
			failures = errors.Join(failures, k.Jobs.Invoke(k.t.Context(), task, 0))
		}
	}
	return failures
}

func (k kept) record(name string) *tenant.Record {
	record, err := k.Tenants.Fresh(k.t.Context(), name)
	require.NoError(k.t, err)
	return record
}

func sampleAt(at time.Duration, v float64) []byte {
	return workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: ms(at), Value: v})
}

func (k kept) values() []float64 { return k.at(time.Hour, "m[400d]").Values() }

func (k kept) put(key string, data []byte) {
	require.NoError(k.t, objstore.Put(k.t.Context(), k.store, k.clock, key, data))
}

func (k kept) bytes(key string) []byte {
	o, err := k.store.Get(k.t.Context(), key)
	require.NoError(k.t, err)
	return o.Data
}

func (k kept) alarm(name maintain.Alarm) bool {
	return !strings.Contains(k.get("/metrics"), fmt.Sprintf("silt_alarm{name=%q} 0\n", name))
}

func (k kept) unitStatus() maintain.UnitStatus {
	var answer struct{ Data maintain.Status }
	require.NoError(k.t, json.Unmarshal([]byte(k.get("/api/v1/admin/status")), &answer))
	for _, u := range answer.Data.Units {
		if u.Signal == layout.Metrics {
			return u
		}
	}
	panic("no metrics")
}

// neighbour makes a tenant whose inbox has a copy of each batch of the default one.
func (k kept) neighbour(name string) layout.Unit {
	record, err := k.Tenants.Create(k.t.Context(), name)
	require.NoError(k.t, err)
	for _, key := range k.keys(k.Unit.Inbox("")) {
		k.put(strings.Replace(key, k.Unit.Tenant, record.ID, 1), k.bytes(key))
	}
	return record.Unit(layout.Metrics)
}

func (k kept) setRetention(keep time.Duration) maintain.RetentionChange {
	change, err := k.Jobs.PlanRetention(k.t.Context(), k.record(tenant.Default), layout.Metrics, keep)
	require.NoError(k.t, err)
	require.NoError(k.t, k.Jobs.SetRetention(k.t.Context(), k.record(tenant.Default), change))
	return change
}

func TestRetention(t *testing.T) {
	k := startKept(t)
	for _, age := range []time.Duration{300, 20, 6, 0} {
		k.ok(k.Write(sampleAt(-age*oneDay, float64(age))))
	}
	require.NoError(t, k.hours(3))
	require.Equal(t, []float64{300, 20, 6, 0}, k.values(), "the default keeps everything")

	change := k.setRetention(7 * oneDay)
	require.Equal(t, []any{2, int64(2), ms(-300 * oneDay)}, []any{change.Segments, change.Rows, change.Events.Min})
	require.NoError(t, k.hours(3))
	require.Equal(t, []float64{6, 0}, k.values())
	require.Len(t, k.keys(layout.DataRoot), 2)

	require.NoError(t, k.hours(48))
	require.Equal(t, []float64{0}, k.values(), "the floor follows the clock")
	require.Len(t, k.keys(layout.DataRoot), 1)

	require.False(t, k.setRetention(90*oneDay).Shortens())
	require.NoError(t, k.hours(1))
	k.refused(400, "retention")(k.Write(sampleAt(-30*oneDay, 30)))
	require.NoError(t, k.hours(24*10))
	require.Equal(t, []float64{0}, k.values())
}

func TestOldMarkersAndOrphansGo(t *testing.T) {
	k := startKept(t)
	k.ok(k.Write(one("m", 1), "Idempotency-Key", "key"))
	require.NoError(t, k.Admin("fold"))
	segment := k.keys(layout.DataRoot)[0]
	orphan, foreign := k.Unit.Data(catalog.ObjectName(1, 7)+"-0-0-0"), k.Unit.Data("notes.txt")
	k.put(orphan, k.bytes(segment))
	k.put(foreign, nil)
	require.NoError(t, k.hours(1))
	require.Contains(t, k.keys(layout.DataRoot), orphan, "its job may yet commit")
	require.NoError(t, k.hours(22))
	require.ElementsMatch(t, []string{segment, foreign}, k.keys(layout.DataRoot))
	require.Len(t, k.keys(layout.MarkerRoot), 1)
	require.NoError(t, k.hours(9))
	require.Empty(t, k.keys(layout.MarkerRoot))
}

func TestGarbageCollectionHaltsUntilConfirmed(t *testing.T) {
	for name, mishap := range map[string]func(kept){
		"orphans in bulk": func(k kept) {
			for i := range uint64(100) {
				k.put(k.Unit.Data(catalog.ObjectName(1, i)+"-0-0-0"), k.bytes(k.keys(layout.DataRoot)[0]))
			}
		},
		"HEAD is put back": func(k kept) {
			old := k.bytes(k.Unit.Catalog(catalog.HeadName))
			for range 4 {
				k.ok(k.Write(one("later", 1)))
				require.NoError(t, k.hours(1))
			}
			k.put(k.Unit.Catalog(catalog.HeadName), old)
		},
		"HEAD is put back within an epoch": func(k kept) {
			old := k.bytes(k.Unit.Catalog(catalog.HeadName))
			for range 6 {
				k.ok(k.Write(one("later", 1)))
				require.NoError(t, k.Admin("fold"))
			}
			k.put(k.Unit.Catalog(catalog.HeadName), old)
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := startKept(t)
			k.floats("m", 1)
			require.NoError(t, k.Admin("fold"))
			mishap(k)
			before := k.keys(layout.DataRoot)
			require.NoError(t, k.hours(30))
			require.Equal(t, before, k.keys(layout.DataRoot))
			require.True(t, k.alarm(maintain.AlarmHalt))
			require.NotEmpty(t, k.unitStatus().Alarms[maintain.AlarmHalt])

			require.NoError(t, k.Jobs.Resume(t.Context(), k.Unit))
			require.NoError(t, k.hours(3))
			require.Len(t, k.keys(layout.DataRoot), 1)
			require.False(t, k.alarm(maintain.AlarmHalt))
		})
	}
}

// The next fold takes HEAD to the version that its copy has, by another way.
func TestHeadThatIsPutBackByOneFoldLosesNoRow(t *testing.T) {
	k := startKept(t)
	fold := func(v float64) {
		k.ok(k.Write(sampleAt(time.Duration(v)*sec, v)))
		require.NoError(t, k.Admin("fold"))
	}
	fold(1)
	old := k.bytes(k.Unit.Catalog(catalog.HeadName))
	fold(2)
	k.put(k.Unit.Catalog(catalog.HeadName), old)
	fold(3)
	require.Empty(t, k.keys(layout.InboxRoot))
	require.NoError(t, k.hours(4))
	require.Equal(t, catalog.PutBack, k.unitStatus().Alarms[maintain.AlarmHalt])

	plan, err := (&repair.Repairer{Maintainer: k.direct(), Rebuild: k.Unit}).Plan(t.Context(), tenant.Default)
	require.NoError(t, err)
	require.NoError(t, plan.Apply(t.Context()))
	require.Equal(t, []float64{1, 2, 3}, k.values())
}

func TestDeletedTenantIsSweptForEver(t *testing.T) {
	k := startKept(t)
	k.floats("m", 1)
	doomed := k.neighbour("doomed")
	late := k.keys(doomed.Inbox(""))[0]
	batch := k.bytes(late)
	require.NoError(t, k.hours(1))
	require.Error(t, k.Tenants.Delete(t.Context(), k.record(tenant.Default)))
	require.NoError(t, k.Tenants.Delete(t.Context(), k.record("doomed")))
	again, err := k.Tenants.Create(t.Context(), "doomed")
	require.NoError(t, err)
	require.NotEqual(t, doomed.Tenant, again.ID)

	require.NoError(t, k.hours(30))
	k.put(late, batch)
	k.put(doomed.Data("a-write-that-was-delayed"), batch)
	require.NoError(t, k.hours(8*24))
	var left []string
	for _, root := range layout.UnitRoots() {
		left = append(left, k.keys(root+doomed.Tenant)...)
	}
	require.Len(t, left, len(layout.Signals()), "only the tombstones: %v", left)
	require.Equal(t, again.ID, k.record("doomed").ID)
	require.Equal(t, []float64{1}, k.values())
}

func TestNonOwnerMakesNoRequestForAUnit(t *testing.T) {
	k := startKept(t)
	k.floats("m", 1)
	units := []layout.Unit{k.Unit}
	for i := range 11 {
		units = append(units, k.neighbour(fmt.Sprint(i)))
	}
	k.clock.Advance(2 * time.Hour)
	workers := []*maintain.Worker{k.Jobs.Server("a"), k.Jobs.Server("b"), k.Jobs.Server("c")}
	for _, w := range append(workers, workers...) {
		require.NoError(t, w.Beat(t.Context()))
	}
	touched := map[layout.Unit]map[string]bool{}
	for _, w := range workers {
		k.store.Behave(memstore.Behavior{Before: func(_ memstore.Op, key string) error {
			for _, unit := range units {
				if strings.Contains(key, unit.String()) {
					if touched[unit] == nil {
						touched[unit] = map[string]bool{}
					}
					touched[unit][w.Self.Name()] = true
				}
			}
			return nil
		}})
		round, err := w.FoldAll(t.Context())
		require.NoError(t, errors.Join(err, w.CompactAll(t.Context())))
		require.Positive(t, round.Batches, "each owns some")
	}
	for _, unit := range units {
		require.Len(t, touched[unit], 1)
	}
	require.Empty(t, k.keys(layout.InboxRoot))
}

func TestFailingTenantOrObjectHoldsUpNoOther(t *testing.T) {
	k := startKept(t)
	k.floats("m", 1)
	broken, sound := k.neighbour("broken"), k.neighbour("sound")
	k.put(broken.Catalog(catalog.HeadName), []byte("rubbish"))
	k.put(layout.TenantRoot+"unreadable", []byte("rubbish"))
	require.NoError(t, k.Admin("fold"))
	bad := k.keys(k.Unit.Data(""))[0]
	k.put(bad, []byte("rubbish"))
	for i := range 8 {
		k.ok(k.Write(sampleAt(time.Hour, float64(i))))
		require.NoError(t, k.Admin("fold"))
	}
	failures := k.hours(3)
	for _, cause := range []string{broken.Catalog(catalog.HeadName), "tenants/unreadable", bad} {
		require.ErrorContains(t, failures, cause)
	}
	require.Len(t, k.keys(sound.Data("")), 1)
	require.Len(t, k.keys(k.Unit.Data("")), 2, "the eight are merged around the damaged one")
	require.Equal(t, []float64{7}, k.at(time.Hour, "m").Values())
	for _, alarm := range []maintain.Alarm{maintain.AlarmStall, maintain.AlarmDamage} {
		require.True(t, k.alarm(alarm), alarm)
	}
	require.Contains(t, k.unitStatus().Alarms[maintain.AlarmMerge], bad)
}

func TestLargeBacklogAlarmsBeforeItIsOld(t *testing.T) {
	k := startKept(t)
	for _, batches := range []int{1500, 6000} {
		for range batches {
			k.put(k.Unit.Inbox(inbox.Name{ID: inbox.ID{Random: k.clock.Uint64()}}.String()), nil)
		}
		_, err := k.Jobs.Watch(t.Context())
		require.NoError(t, err)
		require.Equal(t, batches > 5000, k.alarm(maintain.AlarmStall))
	}
}

// On a machine so slow that the planned merge never ends in time, smaller ones do.
func TestDayTooLargeForOneMergeStillShrinks(t *testing.T) {
	k := startKept(t)
	for i := range 40 {
		k.ok(k.Write(sampleAt(time.Duration(i)*sec, float64(i))))
		require.NoError(t, k.Admin("fold"))
	}
	_, err := k.Catalog.Commit(t.Context(), k.Unit, 1, func(tx *catalog.Txn) error {
		tx.Head.Segments.Items = append([]catalog.Segment(nil), tx.Head.Segments.Items...)
		for i := range tx.Head.Segments.Items {
			tx.Head.Segments.Items[i].Rows = 100_000_000
		}
		return nil
	})
	require.NoError(t, err)
	k.store.Behave(memstore.Behavior{Before: func(op memstore.Op, key string) error {
		if op == memstore.Get && strings.HasPrefix(key, layout.DataRoot) {
			k.clock.Advance(time.Minute)
		}
		return nil
	}})
	merged := func() bool { return !strings.Contains(k.get("/metrics"), "silt_merged_segments_total 0\n") }
	failed := 0
	for ; !merged(); failed++ {
		require.Less(t, failed, 8)
		k.clock.Advance(time.Hour)
		_ = k.Jobs.Invoke(t.Context(), maintain.JobCompact, 0)
	}
	require.Greater(t, failed, 1, "the first merge ran out of time")
	k.store.Behave(memstore.Behavior{})
	require.Len(t, k.values(), 40)
	k.ok(k.Do(http.MethodPost, "/api/v1/admin/compact", nil))
}
