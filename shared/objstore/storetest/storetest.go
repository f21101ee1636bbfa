// Package storetest is the contract test that every back end of objstore passes.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/qualify"
)

// Quirks is where a back end departs from S3, as the contract allows.
type Quirks struct {
	SwapCreates bool
}

// Run tests an empty back end, behind the client that silt puts before it.
func Run(t *testing.T, backend objstore.Store, quirks Quirks) {
	s := objstore.NewClient(backend, host.Real{}, nil)
	t.Run("create and get", func(t *testing.T) { createAndGet(t, s) })
	t.Run("swap", func(t *testing.T) { swap(t, s, quirks) })
	t.Run("ranges", func(t *testing.T) { ranges(t, s) })
	t.Run("list and delete", func(t *testing.T) { listAndDelete(t, s) })
	t.Run("pages", func(t *testing.T) { pages(t, s) })
	t.Run("linearizable", func(t *testing.T) { linearizable(t, s) })
	t.Run("qualifies", func(t *testing.T) {
		require.NoError(t, qualify.Run(t.Context(), s, host.Real{}, func(string) {}))
		require.Empty(t, keys(t, s, "qualify/", ""))
	})
}

func keys(t *testing.T, s objstore.Store, prefix, after string) []string {
	t.Helper()
	page, more, err := s.List(t.Context(), prefix, after)
	require.NoError(t, err)
	require.False(t, more)
	var list []string
	for _, e := range page {
		list = append(list, e.Key)
	}
	return list
}

func get(t *testing.T, s objstore.Store, key string) objstore.Object {
	t.Helper()
	o, err := s.Get(t.Context(), key)
	require.NoError(t, err)
	return o
}

func createAndGet(t *testing.T, s objstore.Store) {
	_, err := s.Get(t.Context(), "create/a")
	require.ErrorIs(t, err, objstore.ErrNotFound)
	data := []byte("first")
	require.NoError(t, s.Create(t.Context(), "create/a", data))
	data[0] = 'X'
	require.ErrorIs(t, s.Create(t.Context(), "create/a", []byte("second")), objstore.ErrPrecondition)
	o := get(t, s, "create/a")
	require.Equal(t, "first", string(o.Data))
	require.WithinDuration(t, time.Now(), o.Modified, time.Minute)
	o.Data[0] = 'X'
	require.Equal(t, "first", string(get(t, s, "create/a").Data))
	_, err = s.Get(t.Context(), "create")
	require.ErrorIs(t, err, objstore.ErrNotFound, "a prefix is no object")

	for _, size := range []int{0, 6 << 20} {
		key, data := fmt.Sprint("create/", size), bytes.Repeat([]byte{7}, size)
		require.NoError(t, s.Create(t.Context(), key, data))
		require.True(t, bytes.Equal(data, get(t, s, key).Data))
	}
}

func swap(t *testing.T, s objstore.Store, quirks Quirks) {
	require.NoError(t, s.Create(t.Context(), "swap/a", []byte("one")))
	one := get(t, s, "swap/a")
	require.NoError(t, s.Swap(t.Context(), "swap/a", []byte("two"), one.ETag))
	require.ErrorIs(t, s.Swap(t.Context(), "swap/a", []byte("three"), one.ETag), objstore.ErrPrecondition)
	two := get(t, s, "swap/a")
	require.Equal(t, "two", string(two.Data))
	require.NoError(t, s.Swap(t.Context(), "swap/a", []byte("one"), two.ETag))
	require.Equal(t, one.ETag, get(t, s, "swap/a").ETag, "equal bytes have equal ETags")
	if err := s.Swap(t.Context(), "swap/absent", []byte("x"), one.ETag); !quirks.SwapCreates {
		require.ErrorIs(t, err, objstore.ErrPrecondition)
	}
}

func ranges(t *testing.T, s objstore.Store) {
	require.NoError(t, s.Create(t.Context(), "ranges/a", []byte("0123456789")))
	for _, c := range []struct {
		offset, length int64
		want           string
	}{{0, 10, "0123456789"}, {0, 1, "0"}, {3, 4, "3456"}, {8, 100, "89"}, {10, 1, ""}, {50, 5, ""}} {
		got, err := s.GetRange(t.Context(), "ranges/a", c.offset, c.length)
		require.NoError(t, err)
		require.Equal(t, c.want, string(got))
	}
	_, err := s.GetRange(t.Context(), "ranges/absent", 0, 1)
	require.ErrorIs(t, err, objstore.ErrNotFound)
}

