package maintain

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	// ScrubPeriod is how often every object is read. A rotation is paced to take half
	// of it, and has no budget once it has taken three quarters.
	ScrubPeriod = 7 * 24 * time.Hour
	// scrubRequests is the least budget of one run on one unit.
	scrubRequests = 200
	// maxFindings bounds those that a unit keeps.
	maxFindings = 100
	// scrubTries runs may die or time out on one object before it is given up.
	scrubTries = 2
	gaveUp     = "scrub could not get past it"
)

// Rotation is how far scrub has come through a unit's objects.
type Rotation struct {
	// Began and Finished are those of the latest rotations to do so.
	Began    time.Time `json:"began,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Running is set in between, and Hurried if an operator asked for the rotation.
	Running bool `json:"running,omitempty"`
	Hurried bool `json:"hurried,omitempty"`
	// Cursor is the last key that was read, and Checked counts them. Total is how many
	// there are, once the rotation has met enough to be worth counting.
	Cursor  string `json:"cursor,omitempty"`
	Checked int    `json:"checked,omitempty"`
	Total   int    `json:"total,omitempty"`
	// Tries counts the runs that have set out to read the object after the cursor.
	Tries    int       `json:"tries,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
}

func (m *Maintainer) rotationDue(r Rotation) bool {
	return r.Running || m.since(r.Began) >= nearly(ScrubPeriod)
}

// scrubAlarms returns the causes of the alarms that a rotation gives.
func (m *Maintainer) scrubAlarms(r Rotation) (damage, late string) {
	if i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Kind != Passing }); i >= 0 {
		damage = fmt.Sprintf("scrub has findings (%d), the first: %s", len(r.Findings), r.Findings[i].Cause)
	}
	if !r.Began.IsZero() && m.since(r.Began) > ScrubPeriod+24*time.Hour {
		late = "the latest rotation of scrub began on " + r.Began.UTC().Format(time.DateOnly)
	}
	return damage, late
}

func (m *Maintainer) raiseScrubAlarms(unit layout.Unit, r Rotation) {
	damage, late := m.scrubAlarms(r)
	m.alarms.set(AlarmDamage, unit, damage)
	m.alarms.set(AlarmScrubLate, unit, late)
}

// ScrubResult is what scrub did, and all that it has found.
type ScrubResult struct {
	Checked  int       `json:"checked"`
	Findings []Finding `json:"findings,omitempty"`
	// More is whether the rotation has further to go.
	More bool `json:"-"`
}

// Scrub reads the objects of a tenant's signal, as far as the context's deadline allows.
// Call it for each signal in order, and again while any has more. The first call begins
// a new rotation for them all, so that later calls do not start a finished one over.
func (m *Maintainer) Scrub(ctx context.Context, t *tenant.Record, signal layout.Signal) (ScrubResult, error) {
	if signal == m.Signals()[0] {
		if err := m.hurry(ctx, t); err != nil {
			return ScrubResult{}, err
		}
	}
	return m.scrubNow(ctx, t.Unit(signal), false)
}

// ScrubStoreWide reads the objects that belong to no unit.
func (m *Maintainer) ScrubStoreWide(ctx context.Context) (ScrubResult, error) {
	return m.scrubNow(ctx, StoreWide(), true)
}

// hurry begins a rotation on each of the tenant's units, unless one that it began is
// still running.
func (m *Maintainer) hurry(ctx context.Context, t *tenant.Record) error {
	for _, signal := range m.Signals() {
		var note Note
		_, _ = lease.Read(ctx, m.Store, t.Unit(signal).Lease(JobScrub), &note) // Without a note nothing runs.
		if note.Scrub.Running && note.Scrub.Hurried {
			return nil
		}
	}
	for _, signal := range m.Signals() {
		if err := m.amend(ctx, t.Unit(signal), JobScrub, func(note *Note) { m.beginRotation(&note.Scrub, true) }); err != nil {
			return err
		}
	}
	return nil
}

