package conformance

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/maintain/backup"
	"github.com/siltdb/silt/shared/maintain/repair"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/tenant"
	"github.com/siltdb/silt/tests/rig"
)

// furnish leaves an object of every kind, and returns the values that were written.
func (k kept) furnish() (values []float64) {
	for age := 59; age >= 0; age-- {
		values = append(values, float64(age))
		k.ok(k.Write(sampleAt(-time.Duration(age)*oneDay, float64(age))))
		if age%4 == 0 {
			require.NoError(k.t, k.Admin("fold"))
		}
	}
	require.NoError(k.t, k.hours(1))
	k.ok(k.Write(sampleAt(sec, 100), "Idempotency-Key", "key"))
	return append(values, 100)
}

// specimens returns the key of one object of each kind.
func (k kept) specimens() map[string]string {
	return map[string]string{
		"store record": layout.StoreRecord, "tenant": layout.TenantRoot + tenant.Default,
		"HEAD": k.Unit.Catalog(catalog.HeadName), "HEAD's copy": k.Unit.Catalog(catalog.CopyName), "page": k.keys(k.Unit.Catalog("0"))[0],
		"segment": k.keys(layout.DataRoot)[0], "batch": k.keys(layout.InboxRoot)[0], "marker": k.keys(layout.MarkerRoot)[0],
		"lease": k.Unit.Lease(maintain.JobCompact), "member": k.keys("leases/members/")[0],
	}
}

func eachSpecimen(t *testing.T, test func(t *testing.T, k kept, kind, key string, want []float64)) {
	for _, kind := range []string{"store record", "tenant", "HEAD", "HEAD's copy", "page", "segment", "batch", "marker", "lease", "member"} {
		t.Run(kind, func(t *testing.T) {
			k := startKept(t)
			want := k.furnish()
			k.put(k.Unit.Lease(maintain.JobCompact), k.bytes(k.Unit.Lease(maintain.JobGC)))
			test(t, k, kind, k.specimens()[kind], want)
		})
	}
}

// coldValues asks a new process for all the samples.
func (k kept) coldValues() ([]float64, error) {
	e, err := rig.Embed(k.store, k.clock)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	answer, err := e.Query(rig.Query{Expr: "m[400d]", End: base.Add(time.Hour)})
	return answer.Values(), err
}

func (k kept) scrub() []maintain.Finding {
	wide, err := k.Jobs.ScrubStoreWide(k.t.Context())
	require.NoError(k.t, err)
	findings := wide.Findings
	for _, signal := range k.Jobs.Signals() {
		result, err := k.Jobs.Scrub(k.t.Context(), &tenant.Record{ID: k.Unit.Tenant}, signal)
		require.NoError(k.t, err)
		require.False(k.t, result.More)
		findings = append(findings, result.Findings...)
	}
	return findings
}

func TestAnyFlipOrTruncationIsFoundAndNamed(t *testing.T) {
	eachSpecimen(t, func(t *testing.T, k kept, _, key string, want []float64) {
		sound := k.bytes(key)
		for i := range sound {
			flipped := slices.Clone(sound)
			flipped[i] ^= 1 << (i % 8)
			for _, data := range [][]byte{flipped, sound[:i]} {
				_, err := k.Jobs.Decode(key, data)
				require.ErrorIs(t, err, fault.Corrupt, "at byte %d", i)
				require.ErrorContains(t, err, key)
				if i%(len(sound)/3) != 0 {
					continue
				}
				k.put(key, data)
				if got, err := k.coldValues(); err != nil {
					require.ErrorContains(t, err, key)
				} else {
					require.Equal(t, want, got)
				}
				findings := k.scrub()
				require.Len(t, findings, 1)
				require.Equal(t, []any{key, maintain.Damaged}, []any{findings[0].Key, findings[0].Kind})
			}
		}
		k.put(key, sound)
		require.Empty(t, k.scrub())
	})
}

// newerFrame returns a sound frame of the same kind, at version 99.
func newerFrame(like []byte) []byte {
	newer := []byte{like[0], like[1], 99, 0, 0, 0, 0, 0}
	return binary.LittleEndian.AppendUint32(newer, crc32.Checksum(newer, crc32.MakeTable(crc32.Castagnoli)))
}

