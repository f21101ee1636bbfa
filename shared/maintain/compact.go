package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

// shunFor is how long scheduled merges go around a segment that one could not read.
const shunFor = 6 * time.Hour

// CompactResult is what compaction did.
type CompactResult struct {
	// Merged segments were replaced by Written ones.
	Merged  int `json:"merged"`
	Written int `json:"written"`
	// Expired counts the segments that retention dropped.
	Expired int `json:"expired"`
	// Deleted counts the objects that garbage collection removed.
	Deleted int `json:"deleted"`
	// Halted is why garbage collection waits for an operator, if it does.
	Halted string `json:"halted,omitempty"`
	// More is whether merges are still due.
	More bool `json:"-"`
}

// Compact does the merges that are due, or with full all that there are, as far
// as the context's deadline allows. Then it collects garbage. A merge that fails
// holds up no other.
func (m *Maintainer) Compact(ctx context.Context, unit layout.Unit, full bool) (result CompactResult, err error) {
	release, err := m.takeTurn(ctx, JobCompact, unit)
	if err != nil {
		return result, err
	}
	defer release()
	c := &compactor{Maintainer: m, unit: unit, full: full, asked: true, effort: min(host.Left(ctx), LongestJob) / 2, shunned: map[string]time.Time{}}
	failures := c.compact(ctx, host.Left(ctx))
	c.result.Deleted, c.result.Halted, err = m.Collect(ctx, unit)
	return c.result, cmp.Or(failures, err)
}

// compactor is one round of merges on a unit.
type compactor struct {
	*Maintainer
	unit layout.Unit
	full bool
	// asked is set if an operator is waiting for the result.
	asked bool
	// recent limits it to the days that HEAD itself has entries for. Those are the
	// ones being written, and finding them costs the same however long the history.
	recent bool
	// effort bounds one merge.
	effort time.Duration
	// shunned maps the names of segments that could not be read to when that was.
	shunned map[string]time.Time

	result CompactResult
	// own holds the segments that were live at the start and those made from them,
	// less the inputs of merges that failed. Taking in new folds as well would keep
	// a full merge going for ever.
	own map[string]bool
}

// compact starts no merge once it has run for slice.
func (c *compactor) compact(ctx context.Context, slice time.Duration) (failures error) {
	maps.DeleteFunc(c.shunned, func(_ string, when time.Time) bool { return c.since(when) > shunFor })
	for began, pace, tried := c.Host.Now(), c.newPace(), false; ; {
		merges, head, err := c.plan(ctx)
		if err != nil {
			return errors.Join(failures, err)
		}
		if len(merges) == 0 {
			return errors.Join(failures, c.pack(ctx, head))
		}
		for _, merge := range merges {
			var effort time.Duration
			for _, r := range merge {
				effort += r.effort()
			}
			if tried && (!pace.another(ctx, 0) || host.Left(ctx) < effort || c.since(began) >= slice) {
				c.result.More = true
				return failures
			}
			tried, failures = true, errors.Join(failures, c.run(ctx, head, merge))
		}
	}
}

// plan returns the merges that are due, and the HEAD that they were planned from.
func (c *compactor) plan(ctx context.Context) (merges [][]run, head *catalog.Head, err error) {
	err = c.Catalog.View(ctx, c.unit, func(h *catalog.Head) (err error) {
		head = h
		merges, err = c.planAt(ctx, h)
		return err
	})
	return merges, head, err
}

func (c *compactor) planAt(ctx context.Context, head *catalog.Head) ([][]run, error) {
	days := []layout.Span{layout.Always()}
	if c.recent {
		days = nil
		for _, s := range head.Segments.Items {
			days = append(days, layout.DayOf(s.Events.Min).Union(layout.DayOf(s.Events.Max)))
		}
	}
	segments, err := c.Catalog.SegmentsWhere(ctx, c.unit, head, func(s layout.Span) bool { return slices.ContainsFunc(days, s.Overlaps) })
	if err != nil {
		return nil, err
	}
	if c.own == nil {
		c.own = map[string]bool{}
		for _, s := range segments {
			c.own[s.Name] = true
		}
	}
	var usable []catalog.Segment
	for _, r := range runsOf(segments) {
		// A merge takes whole runs. Of one that spans days, only a part may have been found.
		whole := !c.recent || layout.DayOf(r.events.Min).Contains(r.events.Max) && r.segments[0].Part == 0 && len(r.segments) == r.segments[len(r.segments)-1].Part+1
		if whole && !slices.ContainsFunc(r.segments, func(s catalog.Segment) bool { return !c.own[s.Name] || !c.shunned[s.Name].IsZero() }) {
			usable = append(usable, r.segments...)
		}
	}
	return planner{now: c.Host.Now(), floor: head.Floor, full: c.full, eager: c.asked, effort: c.effort}.plan(usable), nil
}

