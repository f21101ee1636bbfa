package simulation

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/identity"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	signal  = layout.Logs
	day     = 24 * time.Hour
	maxHead = 64_000
)

var (
	ctx   = context.Background()
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// hazards is what befalls processes. The chances are per request.
type hazards struct {
	crash, pause float64
	skew         time.Duration
}

// world is a store, the processes around it, and what they have been promised.
type world struct {
	*Scheduler
	// clock is the store's.
	clock   *Machine
	store   *memstore.Store
	faults  memstore.Faults
	hazards hazards
	// observed is when observe last ran, and changed the latest that what it finds can have happened.
	observed, changed time.Time
	gcDelay           time.Duration
	timing            maintain.Timing

	processes [4]*process
	ledgers   []*ledger
	// observer reads the store from outside the simulation.
	observer *catalog.Catalog
	running  int
	// busy holds the kinds of operation that run one at a time.
	busy map[string]bool

	violation error
	count     map[string]int
	trace     hash.Hash64
}

// ledger is what is known of one unit.
type ledger struct {
	record *tenant.Record
	unit   layout.Unit
	// times has each row's, by ID. due has the IDs that every later read must return.
	times []int64
	due   []int64
	isDue map[int64]bool
	keyed []*keyedWrite

	// keep is the shortest retention that may be in force, and allowed is the highest
	// that the floor has been entitled to.
	keep    time.Duration
	allowed int64
	// doomed is set once the tenant's deletion has begun, and deleted once it is done.
	doomed, deleted bool

	// stored is HEAD's bytes, and head and live are what they say. left maps the keys
	// that have been live to when that ended.
	stored []byte
	head   *catalog.Head
	live   map[string]bool
	left   map[string]time.Time
	// broken is set while HEAD is lost on purpose.
	broken bool
}

// peek is a store that only reads, and takes no time.
type peek struct{ *memstore.Store }

func (p peek) Get(_ context.Context, key string) (objstore.Object, error) {
	if data, ok := p.Peek(key); ok {
		return objstore.Object{Data: data}, nil
	}
	return objstore.Object{}, fmt.Errorf("%s: %w", key, objstore.ErrNotFound)
}

// serial is a host that starts no task.
type serial struct{ *Machine }

func (s serial) Each(n, _ int, fn func(worker, i int) error) error { return s.Machine.Each(n, 1, fn) }

func newWorld(seed uint64) *world {
	w := &world{Scheduler: NewScheduler(seed, epoch), gcDelay: time.Hour, busy: map[string]bool{}, count: map[string]int{}, trace: fnv.New64()}
	w.clock = &Machine{Scheduler: w.Scheduler}
	w.store = memstore.New(w.clock)
	w.observer = catalog.New(peek{w.store}, serial{w.clock}, cache.New(1<<30))
	w.faults = memstore.Faults{Throttle: 0.05, Conflict: 0.05, LostAck: 0.05, Late: 0.03, LateBy: 2 * time.Minute, PartialDelete: 0.1}
	return w
}

// run sets up the tenants, turns the faults on, and runs the script to its end.
func (w *world) run(tenants []string, script func()) error {
	w.Run(func() {
		p := w.newProcess("founder", false)
		w.must(identity.Qualified(ctx, p.config.Store, p.machine))
		for _, name := range tenants {
			record, err := p.config.Tenants.Create(ctx, name)
			w.must(err)
			w.ledgers = append(w.ledgers, &ledger{
				record: record, unit: record.Unit(signal), isDue: map[int64]bool{}, left: map[string]time.Time{}, allowed: layout.MinTime,
			})
		}
		w.observe()
		w.behave(w.faults)
		script()
	})
	return w.violation
}

func (w *world) behave(faults memstore.Faults) {
	w.store.Behave(memstore.Behavior{Faults: faults, Latency: memstore.S3Latency()})
}

func (w *world) violated(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf("at %s: %s", w.Now().Sub(epoch), strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; "))
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.violated("%v", err)
	}
}

// tolerate accepts the errors that the hazards explain. None of them damages an object.
func (w *world) tolerate(what string, err error) (ok bool) {
	switch {
	case err == nil:
		w.count[what]++
	case errors.Is(err, fault.Corrupt) || errors.Is(err, fault.Newer) || strings.Contains(err.Error(), "panic"):
		w.violated("%s: %v", what, err)
	case !slices.ContainsFunc([]error{errDead, errDisk, fault.Unavailable, context.DeadlineExceeded, catalog.ErrDeleted, catalog.ErrOvertaken},
		func(expected error) bool { return errors.Is(err, expected) }) && !strings.Contains(err.Error(), "has been deleted"):
		w.violated("%s: %v", what, err)
	}
	return err == nil
}

// anyProcess restarts the one that it picks, if that has died.
func (w *world) anyProcess() *process {
	i := w.IntN(len(w.processes))
	if p := w.processes[i]; p == nil || p.dead {
		w.count["starts"]++
		w.processes[i] = w.newProcess(fmt.Sprint("server", i), true)
	}
	return w.processes[i]
}

// start runs an operation alongside the others.
func (w *world) start(operation func(*process, *ledger)) {
	p, l := w.anyProcess(), w.ledgers[0]
	if w.IntN(4) == 0 {
		l = w.ledgers[len(w.ledgers)-1]
	}
	w.running++
	w.Go(func() {
		operation(p, l)
		w.running--
	})
}

func (w *world) drain() {
	for w.running > 0 {
		w.Wait(time.Minute)
	}
}

func (l *ledger) entitled(now time.Time) int64 {
	if l.keep > 0 {
		l.allowed = max(l.allowed, now.Add(-l.keep).UnixMilli())
	}
	return l.allowed
}

// observe checks each HEAD that has changed.
func (w *world) observe() {
	// It runs around each request. After a lull, a change is a write that landed late,
	// which the store applies only when it is next used.
	if w.changed = w.Now(); w.changed.Sub(w.observed) > w.faults.LateBy {
		w.changed = w.observed.Add(w.faults.LateBy)
	}
	w.observed = w.Now()
	for _, l := range w.ledgers {
		key := l.unit.Catalog(catalog.HeadName)
		stored, ok := w.store.Peek(key)
		if !ok && !l.broken {
			w.violated("%s has been deleted", key)
		}
		if !ok || l.stored != nil && &stored[0] == &l.stored[0] {
			continue
		}
		head, err := catalog.DecodeHead(key, stored)
		w.must(err)
		size := frame.PayloadSize(stored)
		if w.count["largest HEAD"] = max(w.count["largest HEAD"], size); size > maxHead {
			w.violated("HEAD has %d bytes", size)
		}
		before := l.head
		if l.stored, l.head = stored, head; head.Deleted {
			l.live = nil
			continue
		}
		if head.Floor > l.entitled(w.clock.Now()) {
			w.violated("the floor is %s too high", time.Duration(head.Floor-l.allowed)*time.Millisecond)
		}
		if before != nil && before.Generation == head.Generation && head.Floor < before.Floor {
			w.violated("the floor has fallen")
		}
		if strings.Contains(head.GC.Halt, "newer than HEAD") {
			w.violated("%s", head.GC.Halt)
		}
		w.observeLive(l, before)
	}
}

// checkFolded looks at a segment that was committed after the floor had got so far. A
// batch below the floor may have no receipt left, so a fold of it could store it twice.
func (w *world) checkFolded(key string, floor int64) {
	data, _ := w.store.Peek(key)
	_, inputs, _ := engine{}.Check(key, data) // Reads and the last verify report damage.
	for _, input := range inputs {
		if name, err := inbox.ParseName(input); err == nil && name.Events.Max < floor {
			w.violated("the expired batch %s is folded", input)
		}
	}
}

func (w *world) observeLive(l *ledger, before *catalog.Head) {
	inventory := w.observer.Inventory(ctx, l.unit, l.head, 0)
	w.must(inventory.Err())
	for _, s := range inventory.Segments {
		if key := l.unit.Data(s.Name); !l.live[key] && before != nil && before.Generation == l.head.Generation {
			w.checkFolded(key, before.Floor)
		}
	}
	live := map[string]bool{}
	for _, key := range inventory.Live(l.unit) {
		if _, ok := w.store.Peek(key); !ok {
			w.violated("HEAD names %s, which has been deleted", key)
		}
		live[key] = true
	}
	for key := range l.live {
		if !live[key] {
			l.left[key] = w.changed
		}
	}
	l.live, w.count["most pages"] = live, max(w.count["most pages"], len(inventory.Pages))
}

func (w *world) checkDelete(keys []string) {
	w.observe()
	for _, l := range w.ledgers {
		for _, key := range keys {
			if l.live[key] && !l.broken {
				w.violated("%s is deleted while it is live", key)
			}
			// The delay is a courtesy, which a wrong clock or a pause can cut short.
			if left, ok := l.left[key]; ok && w.hazards.skew == 0 && w.hazards.pause == 0 && !l.doomed && w.Now().Sub(left) < w.gcDelay-5*time.Minute {
				w.violated("%s is deleted %s after it was replaced", key, w.Now().Sub(left))
			}
		}
	}
}

// calm ends the faults, and waits for all that is under way to land.
func (w *world) calm() *process {
	w.hazards = hazards{pause: math.SmallestNonzeroFloat64}
	w.behave(memstore.Faults{})
	w.drain()
	w.Wait(w.faults.LateBy)
	return w.newProcess("survivor", false)
}

// settle leaves the schedules alone with the store, and checks what remains.
func (w *world) settle() {
	p := w.calm()
	for _, l := range w.ledgers {
		if l.doomed {
			w.must(p.config.Tenants.Delete(ctx, l.record))
			l.deleted = true
			continue
		}
		w.setRetention(p, l, 0)
		if l.head.GC.Halt != "" {
			w.count["halts"]++
			w.must(p.jobs().Resume(ctx, l.unit))
		}
	}
	// An orphan that landed late waits for a weekly sweep, and a young one for the next.
	for _, rest := range []time.Duration{time.Hour, 8 * day, 8 * day} {
		w.Wait(rest)
		for range 6 {
			for _, task := range maintain.Tasks() {
				w.must(p.jobs().Invoke(ctx, task, 0))
			}
			w.Wait(time.Hour + time.Minute)
		}
	}
	w.checkNoGarbage(p)
}

func (w *world) checkNoGarbage(p *process) {
	wanted := map[string]bool{}
	for _, l := range w.ledgers {
		for _, signal := range layout.Signals() {
			wanted[l.record.Unit(signal).Catalog(catalog.HeadName)] = true
		}
		if l.deleted {
			continue
		}
		if !w.readSpan(p, l, layout.Always()) {
			w.violated("the last read failed")
		}
		wanted[l.unit.Catalog(catalog.CopyName)] = true
		for key := range l.live {
			wanted[key] = true
		}
		if findings, err := p.jobs().Verify(ctx, l.unit, nil); err != nil || len(findings) > 0 {
			w.violated("verify: %v %v", findings, err)
		}
	}
	all, _, err := objstore.ListAll(ctx, w.store, "", math.MaxInt)
	w.must(err)
	for _, e := range all {
		if !wanted[e.Key] && !strings.HasPrefix(e.Key, layout.ConfigRoot) && !strings.HasPrefix(e.Key, layout.LeaseRoot) {
			w.violated("garbage stays: %s", e.Key)
		}
	}
	w.count["objects left"] = len(all)
}
