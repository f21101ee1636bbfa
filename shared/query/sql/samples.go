package sql

import (
	"context"
	"math"
	"regexp"
	"strings"
	"sync"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/query/sql/plan"
)

const (
	sampleRows = 8192
	// shortestPeriod is where halving a period that is too large gives up.
	shortestPeriod = 60_000
)

// sampleScan gives the samples of a view as blocks. It selects them a period at a
// time, and halves one that does not fit in the budget.
type sampleScan struct {
	view     *metrics.View
	matchers []*labels.Matcher

	mu sync.Mutex
	// periods is those still to come, the next one last.
	periods   []layout.Span
	selection *metrics.Selection
	release   func()
	reader    *metrics.Reader
	// next is the selection's next series, and left what is left of the one before.
	next int
	left sample.Samples
}

func newSampleScan(view *metrics.View, f events.Filter) *sampleScan {
	s := &sampleScan{view: view, periods: []layout.Span{sampleSpan(&f).Intersect(view.Span())}, release: func() {}}
	for _, c := range f.Children {
		if m := matcherOf(c); m != nil {
			s.matchers = append(s.matchers, m)
		}
	}
	return s
}

// matcherOf returns one that matches at least the series that pass a filter, or nil.
func matcherOf(f events.Filter) *labels.Matcher {
	name := model.MetricNameLabel
	if f.Ref.Keyed {
		name = f.Ref.Key
	}
	var quoted []string
	for _, text := range f.Texts {
		quoted = append(quoted, regexp.QuoteMeta(string(text)))
	}
	how, pattern := labels.MatchRegexp, strings.Join(quoted, "|")
	switch {
	case f.Op == events.Like:
		pattern = strings.Join(quoted, ".*")
	case f.Op != events.Among:
		return nil
	case len(f.Texts) == 1 && !f.Not:
		how, pattern = labels.MatchEqual, string(f.Texts[0])
	}
	if f.Not {
		how = labels.MatchNotRegexp
	}
	m, _ := labels.NewMatcher(how, name, pattern) // If it is too large, DuckDB does the work.
	return m
}

func (s *sampleScan) Close(context.Context) events.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release()
	s.periods, s.selection, s.left = nil, nil, sample.Samples{}
	return events.Stats{}
}

func (s *sampleScan) Next(ctx context.Context) (*events.Block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var (
		times, values, names, labelSets table.Column
		object                          []byte
	)
	for len(times.Ints) < sampleRows && len(labelSets.Data) < chunkBytes {
		if more, err := s.advance(ctx); err != nil {
			return nil, err
		} else if !more {
			break
		}
		series := s.selection.Series[s.next-1].Labels
		object = append(object[:0], '{')
		series.Range(func(l labels.Label) {
			if l.Name != model.MetricNameLabel {
				object = attr.AppendString(attr.AppendKey(object, l.Name), l.Value)
			}
		})
		labelSets.Add(append(object, '}'))
		code, n := names.Add([]byte(series.Get(model.MetricNameLabel))), min(len(s.left.T), sampleRows-len(times.Ints))
		for i, t := range s.left.T[:n] {
			bits := math.Float64bits(s.left.V[i])
			if len(s.left.H) > 0 && s.left.H[i] != nil {
				bits = value.StaleNaN // Which stands for NULL.
			} else if bits == value.StaleNaN {
				continue
			}
			times.Ints, values.Ints, names.Codes = append(times.Ints, t), append(values.Ints, int64(bits)), append(names.Codes, code)
		}
		s.left = s.left.Within(layout.Span{Min: s.left.T[n-1] + 1, Max: layout.MaxTime})
	}
	if len(times.Ints) == 0 && s.selection == nil {
		return nil, nil
	}
	labelSets.Codes = names.Codes
	return events.NewBlock(table.Rows{Len: len(times.Ints), Columns: []*table.Column{
		plan.SampleTime: &times, plan.SampleName: &names, plan.SampleLabels: &labelSets, plan.SampleValue: &values,
	}}), nil
}

// advance makes sure that some samples are left, if there are any.
func (s *sampleScan) advance(ctx context.Context) (more bool, err error) {
	for len(s.left.T) == 0 {
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case s.selection != nil && s.next < len(s.selection.Series):
			s.left, err = s.reader.Read(s.selection, s.next)
			s.next++
		case len(s.periods) > 0:
			err = s.selectNext(ctx)
		default:
			s.selection = nil
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

func (s *sampleScan) selectNext(ctx context.Context) (err error) {
	period := s.periods[len(s.periods)-1]
	s.periods = s.periods[:len(s.periods)-1]
	s.release()
	ctx, s.release = budget.Part(ctx)
	s.reader, s.next = new(metrics.Reader), 0
	s.reader.Charge(budget.From(ctx))
	s.selection, err = s.view.Select(ctx, period, s.matchers)
	// Half the budget stays free, for decoding and for the statement's other tables.
	account := budget.From(ctx)
	if large := fault.KindOf(err) == fault.Refused || account.Held() > account.Limits().Memory/2; large && period.Max-period.Min > shortestPeriod {
		middle := period.Min + (period.Max-period.Min)/2
		s.periods = append(s.periods, layout.Span{Min: middle + 1, Max: period.Max}, layout.Span{Min: period.Min, Max: middle})
		s.selection, err = nil, nil
	}
	return err
}
