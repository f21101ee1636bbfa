package budget

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/siltdb/silt/shared/fault"
)

// Limits bound one query.
type Limits struct {
	Memory   int64
	Requests int64
	Time     time.Duration
}

// Account is what one query has used. A nil Account has no limits and records
// nothing. Charges may be made concurrently; Enter and Report may not.
type Account struct {
	*shared
	// parent is set in a part of an account.
	parent *Account
	memory atomic.Int64
}

// shared is what an account and its parts have in common.
type shared struct {
	limits Limits
	pool   *Pool

	peak, requests, bytes atomic.Int64

	phases []Phase
	since  time.Time
}

// Phase is the cost of one stage of a query.
type Phase struct {
	Name     string  `json:"name"`
	Requests int64   `json:"requests"`
	Bytes    int64   `json:"bytes"`
	Seconds  float64 `json:"seconds"`
}

// Report is the cost of a query.
type Report struct {
	Requests    int64   `json:"requests"`
	Bytes       int64   `json:"bytes"`
	Seconds     float64 `json:"seconds"`
	MemoryBytes int64   `json:"memoryBytes"`
	Phases      []Phase `json:"phases"`
}

type contextKey struct{}

// Open starts an account that draws on pool, and returns a context that carries
// it. Call done when the reply has been sent. The time limit is the caller's to set.
func Open(ctx context.Context, pool *Pool, limits Limits) (_ context.Context, done func()) {
	a := &Account{shared: &shared{limits: limits, pool: pool, phases: make([]Phase, 0, 8)}}
	return context.WithValue(ctx, contextKey{}, a), a.Reset
}

// From returns the account of ctx, or nil.
func From(ctx context.Context) *Account {
	a, _ := ctx.Value(contextKey{}).(*Account)
	return a
}

// Limits returns the limits that the account was opened with.
func (a *Account) Limits() Limits {
	if a == nil {
		return Limits{}
	}
	return a.limits
}

// Hold charges n bytes of memory until the query ends.
func (a *Account) Hold(n int) error {
	if a == nil {
		return nil
	}
	if a.parent != nil {
		err := a.parent.Hold(n)
		if err == nil {
			a.memory.Add(int64(n))
		}
		return err
	}
	if a.memory.Load()+int64(n) > a.limits.Memory {
		return a.OverMemory()
	}
	if err := a.pool.Take(int64(n)); err != nil {
		return err
	}
	for held := a.memory.Add(int64(n)); ; {
		if peak := a.peak.Load(); peak >= held || a.peak.CompareAndSwap(peak, held) {
			return nil
		}
	}
}

// Held returns the memory that is charged now.
func (a *Account) Held() int64 {
	if a == nil {
		return 0
	}
	return a.memory.Load()
}

// Release returns n bytes that Hold charged, before the query ends.
func (a *Account) Release(n int) {
	if a == nil {
		return
	}
	a.memory.Add(-int64(n))
	if a.parent != nil {
		a.parent.Release(n)
	} else {
		a.pool.Give(int64(n))
	}
}

// Part returns a context whose account charges that of ctx, but whose Reset returns
// only what was charged through it. Call done to return that.
func Part(ctx context.Context) (_ context.Context, done func()) {
	parent := From(ctx)
	if parent == nil {
		return ctx, func() {}
	}
	a := &Account{shared: parent.shared, parent: parent}
	return context.WithValue(ctx, contextKey{}, a), a.Reset
}

// OverMemory returns the refusal of a query that needs too much memory.
func (a *Account) OverMemory() error {
	return fault.Refused.Errorf("the query needs more than its %d MiB of memory; "+
		"select less data, a shorter range or a longer step, or raise --memory", a.Limits().Memory>>20)
}

// Reset returns the memory held, when an attempt is abandoned or the query ends.
func (a *Account) Reset() {
	if a != nil {
		a.Release(int(a.memory.Load()))
	}
}

// Request charges one store request.
func (a *Account) Request() error {
	if a != nil && a.requests.Add(1) > a.limits.Requests {
		return fault.Refused.Errorf("the query needs more than its %d store requests; "+
			"query a shorter range, or check that fold and compaction are running", a.limits.Requests)
	}
	return nil
}

// Transfer records bytes read from the store.
func (a *Account) Transfer(n int) {
	if a != nil {
		a.bytes.Add(int64(n))
	}
}

// Enter ends the current phase and starts the named one.
func (a *Account) Enter(name string) {
	if a == nil {
		return
	}
	now := time.Now()
	if len(a.phases) > 0 {
		total := a.total()
		current := &a.phases[len(a.phases)-1]
		current.Requests += a.requests.Load() - total.Requests
		current.Bytes += a.bytes.Load() - total.Bytes
		current.Seconds += now.Sub(a.since).Seconds()
	}
	a.since = now
	for i, p := range a.phases {
		if p.Name == name { // The current phase is kept last.
			a.phases = append(append(a.phases[:i], a.phases[i+1:]...), p)
			return
		}
	}
	a.phases = append(a.phases, Phase{Name: name})
}

func (a *Account) total() Report {
	r := Report{Phases: a.phases, MemoryBytes: a.peak.Load()}
	for _, p := range a.phases {
		r.Requests += p.Requests
		r.Bytes += p.Bytes
		r.Seconds += p.Seconds
	}
	return r
}

// Report returns the cost so far.
func (a *Account) Report() Report {
	if n := len(a.phases); n > 0 {
		a.Enter(a.phases[n-1].Name)
	}
	return a.total()
}
