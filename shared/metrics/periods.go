package metrics

import (
	"maps"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
)

// periods writes sorted series to one run of segments for each period of time.
type periods struct {
	plans   []segment.Plan
	writers []*segment.Writer
}

// newPeriods takes plans whose spans do not overlap, and hold every event.
func (e *Engine) newPeriods(plans []segment.Plan, inputs []string, sink catalog.Sink) *periods {
	p := &periods{plans: plans}
	for i, plan := range plans {
		plan.Inputs, plan.MaxSize = inputs, min(maxSegment, e.memory/4/len(plans))
		p.writers = append(p.writers, segment.NewWriter(plan, func(data []byte, entry catalog.Segment) error {
			return sink(i, data, entry)
		}))
	}
	return p
}

// add writes the next series, as segment.Writer.Add does.
func (p *periods) add(series labels.Labels, s sample.Samples, exemplars []sample.Exemplar) error {
	left := len(s.T) + len(exemplars)
	for i, plan := range p.plans {
		samples := s.Within(plan.Span)
		within := slices.DeleteFunc(slices.Clone(exemplars), func(e sample.Exemplar) bool { return !plan.Span.Contains(e.T) })
		if n := len(samples.T) + len(within); n > 0 {
			left -= n
			if err := p.writers[i].Add(series, samples, within); err != nil {
				return err
			}
		}
	}
	if left > 0 { // Going on would drop them.
		return fault.Corrupt.Errorf("series %s has %d events outside the times that the catalog gives for its segments", series, left)
	}
	return nil
}

// describe writes the next description.
func (p *periods) describe(s sample.Sighting) error {
	for i, plan := range p.plans {
		if plan.Span.Contains(s.Seen) {
			return p.writers[i].Describe(s)
		}
	}
	return fault.Corrupt.Errorf("the metadata of %.80q is outside the times that the catalog gives for its segments", s.Family)
}

func (p *periods) close() error {
	for _, w := range p.writers {
		if err := w.Close(); err != nil {
			return err
		}
	}
	return nil
}

// census counts events by day.
type census struct {
	days map[int64]*segment.Plan
	// current is the plan of the day counted last.
	current *segment.Plan
	day     layout.Span
}

func (c *census) count(t int64) {
	if c.current == nil || !c.day.Contains(t) {
		c.turnTo(t)
	}
	c.current.Span = c.current.Span.With(t)
	c.current.Samples++
}

func (c *census) turnTo(t int64) {
	if c.day = layout.DayOf(t); c.days == nil {
		c.days = map[int64]*segment.Plan{}
	}
	if c.days[c.day.Min] == nil {
		c.days[c.day.Min] = &segment.Plan{Span: layout.Never()}
	}
	c.current = c.days[c.day.Min]
}

// plans returns one for each day of a fold. Beyond limit days, the oldest share one.
func (c *census) plans(limit int, series int64) []segment.Plan {
	var plans []segment.Plan
	days := slices.Sorted(maps.Keys(c.days))
	for i, day := range days {
		plan := *c.days[day]
		if plan.Series, plan.Hasty = series, true; i == 0 || len(days)-i < limit {
			plans = append(plans, plan)
		} else {
			plans[0].Span, plans[0].Samples = plans[0].Span.Union(plan.Span), plans[0].Samples+plan.Samples
		}
	}
	return plans
}
