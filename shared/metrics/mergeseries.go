package metrics

import (
	"cmp"
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
)

// gatherBytes is how much of a series a merge gathers before it writes some out.
const gatherBytes = 4 * segment.PieceBytes

// position is a place in the stored order of a series: its samples by time, and
// then its exemplars.
type position struct {
	t int64
	// exemplar is nil among the samples.
	exemplar *sample.Exemplar
}

func (p position) compare(o position) int {
	switch {
	case p.exemplar == nil && o.exemplar == nil:
		return cmp.Compare(p.t, o.t)
	case p.exemplar == nil:
		return -1
	case o.exemplar == nil:
		return 1
	}
	return p.exemplar.Compare(*o.exemplar)
}

// seriesMerger merges one series at a time, and holds little more than a piece of
// it for each run that has it.
type seriesMerger struct {
	out     *periods
	decoder segment.Decoder
	// samples and exemplars have been read and not written, and have this weight.
	samples   sample.Samples
	exemplars []sample.Exemplar
	weight    int
	conflicts int
}

// merge moves the heads, which stand at one series, past it.
func (m *seriesMerger) merge(ctx context.Context, series labels.Labels, heads []*head) error {
	m.samples.Reset()
	m.exemplars, m.weight = m.exemplars[:0], 0
	for limit, large := gatherBytes, false; len(heads) > 0; {
		next := 0
		if large = large || m.weight >= limit; large {
			for i, h := range heads {
				if h.passed.compare(heads[next].passed) < 0 {
					next = i
				}
			}
		}
		if m.weight >= limit {
			if err := m.writeThrough(series, heads[next].passed); err != nil {
				return err
			}
			// What stays is sorted again each time, so it must not be most of the work.
			limit = m.weight + max(m.weight/2, gatherBytes)
		}
		if more, err := m.take(ctx, heads[next]); err != nil {
			return err
		} else if !more {
			heads = slices.Delete(heads, next, next+1)
		}
	}
	m.normalize()
	return m.out.add(series, m.samples, m.exemplars)
}

// take reads a head's piece, and reports whether its next is of the same series.
func (m *seriesMerger) take(ctx context.Context, h *head) (more bool, err error) {
	id, before, exemplars := h.id, len(m.samples.T), h.Exemplars()
	if err := h.Append(&m.decoder, &m.samples); err != nil {
		return false, err
	}
	piece := m.samples.Slice(before, len(m.samples.T))
	m.exemplars, m.weight = append(m.exemplars, exemplars...), m.weight+segment.Weight(piece, exemplars)
	if err := h.advance(ctx); err != nil || h.ended || h.id != id {
		return false, err
	}
	if len(exemplars) > 0 {
		h.passed = position{exemplar: new(exemplars[len(exemplars)-1])}
	} else if len(piece.T) > 0 {
		h.passed.t = max(h.passed.t, piece.T[len(piece.T)-1])
	}
	return true, ctx.Err()
}

func (m *seriesMerger) normalize() {
	m.conflicts += m.samples.Normalize()
	m.exemplars = sample.NormalizeExemplars(m.exemplars)
}

// writeThrough writes what is at or before a position that every run has passed.
func (m *seriesMerger) writeThrough(series labels.Labels, p position) error {
	m.normalize()
	samples, exemplars := len(m.samples.T), 0
	if p.exemplar == nil {
		samples, _ = slices.BinarySearch(m.samples.T, p.t+1)
	} else {
		exemplars, _ = slices.BinarySearchFunc(m.exemplars, *p.exemplar, sample.Exemplar.Compare)
	}
	err := m.out.add(series, m.samples.Slice(0, samples), m.exemplars[:exemplars])
	m.samples.DropFirst(samples)
	m.exemplars = slices.Delete(m.exemplars, 0, exemplars)
	m.weight = segment.Weight(m.samples, m.exemplars)
	return err
}
