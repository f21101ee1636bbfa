package metrics

import (
	"slices"
	"sync"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
)

const (
	// A series' samples are kept in a chain of cells, of two cache lines each.
	cellSamples = 7
	slabCells   = 1 << 10
	// seriesBytes is the memory of a series, apart from its labels and samples.
	seriesBytes = 128
)

// memtable gathers the samples of many batches by series.
type memtable struct {
	// spare holds the slabs of earlier folds.
	spare   *sync.Pool
	ids     index.Table
	series  []memSeries
	slabs   []*[slabCells]cell
	cells   uint32
	census  census
	scratch labels.ScratchBuilder
	// size is about the memory in use.
	size int
}

type cell struct {
	points [cellSamples]struct {
		t int64
		v float64
	}
	previous uint32
	_        [12]byte
}

type memSeries struct {
	labels labels.Labels
	// last is the cell that holds the latest of count samples.
	last, count uint32
	rare        *rareFields
}

// rareFields is what most series do without.
type rareFields struct {
	// starts holds the start of each sample at which it changed.
	starts     []at[sample.Start]
	histograms []at[*histogram.FloatHistogram]
	exemplars  []sample.Exemplar
}

type at[T any] struct {
	position int
	value    T
}

func (s *memSeries) exemplars() []sample.Exemplar {
	if s.rare == nil {
		return nil
	}
	return s.rare.exemplars
}

func (m *memtable) cell(i uint32) *cell { return &m.slabs[i/slabCells][i%slabCells] }

func (m *memtable) add(p *batch.Part) {
	plain := len(p.Samples.Starts)+len(p.Samples.H)+len(p.Exemplars) == 0
	for i := range p.Index.Len() {
		n, isNew := m.ids.Number(p.Index.ID(i))
		if isNew {
			m.series = append(m.series, memSeries{labels: p.Index.Build(i, &m.scratch)})
			m.size += seriesBytes + int(m.series[n].labels.ByteSize())
		}
		s := &m.series[n]
		from, to := p.Range(i)
		if !plain || s.rare != nil {
			m.addRare(s, p.Samples.Slice(from, to), p.Exemplars[i])
		}
		for j := from; j < to; j++ {
			if s.count%cellSamples == 0 {
				m.extend(s)
			}
			point := &m.cell(s.last).points[s.count%cellSamples]
			point.t, point.v = p.Samples.T[j], p.Samples.V[j]
			s.count++
			m.census.count(point.t)
		}
	}
	m.size += p.Extra
}

func (m *memtable) extend(s *memSeries) {
	if m.cells%slabCells == 0 {
		slab, ok := m.spare.Get().(*[slabCells]cell)
		if !ok {
			slab = new([slabCells]cell)
		}
		m.slabs = append(m.slabs, slab)
		m.size += slabCells * 128
	}
	m.cell(m.cells).previous, s.last = s.last, m.cells
	m.cells++
}

func (m *memtable) release() {
	for _, slab := range m.slabs {
		m.spare.Put(slab)
	}
}

func (m *memtable) addRare(s *memSeries, samples sample.Samples, exemplars []sample.Exemplar) {
	if s.rare == nil {
		s.rare = new(rareFields)
		m.size += seriesBytes
	}
	r := s.rare
	for j := range samples.T {
		var current sample.Start
		if n := len(r.starts); n > 0 {
			current = r.starts[n-1].value
		}
		if start := samples.Start(j); start != current {
			r.starts = append(r.starts, at[sample.Start]{int(s.count) + j, start})
			m.size += 24
		}
		if h := samples.Histogram(j); h != nil {
			r.histograms = append(r.histograms, at[*histogram.FloatHistogram]{int(s.count) + j, h})
		}
	}
	for _, e := range exemplars {
		r.exemplars = append(r.exemplars, e)
		m.census.count(e.T)
	}
}

// read sets dst to a series' samples, in the order of their arrival.
func (m *memtable) read(s *memSeries, dst *sample.Samples) {
	r := s.rare
	dst.Reset()
	dst.Extend(int(s.count), r != nil && len(r.starts) > 0, r != nil && len(r.histograms) > 0)
	for next, end := s.last, int(s.count); end > 0; {
		c, start := m.cell(next), (end-1)/cellSamples*cellSamples
		for i, point := range c.points[:end-start] {
			dst.T[start+i], dst.V[start+i] = point.t, point.v
		}
		next, end = c.previous, start
	}
	if r == nil {
		return
	}
	end := len(dst.T)
	for _, change := range slices.Backward(r.starts) {
		for ; end > change.position; end-- {
			dst.Starts[end-1] = int64(change.value)
		}
	}
	for _, h := range r.histograms {
		dst.H[h.position] = h.value
	}
}

// sorted returns the series in segment order.
func (m *memtable) sorted() []*memSeries {
	order := make([]*memSeries, len(m.series))
	for i := range m.series {
		order[i] = &m.series[i]
	}
	slices.SortFunc(order, func(a, b *memSeries) int { return segment.Compare(a.labels, b.labels) })
	return order
}
