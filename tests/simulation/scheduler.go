// Package simulation runs silt's real protocol code in simulated time, on a store with
// all of S3's faults, and checks its promises. A seed decides everything, so a failure
// can be replayed.
package simulation

import (
	"container/heap"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

// Scheduler runs tasks one at a time. A task gives way only when it sleeps, as each
// request to the store does, and time jumps to when the next one wakes.
type Scheduler struct {
	*rand.Rand
	now     time.Time
	waiting queue
	current *task
	serial  int
}

type task struct {
	wake   time.Time
	serial int
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
}

type queue []*task

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(t any)   { *q = append(*q, t.(*task)) }

func (q queue) Less(i, j int) bool {
	return q[i].wake.Before(q[j].wake) || q[i].wake.Equal(q[j].wake) && q[i].serial < q[j].serial
}

func (q *queue) Pop() any {
	t := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return t
}

// NewScheduler returns one whose clock stands at now.
func NewScheduler(seed uint64, now time.Time) *Scheduler {
	return &Scheduler{Rand: rand.New(rand.NewPCG(seed, 0)), now: now}
}

// Now returns the true time.
func (s *Scheduler) Now() time.Time { return s.now }

func (s *Scheduler) wake(t *task, after time.Duration) {
	s.serial++
	t.wake, t.serial = s.now.Add(after), s.serial
	heap.Push(&s.waiting, t)
}

// Go starts a task.
func (s *Scheduler) Go(fn func()) {
	t := &task{}
	t.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		fn()
	})
	s.wake(t, 0)
}

// Run runs fn as a task, and returns once all tasks have ended.
func (s *Scheduler) Run(fn func()) {
	for s.Go(fn); len(s.waiting) > 0; {
		s.current = heap.Pop(&s.waiting).(*task)
		s.now = s.current.wake
		s.current.resume()
	}
}

// Wait puts the running task to sleep.
func (s *Scheduler) Wait(d time.Duration) {
	s.wake(s.current, max(d, 0))
	s.current.yield(struct{}{})
}

// Machine is a host.Host for the scheduler's tasks.
type Machine struct {
	*Scheduler
	// Skew is how far its clock is ahead.
	Skew time.Duration
}

// Now implements host.Host.
func (m *Machine) Now() time.Time { return m.now.Add(m.Skew) }

// Sleep implements host.Host.
func (m *Machine) Sleep(ctx context.Context, d time.Duration) error {
	m.Wait(d)
	return ctx.Err()
}

// Each implements host.Host.
func (m *Machine) Each(n, limit int, fn func(worker, i int) error) (first error) {
	next, running, parent := 0, max(min(n, limit), 1), (*task)(nil)
	work := func(worker int) {
		defer func() {
			if p := recover(); p != nil {
				first = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
			}
			if running--; running == 0 && parent != nil {
				m.wake(parent, 0)
			}
		}()
		for first == nil && next < n {
			next++
			if err := fn(worker, next-1); first == nil {
				first = err
			}
		}
	}
	for worker := 1; worker < running; worker++ {
		m.Go(func() { work(worker) })
	}
	if work(0); running > 0 {
		parent = m.current
		parent.yield(struct{}{})
	}
	return first
}
