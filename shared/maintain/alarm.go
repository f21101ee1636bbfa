package maintain

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
)

// Alarm is a condition that needs an operator. docs/runbook.md has one section for
// each.
type Alarm string

// The alarms.
const (
	AlarmStall     Alarm = "fold_stalled"
	AlarmDamage    Alarm = "damage"
	AlarmMerge     Alarm = "merge_blocked"
	AlarmHalt      Alarm = "gc_halted"
	AlarmScrubLate Alarm = "scrub_late"
	AlarmRetention Alarm = "retention_behind"
)

// alarms is those that this process has seen cause for. Their causes are in the
// store, so a unit's next owner raises them again.
type alarms struct {
	Config
	mu     sync.Mutex
	raised map[Alarm]map[layout.Unit]time.Time
}

func newAlarms(c Config, reg prometheus.Registerer) *alarms {
	a := &alarms{Config: c, raised: map[Alarm]map[layout.Unit]time.Time{}}
	for _, name := range []Alarm{AlarmStall, AlarmDamage, AlarmMerge, AlarmHalt, AlarmScrubLate, AlarmRetention} {
		a.raised[name] = map[layout.Unit]time.Time{}
		promauto.With(reg).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "silt_alarm", Help: "Units with a condition that needs an operator.", ConstLabels: prometheus.Labels{"name": string(name)},
		}, func() float64 { return float64(len(a.units(name))) })
	}
	return a
}

// set raises an alarm, or with no cause clears it.
func (a *alarms) set(name Alarm, unit layout.Unit, cause string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := a.Host.Now(); cause == "" {
		delete(a.raised[name], unit)
	} else if now.Sub(a.raised[name][unit]).Abs() >= nearly(a.Period()) {
		a.raised[name][unit] = now
		a.Log.Error("alarm", "alarm", name, "unit", unit.String(), "cause", cause)
	}
}

// units returns those with an alarm, and forgets those that have gone to other owners.
func (a *alarms) units(name Alarm) (units []layout.Unit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for unit, raised := range a.raised[name] {
		if a.Host.Now().Sub(raised) > 3*a.Hour() {
			delete(a.raised[name], unit)
		} else {
			units = append(units, unit)
		}
	}
	return units
}

// Watch returns the units that have batches to fold, and raises the alarm for those
// whose batches have waited too long. A fold that does not run cannot say so, so
// compaction and query servers watch too.
func (m *Maintainer) Watch(ctx context.Context) (units []layout.Unit, err error) {
	waiting, err := inbox.Units(ctx, m.Store)
	if err != nil {
		return nil, err
	}
	stalled := map[layout.Unit]bool{}
	for _, w := range waiting {
		if m.Engines[w.Signal] != nil {
			cause := m.stalled(w.Since, w.Batches)
			m.alarms.set(AlarmStall, w.Unit, cause)
			units, stalled[w.Unit] = append(units, w.Unit), cause != ""
		}
	}
	for _, unit := range m.alarms.units(AlarmStall) {
		if !stalled[unit] {
			m.alarms.set(AlarmStall, unit, "")
		}
	}
	return units, nil
}

// stallBatches is a quarter of the requests that a query may make. At a high rate a
// backlog gets there before it is old.
const stallBatches = 5000

func (m *Maintainer) stalled(since time.Time, batches int) string {
	if batches >= stallBatches {
		return fmt.Sprintf("about %d batches wait to be folded", batches)
	}
	if waited := m.Host.Now().Sub(since); waited > m.stall() {
		return fmt.Sprintf("a batch has waited %s to be folded", waited.Round(time.Second))
	}
	return ""
}
