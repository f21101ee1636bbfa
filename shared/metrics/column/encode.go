package column

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// Encoder holds scratch memory. The zero value is ready, for one goroutine.
type Encoder struct {
	differences    [2][]int64
	residuals      []uint64
	digits, misses []int64
}

// Ints appends a column of at least one value. Its length is not stored.
func (e *Encoder) Ints(dst *Streams, values []int64) {
	order, center, rest := e.predict(values)
	mode := len(dst.Head)
	dst.Head = append(dst.Head, byte(order))
	if order > 0 {
		dst.Head = binary.AppendVarint(dst.Head, values[0])
	}
	if order > 1 {
		dst.Head = binary.AppendVarint(dst.Head, values[1]-values[0])
	}
	if center != 0 {
		dst.Head[mode] |= centered
		dst.Head = binary.AppendVarint(dst.Head, center)
	}
	divisor, negative := survey(rest, center)
	if divisor == 0 {
		dst.Head[mode] |= flat
		return
	}
	if divisor > 1 {
		dst.Head[mode] |= scaled
		dst.Head = binary.AppendUvarint(dst.Head, uint64(divisor))
	}
	if negative {
		dst.Head[mode] |= signed
	}
	e.residuals = slices.Grow(e.residuals[:0], len(rest))[:len(rest)]
	var lengths [65]int
	for i, v := range rest {
		if v -= center; divisor > 1 {
			v /= divisor
		}
		u := uint64(v)
		if negative {
			u = zigzag(v)
		}
		e.residuals[i] = u
		lengths[bits.Len64(u)]++
	}
	shift := chooseShift(&lengths)
	dst.Head = append(dst.Head, byte(shift))
	appendResiduals(dst, e.residuals, shift)
}

// predict chooses how often to difference the values, and the value around which
// the differences cluster. Arithmetic wraps, and decoding wraps back.
func (e *Encoder) predict(values []int64) (order int, center int64, rest []int64) {
	best := math.MaxInt
	for o, current := 0, values; o <= 2 && len(current) > 0; o++ {
		c, cost := chooseCenter(current)
		// Each difference stores one more whole value.
		if cost += 8 * o; cost < best {
			best, order, center, rest = cost, o, c, current
		}
		if best <= 8*o || o == 2 {
			break
		}
		next := slices.Grow(e.differences[o][:0], len(current))[:len(current)-1]
		for i := range next {
			next[i] = current[i+1] - current[i]
		}
		e.differences[o], current = next, next
	}
	return order, center, rest
}

// chooseCenter returns the median of a few of the values, and about how many
// bits the values take around it.
func chooseCenter(values []int64) (center int64, cost int) {
	var few [9]int64
	n := min(len(few), len(values))
	for i := range n {
		few[i] = values[i*len(values)/n]
	}
	slices.Sort(few[:n])
	center = few[n/2]
	// Where the middle half has both signs, the median only adds noise.
	if few[n/4] < 0 && few[n*3/4] > 0 {
		center = 0
	}
	var trailing uint64
	nonzero := 0
	for _, v := range values {
		length := bits.Len64(zigzag(v - center))
		cost += length
		nonzero += min(length, 1)
		trailing |= uint64(v - center)
	}
	// A residual that breaks a run of zeros costs more than its own bits.
	return center, cost + nonzero*(2-bits.TrailingZeros64(trailing))
}

// survey returns the greatest common divisor of the values around center, which
// is 0 if they all equal it, and whether any is below it.
func survey(values []int64, center int64) (divisor int64, negative bool) {
	var gcd uint64
	var signs int64
	for _, v := range values {
		v -= center
		signs |= v
		if gcd != 1 {
			for a := uint64(max(v, -v)); a != 0; {
				if gcd == 0 {
					gcd, a = a, 0
				} else if a %= gcd; a != 0 {
					gcd, a = a, gcd
				}
			}
		}
	}
	if gcd > math.MaxInt64 {
		gcd = 1
	}
	return int64(gcd), signs < 0
}

// chooseShift returns how many low bits of each residual to store raw, given how
// many residuals have each bit length.
func chooseShift(lengths *[65]int) uint {
	shortest, longest := 0, 64
	for lengths[shortest] == 0 {
		shortest++
	}
	for lengths[longest] == 0 {
		longest--
	}
	// The cost of what is left above the shift, in tenths of a bit, by its length.
	costs := [...]int{22, 26, 33, 42, 58, 78, 98}
	best, shift := math.MaxInt, 0
	for k := max(0, shortest-len(costs)); k < longest; k++ {
		cost := 0
		for length := shortest; length <= longest; length++ {
			switch above := max(length-k, 0); {
			case length == 0 && k == 0:
				cost += lengths[0] * 10
			case above < len(costs):
				cost += lengths[length] * (10*k + costs[above])
			default:
				cost += lengths[length] * (10*length + 45)
			}
		}
		if cost < best {
			best, shift = cost, k
		}
	}
	return uint(shift)
}

func appendResiduals(dst *Streams, residuals []uint64, shift uint) {
	w := bitWriter{out: dst.Bits}
	tokens := slices.Grow(dst.Tokens, len(residuals))
	for i := 0; i < len(residuals); i++ {
		u := residuals[i]
		if u == 0 && shift == 0 {
			run := 1
			for i+run < len(residuals) && residuals[i+run] == 0 {
				run++
			}
			if i += run - 1; i == len(residuals)-1 {
				tokens = append(tokens, restZero)
				break
			}
			for ; run >= minRun; run -= min(run, maxRun) {
				tokens = append(tokens, byte(firstRun+min(run, maxRun)-minRun))
			}
			for ; run > 0; run-- {
				tokens = append(tokens, 0)
			}
			continue
		}
		token, raw := u>>shift, shift
		if token >= directTokens {
			extra := uint(bits.Len64(token)) - 2
			token, raw = uint64(directTokens+2*(extra+1-directBits))+token>>extra&1, shift+extra
		}
		tokens = append(tokens, byte(token))
		w.write(u, raw)
	}
	dst.Tokens, dst.Bits = tokens, w.finish()
}