func listAndDelete(t *testing.T, s objstore.Store) {
	// In byte order, '-' is before '/' and '0' after it.
	all := []string{"list/a-b", "list/a/b/c", "list/a/d", "list/a0", "list/b"}
	for _, key := range append([]string{"lists/x"}, all...) {
		require.NoError(t, s.Create(t.Context(), key, []byte(key)))
	}
	require.Equal(t, all, keys(t, s, "list/", ""))
	require.Equal(t, all[:4], keys(t, s, "list/a", ""))
	require.Equal(t, all[2:], keys(t, s, "list/", "list/a/b/c"))
	require.Equal(t, all[3:], keys(t, s, "list/", "list/a/~"))
	require.Empty(t, keys(t, s, "list/nothing/", ""))
	page, _, err := s.List(t.Context(), "list/b", "")
	require.NoError(t, err)
	require.EqualValues(t, len("list/b"), page[0].Size)

	require.NoError(t, s.Delete(t.Context(), []string{"list/a/b/c", "list/absent", "list/b"}))
	require.Equal(t, []string{"list/a-b", "list/a/d", "list/a0"}, keys(t, s, "list/", ""))
	require.NoError(t, s.Create(t.Context(), "list/b", nil), "a deleted key is free")
}

func pages(t *testing.T, s objstore.Store) {
	want := make([]string, objstore.PageSize+10)
	require.NoError(t, host.Real{}.Each(len(want), 8, func(_, i int) error {
		want[i] = fmt.Sprintf("pages/%04d", i)
		return s.Create(t.Context(), want[i], []byte{1})
	}))
	listed, more, err := objstore.ListAll(t.Context(), s, "pages/", 1<<20)
	require.NoError(t, err)
	require.False(t, more)
	require.Len(t, listed, len(want))
	for i, e := range listed {
		require.Equal(t, want[i], e.Key)
	}
	require.NoError(t, objstore.DeleteAll(t.Context(), s, want))
	require.Empty(t, keys(t, s, "pages/", ""))
}

// step is a read of value, or a swap from old to value.
type step struct {
	swap       bool
	old, value string
}

// linearizable checks that racing reads and swaps of one key fit some serial order.
func linearizable(t *testing.T, s objstore.Store) {
	const key, clients, rounds = "register/a", 4, 25
	require.NoError(t, s.Create(t.Context(), key, []byte("initial")))
	var (
		mu      sync.Mutex
		history []porcupine.Operation
	)
	start := time.Now()
	record := func(client int, call time.Duration, in step, won bool) {
		mu.Lock()
		defer mu.Unlock()
		history = append(history, porcupine.Operation{ClientId: client, Input: in, Output: won, Call: int64(call), Return: int64(time.Since(start))})
	}
	require.NoError(t, host.Real{}.Each(clients*rounds, clients, func(client, i int) error {
		call := time.Since(start)
		o, err := s.Get(t.Context(), key)
		if err != nil {
			return err
		}
		record(client, call, step{value: string(o.Data)}, true)
		call = time.Since(start)
		if err = s.Swap(t.Context(), key, fmt.Append(nil, i), o.ETag); err != nil && !errors.Is(err, objstore.ErrPrecondition) {
			return err
		}
		record(client, call, step{true, string(o.Data), fmt.Sprint(i)}, err == nil)
		return nil
	}))
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{"initial"} },
		Step: func(state, input, won any) []any {
			switch in := input.(step); {
			case in.swap && state == in.old:
				// Even if it heard "no": a retry meets the swap's own first attempt.
				return []any{in.value}
			case in.swap && won == false, !in.swap && state == in.value:
				return []any{state}
			}
			return nil
		},
		Equal: func(a, b any) bool { return a == b },
	}
	require.True(t, porcupine.CheckOperations(model.ToModel(), history))
}
