package catalog

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

var unit = layout.Unit{Tenant: "t", Signal: layout.Metrics}

type fixture struct {
	*Catalog
	t       *testing.T
	backend *memstore.Store
}

func setUp(t *testing.T) fixture {
	h := host.NewSeeded(1, time.Unix(1e9, 0))
	backend := memstore.New(h)
	f := fixture{New(objstore.NewClient(backend, h, nil), h, cache.New(64<<20)), t, backend}
	require.NoError(t, f.Create(t.Context(), unit))
	return f
}

func (f fixture) head() *Head {
	head, err := f.Head(f.t.Context(), unit)
	require.NoError(f.t, err)
	return head
}

func (f fixture) commit(change func(*Txn) error) error {
	_, err := f.Commit(f.t.Context(), unit, 1, change)
	return err
}

func (f fixture) live(span layout.Span) []string {
	segments, err := f.Segments(f.t.Context(), unit, f.head(), span)
	require.NoError(f.t, err)
	var names []string
	for _, s := range segments {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}

func add(segments ...Segment) func(*Txn) error {
	return func(tx *Txn) error {
		tx.AddSegments(segments)
		return nil
	}
}

// beforeNextPut runs act just before the next PUT, which then has those faults.
func (f fixture) beforeNextPut(faults memstore.Faults, act func()) {
	f.backend.Behave(memstore.Behavior{Faults: faults, Before: func(op memstore.Op, _ string) error {
		if op == memstore.Put {
			f.backend.Behave(memstore.Behavior{})
			act()
		}
		return nil
	}})
}

func TestCommitAppliesOnce(t *testing.T) {
	t.Run("when another gets in first", func(t *testing.T) {
		f := setUp(t)
		f.beforeNextPut(memstore.Faults{}, func() { require.NoError(t, f.commit(add(Segment{Name: "theirs"}))) })
		require.NoError(t, f.commit(add(Segment{Name: "ours"})))
		require.Equal(t, []string{"ours", "theirs"}, f.live(layout.Always()))
	})
	t.Run("when its acknowledgement is lost", func(t *testing.T) {
		f := setUp(t)
		f.beforeNextPut(memstore.Faults{LostAck: 1}, func() {})
		require.NoError(t, f.commit(add(Segment{Name: "ours"})))
		require.Equal(t, []string{"ours"}, f.live(layout.Always()))
	})
}

func TestCommitChecksItsInputsAgain(t *testing.T) {
	segment, batch := Segment{Name: "input"}, []inbox.Entry{{}}
	for name, change := range map[string]func(*Txn) error{
		"a segment is replaced": func(tx *Txn) error { return tx.RemoveSegments(t.Context(), []Segment{segment}) },
		"a batch is folded":     func(tx *Txn) error { return tx.AddReceipt(t.Context(), batch) },
		"the epoch is fenced":   func(tx *Txn) error { tx.Head.Epoch, tx.Head.MinEpoch = 2, 2; return add()(tx) },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			require.NoError(t, f.commit(add(segment)))
			f.beforeNextPut(memstore.Faults{}, func() { require.NoError(t, f.commit(change)) })
			require.ErrorIs(t, f.commit(change), ErrOvertaken)
			require.EqualValues(t, 3, f.head().Version)
		})
	}
}

func TestHeadThatIsMissingOrNewerIsAnError(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.backend.Delete(t.Context(), []string{unit.Catalog(HeadName)}))
	_, err := f.Head(t.Context(), unit)
	require.ErrorIs(t, err, fault.Corrupt)

	data, err := headFormat().Marshal(map[string]any{"version": 7, "minEpoch": 1, "holds": []string{"a hold"}})
	require.NoError(t, err)
	require.NoError(t, f.backend.Create(t.Context(), unit.Catalog(HeadName), data))
	require.ErrorIs(t, f.commit(add()), fault.Newer)
}

