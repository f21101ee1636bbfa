package memstore

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/objstore"
)

// Op is a kind of request.
type Op int

// The requests that S3 bills apart.
const (
	Get Op = iota
	Put
	List
	Delete
	ops
)

// Behavior is how the store departs from a perfect one.
type Behavior struct {
	Faults  Faults
	Latency Latency
	// Before, if set, runs ahead of each request, outside the store's lock. A
	// test uses it to act at an exact point. Its error fails the request.
	Before func(op Op, key string) error
}

// Faults holds the chance of each fault, per request.
type Faults struct {
	// Throttle is 503 SlowDown.
	Throttle float64
	// Conflict is the 409 of a conditional write that met another in flight.
	Conflict float64
	// LostAck applies a write or a delete, and reports a timeout.
	LostAck float64
	// Late reports a timeout, and applies the write or delete up to LateBy later.
	Late   float64
	LateBy time.Duration
	// PartialDelete fails one key of a delete, and removes the others.
	PartialDelete float64
	// NoListRight answers a read of an absent key with 403, as S3 does for a role
	// without s3:ListBucket.
	NoListRight bool
}

// Latency is the time that requests take.
type Latency struct {
	// Median is by Op. One request in a hundred takes five times as long.
	Median         [ops]time.Duration
	BytesPerSecond float64
}

// S3Latency is S3 Standard as seen from its own region.
func S3Latency() Latency {
	const ms = time.Millisecond
	return Latency{[ops]time.Duration{Get: 25 * ms, Put: 50 * ms, List: 50 * ms, Delete: 40 * ms}, 90e6}
}

// Usage is what S3 would bill.
type Usage struct {
	Requests, Bytes [ops]int64
	Stored          int64
}

// RequestDollars prices the requests as in us-east-1.
func (u Usage) RequestDollars() float64 {
	return float64(u.Requests[Put]+u.Requests[List])*5e-6 + float64(u.Requests[Get])*0.4e-6
}

// StorageDollars prices a month of the stored bytes as in us-east-1.
func (u Usage) StorageDollars() float64 { return float64(u.Stored) / (1 << 30) * 0.023 }

// Usage returns the totals so far.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage
}

// Behave sets the behavior of later requests.
func (s *Store) Behave(b Behavior) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behavior = b
}

type lateWrite struct {
	due   time.Time
	apply func() (int, error)
}

func injected(what string) error { return fault.Unavailable.Errorf("injected fault: %s", what) }

func (s *Store) absent() error {
	if s.behavior.Faults.NoListRight {
		return errors.New("injected fault: 403 AccessDenied")
	}
	return objstore.ErrNotFound
}

func (s *Store) chance(p float64) bool {
	return p > 0 && float64(s.host.Uint64())/math.MaxUint64 < p
}

// request runs apply, under the lock, halfway through the request's latency.
func (s *Store) request(ctx context.Context, op Op, key string, apply func() (bytes int, err error)) error {
	s.mu.Lock()
	b := s.behavior
	s.mu.Unlock()
	if b.Before != nil {
		if err := b.Before(op, key); err != nil {
			return err
		}
	}
	half := b.Latency.Median[op] / 2
	if half > 0 && s.chance(0.01) {
		half *= 5
	}
	if err := s.wait(ctx, half); err != nil {
		return err
	}
	n, err := s.attempt(op, apply)
	if b.Latency.BytesPerSecond > 0 {
		half += time.Duration(float64(n) / b.Latency.BytesPerSecond * float64(time.Second))
	}
	return errors.Join(err, s.wait(ctx, half))
}

func (s *Store) wait(ctx context.Context, d time.Duration) error {
	if d == 0 {
		return ctx.Err()
	}
	return s.host.Sleep(ctx, d)
}

// land applies the late writes that are due.
func (s *Store) land(now time.Time) {
	s.late = slices.DeleteFunc(s.late, func(w lateWrite) bool {
		if w.due.After(now) {
			return false
		}
		_, _ = w.apply() // Nobody waits for the answer any more.
		return true
	})
}

func (s *Store) attempt(op Op, apply func() (int, error)) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, faults := s.host.Now(), s.behavior.Faults
	s.land(now)
	s.usage.Requests[op]++
	writes := op == Put || op == Delete
	switch {
	case s.chance(faults.Throttle):
		return 0, injected("503 SlowDown")
	case op == Put && s.chance(faults.Conflict):
		return 0, injected("409 ConditionalRequestConflict")
	case writes && s.chance(faults.Late):
		s.late = append(s.late, lateWrite{now.Add(time.Duration(s.host.Uint64() % uint64(faults.LateBy+1))), apply})
		return 0, injected("timeout, and the request lands later")
	}
	n, err := apply()
	s.usage.Bytes[op] += int64(n)
	if writes && s.chance(faults.LostAck) {
		return n, injected("timeout, after the request landed")
	}
	return n, err
}