func (m *Maintainer) scrubNow(ctx context.Context, unit layout.Unit, anew bool) (result ScrubResult, err error) {
	release, err := m.takeTurn(ctx, JobScrub, unit)
	if err != nil {
		return result, err
	}
	defer release()
	err = m.operator().holding(ctx, nil, JobScrub, unit, func(ctx context.Context, hold *lease.Hold, note *Note) (err error) {
		if anew || !note.Scrub.Hurried {
			m.beginRotation(&note.Scrub, true)
		}
		result, err = m.scrub(ctx, unit, hold, note, host.Left(ctx))
		return err
	})
	return result, err
}

// ScrubAll is the scheduled scrub, which runs once an hour. It takes each of the
// worker's units as far as that unit's budget goes.
func (w *Worker) ScrubAll(ctx context.Context) error {
	visits, failures := w.everyUnit(ctx)
	roster, err := w.roster(ctx, w.Hour())
	if err != nil {
		return errors.Join(failures, err)
	}
	visits = slices.DeleteFunc(append(visits, visit{unit: StoreWide()}), func(v visit) bool { return !w.owns(roster, JobScrub, v.unit) })
	due := make([]bool, len(visits))
	err = w.Host.Each(len(visits), visitReads, func(_, i int) error {
		var note Note
		_, _ = lease.Read(ctx, w.Store, visits[i].unit.Lease(JobScrub), &note) // Without a note it is due.
		w.raiseScrubAlarms(visits[i].unit, note.Scrub)
		due[i] = w.rotationDue(note.Scrub) || len(note.Scrub.Findings) > 0
		return nil
	})
	var units []layout.Unit
	for i, v := range visits {
		if due[i] {
			units = append(units, v.unit)
		}
	}
	for i, unit := range rotate(w.Host, units) {
		if host.Left(ctx) < 3*releaseTime {
			break
		}
		// Most units need little of their share, so each may take more than an equal one.
		slice := host.Left(ctx) / time.Duration(min(len(units)-i, 4))
		failures = errors.Join(failures, unlessHeld(w.leased(ctx, roster, JobScrub, unit, func(ctx context.Context, hold *lease.Hold, note *Note) error {
			if r := &note.Scrub; !r.Running && w.rotationDue(*r) {
				w.beginRotation(r, false)
			}
			_, err := w.scrub(ctx, unit, hold, note, slice)
			return err
		})))
	}
	return errors.Join(failures, err)
}

func (m *Maintainer) beginRotation(r *Rotation, hurried bool) {
	*r = Rotation{Began: m.Host.Now(), Finished: r.Finished, Running: true, Hurried: hurried, Findings: r.Findings}
}

// scrubber is one run of scrub on a unit.
type scrubber struct {
	*checker
	*Rotation
	hold *lease.Hold
	note *Note
	// budget is the requests that are left.
	budget int
	result ScrubResult
}

func (m *Maintainer) scrub(ctx context.Context, unit layout.Unit, hold *lease.Hold, note *Note, slice time.Duration) (ScrubResult, error) {
	c, err := m.newChecker(ctx, unit)
	if errors.Is(err, catalog.ErrDeleted) {
		return ScrubResult{}, nil
	} else if err != nil {
		return ScrubResult{}, err
	}
	s := &scrubber{checker: c, Rotation: &note.Scrub, hold: hold, note: note}
	s.budget = s.allowance()
	known, start := slices.Clone(s.Findings), s.Cursor
	if err = s.advance(ctx, slice); err == nil {
		// What this run has just been past needs no second look.
		err = s.recheck(ctx, slices.DeleteFunc(known, func(f Finding) bool { return s.result.Checked > 0 && f.Key > start && f.Key <= s.Cursor }))
	}
	m.raiseScrubAlarms(unit, *s.Rotation)
	s.result.Findings, s.result.More = s.Findings, s.Running
	return s.result, err
}