// upgrade replaces a segment's entry as a newer build's merge would, and returns the key
// that the new one names.
func (k kept) upgrade(key string) (upgraded string) {
	ctx := k.t.Context()
	head, err := k.Catalog.Head(ctx, k.Unit)
	require.NoError(k.t, err)
	_, err = k.Catalog.Commit(ctx, k.Unit, head.Epoch, func(tx *catalog.Txn) error {
		all, err := k.Catalog.Segments(ctx, k.Unit, &tx.Head, layout.Always())
		i := slices.IndexFunc(all, func(s catalog.Segment) bool { return k.Unit.Data(s.Name) == key })
		require.NoError(k.t, errors.Join(err, tx.RemoveSegments(ctx, all[i:i+1])))
		all[i] = catalog.Origin{Job: catalog.ObjectName(head.Epoch, 7), Level: 1}.Name(all[i])
		all[i].Format, upgraded = 99, k.Unit.Data(all[i].Name)
		tx.AddSegments(all[i : i+1])
		return nil
	})
	require.NoError(k.t, err)
	return upgraded
}

func TestRetentionLeavesWhatANewerBuildWrote(t *testing.T) {
	k := startKept(t)
	k.ok(k.Write(sampleAt(-30*oneDay, 30)))
	require.NoError(t, k.Admin("fold"))
	segment := k.upgrade(k.keys(layout.DataRoot)[0])
	k.put(segment, []byte("a newer segment"))
	k.ok(k.Write(sampleAt(-20*oneDay, 20)))
	k.ok(k.Write(sampleAt(0, 0)))
	require.NoError(t, k.Admin("fold"))
	k.ok(k.Write(sampleAt(-25*oneDay, 25)))
	batch := k.keys(layout.InboxRoot)[0]
	k.put(batch, newerFrame(k.bytes(batch)))
	k.ok(k.Write(sampleAt(-26*oneDay, 26)))

	k.setRetention(7 * oneDay)
	k.clock.Advance(time.Hour)
	require.NoError(t, k.Admin("compact"))
	_ = k.hours(30) // The batch is a failure of each fold.
	require.Equal(t, []string{batch}, k.keys(layout.InboxRoot), "the other expired batch has gone")
	require.Len(t, k.keys(layout.DataRoot), 2, "and so has the other expired segment")
	require.Equal(t, "a newer segment", string(k.bytes(segment)))
	require.Equal(t, []float64{0}, k.values())
	require.True(t, k.alarm(maintain.AlarmRetention))
	require.Contains(t, k.unitStatus().Alarms[maintain.AlarmRetention], segment)
}

func TestGarbageThatMayBeOfANewerFormatStays(t *testing.T) {
	k := startKept(t)
	k.ok(k.Write(one("m", 1), "Idempotency-Key", "key"))
	require.NoError(t, k.Admin("fold"))
	marker := k.bytes(k.keys(layout.MarkerRoot)[0])
	page := func(n uint64) string { return k.Unit.Catalog(catalog.ObjectName(1, n)) }
	newer := map[string][]byte{page(1): newerFrame([]byte("CP")), k.Unit.Marker("newer"): newerFrame(marker)}
	denied := map[string][]byte{page(2): newerFrame([]byte("CP")), k.Unit.Marker("denied"): newerFrame(marker)}
	damaged := map[string][]byte{page(3): []byte("rubbish"), k.Unit.Marker("damaged"): []byte("rubbish")}
	for _, objects := range []map[string][]byte{newer, denied, damaged} {
		for key, data := range objects {
			k.put(key, data)
		}
	}
	k.store.Behave(memstore.Behavior{Before: func(op memstore.Op, key string) error {
		if op == memstore.Get && denied[key] != nil {
			return errors.New("403 AccessDenied")
		}
		return nil
	}})
	require.NoError(t, k.hours(33))
	require.Equal(t, []string{page(1), page(2)}, k.keys(k.Unit.Catalog("0")))
	require.Equal(t, []string{k.Unit.Marker("denied"), k.Unit.Marker("newer")}, k.keys(layout.MarkerRoot))
}

func TestObjectOfANewerVersionIsRefusedAndLeftAlone(t *testing.T) {
	eachSpecimen(t, func(t *testing.T, k kept, kind, key string, want []float64) {
		newer := newerFrame(k.bytes(key))
		if kind == "segment" { // Its entry tells the version, so that readers need not fetch it.
			newer, key = []byte("nothing like the segments of this build"), k.upgrade(key)
		}
		k.put(key, newer)
		got, err := k.coldValues()
		if slices.Contains([]string{"HEAD's copy", "marker", "lease", "member"}, kind) {
			require.Equal(t, want, got, "no query reads it")
		} else {
			require.ErrorContains(t, err, "upgrade silt")
		}
		k.restartIfItCan()
		_, _ = k.Do(http.MethodPost, "/api/v1/admin/compact?full=true", nil)
		_ = k.hours(30)
		if plan, err := (&repair.Repairer{Maintainer: k.direct()}).Plan(t.Context(), ""); err == nil {
			require.NoError(t, plan.Apply(t.Context()))
		}
		require.Equal(t, newer, k.bytes(key))
	})
}

