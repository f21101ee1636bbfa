package maintain

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
)

const (
	// BusyBatches is the number of batches a minute above which a unit is folded again
	// within the tick, each time that gatherBatches have come. So it is also about the
	// most that a query finds unfolded.
	BusyBatches   = 200
	gatherBatches = 150
	// foldLanes units are folded at once, each in a job's share of the memory.
	foldLanes = 2
	// heldRetry is how soon to look again at a unit whose last owner is finishing.
	heldRetry = 5 * time.Second
	// lanePoll is how often a lane with nothing to do looks whether the others are done.
	lanePoll = 20 * time.Millisecond
)

// FoldRound is what one round of folds did.
type FoldRound struct {
	Batches int
	// Next is when the next round is due: a tick after this one began, or sooner if a
	// unit is busy or has a backlog.
	Next time.Time
}

// FoldAll gives each of the worker's units that has batches one turn. A unit that
// fails, hangs or has a backlog holds up no other.
func (w *Worker) FoldAll(ctx context.Context) (FoldRound, error) {
	r := &foldRound{Worker: w}
	if err := r.list(ctx); err != nil || len(r.queue) == 0 {
		return r.result, err
	}
	err := w.Host.Each(foldLanes, foldLanes, func(int, int) error { return r.lane(ctx) })
	return r.result, errors.Join(r.failures, err)
}

// FoldWhileBusy is one invocation of the scheduled fold. It returns once no round is
// due before the next tick.
func (w *Worker) FoldWhileBusy(ctx context.Context) (failures error) {
	end := w.Host.Now().Add(w.Period() - time.Second)
	for pace := w.newPace(); ; {
		round, err := w.FoldAll(ctx)
		failures = errors.Join(failures, err)
		wait := max(round.Next.Sub(w.Host.Now()), 0)
		if !w.Host.Now().Add(wait).Before(end) || !pace.another(ctx, wait) {
			return failures
		}
		if err := w.Host.Sleep(ctx, wait); err != nil {
			return errors.Join(failures, err)
		}
	}
}

// foldRound is one call of FoldAll.
type foldRound struct {
	*Worker

	mu      sync.Mutex
	members lease.Roster
	queue   []layout.Unit
	// listings counts them, and began is when the last one did.
	listings int
	began    time.Time
	// stragglers is the units of the first listing that are being folded.
	stragglers []layout.Unit
	result     FoldRound
	failures   error
}

func (r *foldRound) list(ctx context.Context) error {
	r.mu.Lock()
	r.listings, r.began = r.listings+1, r.Host.Now()
	r.result.Next = r.began.Add(r.Period())
	r.mu.Unlock()
	// An empty inbox costs one request, and no heartbeat.
	units, err := r.Watch(ctx)
	if err != nil || len(units) == 0 {
		return err
	}
	members, err := r.roster(ctx, 0)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members, r.queue = members, rotate(r.Host, slices.DeleteFunc(units, func(u layout.Unit) bool {
		return !r.owns(members, JobFold, u) || slices.Contains(r.stragglers, u)
	}))
	return nil
}

// lane folds units from the queue. While another lane is stuck on one, it goes on to
// the rounds that fall due.
func (r *foldRound) lane(ctx context.Context) (err error) {
	for err == nil && host.Left(ctx) > 2*releaseTime {
		r.mu.Lock()
		queue, members, waiting, due := r.queue, r.members, len(r.stragglers) > 0, !r.Host.Now().Before(r.result.Next)
		if len(queue) > 0 {
			if r.queue = queue[1:]; r.listings == 1 {
				r.stragglers = append(r.stragglers, queue[0])
			}
		}
		r.mu.Unlock()
		switch {
		case len(queue) > 0:
			r.fold(ctx, members, queue[0])
		case !waiting:
			return nil
		case due:
			err = r.list(ctx)
		default:
			err = r.Host.Sleep(ctx, lanePoll)
		}
	}
	return err
}

func (r *foldRound) fold(ctx context.Context, members lease.Roster, unit layout.Unit) {
	ctx, cancel := host.WithTimeout(ctx, r.Host, max(r.JobLimit()/4, 10*time.Second))
	defer cancel()
	var result FoldResult
	again := r.Period()
	err := r.leased(ctx, members, JobFold, unit, func(ctx context.Context, hold *lease.Hold, note *Note) (err error) {
		// The store's clock may count only seconds.
		gathered := min(max(hold.Since.Sub(note.Began), time.Second), r.Period())
		if result, err = r.Maintainer.fold(ctx, unit, r.Period()/4); result.More && result.Batches > 0 {
			again = 0
		} else if time.Duration(result.Batches)*time.Minute > BusyBatches*gathered {
			again = max(gathered*gatherBatches/time.Duration(result.Batches), time.Second)
		}
		return err
	})
	if errors.Is(err, lease.ErrHeld) {
		again, err = heldRetry, nil
	} else if err != nil {
		again = max(again, heldRetry)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if next := r.began.Add(again); next.Before(r.result.Next) {
		r.result.Next = next
	}
	r.result.Batches, r.failures = r.result.Batches+result.Batches, errors.Join(r.failures, err)
	r.stragglers = slices.DeleteFunc(r.stragglers, func(u layout.Unit) bool { return u == unit })
}