func (c *compactor) run(ctx context.Context, head *catalog.Head, merge []run) error {
	var (
		runs    [][]catalog.Segment
		level   int
		arrived int64
		out     output
	)
	for _, r := range merge {
		runs, level, arrived = append(runs, r.segments), max(level, r.level()+1), max(arrived, r.arrived)
	}
	inputs := slices.Concat(runs...)
	err := c.safely(func() error {
		return c.Engines[c.unit.Signal].Merge(ctx, c.unit, runs, out.sink(ctx, c.Maintainer, c.unit, head, level))
	})
	if err == nil {
		for i := range out.segments {
			out.segments[i].Arrived = arrived
		}
		_, err = c.Catalog.Commit(ctx, c.unit, head.Epoch, func(tx *catalog.Txn) error {
			if err := tx.RemoveSegments(ctx, inputs); err != nil {
				return err
			}
			tx.AddSegments(out.segments)
			return nil
		})
	} else {
		// Nothing can name these, since no commit was tried.
		_ = objstore.DeleteAll(ctx, c.Store, out.keys(c.unit)) // Else they are orphans.
	}
	if err != nil {
		return c.failed(ctx, inputs, err)
	}
	for _, s := range out.segments {
		c.own[s.Name] = true
	}
	c.result.Merged, c.result.Written = c.result.Merged+len(inputs), c.result.Written+len(out.segments)
	c.merged.Add(float64(len(inputs)))
	return nil
}

// failed takes what caused a merge to fail out of the plans: the input that the
// error names, or else all of them.
func (c *compactor) failed(ctx context.Context, inputs []catalog.Segment, err error) error {
	overtaken := errors.Is(err, catalog.ErrOvertaken) || errors.Is(err, objstore.ErrNotFound) && c.replaced(ctx, inputs)
	culprit := slices.IndexFunc(inputs, func(s catalog.Segment) bool { return strings.Contains(err.Error(), c.unit.Data(s.Name)) })
	if culprit >= 0 && !overtaken && !passing(ctx, err) {
		c.shunned[inputs[culprit].Name] = c.Host.Now()
	} else {
		for _, s := range inputs {
			delete(c.own, s.Name)
		}
	}
	if overtaken {
		return nil
	}
	return fmt.Errorf("merge %d segments: %w", len(inputs), err)
}

// replaced reports whether another job has taken any of the inputs.
func (c *compactor) replaced(ctx context.Context, inputs []catalog.Segment) (replaced bool) {
	err := c.Catalog.View(ctx, c.unit, func(head *catalog.Head) error {
		live, err := c.Catalog.Segments(ctx, c.unit, head, layout.Always())
		replaced = slices.ContainsFunc(inputs, func(s catalog.Segment) bool { return !slices.Contains(live, s) })
		return err
	})
	return replaced || err != nil
}

// pack merges the catalog's own small pages.
func (c *compactor) pack(ctx context.Context, head *catalog.Head) (err error) {
	if c.full && head.Shelvable() {
		head, err = c.Catalog.Commit(ctx, c.unit, head.Epoch, (*catalog.Txn).Shelve)
	}
	for pace := c.newPace(); err == nil && head.Loose() && pace.another(ctx, 0); {
		head, err = c.Catalog.Commit(ctx, c.unit, head.Epoch, func(tx *catalog.Txn) error { return tx.Pack(ctx) })
	}
	return unlessOvertaken(err)
}

func unlessOvertaken(err error) error {
	if errors.Is(err, catalog.ErrOvertaken) {
		return nil
	}
	return err
}

// Tend does for a tenant's signal, now, all that a pass of CompactAll does. With full it
// folds first, since the final shape has nothing left in the inbox.
func (m *Maintainer) Tend(ctx context.Context, t *tenant.Record, signal layout.Signal, full bool) (CompactResult, error) {
	if full {
		if folded, err := m.Fold(ctx, t.Unit(signal)); err != nil || folded.More {
			return CompactResult{More: true}, err
		}
	}
	expired, retainErr := m.Retain(ctx, t, signal)
	result, err := m.Compact(ctx, t.Unit(signal), full)
	result.Expired = expired
	return result, cmp.Or(err, retainErr)
}
