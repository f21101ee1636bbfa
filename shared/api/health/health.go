// Package health knows whether the process is doing its work, and answers the
// routes that ask.
package health

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/siltdb/silt/shared/host"
)

// grace is how long past its own time limit work may take to wind up.
const grace = 30 * time.Second

// Monitor watches the work under way. All work has a time limit, so work that
// outlasts it is stuck where no context reaches: in a deadlock, or on a dead disk.
type Monitor struct {
	host host.Host

	mu   sync.Mutex
	work map[*task]struct{}
	// drained is set by Drain, and closed when the last work has ended.
	drained chan struct{}
}

type task struct {
	name    string
	overdue time.Time
}

// NewMonitor returns a Monitor with no work under way.
func NewMonitor(h host.Host) *Monitor { return &Monitor{host: h, work: map[*task]struct{}{}} }

// Begin registers work that must end within limit. Once the process is draining it
// returns false, and the work must not start.
func (m *Monitor) Begin(name string, limit time.Duration) (done func(), ok bool) {
	t := &task{name, m.host.Now().Add(limit + grace)}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.drained != nil {
		return nil, false
	}
	m.work[t] = struct{}{}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if delete(m.work, t); m.drained != nil && len(m.work) == 0 {
			close(m.drained)
		}
	}, true
}

// Drain refuses new work. The channel is closed when the rest has ended.
func (m *Monitor) Drain() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.drained == nil {
		if m.drained = make(chan struct{}); len(m.work) == 0 {
			close(m.drained)
		}
	}
	return m.drained
}

// problem says why the process is unhealthy or, with ready, should get no requests.
func (m *Monitor) problem(ready bool) string {
	now := m.host.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	for t := range m.work {
		if now.After(t.overdue) {
			return fmt.Sprintf("wedged: %s has run %s past its time limit", t.name, (now.Sub(t.overdue) + grace).Round(time.Second))
		}
	}
	if ready && m.drained != nil {
		return "draining"
	}
	return ""
}

// Mount adds /-/healthy and /-/ready. Neither asks the store: a restart would not
// end its outage.
func (m *Monitor) Mount(mux *http.ServeMux) {
	for _, state := range []string{"healthy", "ready"} {
		mux.HandleFunc("GET /-/"+state, func(w http.ResponseWriter, _ *http.Request) {
			if problem := m.problem(state == "ready"); problem != "" {
				http.Error(w, "silt is "+problem, http.StatusServiceUnavailable)
				return
			}
			_, _ = fmt.Fprintln(w, "silt is", state)
		})
	}
}