// allowance returns the requests that keep the rotation on its pace.
func (s *scrubber) allowance() int {
	elapsed := s.since(s.Began) + s.Hour()
	if s.Hurried || elapsed > ScrubPeriod*3/4 {
		return math.MaxInt
	}
	total := max(s.Total, len(s.live))
	return max(int(float64(total)*elapsed.Hours()/(ScrubPeriod/2).Hours())-s.Checked, scrubRequests)
}

// advance moves the cursor until the rotation, the budget or the time ends.
func (s *scrubber) advance(ctx context.Context, slice time.Duration) (err error) {
	var page []objstore.Entry
	for began, pace := s.Host.Now(), s.newPace(); s.Running && s.budget > 0 && s.since(began) <= slice && pace.another(ctx, 0); {
		if len(page) == 0 {
			if page, err = s.list(ctx, s.Cursor); err != nil {
				return err
			}
			if s.budget--; len(page) == 0 {
				s.Running, s.Finished = false, s.Host.Now()
			} else if len(page) > scrubRequests && s.Total == 0 && !s.Hurried {
				s.count(ctx)
			}
			continue
		}
		objects := wave(page[:min(len(page), s.budget)])
		// If this run dies, the next must know which object to blame.
		if s.hold.Abandoned || s.Tries > 0 || objects[0].Size >= checkBytes {
			objects, s.budget = objects[:1], s.budget-2
			if s.Tries++; s.Tries <= scrubTries {
				if err := s.hold.Save(ctx, s.note); err != nil {
					return err
				}
			}
		}
		findings := []Finding{{objects[0].Key, Unreadable, gaveUp}}
		if s.Tries <= scrubTries {
			if findings, err = s.check(ctx, objects, nil); err != nil {
				s.Tries = max(s.Tries, 1)
				return err
			}
		}
		s.record(objects, findings)
		s.Cursor, s.Tries, page = objects[len(objects)-1].Key, 0, page[len(objects):]
		s.Checked, s.result.Checked, s.budget = s.Checked+len(objects), s.result.Checked+len(objects), s.budget-len(objects)
		s.scrubbed.Add(float64(len(objects)))
	}
	return nil
}

// count lists the rest of the unit, for a thousandth of what reading it costs. If it is
// cut short the pace is too slow, until the rotation is late and has no budget.
func (s *scrubber) count(ctx context.Context) {
	s.Total = s.Checked
	for after, spare := s.Cursor, host.Left(ctx)/2; host.Left(ctx) > spare; s.budget-- {
		page, _ := s.list(ctx, after)
		if len(page) == 0 {
			return
		}
		s.Total, after = s.Total+len(page), page[len(page)-1].Key
	}
}

// recheck looks again at earlier findings, so that passing and repaired ones clear.
func (s *scrubber) recheck(ctx context.Context, known []Finding) error {
	pace := s.newPace()
	for _, f := range rotate(s.Host, known) {
		if !pace.another(ctx, 0) {
			break
		}
		object := []objstore.Entry{{Key: f.Key}}
		if f.Cause == gaveUp { // It is read again only in its turn, where a death is noticed.
			if _, err := s.Store.GetRange(ctx, f.Key, 0, 1); errors.Is(err, objstore.ErrNotFound) {
				s.record(object, nil)
			}
			continue
		}
		findings, err := s.check(ctx, object, nil)
		if err != nil {
			return err
		}
		s.record(object, findings)
	}
	return nil
}

// record replaces what was known of the objects.
func (s *scrubber) record(objects []objstore.Entry, findings []Finding) {
	keys := objstore.KeysOf(objects)
	s.Findings = slices.DeleteFunc(s.Findings, func(f Finding) bool { return slices.Contains(keys, f.Key) })
	for _, f := range findings {
		s.findings.WithLabelValues(string(f.Kind)).Inc()
		s.Log.Warn("scrub could not verify an object", "key", f.Key, "kind", f.Kind, "cause", f.Cause)
		if len(s.Findings) < maxFindings {
			s.Findings = append(s.Findings, f)
		} else if i := slices.IndexFunc(s.Findings, func(f Finding) bool { return f.Kind == Passing }); i >= 0 {
			s.Findings[i] = f
		}
	}
}
