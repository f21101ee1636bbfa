// Package budget accounts for what a request uses: memory, store requests and
// time. A request over its budget is refused, never cut short.
package budget

import (
	"sync/atomic"

	"github.com/siltdb/silt/shared/fault"
)

// Pool is memory that the requests of one process share.
type Pool struct {
	size int64
	used atomic.Int64
}

// NewPool returns a pool of size bytes.
func NewPool(size int64) *Pool { return &Pool{size: size} }

// Take reserves n bytes or fails at once. It never waits, since requests that
// each hold a part and wait for more would deadlock.
func (p *Pool) Take(n int64) error {
	if p.used.Add(n) > p.size {
		p.used.Add(-n)
		return fault.Unavailable.Errorf("the %d MiB that requests share are in use; retry shortly", p.size>>20)
	}
	return nil
}

// Give returns bytes that Take reserved.
func (p *Pool) Give(n int64) { p.used.Add(-n) }

// Used returns the bytes now reserved.
func (p *Pool) Used() int64 { return p.used.Load() }
