// Package promstore presents a view of metrics to Prometheus's engine as its
// storage.
package promstore

import (
	"context"
	"errors"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// pointBytes is the memory of a float in the engine's results.
const pointBytes = 16

// ErrDeltas ends an evaluation in which a function that expects cumulative samples
// has met deltas.
var ErrDeltas = errors.New("a function of cumulative samples was given deltas")

// ExpectsCumulative reports whether a function is wrong over deltas.
func ExpectsCumulative(function string) bool {
	return function == "rate" || function == "increase" || function == "irate"
}

// Queryable is the storage of one run of one query.
type Queryable struct {
	View *metrics.View
	// Err is the first failure of storage. The engine reports it too, but as text.
	Err error
}

// Querier implements storage.Queryable.
func (q *Queryable) Querier(_, _ int64) (storage.Querier, error) { return querier{q}, nil }

func (q *Queryable) fail(err error) error {
	if q.Err == nil {
		q.Err = err
	}
	return err
}

type querier struct{ *Queryable }

var errNoLabels = errors.New("the engine does not list labels")

func (querier) LabelValues(context.Context, string, *storage.LabelHints, ...*labels.Matcher) ([]string, annotations.Annotations, error) {
	return nil, nil, errNoLabels
}

func (querier) LabelNames(context.Context, *storage.LabelHints, ...*labels.Matcher) ([]string, annotations.Annotations, error) {
	return nil, nil, errNoLabels
}

func (querier) Close() error { return nil }

// Select does its work when the set is first read. The engine also selects for
// the results that the tuned path hands it, and never reads those sets.
func (q querier) Select(ctx context.Context, _ bool, hints *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	return &seriesSet{Queryable: q.Queryable, account: budget.From(ctx), hints: *hints, load: func() (*metrics.Selection, error) {
		return q.View.Select(ctx, layout.Span{Min: hints.Start, Max: hints.End}, matchers)
	}}
}

type seriesSet struct {
	*Queryable
	account   *budget.Account
	hints     storage.SelectHints
	load      func() (*metrics.Selection, error)
	selection *metrics.Selection
	next      int
	err       error
}

func (s *seriesSet) Next() bool {
	if s.next == 0 {
		s.selection, s.err = s.load()
	}
	s.next++
	return s.fail(s.err) == nil && s.next <= len(s.selection.Series)
}

func (s *seriesSet) At() storage.Series              { return series{s, s.next - 1} }
func (s *seriesSet) Err() error                      { return s.err }
func (*seriesSet) Warnings() annotations.Annotations { return nil }

type series struct {
	set *seriesSet
	i   int
}

func (s series) Labels() labels.Labels { return s.set.selection.Series[s.i].Labels }

func (s series) Iterator(previous chunkenc.Iterator) chunkenc.Iterator {
	it := reuse(previous)
	if it.reader == nil {
		it.reader = new(metrics.Reader)
		it.reader.Charge(s.set.account)
	}
	if it.samples, it.err = it.reader.Read(s.set.selection, s.i); it.err == nil {
		it.err = s.set.account.Hold(s.set.resultBytes(&it.samples))
	}
	if it.err == nil && ExpectsCumulative(s.set.hints.Func) && it.samples.HasDeltas() {
		it.err = ErrDeltas
	}
	if s.set.fail(it.err) != nil {
		it.samples = sample.Samples{}
	}
	return it
}

// resultBytes estimates what the engine will keep of a series. Its own limit on
// samples knows nothing of other queries.
func (s *seriesSet) resultBytes(samples *sample.Samples) int {
	n := len(samples.T)
	if n == 0 {
		return 0
	}
	size, points := pointBytes, int64(1)
	if h := samples.Histogram(n - 1); h != nil {
		size += sample.HistogramSize(h)
	}
	if s.hints.Step > 0 {
		points += (samples.T[n-1] - samples.T[0]) / s.hints.Step
	} else if s.hints.Range > 0 && s.hints.Func == "" {
		points = int64(n)
	}
	return int(min(points*int64(size), 1<<40))
}
