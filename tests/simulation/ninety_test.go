//go:build full

package simulation

import (
	"testing"
	"time"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/tenant"
)

// Ninety days under the schedules alone, with every hazard. The world checks the size of
// each HEAD.
func TestNinetyDays(t *testing.T) {
	t.Parallel()
	const tick = 10 * time.Minute
	retention := map[int]time.Duration{30: 10 * day, 45: 40 * day, 80: 5 * day, 86: 0}
	total := eachSeed(t, 1, func(seed uint64) (*world, error) {
		w := newWorld(seed)
		w.timing.Tick, w.hazards = tick, hazards{crash: 0.0005, pause: 0.0002, skew: time.Minute}
		invoke := func(task string) {
			w.start(func(p *process, _ *ledger) { w.tolerate("ticks", p.jobs().Invoke(ctx, task, 0)) })
		}
		return w, w.run([]string{tenant.Default}, func() {
			l := w.ledgers[0]
			for today := 0; today < 90 && w.violation == nil; today++ {
				for keep, ok := retention[today]; ok && !w.setRetention(w.anyProcess(), l, keep) && w.violation == nil; {
					w.Wait(time.Second)
				}
				for n := range day / tick {
					for range 5 {
						late := []time.Duration{time.Hour, 50 * day}[w.IntN(50)/49]
						w.start(func(p *process, l *ledger) { w.writeRows(p, l, w.newRows(l, late)) })
					}
					w.start(w.resend)
					invoke(maintain.JobFold)
					w.Wait(tick / 2)
					if invoke(maintain.JobCompact); n%6 == 0 {
						invoke(maintain.JobScrub)
					}
					if n%48 == 0 {
						w.start(w.read)
					}
					w.Wait(tick / 2)
				}
				if want := l.entitled(w.Now()) - 3*layout.Day; l.head.Floor < want {
					w.violated("the floor lags by %d days", (want-l.head.Floor)/layout.Day+3)
				}
				if l.head.GC.Halt != "" {
					w.violated("garbage collection has halted: %s", l.head.GC.Halt)
				}
			}
			w.settle()
		})
	})
	t.Log(total)
}
