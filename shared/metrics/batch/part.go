package batch

import (
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// Part is one decoded request. A series may stand in it more than once, and its
// samples are in the order in which they were sent.
type Part struct {
	Index index.Index
	Series
	// Exemplars is by series.
	Exemplars map[int][]sample.Exemplar
	// Metadata is for sample.MetadataSet.Read.
	Metadata []byte
}

// Series is the samples of some series, one series after another.
type Series struct {
	Samples sample.Samples
	// starts holds the first sample of each series, and then the number of samples.
	starts []uint32
	// Extra is the memory of the histograms, and of a part's exemplars.
	Extra int
}

// Range returns where the samples of series i are in s.Samples.
func (s *Series) Range(i int) (from, to int) { return int(s.starts[i]), int(s.starts[i+1]) }

// Size returns the memory that s holds.
func (s *Series) Size() int {
	return 128 + 8*(cap(s.Samples.T)+cap(s.Samples.V)+cap(s.Samples.Starts)+cap(s.Samples.H)) + 4*cap(s.starts) + s.Extra
}

// Extract copies the given series, and numbers them from 0.
func (s *Series) Extract(series []uint32) *Series {
	out := &Series{starts: make([]uint32, len(series)+1)}
	for i, number := range series {
		from, to := s.Range(int(number))
		out.starts[i+1] = out.starts[i] + uint32(to-from)
	}
	n := out.starts[len(series)]
	out.Samples.T, out.Samples.V = make([]int64, 0, n), make([]float64, 0, n)
	for _, number := range series {
		for j, end := s.Range(int(number)); j < end; j++ {
			out.Samples.AppendFrom(&s.Samples, j)
			if h := s.Samples.Histogram(j); h != nil {
				out.Extra += sample.HistogramSize(h)
			}
		}
	}
	return out
}

// Read decodes a part of the batch at key, reusing p's memory.
func (p *Part) Read(key string, data []byte) error {
	c := frame.NewCursor(data)
	if v := c.Byte(); v != version && c.Err() == nil {
		return fault.Newer.Errorf("object %s holds metrics of format version %d and this build reads version %d; upgrade silt", key, v, version)
	}
	p.Index.Read(&c)
	p.Metadata = append(p.Metadata[:0], c.Bytes()...)
	n := c.Count()
	p.Samples.Reset()
	p.Samples.T, p.Samples.V = slices.Grow(p.Samples.T, n), slices.Grow(p.Samples.V, n)
	p.starts, p.Exemplars, p.Extra = slices.Grow(p.starts[:0], p.Index.Len()+1), nil, 0
	p.readRecords(&c)
	if c.Err() != nil || len(p.starts) != p.Index.Len() || len(p.Samples.T) != n {
		return frame.Damaged(key, frame.ErrMalformed)
	}
	p.starts = append(p.starts, uint32(n))
	return nil
}

func (p *Part) readRecords(c *frame.Cursor) {
	var (
		t         int64
		lastStart sample.Start
		scratch   labels.ScratchBuilder
	)
	for len(c.Rest()) > 0 {
		kind := c.Byte()
		if kind&nextSeries != 0 {
			p.starts = append(p.starts, uint32(len(p.Samples.T)))
		}
		if kind&isExemplar != 0 {
			e := sample.ReadExemplar(c, t, &scratch)
			if len(p.starts) == 0 || !layout.Always().Contains(e.T) {
				c.Fail()
			}
			if p.Exemplars == nil {
				p.Exemplars = map[int][]sample.Exemplar{}
			}
			p.Exemplars[len(p.starts)-1] = append(p.Exemplars[len(p.starts)-1], e)
			p.Extra += e.Size()
			continue
		}
		if t += c.Varint(); len(p.starts) == 0 || !layout.Always().Contains(t) {
			c.Fail()
		}
		var start sample.Start
		if kind&hasStart != 0 {
			lastStart += sample.Start(c.Varint())
			start = lastStart
		}
		if kind&isHistogram == 0 {
			p.Samples.Append(t, start, c.Float(), nil)
			continue
		}
		h := sample.ReadHistogram(c)
		p.Samples.Append(t, start, 0, h)
		p.Extra += sample.HistogramSize(h)
	}
}

// Batch is the decoded parts of one inbox object. It is safe for concurrent use.
type Batch struct {
	Key   string
	Parts []Part
	size  int
}

// Decode returns the batch at key, for queries.
func Decode(key string, parts [][]byte) (*Batch, error) {
	b := &Batch{Key: key, Parts: make([]Part, len(parts))}
	for i, data := range parts {
		p := &b.Parts[i]
		if err := p.Read(key, data); err != nil {
			return nil, err
		}
		p.Index.Keep()
		b.size += p.Index.Size() + p.Size() + len(p.Metadata)
	}
	return b, nil
}

// Size implements cache.Value.
func (b *Batch) Size() int { return b.size }
