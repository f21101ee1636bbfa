package segment

import (
	"maps"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/column"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// A chunk's histograms are stored as their distinct shapes, a column that gives
// each sample's shape, and then one column for the count, the sum, the zero count
// and each bucket. A bucket's column has a value for each sample with that
// bucket, so it is a counter like any other even when the spans change.

func appendHistograms(dst *column.Streams, e *column.Encoder, samples []*histogram.FloatHistogram) {
	numbers := map[string]int64{}
	var shapes, shape []byte
	shapeOf := make([]int64, len(samples))
	for i, h := range samples {
		if h == nil {
			continue
		}
		shape = sample.AppendShape(shape[:0], h)
		if shapeOf[i] = numbers[string(shape)]; shapeOf[i] == 0 {
			shapeOf[i] = int64(len(numbers) + 1)
			numbers[string(shape)], shapes = shapeOf[i], append(shapes, shape...)
		}
	}
	dst.Head = append(frame.AppendInt(dst.Head, len(numbers)), shapes...)
	e.Ints(dst, shapeOf)
	var values []float64
	for _, cells := range transpose(samples) {
		values = values[:0]
		for _, cell := range cells {
			values = append(values, *cell)
		}
		e.Floats(dst, values)
	}
}

// readHistograms fills dst, charging each histogram's memory before it is made.
func readHistograms(d *column.Decoder, dst []*histogram.FloatHistogram, hold func(bytes int) error) error {
	var shapes []sample.Shape
	for range d.Head.Count() {
		shapes = append(shapes, sample.ReadShape(&d.Head))
	}
	shapeOf := make([]int64, len(dst))
	d.Ints(shapeOf)
	size := 0
	for _, n := range shapeOf {
		if n < 0 || n > int64(len(shapes)) || size > 3*PieceBytes {
			d.Head.Fail()
			return nil
		} else if n > 0 {
			size += 192 + 16*(shapes[n-1].Positive+shapes[n-1].Negative)
		}
	}
	if err := hold(size); err != nil {
		return err
	}
	for i, n := range shapeOf {
		if n > 0 {
			dst[i] = shapes[n-1].New()
		}
	}
	values := make([]float64, len(dst))
	for _, cells := range transpose(dst) {
		if len(cells) > len(values) { // Spans that overlap.
			d.Head.Fail()
			break
		}
		d.Floats(values[:len(cells)])
		for i, cell := range cells {
			*cell = values[i]
		}
	}
	return nil
}

// transpose returns the numbers of the histograms by column, in stored order.
func transpose(samples []*histogram.FloatHistogram) [][]*float64 {
	var (
		totals  [3][]*float64
		buckets = map[int64]*[]*float64{}
		// columns is where each bucket of the previous histogram went.
		columns  []*[]*float64
		previous *histogram.FloatHistogram
	)
	for _, h := range samples {
		if h == nil {
			continue
		}
		for i, cell := range [...]*float64{&h.Count, &h.Sum, &h.ZeroCount} {
			totals[i] = append(totals[i], cell)
		}
		if previous == nil || !slices.Equal(previous.PositiveSpans, h.PositiveSpans) || !slices.Equal(previous.NegativeSpans, h.NegativeSpans) {
			columns = columns[:0]
			for side, spans := range [...][]histogram.Span{h.PositiveSpans, h.NegativeSpans} {
				key := int64(side) << 56
				for _, s := range spans {
					key += int64(s.Offset)
					for range s.Length {
						if buckets[key] == nil {
							buckets[key] = new([]*float64)
						}
						columns, key = append(columns, buckets[key]), key+1
					}
				}
			}
		}
		previous = h
		at := 0
		for _, counts := range [...][]float64{h.PositiveBuckets, h.NegativeBuckets} {
			for i := range counts {
				*columns[at] = append(*columns[at], &counts[i])
				at++
			}
		}
	}
	if previous == nil {
		return nil
	}
	all := totals[:]
	for _, key := range slices.Sorted(maps.Keys(buckets)) {
		all = append(all, *buckets[key])
	}
	return all
}
