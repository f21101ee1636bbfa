package promstore

import (
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// iterator implements chunkenc.Iterator over normalized samples.
type iterator struct {
	samples sample.Samples
	at      int
	err     error
	// reader is kept from one series to the next, with its memory.
	reader *metrics.Reader
}

func reuse(previous chunkenc.Iterator) *iterator {
	it, ok := previous.(*iterator)
	if !ok {
		it = new(iterator)
	}
	it.at, it.err = -1, nil
	return it
}

// NewSeries returns a series with the given normalized samples.
func NewSeries(series labels.Labels, samples sample.Samples) storage.Series {
	return &storage.SeriesEntry{Lset: series, SampleIteratorFn: func(previous chunkenc.Iterator) chunkenc.Iterator {
		it := reuse(previous)
		it.samples = samples
		return it
	}}
}

func (it *iterator) kind() chunkenc.ValueType {
	switch {
	case it.at >= len(it.samples.T):
		return chunkenc.ValNone
	case it.samples.Histogram(it.at) != nil:
		return chunkenc.ValFloatHistogram
	default:
		return chunkenc.ValFloat
	}
}

func (it *iterator) Next() chunkenc.ValueType {
	it.at++
	return it.kind()
}

func (it *iterator) Seek(t int64) chunkenc.ValueType { //nolint:govet // Not io.Seeker.
	if it.at = max(it.at, 0); it.at < len(it.samples.T) && it.samples.T[it.at] < t {
		skip, _ := slices.BinarySearch(it.samples.T[it.at:], t)
		it.at += skip
	}
	return it.kind()
}

func (it *iterator) At() (int64, float64) { return it.samples.T[it.at], it.samples.V[it.at] }
func (it *iterator) AtT() int64           { return it.samples.T[it.at] }
func (it *iterator) AtST() int64          { return it.samples.Start(it.at).Time() }
func (it *iterator) Err() error           { return it.err }

// AtHistogram is never called, since kind never returns ValHistogram.
func (it *iterator) AtHistogram(*histogram.Histogram) (int64, *histogram.Histogram) {
	return it.AtT(), nil
}

func (it *iterator) AtFloatHistogram(into *histogram.FloatHistogram) (int64, *histogram.FloatHistogram) {
	if into == nil {
		into = new(histogram.FloatHistogram)
	}
	it.samples.H[it.at].CopyTo(into)
	return it.AtT(), into
}
