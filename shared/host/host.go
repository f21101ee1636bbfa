// Package host is what protocol code knows of the machine: its clock, its
// randomness and its goroutines. A test supplies its own, so that a seed
// replays a run.
package host

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// Host is safe for concurrent use.
type Host interface {
	Now() time.Time
	// Sleep returns early, with the context's error, if ctx ends.
	Sleep(ctx context.Context, d time.Duration) error
	// Uint64 returns random bits that no other process will repeat.
	Uint64() uint64
	// Each calls fn for every i in [0, n), at most limit at a time. It starts
	// no call after one fails, and returns the first error once all have ended.
	// Calls that run at once get different values of worker, in [0, limit).
	Each(n, limit int, fn func(worker, i int) error) error
}

// Real is the machine that the process runs on.
type Real struct{}

// Now implements Host.
func (Real) Now() time.Time { return time.Now() }

// Uint64 implements Host. The runtime seeds its ChaCha8 generator from the
// operating system.
func (Real) Uint64() uint64 { return rand.Uint64() }

// Sleep implements Host.
func (Real) Sleep(ctx context.Context, d time.Duration) error {
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-t.C:
		return nil
	}
}

// Each implements Host. The caller is worker 0, so one call starts no
// goroutine. A panic becomes an error: in a goroutine of its own it would end
// the process, and every other request with it.
func (Real) Each(n, limit int, fn func(worker, i int) error) error {
	var (
		next  atomic.Int64
		first atomic.Pointer[error]
		wg    sync.WaitGroup
	)
	work := func(worker int) {
		defer func() {
			if p := recover(); p != nil {
				first.CompareAndSwap(nil, new(fmt.Errorf("panic: %v\n%s", p, debug.Stack())))
			}
		}()
		for first.Load() == nil {
			i := int(next.Add(1)) - 1
			if i >= n {
				return
			}
			if err := fn(worker, i); err != nil {
				first.CompareAndSwap(nil, new(err))
			}
		}
	}
	for worker := 1; worker < min(n, limit); worker++ {
		wg.Go(func() { work(worker) })
	}
	work(0)
	wg.Wait()
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}

// Backoff sleeps before retry number attempt (from 0): a random time of up to
// 20 ms, doubling to 1.28 s.
func Backoff(ctx context.Context, h Host, attempt int) error {
	ceiling := uint64(20*time.Millisecond) << min(attempt, 6)
	return h.Sleep(ctx, time.Duration(h.Uint64()%ceiling))
}
