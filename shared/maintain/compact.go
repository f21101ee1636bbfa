package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// CompactResult is what compaction did.
type CompactResult struct {
	// Merged segments were replaced by Written ones.
	Merged  int `json:"merged"`
	Written int `json:"written"`
	// Deleted counts the objects that had outlived the GC delay.
	Deleted int `json:"deleted"`
	// More is whether merges are still due.
	More bool `json:"-"`
}

// Compact does the merges that are due, or with full all that there are, as far
// as the context's deadline allows. Then it deletes what has outlived the GC
// delay. A merge that fails holds up no other.
func (m *Maintainer) Compact(ctx context.Context, unit layout.Unit, full bool) (result CompactResult, err error) {
	release, err := m.takeTurn(ctx, "compact", unit)
	if err != nil {
		return result, err
	}
	defer release()
	c := &compactor{Maintainer: m, unit: unit, full: full}
	for pace := m.newPace(); ; {
		merge, head, err := c.next(ctx)
		if err != nil {
			return c.result, err
		}
		if c.result.More = merge != nil; merge == nil || !pace.another(ctx, 0) && c.result.Merged > 0 {
			break
		}
		c.run(ctx, head, merge)
	}
	c.result.Deleted, err = m.sweep(ctx, unit)
	return c.result, errors.Join(c.failures, err)
}

// compactor is one call of Compact.
type compactor struct {
	*Maintainer
	unit   layout.Unit
	full   bool
	result CompactResult
	// own holds the segments that were live at the start and those made from them,
	// less the inputs of merges that failed. Taking in new folds as well would keep
	// a full merge going for ever.
	own      map[string]bool
	failures error
}

// next returns the next merge, or nil, and the HEAD that it was planned from.
func (c *compactor) next(ctx context.Context) (merge []run, head *catalog.Head, err error) {
	err = c.Catalog.View(ctx, c.unit, func(h *catalog.Head) error {
		segments, err := c.Catalog.Segments(ctx, c.unit, h, layout.Always())
		if err != nil {
			return err
		}
		if c.own == nil {
			c.own = map[string]bool{}
			for _, s := range segments {
				c.own[s.Name] = true
			}
		}
		segments = slices.DeleteFunc(segments, func(s catalog.Segment) bool { return !c.own[s.Name] })
		if merges := plan(segments, c.Host.Now(), c.full); len(merges) > 0 {
			merge, head = merges[0], h
		}
		return nil
	})
	return merge, head, err
}

func (c *compactor) run(ctx context.Context, head *catalog.Head, merge []run) {
	var runs [][]catalog.Segment
	level := 0
	for _, r := range merge {
		runs, level = append(runs, r.segments), max(level, r.level()+1)
	}
	inputs := slices.Concat(runs...)
	var out output
	err := c.Engines[c.unit.Signal].Merge(ctx, c.unit, runs, out.sink(ctx, c.Maintainer, c.unit, head, level))
	if err == nil {
		_, err = c.Catalog.Commit(ctx, c.unit, head.Epoch, func(tx *catalog.Txn) error {
			if err := tx.RemoveSegments(ctx, inputs); err != nil {
				return err
			}
			tx.AddSegments(out.segments)
			return nil
		})
	}
	if err != nil {
		for _, s := range inputs {
			delete(c.own, s.Name)
		}
		if !errors.Is(err, catalog.ErrOvertaken) && !c.replaced(ctx, head, err) {
			c.failures = errors.Join(c.failures, fmt.Errorf("merge %d segments of %s: %w", len(inputs), c.unit, err))
		}
		return
	}
	for _, s := range out.segments {
		c.own[s.Name] = true
	}
	c.result.Merged, c.result.Written = c.result.Merged+len(inputs), c.result.Written+len(out.segments)
	c.merged.Add(float64(len(inputs)))
}

// replaced reports whether err may be an input that another job has replaced and
// deleted. If it was lost instead, the next compaction meets it again.
func (c *compactor) replaced(ctx context.Context, planned *catalog.Head, err error) bool {
	if !errors.Is(err, objstore.ErrNotFound) {
		return false
	}
	head, err := c.Catalog.Head(ctx, c.unit)
	return err == nil && head.Version != planned.Version
}
