package maintain

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	// The floor rises over at most floorStep of data in floorRest. So if every clock
	// jumps ahead, the alarm comes long before the data has gone.
	floorStep = layout.Day
	floorRest = time.Hour
	// ShortestRetention is the least that can be set.
	ShortestRetention = time.Hour
)

// nextFloor returns where the floor may rise to now. It stays while there is nothing
// to expire, which keeps an idle unit free.
func nextFloor(r tenant.Retention, head *catalog.Head, now time.Time) int64 {
	r.Floor = max(r.Floor, head.Floor) // A restored record may be older than its HEAD.
	oldest, target := max(r.Floor, head.Oldest()), r.Target(now)
	if target <= oldest || now.Sub(time.UnixMilli(r.Raised)).Abs() < nearly(floorRest) {
		return r.Floor
	}
	return min(target, oldest+floorStep)
}

// retentionBehind returns the cause for that alarm, if there is one. A wrong clock comes
// first, since it costs data.
func retentionBehind(unit layout.Unit, r tenant.Retention, head *catalog.Head, overdue catalog.Expired, now time.Time) string {
	if lag := r.Target(now) - max(r.Floor, head.Oldest()); lag > 2*floorStep {
		return fmt.Sprintf("by this clock (%s) %d days of data are overdue, and a day of it goes each hour", now.UTC().Format(time.RFC3339), lag/layout.Day)
	}
	if len(overdue.Spared) > 0 {
		return fmt.Sprintf("%d expired segments, such as %s, stay because this build does not know their format; upgrade silt", len(overdue.Spared), unit.Data(overdue.Spared[0]))
	}
	return ""
}

func (m *Maintainer) retentionDue(ctx context.Context, unit layout.Unit, r tenant.Retention, head *catalog.Head) (bool, error) {
	overdue, err := m.Catalog.Overdue(ctx, unit, head, m.Engines[unit.Signal].Version())
	m.alarms.set(AlarmRetention, unit, retentionBehind(unit, r, head, overdue, m.Host.Now()))
	if r.Floor > head.Floor || nextFloor(r, head, m.Host.Now()) > r.Floor {
		return true, nil
	}
	return overdue.Segments+overdue.Receipts > 0, err
}

// Retain applies the retention of a tenant's signal, and returns how many segments
// it dropped. A floor goes first into the tenant's record, where ingest sees it, and
// on a later call into HEAD, where queries do.
func (m *Maintainer) Retain(ctx context.Context, t *tenant.Record, signal layout.Signal) (dropped int, err error) {
	unit, r := t.Unit(signal), t.RetentionOf(signal)
	var (
		head *catalog.Head
		due  bool
	)
	err = m.Catalog.View(ctx, unit, func(h *catalog.Head) (err error) {
		head = h
		due, err = m.retentionDue(ctx, unit, r, h)
		return err
	})
	if err != nil || !due {
		return 0, err
	}
	stored, err := lease.Now(ctx, m.Store, m.Host)
	if err != nil {
		return 0, err
	}
	floor := head.Floor
	if t.Settled(stored) {
		floor = r.Floor
	}
	for pace, more := m.newPace(), true; more; more = more && pace.another(ctx, 0) {
		var step catalog.Expired
		head, err = m.Catalog.Commit(ctx, unit, head.Epoch, func(tx *catalog.Txn) (err error) {
			step, err = tx.Expire(ctx, floor, m.Engines[signal].Version())
			return err
		})
		if err != nil {
			return dropped, unlessOvertaken(err)
		}
		dropped, more = dropped+step.Segments, step.More
		m.expired.Add(float64(step.Segments))
	}
	// Either clock alone may be wrong, and only one that is ahead does harm.
	now := time.UnixMilli(min(m.Host.Now().UnixMilli(), stored.UnixMilli()))
	if nextFloor(r, head, now) > r.Floor {
		_, err = m.Tenants.ChangeRetention(ctx, t, signal, stored, func(r tenant.Retention) tenant.Retention {
			r.Floor = nextFloor(r, head, now)
			return r
		})
	}
	return dropped, err
}

// RetentionChange is what a new retention would do to a signal.
type RetentionChange struct {
	Signal   layout.Signal
	From, To tenant.Retention
	// Segments, Rows and Bytes count the segments that lie wholly below the new floor,
	// and Events bounds them. Cut counts those that it goes through, and Batches the
	// unfolded writes that reach below it.
	Segments, Cut, Batches int
	Rows, Bytes            int64
	Events                 layout.Span
}

// Shortens reports whether the change lets any event expire sooner.
func (c RetentionChange) Shortens() bool {
	return c.To.Millis != 0 && (c.From.Millis == 0 || c.To.Millis < c.From.Millis)
}

// PlanRetention says what keeping a signal for keep would drop. 0 is for ever.
func (m *Maintainer) PlanRetention(ctx context.Context, t *tenant.Record, signal layout.Signal, keep time.Duration) (RetentionChange, error) {
	from := t.RetentionOf(signal)
	change := RetentionChange{Signal: signal, From: from, To: tenant.Retention{Millis: keep.Milliseconds(), Floor: from.Floor}, Events: layout.Never()}
	if keep != 0 && keep < ShortestRetention {
		return change, fault.Invalid.Errorf("a retention of %s is under the least, which is 1h", keep)
	}
	if !change.Shortens() {
		return change, nil
	}
	stored, err := lease.Now(ctx, m.Store, m.Host)
	if err != nil {
		return change, err
	}
	change.To.Floor = min(change.To.Target(stored), change.To.Target(m.Host.Now()))
	listing, err := inbox.List(ctx, m.Store, t.Unit(signal), math.MaxInt)
	if err != nil {
		return change, err
	}
	for _, b := range listing.Batches {
		if b.Events.Min < change.To.Floor {
			change.Batches++
		}
	}
	var below []catalog.Segment
	err = m.Catalog.View(ctx, t.Unit(signal), func(head *catalog.Head) (err error) {
		below, err = m.Catalog.Segments(ctx, t.Unit(signal), head, layout.Span{Min: head.Floor, Max: change.To.Floor - 1})
		return err
	})
	for _, s := range below {
		if s.Events.Max >= change.To.Floor {
			change.Cut++
			continue
		}
		change.Segments, change.Rows, change.Bytes = change.Segments+1, change.Rows+s.Rows, change.Bytes+s.Size
		change.Events = change.Events.Union(s.Events)
	}
	return change, err
}

// SetRetention makes a change that PlanRetention described. The floor goes at once
// to where the plan said.
func (m *Maintainer) SetRetention(ctx context.Context, t *tenant.Record, change RetentionChange) error {
	stored, err := lease.Now(ctx, m.Store, m.Host)
	if err == nil {
		_, err = m.Tenants.ChangeRetention(ctx, t, change.Signal, stored, func(tenant.Retention) tenant.Retention { return change.To })
	}
	return err
}