// restartIfItCan forgets the cache, unless the store is one that no process starts on.
func (k kept) restartIfItCan() {
	if e, err := rig.Embed(k.store, k.clock); err == nil {
		e.Close()
		k.restart()
	}
}

// mend repairs until nothing is left to do, and returns all that was said to be lost.
func (k kept) mend(from objstore.Store) (losses string) {
	for range 5 {
		plan, err := (&repair.Repairer{Maintainer: k.direct(), Backup: from}).Plan(k.t.Context(), "")
		require.NoError(k.t, err)
		require.Empty(k.t, plan.Left)
		if len(plan.Steps) == 0 {
			k.restart()
			return losses
		}
		require.NoError(k.t, plan.Apply(k.t.Context()))
		losses += strings.Join(plan.Losses, "\n")
	}
	panic("repair does not end")
}

func TestRepair(t *testing.T) {
	for _, mishap := range []string{"damaged", "missing", "damaged, with a backup"} {
		t.Run(mishap, func(t *testing.T) {
			eachSpecimen(t, func(t *testing.T, k kept, kind, key string, want []float64) {
				var from objstore.Store
				if mishap == "damaged, with a backup" {
					from = memstore.New(k.clock)
					_, err := backup.Take(t.Context(), k.direct(), from)
					require.NoError(t, err)
				}
				if k.put(key, []byte("rubbish")); mishap == "missing" {
					require.NoError(t, k.store.Delete(t.Context(), []string{key}))
				}
				losses := k.mend(from)
				got := k.values()
				switch {
				case kind == "batch" && mishap == "missing": // Nothing names a batch.
				case kind == "batch" && from == nil:
					require.Contains(t, losses, "the write "+key[strings.LastIndex(key, "/")+1:])
					require.Equal(t, want[:len(want)-1], got)
				case kind == "segment" && from == nil:
					require.Contains(t, losses, "1 rows of the metrics of tenant default, from 20")
					require.Len(t, got, len(want)-1)
					require.Subset(t, want, got)
				default:
					require.Equal(t, want, got)
					require.NotContains(t, losses, "rows")
				}
				if mishap != "missing" {
					require.Equal(t, "rubbish", string(k.bytes(layout.AsideRoot+key)))
				}
				if slices.Contains([]string{"HEAD", "page", "segment"}, kind) {
					require.NotEmpty(t, k.unitStatus().Alarms[maintain.AlarmHalt])
				}
				require.NoError(t, errors.Join(k.Jobs.Resume(t.Context(), k.Unit), k.hours(4)))
				require.Equal(t, got, k.values())
				require.Empty(t, k.scrub())
			})
		})
	}
}

func TestRepairRebuildsAWholeCatalog(t *testing.T) {
	k := startKept(t)
	want := k.furnish()
	batch := k.keys(layout.InboxRoot)[0]
	data := k.bytes(batch)
	require.NoError(t, k.Admin("fold"))
	k.put(batch, data)
	require.NoError(t, k.Admin("compact?full=true"))
	k.put(batch, data)
	require.NoError(t, k.store.Delete(t.Context(), k.keys(k.Unit.Catalog(""))))
	require.Contains(t, k.mend(nil), "the list of the segments")
	require.Equal(t, want, k.values())
	require.NoError(t, k.Admin("fold"))
	head, err := k.Catalog.Head(t.Context(), k.Unit)
	require.NoError(t, err)
	segments, err := k.Catalog.Segments(t.Context(), k.Unit, head, layout.Always())
	require.NoError(t, err)
	var rows int64
	for _, s := range segments {
		rows += s.Rows
	}
	require.EqualValues(t, len(want), rows, "neither replaced segments nor folded batches count again")
}

func TestRebuildYieldsToAFoldThatItHasNotSeen(t *testing.T) {
	k := startKept(t)
	want := k.furnish()
	repairer := &repair.Repairer{Maintainer: k.direct(), Rebuild: k.Unit}
	k.store.Behave(memstore.Behavior{Before: func(op memstore.Op, key string) error {
		if op == memstore.List && key == k.Unit.Inbox("") { // The segments have been listed.
			k.store.Behave(memstore.Behavior{})
			require.NoError(t, k.Admin("fold"))
		}
		return nil
	}})
	for _, outcome := range []error{catalog.ErrOvertaken, nil} {
		plan, err := repairer.Plan(t.Context(), tenant.Default)
		require.NoError(t, err)
		require.ErrorIs(t, plan.Apply(t.Context()), outcome)
		require.Equal(t, want, k.values())
	}
}

