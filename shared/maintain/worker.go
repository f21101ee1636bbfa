package maintain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
)

// The kinds of job. Each has its own lease on a unit.
const (
	JobFold      = "fold"
	JobCompact   = "compact"
	JobRetention = "retention"
	JobGC        = "gc"
	JobScrub     = "scrub"
)

// Jobs returns every kind of job.
func Jobs() []string { return []string{JobFold, JobCompact, JobRetention, JobGC, JobScrub} }

// Tasks returns the jobs that have a schedule.
func Tasks() []string { return []string{JobFold, JobCompact, JobScrub} }

// taskOf returns the task that runs a job.
func taskOf(job string) string {
	if job == JobRetention || job == JobGC {
		return JobCompact
	}
	return job
}

// releaseTime is kept back from a job, to leave its note in.
const releaseTime = 2 * time.Second

// Note is what a job leaves in its lease.
type Note struct {
	// Began is when the job last did, by the store's clock.
	Began     time.Time `json:"began,omitzero"`
	Succeeded time.Time `json:"succeeded,omitzero"`
	// Failure is how the last run ended, if it failed.
	Failure string `json:"failure,omitempty"`
	// Slow is how many times the size of a merge is halved, after merges that did not
	// finish.
	Slow float64 `json:"slow,omitempty"`
	// Shunned is the segments that merges go around.
	Shunned map[string]time.Time `json:"shunned,omitempty"`
	Scrub   Rotation             `json:"scrub,omitzero"`
}

// Worker is a member that does scheduled maintenance. For a unit that another member
// owns it makes no request.
type Worker struct {
	*Maintainer
	Self *lease.Self
	// steady is a worker whose process keeps its heartbeat up.
	steady bool
}

// Server returns the worker of a long-lived process, which does every task. The
// process must call Beat each tick.
func (m *Maintainer) Server(name string) *Worker {
	return &Worker{m, lease.Join(m.Store, m.Host, name, true, Tasks()...), true}
}

// Numbered returns one of the workers that a schedule invokes for a task.
func (m *Maintainer) Numbered(task string, number int) *Worker {
	return &Worker{m, lease.Join(m.Store, m.Host, fmt.Sprint(task, "-", number), false, task), false}
}

// Invoke is one invocation of a numbered worker by the task's schedule.
func (m *Maintainer) Invoke(ctx context.Context, task string, number int) error {
	if left := host.Left(ctx); left < 5*releaseTime {
		return fault.Invalid.Errorf("%s is too little time for maintenance; give the function a timeout of 15 minutes", left.Round(time.Second))
	}
	w := m.Numbered(task, number)
	tick := map[string]func(context.Context) error{JobFold: w.FoldWhileBusy, JobCompact: w.CompactAll, JobScrub: w.ScrubAll}[task]
	return w.Run(ctx, task, tick)
}

// Beat tells the other members that a server lives.
func (w *Worker) Beat(ctx context.Context) error {
	_, err := w.Self.Beat(ctx, w.Silence())
	return err
}

// roster returns the members. A worker that runs only when it is invoked tells the
// others that it is good for lasts.
func (w *Worker) roster(ctx context.Context, lasts time.Duration) (lease.Roster, error) {
	fresh := w.Period()
	if w.steady {
		lasts, fresh = 0, 2*fresh
	}
	if roster := w.Self.Roster(fresh); roster != nil {
		return roster, nil
	}
	return w.Self.Beat(ctx, lasts+w.Silence())
}

func (w *Worker) owns(roster lease.Roster, task string, unit layout.Unit) bool {
	return roster.Owner(task, unit) == w.Self.Name()
}

// Run runs a task within its time limit, and records how it ended.
func (w *Worker) Run(ctx context.Context, task string, run func(context.Context) error) error {
	ctx, cancel := host.WithTimeout(ctx, w.Host, w.JobLimit())
	defer cancel()
	err := w.safely(func() error { return run(ctx) })
	if err == nil {
		w.succeeded.WithLabelValues(task).Set(float64(w.Host.Now().Unix()))
	} else if !errors.Is(ctx.Err(), context.Canceled) {
		w.Failed(task, err)
	}
	return err
}

// Failed records that a run of a task failed.
func (w *Worker) Failed(task string, err error) {
	w.failures.WithLabelValues(task).Inc()
	w.Log.Error("maintenance failed, and will run again", "task", task, "cause", err)
}

// leased runs a job under its lease, or returns lease.ErrHeld.
func (w *Worker) leased(ctx context.Context, roster lease.Roster, kind string, unit layout.Unit, job func(context.Context, *lease.Hold, *Note) error) error {
	select {
	case w.turn(kind, unit) <- struct{}{}:
		defer func() { <-w.turn(kind, unit) }()
	default:
		return lease.ErrHeld
	}
	if err := w.holding(ctx, roster, kind, unit, job); err != nil {
		return fmt.Errorf("%s %s: %w", kind, unit, err)
	}
	return nil
}

// holding is leased, for a caller whose turn it is in this process. A job that panics
// or runs out of time fails like any other.
func (w *Worker) holding(ctx context.Context, roster lease.Roster, kind string, unit layout.Unit, job func(context.Context, *lease.Hold, *Note) error) error {
	var note Note
	lasts := min(host.Left(ctx), LongestJob)
	hold, err := w.Self.Acquire(ctx, roster, unit.Lease(kind), lasts, &note)
	if err != nil {
		return err
	}
	limited, cancel := host.WithTimeout(ctx, w.Host, min(host.Left(ctx), lasts)-releaseTime)
	defer cancel()
	err = w.safely(func() error { return job(limited, hold, &note) })
	if note.Began, note.Failure = hold.Since, ""; err == nil {
		note.Succeeded = w.Host.Now()
	} else {
		note.Failure = fmt.Sprintf("%.500s", err)
	}
	closing, cancel := host.WithTimeout(context.WithoutCancel(ctx), w.Host, releaseTime)
	defer cancel()
	return errors.Join(err, hold.Release(closing, note))
}

// Forget clears what jobs have noted of a unit's damage, after a repair. Scrub begins a
// new rotation, which finds again whatever is left.
func (m *Maintainer) Forget(ctx context.Context, unit layout.Unit) error {
	forget := func(note *Note) { note.Shunned, note.Failure, note.Scrub = nil, "", Rotation{} }
	return errors.Join(m.amend(ctx, unit, JobCompact, forget), m.amend(ctx, unit, JobScrub, forget))
}

// amend changes a job's note. A run that is under way loses its lease.
func (m *Maintainer) amend(ctx context.Context, unit layout.Unit, job string, change func(*Note)) error {
	var note Note
	hold, err := m.operator().Self.Acquire(ctx, nil, unit.Lease(job), releaseTime, &note)
	if err != nil {
		return unlessHeld(err)
	}
	change(&note)
	return hold.Release(ctx, note)
}

// operator is who holds a lease for a job that was asked for. It is no member, so it
// keeps nobody out.
func (m *Maintainer) operator() *Worker { return m.Numbered("operator", 0) }

func unlessHeld(err error) error {
	if errors.Is(err, lease.ErrHeld) {
		return nil
	}
	return err
}

// rotate starts a list at a random place, so that if time runs out it is not always
// the same units that wait.
func rotate[T any](h host.Host, list []T) []T {
	if len(list) < 2 {
		return list
	}
	n := h.Uint64() % uint64(len(list))
	return append(list[n:len(list):len(list)], list[:n]...)
}
