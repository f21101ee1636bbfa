package server

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/maintain"
)

const (
	// A fold comes early once this process has written maintain.BusyBatches, or a
	// query has met longTail unfolded batches, but no sooner than foldRest after the
	// one before.
	longTail = 64
	foldRest = time.Second
	// windUp is how long past its time limit a run is waited for.
	windUp = 3 * time.Second
)

// schedule stands in for Lambda's schedules. Unlike them it hears of writes and
// queries, so it can fold early without asking the store.
type schedule struct {
	app     *app.App
	jobs    *maintain.Maintainer
	options Options
	worker  *maintain.Worker
	// batches counts those written since the last fold began.
	batches             atomic.Int64
	foldNow, compactNow chan struct{}
}

func newSchedule(a *app.App, jobs *maintain.Maintainer, o Options) *schedule {
	return &schedule{app: a, jobs: jobs, options: o, foldNow: make(chan struct{}, 1), compactNow: make(chan struct{}, 1)}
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

// run does maintenance until ctx ends. The member is named for its address, so a
// server that restarts has its units back at once.
func (s *schedule) run(ctx context.Context, address net.Addr) {
	machine, _ := os.Hostname() // Two members of one name cost only money.
	s.worker = s.jobs.Server(machine + "-" + address.String())
	tick := s.jobs.Period()
	var wg sync.WaitGroup
	loop := func(task string, first, every time.Duration, now <-chan struct{}, job func(context.Context) (time.Time, error)) {
		wg.Go(func() { s.loop(ctx, task, first, every, now, job) })
	}
	steadily := func(job func(context.Context) error) func(context.Context) (time.Time, error) {
		return func(ctx context.Context) (time.Time, error) { return time.Time{}, job(ctx) }
	}
	if s.options.has(modeQuery) || s.options.has(modeMaintenance) {
		loop("watch", tick, tick, nil, steadily(s.watch))
	}
	if s.options.has(modeMaintenance) {
		loop("heartbeat", 0, tick, nil, steadily(s.worker.Beat))
		loop(maintain.JobFold, tick, tick, s.foldNow, s.fold)
		loop(maintain.JobCompact, tick, tick, s.compactNow, steadily(s.worker.CompactAll))
		loop(maintain.JobScrub, 5*tick, s.jobs.Hour(), nil, steadily(s.worker.ScrubAll))
		defer s.leave(ctx)
	}
	wg.Wait()
}

func (s *schedule) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), windUp)
	defer cancel()
	if err := s.worker.Self.Leave(ctx); err != nil {
		s.app.Log.Warn("the other servers will take over once they miss this one", "cause", err)
	}
}

func (s *schedule) watch(ctx context.Context) error {
	_, err := s.jobs.Watch(ctx)
	return err
}

func (s *schedule) fold(ctx context.Context) (next time.Time, err error) {
	s.batches.Store(0)
	round, err := s.worker.FoldAll(ctx)
	if round.Batches > 0 {
		wake(s.compactNow)
	}
	_ = s.app.Host.Sleep(ctx, min(foldRest, s.jobs.Period())) // The loop sees if ctx has ended.
	return round.Next, err
}

// loop runs a job every so often, or sooner if the job or the channel says so.
func (s *schedule) loop(ctx context.Context, task string, wait, every time.Duration, now <-chan struct{}, job func(context.Context) (time.Time, error)) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-now:
		case <-time.After(wait):
		}
		due := time.Now().Add(every)
		sooner := s.supervise(ctx, task, job)
		if wait = time.Until(due); !sooner.IsZero() {
			wait = min(wait, sooner.Sub(s.app.Host.Now()))
		}
	}
}

// supervise runs a job once. One that panics has failed, and one that outlasts its
// context is left behind, so the task goes on for the other units. The health routes
// report it until it ends.
func (s *schedule) supervise(ctx context.Context, task string, job func(context.Context) (time.Time, error)) (next time.Time) {
	limit := s.jobs.JobLimit()
	done, ok := s.app.Monitor.Begin(task, limit)
	if !ok {
		return next
	}
	ended := make(chan time.Time, 1)
	go func() {
		defer done()
		var next time.Time
		_ = s.worker.Run(ctx, task, func(ctx context.Context) (err error) { // Run has recorded any failure.
			next, err = job(ctx)
			return err
		})
		ended <- next
	}()
	select {
	case next = <-ended:
	case <-ctx.Done(): // The drain waits for it.
	case <-time.After(limit + windUp):
		s.worker.Failed(task, fmt.Errorf("it hangs, and was left behind after %s", limit))
	}
	return next
}
