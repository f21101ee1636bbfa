package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

func TestPackMakesFewPagesOfMany(t *testing.T) {
	f, ctx := setUp(t), t.Context()
	var batches []inbox.Entry
	for fold := range int64(100) {
		for i := range int64(1000) {
			batches = append(batches, inbox.Entry{Name: inbox.Name{ID: inbox.ID{Arrival: fold*1000 + i}}})
		}
		require.NoError(t, f.commit(func(tx *Txn) error { return tx.AddReceipt(ctx, batches[fold*1000:]) }))
	}
	before := f.Inventory(ctx, unit, f.head(), 0)
	for f.head().Loose() {
		require.NoError(t, f.commit(func(tx *Txn) error { return tx.Pack(ctx) }))
	}
	after := f.Inventory(ctx, unit, f.head(), 0)
	require.Greater(t, len(before.Pages), 50)
	require.Less(t, len(after.Pages), 7)
	require.ElementsMatch(t, before.Pages, after.Trash)
	uncovered, _, err := f.Sort(ctx, unit, f.head(), batches)
	require.NoError(t, err)
	require.Empty(t, uncovered)
}

func TestLongHistoryExpiresInBoundedSteps(t *testing.T) {
	const segments = 1000
	f, ctx := setUp(t), t.Context()
	for i := range int64(segments) { // A page each.
		require.NoError(t, f.commit(add(Segment{Name: fmt.Sprint(i), Events: layout.Span{Min: i, Max: i}, Detail: strings.Repeat(".", rootWeight)})))
	}
	f.cache = nil
	dropped := 0
	for step := (Expired{More: true}); step.More; dropped += step.Segments {
		before := f.backend.Usage().Requests[memstore.Get]
		require.NoError(t, f.commit(func(tx *Txn) (err error) {
			step, err = tx.Expire(ctx, segments-1, 0)
			return err
		}))
		require.LessOrEqual(t, f.backend.Usage().Requests[memstore.Get]-before, int64(1+expirePages))
	}
	require.Equal(t, segments-1, dropped)
	require.Equal(t, []string{fmt.Sprint(segments - 1)}, f.live(layout.Always()))
}

func TestInventoryOfNewEpochsSkipsOldPages(t *testing.T) {
	f, ctx := setUp(t), t.Context()
	fill := func(epoch uint64) {
		for i := range 500 {
			at := int64(epoch)*1000 + int64(i)
			require.NoError(t, f.commit(func(tx *Txn) error {
				tx.Head.Epoch = epoch
				return add(Segment{Name: fmt.Sprint(at), Events: layout.Span{Min: at, Max: at}})(tx)
			}))
		}
	}
	fill(1)
	fill(2)
	head := f.head()
	f.cache = nil
	reads := func(since uint64) (int64, map[string]bool) {
		before := f.backend.Usage().Requests[memstore.Get]
		named := f.Inventory(ctx, unit, head, since).Named(unit)
		return f.backend.Usage().Requests[memstore.Get] - before, named
	}
	all, _ := reads(0)
	some, named := reads(2)
	require.Less(t, some, all*2/3)
	for at := 2000; at < 2500; at++ {
		require.True(t, named[unit.Data(fmt.Sprint(at))])
	}
}

func FuzzName(f *testing.F) {
	f.Add(ObjectName(3, 4))
	f.Add(Origin{Job: ObjectName(3, 4), Level: 2, Run: 31, Part: 17}.Name(Segment{}).Name)
	f.Add("00000003-0000000000000004.tmp")
	f.Fuzz(func(t *testing.T, name string) {
		if o, ok := ParseName(name); ok {
			require.Regexp(t, `^[0-9a-f]{8,16}-[0-9a-f]{16}((-[0-9a-f]+){3})?$`, name)
			require.Equal(t, EpochPrefix(o.Epoch), name[:len(EpochPrefix(o.Epoch))])
		}
	})
}
