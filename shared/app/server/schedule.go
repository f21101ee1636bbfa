package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/maintainapp"
	"github.com/siltdb/silt/shared/maintain"
)

const (
	foldEvery    = time.Minute
	compactEvery = 10 * time.Minute
	// A fold comes early once this process has written maintain.BusyBatches, or a
	// query has met longTail unfolded batches, but no sooner than foldRest after the
	// one before.
	longTail = 64
	foldRest = time.Second
)

// schedule stands in for Lambda's schedules. Unlike them it hears of writes and
// queries, so it can fold early without asking the store.
type schedule struct {
	app  *app.App
	jobs maintainapp.Jobs
	// batches counts those written since the last fold began.
	batches             atomic.Int64
	foldNow, compactNow chan struct{}
	failures            *prometheus.CounterVec
	succeeded           *prometheus.GaugeVec
}

func newSchedule(a *app.App, jobs maintainapp.Jobs) *schedule {
	with := promauto.With(a.Metrics)
	return &schedule{
		app: a, jobs: jobs, foldNow: make(chan struct{}, 1), compactNow: make(chan struct{}, 1),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_maintenance_failures_total", Help: "Scheduled runs that failed.",
		}, []string{"task"}),
		succeeded: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "silt_maintenance_last_success_timestamp_seconds", Help: "When a scheduled run last succeeded.",
		}, []string{"task"}),
	}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *schedule) written() {
	if s.batches.Add(1) == maintain.BusyBatches {
		wake(s.foldNow)
	}
}

func (s *schedule) listed(batches int) {
	if batches >= longTail {
		wake(s.foldNow)
	}
}

func (s *schedule) foldLoop(ctx context.Context) {
	s.loop(ctx, "fold", foldEvery, s.foldNow, func(ctx context.Context) error {
		s.batches.Store(0)
		batches, err := s.jobs.FoldAll(ctx)
		if batches > 0 {
			wake(s.compactNow)
		}
		return errors.Join(err, s.app.Host.Sleep(ctx, foldRest))
	})
}

func (s *schedule) compactLoop(ctx context.Context) {
	s.loop(ctx, "compact", compactEvery, s.compactNow, s.jobs.CompactAll)
}

func (s *schedule) loop(ctx context.Context, task string, every time.Duration, now <-chan struct{}, job func(context.Context) error) {
	failures := s.failures.WithLabelValues(task)
	for {
		select {
		case <-ctx.Done():
			return
		case <-now:
		case <-time.After(every):
		}
		switch err := s.run(ctx, task, job); {
		case ctx.Err() != nil:
		case err != nil:
			failures.Inc()
			s.app.Log.Error("maintenance failed, and will run again", "task", task, "cause", err)
		default:
			s.succeeded.WithLabelValues(task).SetToCurrentTime()
		}
	}
}

func (s *schedule) run(ctx context.Context, task string, job func(context.Context) error) error {
	done, ok := s.app.Monitor.Begin(task, maintainapp.JobTimeout)
	if !ok {
		return context.Canceled
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, maintainapp.JobTimeout)
	defer cancel()
	return s.app.Host.Each(1, 1, func(int, int) error { return job(ctx) }) // Each turns a panic into an error.
}
