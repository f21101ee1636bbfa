package column

import (
	"math"
	"slices"
)

// Most telemetry was a short decimal before it was a float. A float column holds
// such values as integers scaled by a power of ten, and where that misses, a
// second column of how far off the bits are. Other values are held as their bits.
//
// The first byte of a float column is the exponent, or rawBits.
const (
	// maxExponent gives the greatest power of ten that a float64 holds exactly.
	maxExponent = 22
	rawBits     = 31
	// corrected says that the second column follows.
	corrected = 1 << 5

	// nearMiss is how many units in the last place a little arithmetic leaves a
	// decimal off by.
	nearMiss = 8
	// maxNear bounds the digits of a near miss. Above it, any value is near some
	// decimal by chance.
	maxNear  = 1 << 44
	maxExact = 1 << 53
)

// scale returns v times power as an integer, and how far the bits of v are from
// what decoding that integer gives. ok is false if there is no such integer.
func scale(v, power float64) (digits, miss int64, ok bool) {
	rounded := math.RoundToEven(v * power)
	if !(math.Abs(rounded) <= maxExact) {
		return 0, 0, false
	}
	digits = int64(rounded)
	return digits, int64(math.Float64bits(v) - math.Float64bits(float64(digits)/power)), true
}

func near(digits, miss int64) bool {
	return miss == 0 || -nearMiss <= miss && miss <= nearMiss && -maxNear < digits && digits < maxNear
}

// exponentOf returns the least exponent, from that one up, at which v is a decimal.
func exponentOf(v float64, from int) (int, bool) {
	for exponent := from; exponent <= maxExponent; exponent++ {
		digits, miss, ok := scale(v, math.Pow10(exponent))
		if !ok {
			break
		}
		if near(digits, miss) {
			return exponent, true
		}
	}
	return from, false
}

// Floats appends a column of at least one value. Its length is not stored.
func (e *Encoder) Floats(dst *Streams, values []float64) {
	first := math.Float64bits(values[0])
	if !slices.ContainsFunc(values, func(v float64) bool { return math.Float64bits(v) != first }) {
		values = values[:1] // A flat column reads the same at any length.
	}
	e.digits = slices.Grow(e.digits[:0], len(values))[:len(values)]
	e.misses = slices.Grow(e.misses[:0], len(values))[:len(values)]
	for exponent, tries := 0, 0; tries < 4; tries++ {
		power := math.Pow10(exponent)
		exact, far, next := e.scaleAll(values, power, exponent)
		if far <= len(values)/32 || next == exponent && far <= len(values)/4 {
			if exact {
				dst.Head = append(dst.Head, byte(exponent))
				e.Ints(dst, e.digits)
				return
			}
			dst.Head = append(dst.Head, byte(exponent)|corrected)
			e.Ints(dst, e.digits)
			e.Ints(dst, e.misses)
			return
		}
		if next == exponent {
			break
		}
		exponent = next
	}
	for i, v := range values {
		e.digits[i] = int64(math.Float64bits(v))
	}
	dst.Head = append(dst.Head, rawBits)
	e.Ints(dst, e.digits)
}

// scaleAll fills e.digits and e.misses. It counts the values that are far from a
// decimal of this exponent, and suggests one that suits them. It stops early once
// too many are.
func (e *Encoder) scaleAll(values []float64, power float64, exponent int) (exact bool, far, next int) {
	exact, next = true, exponent
	var previous int64
	for i, v := range values {
		digits, miss, ok := scale(v, power)
		if !ok { // A stale marker, say. Repeating the digits keeps the deltas small.
			digits, miss = previous, int64(math.Float64bits(v)-math.Float64bits(float64(previous)/power))
		}
		e.digits[i], e.misses[i], previous = digits, miss, digits
		if miss == 0 {
			continue
		}
		if exact = false; !near(digits, miss) {
			if far++; far <= 8 {
				next, _ = exponentOf(v, next)
			} else if far > len(values)/4 || next != exponent && far > len(values)/32 {
				break
			}
		}
	}
	return exact, far, next
}

// Floats reads a column of len(dst) values.
func (d *Decoder) Floats(dst []float64) {
	mode := d.Head.Below(2 * corrected)
	digits := d.scratchInts(len(dst))
	switch exponent := mode &^ corrected; {
	case exponent == 0:
		for i, v := range digits {
			dst[i] = float64(v)
		}
	case exponent <= maxExponent:
		power := math.Pow10(exponent)
		for i, v := range digits {
			dst[i] = float64(v) / power
		}
	case exponent == rawBits:
		for i, v := range digits {
			dst[i] = math.Float64frombits(uint64(v))
		}
	default:
		d.Head.Fail()
	}
	if mode&corrected != 0 {
		for i, miss := range d.scratchInts(len(dst)) {
			dst[i] = math.Float64frombits(math.Float64bits(dst[i]) + uint64(miss))
		}
	}
}
