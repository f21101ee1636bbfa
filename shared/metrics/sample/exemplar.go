package sample

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/frame"
)

// Exemplar is one observation behind a series, usually with its trace's ID.
type Exemplar struct {
	Labels labels.Labels
	T      int64
	V      float64
}

// Size returns about the memory that e holds.
func (e Exemplar) Size() int { return 48 + int(e.Labels.ByteSize()) }

// AppendExemplar appends e, with its time relative to base.
func AppendExemplar(dst []byte, e Exemplar, base int64) []byte {
	dst = frame.AppendInt(frame.AppendFloat(binary.AppendVarint(dst, e.T-base), e.V), e.Labels.Len())
	e.Labels.Range(func(l labels.Label) { dst = frame.AppendBytes(frame.AppendBytes(dst, l.Name), l.Value) })
	return dst
}

// ReadExemplar reads what AppendExemplar wrote.
func ReadExemplar(c *frame.Cursor, base int64, scratch *labels.ScratchBuilder) Exemplar {
	e := Exemplar{T: base + c.Varint(), V: c.Float()}
	scratch.Reset()
	for range c.Count() {
		scratch.Add(string(c.Bytes()), string(c.Bytes()))
	}
	e.Labels = scratch.Labels()
	return e
}

// Compare orders exemplars by time, and then by all else.
func (e Exemplar) Compare(o Exemplar) int {
	if e.T != o.T {
		return cmp.Compare(e.T, o.T)
	}
	return cmp.Or(cmp.Compare(math.Float64bits(e.V), math.Float64bits(o.V)), labels.Compare(e.Labels, o.Labels))
}

// NormalizeExemplars sorts exemplars and drops repeats.
func NormalizeExemplars(list []Exemplar) []Exemplar {
	slices.SortFunc(list, Exemplar.Compare)
	return slices.CompactFunc(list, func(a, b Exemplar) bool { return a.Compare(b) == 0 })
}
