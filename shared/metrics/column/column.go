// Package column encodes sequences of integers and floats without loss.
//
// A value is predicted from those before it, and what remains is split into a
// token, which says how large it is, and raw low bits. Columns are scaled so that
// their tokens look alike, which lets one zstd pass over the tokens of many
// series come close to their entropy. docs/formats/metrics.md has the layout.
package column

import "encoding/binary"

// Streams is the three sequences of bytes that columns are written to. They
// differ too much to be compressed together.
type Streams struct {
	Head, Tokens, Bits []byte
}

// Len returns the bytes in all three.
func (s *Streams) Len() int { return len(s.Head) + len(s.Tokens) + len(s.Bits) }

// Reset empties the streams and keeps their memory.
func (s *Streams) Reset() { s.Head, s.Tokens, s.Bits = s.Head[:0], s.Tokens[:0], s.Bits[:0] }

// The first byte of an integer column.
const (
	// orderMask holds how many times the values were differenced: 0, 1 or 2.
	orderMask = 3
	// flat means that every residual is zero, and no tokens follow.
	flat = 1 << 2
	// signed means that residuals are zigzagged, since some are negative.
	signed = 1 << 3
	// centered and scaled say that a center and a divisor follow.
	centered = 1 << 4
	scaled   = 1 << 5
)

// Tokens stand for a residual without its low bits, or for a run of zeros.
const (
	// Below directTokens a token is the value itself.
	directBits   = 4
	directTokens = 1 << directBits
	// Up to firstRun, two tokens for each bit length hold a value's top two bits.
	firstRun = directTokens + 2*(64-directBits)
	// firstRun+n is a run of minRun+n zeros.
	minRun = 3
	maxRun = minRun + restZero - firstRun - 1
	// restZero ends a column whose remaining residuals are zero.
	restZero = 255
)

func zigzag(v int64) uint64 { return uint64(v<<1) ^ uint64(v>>63) }

// bitWriter appends fields of bits, lowest first.
type bitWriter struct {
	out  []byte
	word uint64
	used uint
}

// write appends the low n bits of v, for n up to 63.
func (w *bitWriter) write(v uint64, n uint) {
	v &= 1<<n - 1
	w.word |= v << w.used
	if w.used += n; w.used >= 64 {
		w.out = binary.LittleEndian.AppendUint64(w.out, w.word)
		w.used -= 64
		w.word = v >> (n - w.used)
	}
}

func (w *bitWriter) finish() []byte {
	for n := uint(0); n < w.used; n += 8 {
		w.out = append(w.out, byte(w.word>>n))
	}
	return w.out
}

// wordBits is how many bits one load gives from any bit position.
const wordBits = 57

// bitsAt returns at least wordBits bits from a bit position. Past the end they are zero.
func bitsAt(b []byte, pos uint) uint64 {
	if i := pos >> 3; i+8 <= uint(len(b)) {
		return binary.LittleEndian.Uint64(b[i:]) >> (pos & 7)
	}
	return lastBits(b, pos)
}

func lastBits(b []byte, pos uint) uint64 {
	var word [8]byte
	copy(word[:], b[min(pos>>3, uint(len(b))):])
	return binary.LittleEndian.Uint64(word[:]) >> (pos & 7)
}
