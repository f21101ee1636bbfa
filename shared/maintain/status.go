package maintain

import (
	"context"
	"errors"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

// statusBatches is the most of a backlog that Status counts.
const statusBatches = 100_000

// Status is the state of maintenance, as the store tells it.
type Status struct {
	Members []MemberStatus `json:"members"`
	Units   []UnitStatus   `json:"units"`
}

// MemberStatus is a live member.
type MemberStatus struct {
	Name  string    `json:"name"`
	Tasks []string  `json:"tasks"`
	Seen  time.Time `json:"seen"`
}

// UnitStatus is one signal of a tenant, or with no Tenant the objects of no unit.
type UnitStatus struct {
	Tenant string        `json:"tenant,omitempty"`
	ID     string        `json:"id"`
	Signal layout.Signal `json:"signal"`
	// Backlog counts the batches in the inbox, and is at its limit if BacklogMore.
	Backlog     int       `json:"backlog"`
	BacklogMore bool      `json:"backlogMore,omitempty"`
	Oldest      time.Time `json:"oldestBatch,omitzero"`
	Segments    int       `json:"segments"`
	// Retention is in milliseconds, and 0 is for ever.
	Retention int64                `json:"retention"`
	Jobs      map[string]JobStatus `json:"jobs"`
	// Scrubbed is when scrub last finished a rotation.
	Scrubbed time.Time        `json:"scrubbed,omitzero"`
	Findings []Finding        `json:"findings,omitempty"`
	Alarms   map[Alarm]string `json:"alarms,omitempty"`
}

// JobStatus is one kind of job on a unit.
type JobStatus struct {
	Owner string `json:"owner,omitempty"`
	// Holder is who is running it now.
	Holder    string    `json:"holder,omitempty"`
	Succeeded time.Time `json:"succeeded,omitzero"`
	Failure   string    `json:"failure,omitempty"`
}

// Status reads the state of the tenants' units. It writes nothing, and what it cannot
// read of a unit is an alarm there.
func (m *Maintainer) Status(ctx context.Context, tenants []*tenant.Record) (Status, error) {
	status := Status{Members: []MemberStatus{}}
	roster, err := lease.ReadRoster(ctx, m.Store, m.Host, m.Host.Now())
	if err != nil {
		return status, err
	}
	for _, member := range roster {
		status.Members = append(status.Members, MemberStatus{member.Name, member.Jobs, member.Seen})
	}
	signals := m.Signals()
	status.Units = make([]UnitStatus, len(tenants)*len(signals)+1)
	return status, m.Host.Each(len(status.Units), visitReads, func(_, i int) (err error) {
		s, unit := &status.Units[i], StoreWide()
		s.Jobs, s.Alarms = map[string]JobStatus{}, map[Alarm]string{}
		if i < len(status.Units)-1 {
			t := tenants[i/len(signals)]
			unit = t.Unit(signals[i%len(signals)])
			err = m.unitStatus(ctx, t, unit, s)
		}
		s.ID, s.Signal = unit.Tenant, unit.Signal
		if err = errors.Join(err, m.jobStatus(ctx, roster, unit, s)); err != nil && !passing(ctx, err) {
			s.raise(AlarmDamage, err.Error())
			return nil
		}
		return err
	})
}

func (s *UnitStatus) raise(alarm Alarm, cause string) {
	if cause != "" {
		s.Alarms[alarm] = cause
	}
}

func (m *Maintainer) unitStatus(ctx context.Context, t *tenant.Record, unit layout.Unit, s *UnitStatus) error {
	retention := t.RetentionOf(unit.Signal)
	s.Tenant, s.Retention = t.Name, retention.Millis
	listed, more, err := objstore.ListAll(ctx, m.Store, unit.Inbox(""), statusBatches)
	if s.BacklogMore = more; err != nil {
		return err
	}
	for _, e := range listed {
		if _, err := inbox.ParseName(e.Key[len(unit.Inbox("")):]); err != nil {
			continue
		}
		if s.Backlog++; s.Backlog == 1 || e.Modified.Before(s.Oldest) {
			s.Oldest = e.Modified
		}
	}
	if s.Backlog > 0 {
		s.raise(AlarmStall, m.stalled(s.Oldest, s.Backlog))
	}
	return m.Catalog.View(ctx, unit, func(head *catalog.Head) error {
		s.Segments = head.Segments.Len()
		s.raise(AlarmHalt, head.GC.Halt)
		overdue, err := m.Catalog.Overdue(ctx, unit, head, m.Engines[unit.Signal].Version())
		s.raise(AlarmRetention, retentionBehind(unit, retention, head, overdue, m.Host.Now()))
		return err
	})
}

func (m *Maintainer) jobStatus(ctx context.Context, roster lease.Roster, unit layout.Unit, s *UnitStatus) (failures error) {
	for _, job := range Jobs() {
		if unit == StoreWide() && job != JobScrub {
			continue
		}
		var note Note
		held, err := lease.Read(ctx, m.Store, unit.Lease(job), &note)
		failures = errors.Join(failures, err)
		status := JobStatus{Owner: roster.Owner(taskOf(job), unit), Succeeded: note.Succeeded, Failure: note.Failure}
		if held.Held(roster, m.Host.Now()) {
			status.Holder = held.Holder
		}
		s.raise(AlarmMerge, m.mergeBlocked(unit, &note))
		if s.Jobs[job] = status; job == JobScrub {
			damage, late := m.scrubAlarms(note.Scrub)
			s.raise(AlarmDamage, damage)
			s.raise(AlarmScrubLate, late)
			s.Scrubbed, s.Findings = note.Scrub.Finished, note.Scrub.Findings
		}
	}
	return failures
}
