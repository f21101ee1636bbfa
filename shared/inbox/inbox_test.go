package inbox_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

var unit = layout.Unit{Tenant: "t", Signal: layout.Metrics}

func part(text string, t int64) inbox.Part {
	return inbox.Part{Data: []byte(text), Events: layout.Span{Min: t, Max: t}}
}

// contents returns each batch's parts, joined.
func contents(t *testing.T, s objstore.Store) (batches []string) {
	listing, err := inbox.List(t.Context(), s, unit, 1<<20)
	require.NoError(t, err)
	for _, e := range listing.Batches {
		parts, err := inbox.Read(t.Context(), s, e.Key)
		require.NoError(t, err)
		batches = append(batches, fmt.Sprintf("%s", parts))
	}
	return batches
}

func FuzzParseName(f *testing.F) {
	f.Add(inbox.Name{ID: inbox.ID{Arrival: 1798900000000, Random: 1<<64 - 1}, Events: layout.Always()}.String())
	f.Add(inbox.Name{Events: layout.Span{Min: -5, Max: 5}}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if name, err := inbox.ParseName(text); err == nil {
			require.Equal(t, text, name.String())
		}
	})
}

func TestNameKeepsItsFields(t *testing.T) {
	want := inbox.Name{ID: inbox.ID{Arrival: 1798900000000, Random: 0xfedcba9876543210}, Events: layout.Span{Min: -1, Max: layout.MaxTime}}
	require.Equal(t, "1f-81a2d6cba500-edcba9876543210-7fffffffffff-ffffffffffff", want.String())
	got, err := inbox.ParseName(want.String())
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestWriteIsOnePutEvenIfItsAnswerIsLost(t *testing.T) {
	h := host.NewSeeded(1, time.Now())
	s := memstore.New(h)
	w := inbox.NewWriter(objstore.NewClient(s, h, nil), h, func() {})
	name, err := w.Write(t.Context(), unit, part("a", 5))
	require.NoError(t, err)
	require.Equal(t, layout.Span{Min: 5, Max: 5}, name.Events)
	require.Equal(t, [4]int64{memstore.Put: 1}, s.Usage().Requests)

	s.Behave(memstore.Behavior{Faults: memstore.Faults{LostAck: 1}, Before: func(memstore.Op, string) error {
		s.Behave(memstore.Behavior{})
		return nil
	}})
	_, err = w.Write(t.Context(), unit, part("b", 5))
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"[a]", "[b]"}, contents(t, s))
}

func TestWaitingRequestsShareAPutThatNoCancellationEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memstore.New(host.Real{})
		w := inbox.NewWriter(s, host.Real{}, func() {})
		_, err := w.Write(t.Context(), unit, part("quick", 1)) // Shows the store to be fast.
		require.NoError(t, err)
		release := make(chan struct{})
		s.Behave(memstore.Behavior{Before: func(memstore.Op, string) error { <-release; return nil }})

		canceled, cancel := context.WithCancel(t.Context())
		names, errs := make([]inbox.Name, 4), make([]error, 4)
		for i, ctx := range []context.Context{t.Context(), canceled, t.Context(), canceled} {
			go func() { names[i], errs[i] = w.Write(ctx, unit, part(fmt.Sprint(i), int64(10*i))) }()
			synctest.Wait()
		}
		cancel()
		synctest.Wait()
		require.ErrorIs(t, errs[3], context.Canceled)
		require.Zero(t, names[2], "acknowledged before the PUT")
		close(release)
		synctest.Wait()
		require.Equal(t, []error{nil, nil, nil}, errs[:3])
		require.Equal(t, names[1], names[2])
		require.Equal(t, layout.Span{Min: 10, Max: 30}, names[2].Events)
		require.ElementsMatch(t, []string{"[quick]", "[0]", "[1 2 3]"}, contents(t, s))
	})
}

func TestOnASlowStoreNoRequestWaitsForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memstore.New(host.Real{})
		s.Behave(memstore.Behavior{Before: func(memstore.Op, string) error { time.Sleep(50 * time.Millisecond); return nil }})
		w, start := inbox.NewWriter(s, host.Real{}, func() {}), time.Now()
		require.NoError(t, host.Real{}.Each(40, 20, func(int, int) error {
			_, err := w.Write(t.Context(), unit, part("x", 1))
			return err
		}))
		require.Equal(t, 100*time.Millisecond, time.Since(start))
	})
}

func TestKeyedWriteRepeatsItsFirstBatch(t *testing.T) {
	h := host.NewSeeded(1, time.Now())
	s := memstore.New(h)
	w := inbox.NewWriter(s, h, func() {})
	write := func(digest string, arrival int64) (inbox.Name, error) {
		return w.WriteKeyed(t.Context(), unit, inbox.Keyed{
			Key: "key", Digest: []byte(digest), Terms: inbox.Terms{Arrival: arrival, Oldest: -arrival},
			Encode: func(terms inbox.Terms) (inbox.Part, error) { return part(fmt.Sprint(terms), terms.Arrival), nil },
		})
	}
	// The first attempt dies between its two PUTs.
	s.Behave(memstore.Behavior{Before: func(_ memstore.Op, key string) error {
		if strings.HasPrefix(key, layout.InboxRoot) {
			return context.Canceled
		}
		return nil
	}})
	_, err := write("body", 100)
	require.Error(t, err)
	s.Behave(memstore.Behavior{})
	second, err := write("body", 200)
	require.NoError(t, err)
	third, err := write("body", 300)
	require.NoError(t, err)
	require.Equal(t, second, third)
	_, err = write("another body", 400)
	require.ErrorIs(t, err, fault.Refused)
	require.Equal(t, []string{"[{100 -100}]"}, contents(t, s))
}

func TestListing(t *testing.T) {
	s := memstore.New(host.Real{})
	units := []layout.Unit{{Tenant: "a", Signal: layout.Logs}, {Tenant: "a", Signal: layout.Metrics}, unit}
	for u, count := range []int{3000, 1, 2} {
		for i := range count {
			require.NoError(t, s.Create(t.Context(), units[u].Inbox(inbox.Name{ID: inbox.ID{Random: uint64(i)}}.String()), nil))
		}
	}
	found, err := inbox.Units(t.Context(), s)
	require.NoError(t, err)
	require.Len(t, found, len(units))
	for i, waiting := range found {
		require.Equal(t, units[i], waiting.Unit)
	}
	require.EqualValues(t, 2, s.Usage().Requests[memstore.List], "the backlog is skipped")

	require.NoError(t, s.Create(t.Context(), unit.Inbox("notes.txt"), nil))
	require.NoError(t, s.Create(t.Context(), unit.Inbox("20-of-a-later-version"), nil))
	listing, err := inbox.List(t.Context(), s, unit, 10)
	require.NoError(t, err)
	require.Len(t, listing.Batches, 2)
	require.ErrorIs(t, listing.Newer, fault.Newer)
}