// Random commits against a map. HEAD stays small, and every page is either
// reachable or in the trash.
func TestTreesKeepWhatTheyAreGiven(t *testing.T) {
	f, r, ctx := setUp(t), rand.New(rand.NewPCG(1, 1)), t.Context()
	model, deepest := map[string]Segment{}, 0
	for step := range 1500 {
		var added, removed []Segment
		for i := range r.IntN(12) {
			at := int64(step*10 - r.IntN(2)*r.IntN(step*10+1))
			added = append(added, Segment{Name: fmt.Sprint(step, "-", i), Events: layout.Span{Min: at, Max: at + 20}})
		}
		if step%7 == 0 {
			for _, name := range slices.Sorted(maps.Keys(model)) {
				if r.IntN(len(model)) < 3 {
					removed = append(removed, model[name])
					delete(model, name)
				}
			}
		}
		require.NoError(t, f.commit(func(tx *Txn) error {
			tx.AddSegments(added)
			return tx.RemoveSegments(ctx, removed)
		}))
		for _, s := range added {
			model[s.Name] = s
		}
		head, err := f.backend.Get(ctx, unit.Catalog(HeadName))
		require.NoError(t, err)
		require.Less(t, len(head.Data), 16<<10)
		for _, p := range f.head().Segments.Pages {
			deepest = max(deepest, p.Height)
		}
	}
	require.Positive(t, deepest)
	require.Equal(t, slices.Sorted(maps.Keys(model)), f.live(layout.Always()))
	span := layout.Span{Min: 7000, Max: 7100}
	maps.DeleteFunc(model, func(_ string, s Segment) bool { return !s.Events.Overlaps(span) })
	require.Equal(t, slices.Sorted(maps.Keys(model)), f.live(span))

	for len(f.head().Trash.Items)+len(f.head().Trash.Pages) > 0 {
		trash, err := f.Trash(ctx, unit, f.head(), layout.MaxTime)
		require.NoError(t, err)
		for _, entry := range trash {
			require.NoError(t, objstore.DeleteAll(ctx, f.backend, entry.Keys(unit)))
		}
		require.NoError(t, f.commit(func(tx *Txn) error { return tx.ForgetTrash(ctx, trash) }))
	}
	left, _, err := objstore.ListAll(ctx, f.backend, unit.Catalog(""), 1<<20)
	require.NoError(t, err)
	f.cache = nil
	before := f.backend.Usage().Requests[memstore.Get]
	f.live(layout.Always())
	require.EqualValues(t, len(left), f.backend.Usage().Requests[memstore.Get]-before, "a full read gets every object that is left")
}

func TestReceiptsCoverTheirBatchesOnly(t *testing.T) {
	f, ctx := setUp(t), t.Context()
	batch := func(arrival int64, random uint64) inbox.Entry {
		return inbox.Entry{Name: inbox.Name{ID: inbox.ID{Arrival: arrival, Random: random}, Events: layout.Span{Max: arrival}}}
	}
	for fold := range int64(400) {
		var batches []inbox.Entry
		for i := range int64(200) {
			batches = append(batches, batch(fold*1000+i/2, uint64(i)))
		}
		require.NoError(t, f.commit(func(tx *Txn) error { return tx.AddReceipt(ctx, batches) }))
	}
	require.NoError(t, f.commit(func(tx *Txn) error { tx.Head.Floor = 1000; return nil }))
	head := f.head()
	f.cache = nil
	before := f.backend.Usage().Requests[memstore.Get]
	wantCovered := []inbox.Entry{batch(999, 7), batch(5003, 6), batch(399_000, 1)}
	wantUncovered := []inbox.Entry{batch(5003, 8), batch(5500, 0), batch(400_000, 0)}
	uncovered, covered, err := f.Sort(ctx, unit, head, slices.Concat(wantUncovered, wantCovered))
	require.NoError(t, err)
	require.Equal(t, wantCovered, covered)
	require.Equal(t, wantUncovered, uncovered)
	require.LessOrEqual(t, f.backend.Usage().Requests[memstore.Get]-before, int64(4), "only pages that overlap the arrivals")
}

func TestViewStartsAgainOnlyIfHeadHasMoved(t *testing.T) {
	f, calls := setUp(t), 0
	err := f.View(context.Background(), unit, func(*Head) error {
		if calls++; calls == 1 {
			require.NoError(t, f.commit(add()))
		}
		return fmt.Errorf("get some/key: %w", objstore.ErrNotFound)
	})
	require.Equal(t, 2, calls)
	require.ErrorIs(t, err, fault.Corrupt)
	require.ErrorContains(t, err, "some/key")
}

func FuzzReceipt(f *testing.F) {
	f.Add(newReceipt([]inbox.Entry{{}, {Name: inbox.Name{ID: inbox.ID{Arrival: 300, Random: 9}}}}).IDs)
	f.Fuzz(func(t *testing.T, ids []byte) {
		n := 0
		_ = Receipt{IDs: ids}.each(func(inbox.ID) { n++ })
		require.LessOrEqual(t, 9*n, len(ids))
	})
}
