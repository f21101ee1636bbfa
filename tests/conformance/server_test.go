package conformance

import (
	"context"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/server"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/tests/rig"
)

// treacherous calls mishap before each fold.
type treacherous struct {
	maintain.Engine
	mishap func()
}

func (e treacherous) Fold(ctx context.Context, batches iter.Seq[*inbox.Batch], sink catalog.Sink) error {
	e.mishap()
	return e.Engine.Fold(ctx, batches, sink)
}

// schedule starts another server on the store, which does maintenance ten times a second.
func (s *silt) schedule(mishap func()) rig.Client {
	a, err := app.New(s.t.Context(), s.Settings, s.store, host.Real{}, slog.New(slog.DiscardHandler))
	require.NoError(s.t, err)
	scheduled, err := server.NewWith(a, server.Options{Modes: []string{"maintenance"}, Tick: 100 * time.Millisecond})
	require.NoError(s.t, err)
	scheduled.Jobs.Engines[layout.Metrics] = treacherous{scheduled.Jobs.Engines[layout.Metrics], mishap}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(s.t, scheduled.Serve(s.t.Context(), listener)) })
	s.t.Cleanup(wg.Wait)
	return rig.NewClient("http://" + listener.Addr().String())
}

func (s *silt) awaitFolded(unit layout.Unit) {
	require.Eventually(s.t, func() bool { return len(s.keys(unit.Inbox(""))) == 0 }, 30*sec, 10*time.Millisecond)
}

func failedFolds(c rig.Client) bool {
	r, err := c.Do(http.MethodGet, "/metrics", nil)
	return err == nil && !strings.Contains(string(r.Body), `silt_maintenance_failures_total{task="fold"} 0`)
}

func TestJobThatPanicsRunsAgain(t *testing.T) {
	s := start(t)
	s.floats("m", 1)
	var calls atomic.Int64
	scheduled := s.schedule(func() {
		if calls.Add(1) == 1 {
			panic("a bug")
		}
	})
	s.awaitFolded(s.Unit)
	require.True(t, failedFolds(scheduled))
	require.Equal(t, []float64{1}, s.at(0, "m").Values())
}

func TestJobThatHangsIsLeftBehind(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.floats("m", 1)
	var calls atomic.Int64
	scheduled := s.schedule(func() {
		if calls.Add(1) == 1 {
			<-t.Context().Done() // It ignores its own.
		}
	})
	require.Eventually(t, func() bool { return calls.Load() == 1 }, 30*sec, time.Millisecond)
	k := kept{s, host.NewSeeded(1, base)}
	s.awaitFolded(k.neighbour("meanwhile"))
	require.False(t, failedFolds(scheduled), "the other tenant did not wait for the time limit")
	require.Eventually(t, func() bool { return failedFolds(scheduled) }, 30*sec, 50*time.Millisecond)
	s.awaitFolded(k.neighbour("afterwards"))
}

// pooled has S3's 256 connections, and never answers a read of a batch.
type pooled struct {
	*memstore.Store
	stuck atomic.Int64
}

func (p *pooled) Get(ctx context.Context, key string) (objstore.Object, error) {
	if strings.HasPrefix(key, layout.InboxRoot) {
		p.stuck.Add(1)
		<-ctx.Done()
	}
	return p.Store.Get(ctx, key)
}

func TestMaintenanceLeavesConnectionsForRequests(t *testing.T) {
	k, backend := kept{&silt{t: t, store: memstore.New(host.Real{})}, host.NewSeeded(1, base)}, &pooled{}
	backend.Store = k.store
	var err error
	k.Embedded, err = rig.Embed(objstore.Limit(backend, 256), host.Real{})
	require.NoError(t, err)
	defer k.Close()
	for range 100 {
		k.floats("m", 1)
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	for _, name := range strings.Fields("a b c d e f") {
		unit := k.neighbour(name)
		wg.Go(func() { _, _ = k.Jobs.Fold(t.Context(), unit) })
	}
	require.Eventually(t, func() bool { return backend.stuck.Load() >= 128 }, 30*sec, time.Millisecond)
	k.floats("m", 2)
	require.Empty(t, k.at(oneDay, "m").Values())
	require.EqualValues(t, 128, backend.stuck.Load())
}
