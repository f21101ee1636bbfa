package qualify_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/objstore/qualify"
)

// broken is a store with one flaw.
type broken struct {
	*memstore.Store
	flaw string
}

func (b broken) overwrite(ctx context.Context, key string, data []byte) error {
	for {
		err := b.Store.Create(ctx, key, data)
		if o, getErr := b.Get(ctx, key); err != nil && getErr == nil {
			err = b.Store.Swap(ctx, key, data, o.ETag)
		}
		if !errors.Is(err, objstore.ErrPrecondition) {
			return err
		}
	}
}

func (b broken) Create(ctx context.Context, key string, data []byte) error {
	_, absent := b.Get(ctx, key)
	if b.flaw == "ignores If-None-Match" || b.flaw == "checks, then creates" && absent != nil {
		return b.overwrite(ctx, key, data)
	}
	return b.Store.Create(ctx, key, data)
}

func (b broken) Swap(ctx context.Context, key string, data []byte, etag string) error {
	o, _ := b.Get(ctx, key)
	if b.flaw == "ignores If-Match" || b.flaw == "checks, then swaps" && o.ETag == etag {
		return b.overwrite(ctx, key, data)
	}
	return b.Store.Swap(ctx, key, data, etag)
}

func (b broken) List(ctx context.Context, prefix, after string) ([]objstore.Entry, bool, error) {
	page, more, err := b.Store.List(ctx, prefix, after)
	if b.flaw == "lists unordered" {
		slices.Reverse(page)
	}
	return page, more, err
}

func TestFlawsAreFound(t *testing.T) {
	for _, flaw := range []string{"ignores If-None-Match", "ignores If-Match", "checks, then creates", "checks, then swaps", "lists unordered"} {
		t.Run(flaw, func(t *testing.T) {
			s := memstore.New(host.Real{})
			var latency memstore.Latency
			latency.Median[memstore.Get] = 2 * time.Millisecond
			s.Behave(memstore.Behavior{Latency: latency})
			require.ErrorIs(t, qualify.Run(t.Context(), broken{s, flaw}, host.Real{}, func(string) {}), qualify.ErrUnfit)
			require.Zero(t, s.Usage().Stored)
		})
	}
}

func TestPassingFaultsAreNoFlaw(t *testing.T) {
	for seed := range uint64(20) {
		h := host.NewSeeded(seed, time.Now())
		s := memstore.New(h)
		s.Behave(memstore.Behavior{Faults: memstore.Faults{Throttle: 0.05, Conflict: 0.05, LostAck: 0.1}})
		require.NoError(t, qualify.Run(t.Context(), objstore.NewClient(s, h, nil), h, func(string) {}))
	}
}
