package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/tenant"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Int("seeds", 12, "how many seeds to run")
)

const operations = 1000

// The heap is small and its garbage plentiful, so by default most time goes to collecting it.
func TestMain(m *testing.M) {
	debug.SetGCPercent(800)
	m.Run()
}

// chaos starts random operations, mostly so close together that they race.
func (w *world) chaos(n int) {
	backUp := w.alone("backup", w.backUp(memstore.New(w.clock)))
	var mix []func(*process, *ledger)
	for _, kind := range []struct {
		weight    int
		operation func(*process, *ledger)
	}{
		{160, w.write}, {30, w.resend}, {70, w.read}, {45, w.fold}, {25, w.compact}, {60, w.tick},
		{5, w.alone("stamp", w.stamp)}, {3, w.alone("retention", w.changeRetention)}, {1, backUp},
	} {
		for range kind.weight {
			mix = append(mix, kind.operation)
		}
	}
	for i := 0; i < n && w.violation == nil; i++ {
		w.count["operations"]++
		w.start(mix[w.IntN(len(mix))])
		longest := 300 * time.Millisecond
		if roll := w.IntN(100); roll < 5 {
			longest = 3 * time.Hour
		} else if roll < 15 {
			longest = 2 * time.Minute
		}
		w.Wait(time.Duration(w.Int64N(int64(longest))))
	}
}

// roughen gives a world its hazards. One in four has true clocks and no pauses.
func (w *world) roughen() {
	w.hazards = hazards{crash: 0.002}
	if w.IntN(4) > 0 {
		w.hazards.pause, w.hazards.skew = 0.004, []time.Duration{0, time.Minute, 3 * time.Hour, 3 * day}[w.IntN(4)]
		w.gcDelay = []time.Duration{0, time.Hour}[w.IntN(2)]
	}
}

func simulate(seed uint64) (*world, error) {
	w := newWorld(seed)
	w.roughen()
	return w, w.run([]string{tenant.Default, "other"}, func() {
		w.chaos(operations / 2)
		if seed%3 == 0 {
			w.start(w.deleteTenant)
		}
		if seed%2 == 0 {
			if losses := w.loseHead(catalog.HeadName); len(losses) > 0 {
				w.violated("repair from HEAD's copy lost %q", losses)
			}
		}
		if w.chaos(operations / 2); w.violation == nil {
			w.settle()
		}
	})
}

// eachSeed runs seeds on all cores, and returns the sums of what they counted.
func eachSeed(t *testing.T, n int, run func(seed uint64) (*world, error)) map[string]int {
	var mu sync.Mutex
	total := map[string]int{}
	require.NoError(t, host.Real{}.Each(n, runtime.GOMAXPROCS(0), func(_, i int) error {
		seed := *firstSeed + uint64(i)
		w, err := run(seed)
		if err != nil {
			return fmt.Errorf("violation %w\nreplay: go test ./tests/simulation -run %s -seed %d -seeds 1", err, t.Name(), seed)
		}
		mu.Lock()
		defer mu.Unlock()
		for what, n := range w.count {
			total[what] += n
		}
		return nil
	}))
	return total
}

// If the store's clock and every process's jump ten years, retention takes a day an hour.
func TestEveryClockJumpsAhead(t *testing.T) {
	eachSeed(t, 1, func(seed uint64) (*world, error) {
		w := newWorld(seed)
		w.faults = memstore.Faults{}
		return w, w.run([]string{tenant.Default}, func() {
			p, l := w.newProcess("only", false), w.ledgers[0]
			w.setRetention(p, l, 45*day)
			for range 300 {
				w.write(p, l)
			}
			oldest := w.Now().Add(-40 * day)
			w.Wait(3650 * day)
			for range 4 * 60 {
				w.must(p.jobs().Invoke(ctx, maintain.JobFold, 0))
				w.must(p.jobs().Invoke(ctx, maintain.JobCompact, 0))
				w.Wait(time.Minute)
			}
			if gone := time.UnixMilli(l.head.Floor).Sub(oldest); gone < day || gone > 7*day {
				w.violated("%s of data expired in four hours", gone)
			}
			record, err := p.config.Tenants.Fresh(ctx, tenant.Default)
			w.must(err)
			if status, _ := p.jobs().Status(ctx, []*tenant.Record{record}); status.Units[0].Alarms[maintain.AlarmRetention] == "" {
				w.violated("there is no alarm")
			}
		})
	})
}

func TestSimulation(t *testing.T) {
	total := eachSeed(t, *seeds, simulate)
	t.Logf("%d seeds: %v", *seeds, total)
	// A run in which everything fails would keep every promise.
	for what, least := range map[string]int{"operations": operations, "writes": 250, "reads": 60, "folds": 30, "compactions": 10, "ticks": 30, "starts": 10} {
		require.GreaterOrEqual(t, total[what], least**seeds, what)
	}
}

func TestSeedReplaysARun(t *testing.T) {
	first, err := simulate(*firstSeed)
	require.NoError(t, err)
	again, _ := simulate(*firstSeed)
	require.Equal(t, first.trace.Sum64(), again.trace.Sum64())
	require.Equal(t, first.count, again.count)
}

// With HEAD's copy gone too, repair has only the segments to go by, amid all that dead
// and beaten jobs have left. It loses no row, and doubles one only where it has warned.
func TestRepairFromSegmentsAlone(t *testing.T) {
	total := eachSeed(t, max(*seeds/4, 1), func(seed uint64) (*world, error) {
		w := newWorld(seed)
		w.roughen()
		return w, w.run([]string{tenant.Default}, func() {
			w.chaos(operations / 2)
			losses, l := w.loseHead(catalog.HeadName, catalog.CopyName), w.ledgers[0]
			counts, span, err := scan(w.calm(), l.unit, layout.Span{Min: l.entitled(w.Now()), Max: layout.MaxTime})
			w.must(err)
			for id, n := range counts {
				if w.count["rows"]++; n > 1 && len(losses) > 1 {
					counts[id], w.count["rows doubled"] = 1, w.count["rows doubled"]+1
				}
			}
			w.checkOnce(l, l.due, counts, span)
		})
	})
	t.Logf("%d of %d rows doubled", total["rows doubled"], total["rows"])
}
