// Package server runs every function in one long-lived process.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/ingestapp"
	"github.com/siltdb/silt/shared/app/maintainapp"
	"github.com/siltdb/silt/shared/app/queryapp"
	"github.com/siltdb/silt/shared/maintain"
)

// drainTime is how long requests get to finish at shutdown. Kubernetes and ECS
// kill a process 30 s after asking it to stop.
const drainTime = 25 * time.Second

// Server is a process with the functions of its mode mounted.
type Server struct {
	*app.App
	queryapp.Services
	Jobs maintainapp.Jobs

	schedule *schedule
}

// New mounts all functions. Nothing runs until Serve.
func New(a *app.App) (*Server, error) {
	return NewWith(a, Options{Modes: []string{modeAll}, Tick: time.Minute})
}

// NewWith is New with other options than the defaults.
func NewWith(a *app.App, o Options) (s *Server, err error) {
	s = &Server{App: a, Jobs: maintainapp.New(a, maintain.Timing{Tick: o.Tick})}
	s.schedule = newSchedule(a, s.Jobs.Maintainer, o)
	if o.has(modeMaintenance) {
		s.Jobs.MountFold()
		s.Jobs.MountCompact()
		s.Jobs.MountScrub()
	}
	if o.has(modeIngest) {
		ingestapp.Mount(a, s.schedule.written)
	}
	if o.has(modeQuery) {
		s.Services, err = queryapp.Mount(a, s.schedule.listed)
	}
	return s, err
}

// Serve answers requests and runs maintenance until ctx ends. Then it drains: it
// reports itself not ready, refuses new requests, and lets the rest finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	front := &http.Server{
		Handler: s.Gate, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	ctx, stop := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { stop(front.Serve(listener)) })
	wg.Go(func() { s.schedule.run(ctx, listener.Addr()) })
	s.Log.Info("ready", "url", "http://"+listener.Addr().String(), "version", app.Version())
	<-ctx.Done()

	s.Log.Info("draining")
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	select {
	case <-s.Monitor.Drain():
	case <-patience.Done():
	}
	if front.Shutdown(patience) != nil {
		s.Log.Warn("stopped before all requests had finished; none of those was acknowledged")
		return front.Close()
	}
	if wg.Wait(); s.SQL != nil {
		s.SQL.Close()
	}
	s.Log.Info("stopped")
	if failure, ok := errors.AsType[*net.OpError](context.Cause(ctx)); ok {
		return failure
	}
	return nil
}
