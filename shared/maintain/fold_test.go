package maintain_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

// visitor is an engine that keeps nothing of a batch.
type visitor struct {
	maintain.Engine
	visit func(*inbox.Batch)
}

func (v visitor) Fold(_ context.Context, batches iter.Seq[*inbox.Batch], _ catalog.Sink) error {
	for b := range batches {
		v.visit(b)
	}
	return nil
}

// backlog is a unit with batches to fold.
type backlog struct {
	*maintain.Maintainer
	store *memstore.Store
	unit  layout.Unit
}

func newBacklog(t *testing.T, batches, size int, visit func(*inbox.Batch)) backlog {
	h := host.NewSeeded(1, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	b := backlog{store: memstore.New(h), unit: layout.Unit{Tenant: "acme", Signal: layout.Logs}}
	b.Maintainer = maintain.New(maintain.Config{
		Store: b.store, Catalog: catalog.New(b.store, h, nil), Host: h, Log: slog.New(slog.DiscardHandler),
		Engines: map[layout.Signal]maintain.Engine{layout.Logs: visitor{visit: visit}},
	}, nil)
	require.NoError(t, b.Catalog.Create(t.Context(), b.unit))
	writer, part := inbox.NewWriter(b.store, h, func() {}), inbox.Part{Data: make([]byte, size), Events: layout.Never().With(h.Now().UnixMilli())}
	for range batches {
		_, err := writer.Write(t.Context(), b.unit, part)
		require.NoError(t, err)
	}
	return b
}

func (b backlog) waiting(t *testing.T) []inbox.Entry {
	listing, err := inbox.List(t.Context(), b.store, b.unit, math.MaxInt)
	require.NoError(t, err)
	return listing.Batches
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestFoldInflatesOneBatchAtATime(t *testing.T) {
	const batches, inflated = 32, 24 << 20
	var peak int64
	b := newBacklog(t, batches, inflated, func(batch *inbox.Batch) {
		peak = max(peak, liveHeap())
		require.Equal(t, inflated, len(batch.Parts[0]))
	})
	require.Less(t, b.waiting(t)[0].Size, int64(4<<10), "all are fetched in one wave")
	runtime.GC() // The writer's pooled buffers last for two collections.
	before := liveHeap()
	result, err := b.Fold(t.Context(), b.unit)
	require.NoError(t, err)
	require.Equal(t, batches, result.Batches)
	require.InDelta(t, inflated, peak-before, inflated/2)
}

// In a folder, writing the copy is also what syncs a HEAD whose writer died. So a fold
// must write it even if it is up to date.
func TestFoldSecuresHeadBeforeDeletingBatchesThatAnotherFolded(t *testing.T) {
	errRefused := errors.New("refused")
	for name, firstDiesAt := range map[string]string{"the copy is behind": catalog.CopyName, "the copy is up to date": layout.InboxRoot} {
		t.Run(name, func(t *testing.T) {
			b := newBacklog(t, 3, 10, func(*inbox.Batch) {})
			batches, copyKey := b.waiting(t), b.unit.Catalog(catalog.CopyName)
			foldRefusing := func(part string) error {
				b.store.Behave(memstore.Behavior{Before: func(op memstore.Op, key string) error {
					if op != memstore.Get && op != memstore.List && strings.Contains(key, part) {
						return errRefused
					}
					return nil
				}})
				_, err := b.Fold(t.Context(), b.unit)
				return err
			}
			require.ErrorIs(t, foldRefusing(firstDiesAt), errRefused)
			require.ErrorIs(t, foldRefusing(copyKey), errRefused)
			require.Equal(t, batches, b.waiting(t))

			require.NoError(t, foldRefusing("nothing"))
			require.Empty(t, b.waiting(t))
			saved, err := objstore.Find(t.Context(), b.store, copyKey)
			require.NoError(t, err)
			head, err := catalog.DecodeHead(copyKey, saved.Data)
			require.NoError(t, err)
			require.Equal(t, 1, head.Receipts.Len())
			uncovered, _, err := b.Catalog.Sort(t.Context(), b.unit, head, batches)
			require.NoError(t, err)
			require.Empty(t, uncovered)
		})
	}
}
