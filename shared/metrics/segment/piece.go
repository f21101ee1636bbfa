package segment

import (
	"math"

	"github.com/siltdb/silt/shared/metrics/sample"
)

const (
	// PieceBytes bounds the memory of a piece, give or take its last sample or
	// exemplar. A larger series is stored as several pieces, one after another: its
	// samples in order of time, and then its exemplars in theirs. So no frame and no
	// step of a merge grows with a series.
	PieceBytes = 512 << 10
	// sampleBytes is the memory of a sample while it is decoded, with scratch space
	// and room to grow.
	sampleBytes  = 48
	pieceSamples = PieceBytes/sampleBytes + 1
)

// Weight returns the memory of samples and exemplars, as PieceBytes counts it.
func Weight(s sample.Samples, exemplars []sample.Exemplar) int {
	_, _, weight := measure(s, exemplars, math.MaxInt/2)
	return weight
}

// measure returns how many of the samples, and then of the exemplars, it takes to
// reach a weight, and what those weigh.
func measure(s sample.Samples, exemplars []sample.Exemplar, limit int) (n, m, weight int) {
	if len(s.H) == 0 {
		n = min(len(s.T), limit/sampleBytes+1)
		weight = n * sampleBytes
	}
	for ; n < len(s.H) && weight <= limit; n++ {
		if weight += sampleBytes; s.H[n] != nil {
			weight += sample.HistogramSize(s.H[n])
		}
	}
	for ; m < len(exemplars) && weight <= limit; m++ {
		weight += exemplars[m].Size()
	}
	return n, m, weight
}
