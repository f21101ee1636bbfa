package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/maintain/backup"
	"github.com/siltdb/silt/shared/maintain/repair"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/snapshot"
)

type keyedWrite struct {
	key  string
	rows rows
	sent time.Time
}

// newRows makes a few rows. Some are up to late old.
func (w *world) newRows(l *ledger, late time.Duration) (r rows) {
	for range 1 + w.IntN(3) {
		at := w.Now()
		if w.IntN(3) == 0 {
			at = at.Add(-time.Duration(w.Int64N(int64(late))))
		}
		r, l.times = append(r, row{int64(len(l.times)), at.UnixMilli()}), append(l.times, at.UnixMilli())
	}
	return r
}

func (l *ledger) promise(id int64) {
	if !l.isDue[id] {
		l.isDue[id], l.due = true, append(l.due, id)
	}
}

// send does what ingest does, and returns the rows that were acknowledged.
func (w *world) send(p *process, l *ledger, key string, body rows) (accepted rows) {
	record, err := p.config.Tenants.Get(ctx, l.record.Name)
	if !w.tolerate("lookups", err) {
		return nil
	}
	now := p.machine.Now().UnixMilli()
	terms, writer := inbox.Terms{Arrival: now, Oldest: record.Oldest(signal, now)}, inbox.NewWriter(p.config.Store, p.machine, func() {})
	encode := func(terms inbox.Terms) (inbox.Part, error) {
		accepted = slices.DeleteFunc(slices.Clone(body), func(r row) bool { return r.time < terms.Oldest })
		return inbox.Part{Data: accepted.encode(), Events: accepted.span()}, nil
	}
	if part, _ := encode(terms); key != "" {
		_, err = writer.WriteKeyed(ctx, l.unit, inbox.Keyed{Key: key, Digest: body.encode(), Terms: terms, Encode: encode})
	} else if len(accepted) > 0 {
		_, err = writer.Write(ctx, l.unit, part)
	}
	if !w.tolerate("writes", err) {
		return nil
	}
	for _, r := range accepted {
		l.promise(r.id)
	}
	return accepted
}

func (w *world) writeRows(p *process, l *ledger, body rows) {
	key, floor := "", l.head.Floor
	if w.IntN(3) == 0 {
		key = fmt.Sprint(body[0].id)
		l.keyed = append(l.keyed, &keyedWrite{key, body, w.Now()})
	}
	if accepted := w.send(p, l, key, body); len(accepted) > 0 && accepted.span().Min < floor && !l.doomed {
		w.violated("a row was acknowledged below the floor that queries already had")
	}
}

func (w *world) write(p *process, l *ledger) { w.writeRows(p, l, w.newRows(l, 40*day)) }

// resend repeats a keyed write, whether or not it was acknowledged.
func (w *world) resend(p *process, l *ledger) {
	if l.keyed = slices.DeleteFunc(l.keyed, func(k *keyedWrite) bool { return w.Now().Sub(k.sent) > 12*time.Hour }); len(l.keyed) > 0 {
		k := l.keyed[w.IntN(len(l.keyed))]
		w.send(p, l, k.key, k.rows)
	}
}

func (w *world) read(p *process, l *ledger) {
	back := []time.Duration{time.Hour, time.Hour, day, 100 * day}[w.IntN(4)]
	w.readSpan(p, l, layout.Span{Min: w.Now().Add(-back).UnixMilli(), Max: layout.MaxTime})
}

// scan returns how often each row is in a snapshot, and the span that the snapshot has.
func scan(p *process, unit layout.Unit, span layout.Span) (counts map[int64]int, _ layout.Span, err error) {
	err = p.reader.Read(ctx, snapshot.Request[rows]{Unit: unit, Span: span}, func(snap *snapshot.Snapshot[rows]) error {
		found := make([]rows, len(snap.Segments))
		err := p.machine.Each(len(found), 4, func(_, i int) (err error) {
			found[i], err = engine{p.config.Store}.read(ctx, unit, snap.Segments[i])
			return err
		})
		counts, span = map[int64]int{}, snap.Span
		for _, r := range slices.Concat(append(found, snap.Batches...)...) {
			if span.Contains(r.time) {
				counts[r.id]++
			}
		}
		return err
	})
	return counts, span, err
}

func (w *world) readSpan(p *process, l *ledger, span layout.Span) (ok bool) {
	due, deleted := l.due, l.deleted
	counts, span, err := scan(p, l.unit, span)
	if err == nil && deleted {
		w.violated("a deleted tenant was read")
	}
	if !w.tolerate("reads", err) {
		return false
	}
	w.checkOnce(l, due, counts, span)
	// What one read has seen, no later read may lose.
	for id := range int64(len(l.times)) {
		if counts[id] > 0 {
			l.promise(id)
		}
	}
	return true
}

func (w *world) checkOnce(l *ledger, due []int64, counts map[int64]int, span layout.Span) {
	for _, id := range due {
		if counts[id] == 0 && span.Contains(l.times[id]) {
			w.violated("row %d is lost", id)
		}
	}
	for id := range int64(len(l.times)) {
		if counts[id] > 1 {
			w.violated("row %d is read %d times", id, counts[id])
		}
	}
}

// The jobs that an operator asks for take no lease and have no deadline, so they race.
func (w *world) fold(p *process, l *ledger) {
	_, err := p.jobs().Fold(ctx, l.unit)
	w.tolerate("folds", err)
}

