package events_test

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

const noon = 1_767_268_800_000

var (
	unit   = layout.Unit{Tenant: "t", Signal: layout.Logs}
	schema = table.Of(layout.Logs)
)

// line is a log, with its time in milliseconds.
type line struct {
	at                 int64
	trace, attrs, body string
}

func partOf(t *testing.T, lines []line) []byte {
	var b batch.Builder
	b.Reset(schema, inbox.Terms{Oldest: layout.MinTime}, 0)
	for _, l := range lines {
		b.Ints[table.EventTime], b.Texts[table.Resource], b.Texts[table.Scope] = l.at*1e6, []byte(`{"host":"h"}`), []byte("{}")
		b.Texts[table.TraceID], b.Texts[table.Attrs], b.Texts[table.Body] = []byte(l.trace), []byte(l.attrs), []byte(l.body)
		require.NoError(t, b.Add(nil))
	}
	return b.Finish().Data
}

// bench is an engine on a store in memory.
type bench struct {
	*events.Engine
	t       *testing.T
	store   *memstore.Store
	objects int
}

func newBench(t *testing.T, memory int64) *bench {
	store := memstore.New(host.Real{})
	return &bench{Engine: events.NewEngine(schema, store, host.Real{}, memory), t: t, store: store}
}

// runs stores what a job makes.
func (b *bench) runs(job func(catalog.Sink) error) (runs [][]catalog.Segment) {
	require.NoError(b.t, job(func(run int, data []byte, entry catalog.Segment) error {
		b.objects++
		for entry.Name = fmt.Sprint(b.objects); len(runs) <= run; {
			runs = append(runs, nil)
		}
		runs[run] = append(runs[run], entry)
		return b.store.Create(b.t.Context(), unit.Data(entry.Name), data)
	}))
	return slices.DeleteFunc(runs, func(run []catalog.Segment) bool { return run == nil })
}

func (b *bench) fold(part []byte) [][]catalog.Segment {
	return b.runs(func(sink catalog.Sink) error {
		return b.Fold(b.t.Context(), slices.Values([]*inbox.Batch{{Entry: inbox.Entry{Key: "batch"}, Parts: [][]byte{part}}}), sink)
	})
}

func (b *bench) merge(runs [][]catalog.Segment) [][]catalog.Segment {
	return b.runs(func(sink catalog.Sink) error { return b.Merge(b.t.Context(), unit, runs, sink) })
}

// read counts each distinct line.
func (b *bench) read(runs [][]catalog.Segment) map[line]int {
	source, lines := segment.Source{Schema: schema, Store: b.store, Host: host.Real{}}, map[line]int{}
	segments, err := source.Open(b.t.Context(), unit, slices.Concat(runs...))
	require.NoError(b.t, err)
	for _, s := range segments {
		for i := range s.Groups {
			taken, err := source.Take(b.t.Context(), []segment.Place{{Segment: s, Group: &s.Groups[i]}})
			require.NoError(b.t, err)
			rows, err := s.Unpack(taken[0])
			require.NoError(b.t, err)
			for row := range uint32(rows.Len) {
				text := func(field int) string { return string(rows.Columns[field].Text(row)) }
				lines[line{rows.Columns[table.EventTime].Int(row) / 1e6, text(table.TraceID), text(table.Attrs), text(table.Body)}]++
			}
		}
	}
	return lines
}

func TestMergeKeepsEachRowOnceAndSplitsByDay(t *testing.T) {
	for _, days := range []int64{1, 12, 40} {
		t.Run(fmt.Sprint(days, " days"), func(t *testing.T) {
			r, b, want := rand.New(rand.NewPCG(1, uint64(days))), newBench(t, 512<<10), map[line]int{}
			var runs [][]catalog.Segment
			for _, n := range []int{1, 700, 20, 300, 5} {
				lines := make([]line, n)
				for i := range lines {
					edge := []int64{-layout.Day / 2, 0, layout.Day/2 - 1}[r.IntN(3)]
					lines[i] = line{noon + r.Int64N(days)*layout.Day + edge, fmt.Sprint(r.IntN(3)), fmt.Sprintf(`{"k%d":%d}`, n, r.IntN(2)), "text"}
					want[lines[i]]++
				}
				runs = append(runs, b.fold(partOf(t, lines))...)
			}
			require.Equal(t, want, b.read(runs))
			runs = b.merge(runs)
			require.Equal(t, want, b.read(runs))
			for _, run := range runs {
				for _, day := range b.merge([][]catalog.Segment{run}) {
					require.Equal(t, layout.DayOf(day[0].Events.Min), layout.DayOf(day[len(day)-1].Events.Max))
				}
			}
		})
	}
}

func TestMergeRefusesToLoseRows(t *testing.T) {
	b := newBench(t, 1<<20)
	runs := b.fold(partOf(t, []line{{at: noon, attrs: "{}"}}))
	runs[0][0].Events = layout.Span{Min: noon + layout.Day, Max: noon + layout.Day}
	err := b.Merge(t.Context(), unit, runs, func(int, []byte, catalog.Segment) error { return nil })
	require.Equal(t, fault.Corrupt, fault.KindOf(err))
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMergeOfTenTimesItsMemoryStaysInside(t *testing.T) {
	const memory = 4 << 20
	b, noise := newBench(t, memory), rand.NewChaCha8([32]byte{})
	var (
		runs       [][]catalog.Segment
		size, rows int64
	)
	// Small groups are encoded again, and large ones are copied.
	for i := 0; size < 10*memory; i++ {
		lines := make([]line, []int{50, 50, 2000}[i%3])
		for j := range lines {
			var random [1024]byte
			_, _ = noise.Read(random[:]) // It never fails.
			for k := range random {
				random[k] = "!#$%&()*+,-./:;<"[random[k]%16]
			}
			lines[j] = line{noon + rows, hex.EncodeToString(random[:16]), "{}", string(random[:])}
			size, rows = size+int64(len(random)), rows+1
		}
		runs = append(runs, b.fold(partOf(t, lines))...)
	}
	runtime.GC() // Pools are emptied by the second collection.
	before, peak := liveBytes(), int64(0)
	require.NoError(t, b.Merge(t.Context(), unit, runs, func(_ int, data []byte, entry catalog.Segment) error {
		peak, rows = max(peak, liveBytes()-before), rows-entry.Rows
		runtime.KeepAlive(data)
		return nil
	}))
	t.Logf("%d MiB of text, and at most %d KiB live", size>>20, peak>>10)
	require.Zero(t, rows)
	require.Less(t, peak, int64(memory))
}
