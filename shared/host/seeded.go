package host

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// Seeded is a Host for tests and simulations. Its time moves only in Sleep, its
// randomness follows from a seed, and it starts no goroutine.
type Seeded struct {
	mu   sync.Mutex
	now  time.Time
	rand *rand.Rand
}

// NewSeeded returns a host whose clock stands at now.
func NewSeeded(seed uint64, now time.Time) *Seeded {
	return &Seeded{now: now, rand: rand.New(rand.NewPCG(seed, 0))}
}

// Now implements Host.
func (s *Seeded) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

// Uint64 implements Host.
func (s *Seeded) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rand.Uint64()
}

// Advance moves the clock.
func (s *Seeded) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = s.now.Add(d)
}

// Sleep implements Host.
func (s *Seeded) Sleep(ctx context.Context, d time.Duration) error {
	s.Advance(d)
	return ctx.Err()
}

// Each implements Host.
func (*Seeded) Each(n, _ int, fn func(worker, i int) error) error {
	for i := range n {
		if err := fn(0, i); err != nil {
			return err
		}
	}
	return nil
}
