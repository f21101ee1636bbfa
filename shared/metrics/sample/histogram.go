package sample

import (
	"encoding/binary"
	"math"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/siltdb/silt/shared/frame"
)

// MaxBuckets is the most buckets of one native histogram. Senders keep to 160 or
// so by default.
const MaxBuckets = 1 << 16

// HistogramSize returns about the memory that h holds.
func HistogramSize(h *histogram.FloatHistogram) int {
	return 192 + 8*(len(h.PositiveBuckets)+len(h.NegativeBuckets)+len(h.PositiveSpans)+len(h.NegativeSpans)+len(h.CustomValues))
}

// AppendShape appends all of a valid histogram but its counts and sum.
func AppendShape(dst []byte, h *histogram.FloatHistogram) []byte {
	dst = binary.AppendVarint(append(dst, byte(h.CounterResetHint)), int64(h.Schema))
	dst = frame.AppendFloat(dst, h.ZeroThreshold)
	for _, spans := range [...][]histogram.Span{h.PositiveSpans, h.NegativeSpans} {
		dst = frame.AppendInt(dst, len(spans))
		for _, s := range spans {
			dst = frame.AppendInt(binary.AppendVarint(dst, int64(s.Offset)), int(s.Length))
		}
	}
	return appendFloats(frame.AppendInt(dst, len(h.CustomValues)), h.CustomValues)
}

// Shape is a histogram without its counts and sum.
type Shape struct {
	empty histogram.FloatHistogram
	// Positive and Negative count the buckets.
	Positive, Negative int
}

// ReadShape reads what AppendShape wrote.
func ReadShape(c *frame.Cursor) Shape {
	var s Shape
	s.empty.CounterResetHint = histogram.CounterResetHint(c.Below(int(histogram.GaugeType) + 1))
	s.empty.Schema, s.empty.ZeroThreshold = int32(c.Varint()), c.Float()
	s.empty.PositiveSpans, s.Positive = readSpans(c)
	s.empty.NegativeSpans, s.Negative = readSpans(c)
	if n := c.Below(len(c.Rest())/8 + 1); n > 0 {
		s.empty.CustomValues = make([]float64, n)
		readFloats(c, s.empty.CustomValues)
	}
	return s
}

func readSpans(c *frame.Cursor) (spans []histogram.Span, buckets int) {
	for range c.Count() {
		s := histogram.Span{Offset: int32(c.Varint()), Length: uint32(c.Below(MaxBuckets - buckets + 1))}
		spans, buckets = append(spans, s), buckets+int(s.Length)
	}
	return spans, buckets
}

// New returns a histogram of this shape with zero counts. It shares its spans and
// bounds with the others of the shape.
func (s *Shape) New() *histogram.FloatHistogram {
	h := s.empty
	buckets := make([]float64, s.Positive+s.Negative)
	if s.Positive > 0 {
		h.PositiveBuckets = buckets[:s.Positive:s.Positive]
	}
	if s.Negative > 0 {
		h.NegativeBuckets = buckets[s.Positive:]
	}
	return &h
}

// AppendHistogram appends a whole valid histogram.
func AppendHistogram(dst []byte, h *histogram.FloatHistogram) []byte {
	dst = appendFloats(AppendShape(dst, h), []float64{h.Count, h.Sum, h.ZeroCount})
	return appendFloats(appendFloats(dst, h.PositiveBuckets), h.NegativeBuckets)
}

// ReadHistogram reads what AppendHistogram wrote.
func ReadHistogram(c *frame.Cursor) *histogram.FloatHistogram {
	shape := ReadShape(c)
	h := shape.New()
	h.Count, h.Sum, h.ZeroCount = c.Float(), c.Float(), c.Float()
	readFloats(c, h.PositiveBuckets)
	readFloats(c, h.NegativeBuckets)
	return h
}

func appendFloats(dst []byte, values []float64) []byte {
	for _, v := range values {
		dst = frame.AppendFloat(dst, v)
	}
	return dst
}

func readFloats(c *frame.Cursor, dst []float64) {
	for i := range dst {
		dst[i] = c.Float()
	}
}

// SettleHints gives the histograms of normalized samples the hints that PromQL
// should see, by replacing them with copies. A sender's "no reset" speaks of the
// sample that it sent before, which need not be the one stored before, so hints are
// worked out again, with the results that Prometheus's own storage gives.
func (s *Samples) SettleHints() {
	for i, h := range s.H {
		if h != nil {
			if hint := s.resetHint(i); hint != h.CounterResetHint {
				s.H[i] = new(*h)
				s.H[i].CounterResetHint = hint
			}
		}
	}
}

func (s *Samples) resetHint(i int) histogram.CounterResetHint {
	h := *s.H[i]
	if h.CounterResetHint == histogram.GaugeType || s.Start(i).Delta() {
		return histogram.GaugeType
	}
	if i == 0 || h.CounterResetHint == histogram.CounterReset {
		return histogram.UnknownCounterReset
	}
	previous := s.H[i-1]
	h.CounterResetHint = histogram.UnknownCounterReset
	if previous == nil || previous.CounterResetHint == histogram.GaugeType || previous.Schema != h.Schema ||
		math.Float64bits(previous.ZeroThreshold) != math.Float64bits(h.ZeroThreshold) ||
		!histogram.CustomBucketBoundsMatch(previous.CustomValues, h.CustomValues) || h.DetectReset(previous) {
		return histogram.UnknownCounterReset
	}
	return histogram.NotCounterReset
}