func TestRepairYieldsToAServerThatRewroteTheLostPage(t *testing.T) {
	k := startKept(t)
	want := k.furnish()
	require.Equal(t, want, k.values(), "the server has the pages in its cache")
	head, err := k.Catalog.Head(t.Context(), k.Unit)
	require.NoError(t, err)
	page := head.Segments.Pages[0]
	k.put(k.Unit.Catalog(page.Name), []byte("rubbish"))
	plan, err := (&repair.Repairer{Maintainer: k.direct()}).Plan(t.Context(), tenant.Default)
	require.NoError(t, err)

	k.ok(k.Write(sampleAt(time.UnixMilli(page.Span.Min).Sub(base)+sec, 7)))
	require.NoError(t, k.Admin("compact?full=true"))
	before, err := k.Catalog.Head(t.Context(), k.Unit)
	require.NoError(t, err)
	require.NotContains(t, before.Segments.Pages, page)
	require.ErrorIs(t, plan.Apply(t.Context()), catalog.ErrOvertaken)
	k.mend(nil)
	after, err := k.Catalog.Head(t.Context(), k.Unit)
	require.NoError(t, err)
	require.Equal(t, before.Segments.Len(), after.Segments.Len())
}

// crowd adds objects to the unit, as keyed writes do.
func (k kept) crowd(n int) []string {
	k.ok(k.Write(one("m", 1), "Idempotency-Key", "key"))
	require.NoError(k.t, k.Admin("fold"))
	marker := k.bytes(k.keys(layout.MarkerRoot)[0])
	for i := range n - 1 {
		k.put(k.Unit.Marker(fmt.Sprintf("%05d", i)), marker)
	}
	return k.keys(layout.MarkerRoot)
}

func TestScrubKeepsToABudgetAndFinishesInTime(t *testing.T) {
	const objects = 30_000
	k := startKept(t)
	k.crowd(objects)
	reads, requests := map[string]int{}, 0
	k.store.Behave(memstore.Behavior{Before: func(op memstore.Op, key string) error {
		if requests++; op == memstore.Get && strings.HasPrefix(key, layout.MarkerRoot) {
			reads[key]++
		}
		return nil
	}})
	began := k.clock.Now()
	for rotation := 1; rotation <= 2; rotation++ {
		for started := k.unitStatus().Scrubbed; k.unitStatus().Scrubbed.Equal(started); k.clock.Advance(time.Hour) {
			k.restart() // All that it knows is in the store.
			requests = 0
			require.NoError(t, k.Jobs.Invoke(t.Context(), maintain.JobScrub, 0))
			require.Less(t, requests, objects/50)
			require.Less(t, k.clock.Now().Sub(began), time.Duration(rotation)*maintain.ScrubPeriod)
		}
		require.Len(t, reads, objects)
		for key, n := range reads {
			require.Equal(t, rotation, n, key)
		}
	}
}

func TestScrubTellsFindingsApartAndNoObjectPinsIt(t *testing.T) {
	k := startKept(t)
	markers := k.crowd(100)
	missing := k.keys(layout.DataRoot)[0]
	require.NoError(t, k.store.Delete(t.Context(), []string{missing}))
	k.put(markers[10], []byte("rubbish"))
	k.put(markers[99], []byte("rubbish"))
	// Reading this one kills the process, which then leaves no note.
	dead := false
	k.store.Behave(memstore.Behavior{Before: func(op memstore.Op, key string) error {
		switch dead = dead || op == memstore.Get && key == markers[40]; {
		case dead:
			return context.Canceled
		case key == markers[20]:
			return errors.New("403 AccessDenied")
		case key == markers[30]:
			return fault.Unavailable.Errorf("503 SlowDown")
		}
		return nil
	}})
	for runs := 0; k.unitStatus().Scrubbed.IsZero(); runs++ {
		require.Less(t, runs, 8)
		k.clock.Advance(time.Hour)
		_ = k.Jobs.Invoke(t.Context(), maintain.JobScrub, 0)
		dead = false
	}
	kinds := func() map[string]maintain.Kind {
		kinds := map[string]maintain.Kind{}
		for _, f := range k.unitStatus().Findings {
			kinds[f.Key] = f.Kind
		}
		return kinds
	}
	require.Equal(t, map[string]maintain.Kind{
		missing: maintain.Missing, markers[10]: maintain.Damaged, markers[20]: maintain.Unreadable, markers[30]: maintain.Passing,
		markers[40]: maintain.Unreadable, markers[99]: maintain.Damaged,
	}, kinds())
	for _, kind := range []string{"damaged", "missing", "unreadable", "passing"} {
		require.Regexp(t, `silt_scrub_findings_total\{kind="`+kind+`"\} [1-9]`, k.get("/metrics"))
	}
	require.True(t, k.alarm(maintain.AlarmDamage))

	k.store.Behave(memstore.Behavior{})
	k.clock.Advance(time.Hour)
	require.NoError(t, k.Jobs.Invoke(t.Context(), maintain.JobScrub, 0))
	require.Len(t, kinds(), 4, "the two that can be read again have cleared")
}