func (w *world) compact(p *process, l *ledger) {
	record, err := p.config.Tenants.Get(ctx, l.record.Name)
	if err == nil {
		_, err = p.jobs().Tend(ctx, record, signal, w.IntN(3) == 0)
	}
	w.tolerate("compactions", err)
}

// tick runs a task as a Lambda function or as a server does.
func (w *world) tick(p *process, _ *ledger) {
	task := []string{maintain.JobFold, maintain.JobCompact}[w.IntN(2)]
	if w.IntN(30) == 0 {
		task = maintain.JobScrub
	}
	var err error
	switch {
	case w.IntN(2) == 0 || task == maintain.JobScrub:
		err = p.jobs().Invoke(ctx, task, w.IntN(2))
	case task == maintain.JobFold:
		err = p.server.Run(ctx, task, p.server.FoldWhileBusy)
	default:
		err = p.server.Run(ctx, task, p.server.CompactAll)
	}
	w.tolerate("ticks", err)
}

// alone makes an operation do nothing while another of its kind runs.
func (w *world) alone(kind string, operation func(*process, *ledger)) func(*process, *ledger) {
	return func(p *process, l *ledger) {
		if !w.busy[kind] {
			w.busy[kind] = true
			operation(p, l)
			w.busy[kind] = false
		}
	}
}

// changeRetention then has the floor taken up at once, and writes below it.
func (w *world) changeRetention(p *process, l *ledger) {
	w.setRetention(p, l, []time.Duration{0, 6 * time.Hour, 10 * day, 20 * day, 35 * day}[w.IntN(5)])
	for range 3 {
		w.start(w.write)
		w.start(w.compact)
		w.Wait(5 * time.Second)
	}
}

func (w *world) setRetention(p *process, l *ledger, keep time.Duration) (ok bool) {
	if l.entitled(w.clock.Now()); keep > 0 && (l.keep == 0 || keep < l.keep) {
		l.keep = keep
	}
	record, err := p.config.Tenants.Fresh(ctx, l.record.Name)
	var change maintain.RetentionChange
	if err == nil {
		change, err = p.jobs().PlanRetention(ctx, record, signal, keep)
	}
	if err == nil {
		err = p.jobs().SetRetention(ctx, record, change)
	}
	if ok = w.tolerate("retention changes", err); ok {
		l.entitled(w.clock.Now())
		l.keep = keep
	}
	return ok
}

// stamp makes a commit that checks nothing, as an erasure does. It must apply once.
func (w *world) stamp(p *process, l *ledger) {
	mine, first := uint64(w.Now().UnixNano()), uint64(0)
	_, err := p.config.Catalog.Commit(ctx, l.unit, l.head.Epoch, func(tx *catalog.Txn) error {
		if first == 0 {
			first = tx.Head.Version
		}
		if tx.Head.Erasure == mine && tx.Head.Version < first+10 {
			w.violated("a commit was applied twice")
		}
		tx.Head.Erasure = mine
		return nil
	})
	w.tolerate("stamps", err)
}

func (w *world) deleteTenant(p *process, _ *ledger) {
	l := w.ledgers[len(w.ledgers)-1]
	l.doomed = true
	if w.tolerate("deletions", p.config.Tenants.Delete(ctx, l.record)) {
		l.deleted = true
	}
}

// backUp takes a backup amid everything else, restores it, and reads the result.
func (w *world) backUp(target *memstore.Store) func(*process, *ledger) {
	return func(p *process, _ *ledger) {
		l := w.ledgers[0]
		due := l.due
		if _, err := backup.Take(ctx, p.jobs(), target); !w.tolerate("backups", err) {
			return
		}
		restored, elsewhere := memstore.New(w.clock), &process{world: w, machine: w.clock}
		elsewhere.connect(target, nil)
		_, err := backup.Restore(ctx, elsewhere.jobs(), restored)
		w.must(err)
		elsewhere.connect(restored, nil)
		counts, span, err := scan(elsewhere, l.unit, layout.Always())
		w.must(err)
		w.checkOnce(l, due, counts, span)
	}
}

// loseHead kills every process, deletes objects of the catalog, and repairs the store.
func (w *world) loseHead(names ...string) (losses []string) {
	for _, p := range w.processes {
		if p != nil {
			p.dead = true
		}
	}
	hazards, l := w.hazards, w.ledgers[0]
	p := w.calm()
	p.connect(p, nil)
	l.broken = true
	for _, name := range names {
		w.must(w.store.Delete(ctx, []string{l.unit.Catalog(name)}))
	}
	if _, _, err := scan(p, l.unit, layout.Always()); err == nil || errors.Is(err, errDead) {
		w.violated("a unit without HEAD was read")
	}
	plan, err := (&repair.Repairer{Maintainer: p.jobs()}).Plan(ctx, l.record.Name)
	if w.must(err); err == nil {
		w.must(plan.Apply(ctx))
		losses = plan.Losses
	}
	if l.broken = false; l.head.GC.Halt == "" {
		w.violated("garbage collection goes on after a repair")
	}
	w.must(p.jobs().Resume(ctx, l.unit))
	// What only the lost HEAD named was never replaced, and waits for no query.
	clear(l.left)
	w.count["repairs"]++
	w.hazards = hazards
	w.behave(w.faults)
	return losses
}
