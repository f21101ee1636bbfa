package column

import (
	"slices"

	"github.com/siltdb/silt/shared/frame"
)

// Decoder reads columns in the order in which they were written. The zero value
// is ready for Reset, for one goroutine.
type Decoder struct {
	// Head is open to callers that wrote fields of their own between columns.
	Head         frame.Cursor
	tokens, bits []byte
	scratch      []int64
}

// Reset points the decoder at the start of a column. The streams may run on past
// the columns that will be read.
func (d *Decoder) Reset(s Streams) {
	d.Head, d.tokens, d.bits = frame.NewCursor(s.Head), s.Tokens, s.Bits
}

// Err reports whether anything read since Reset was malformed.
func (d *Decoder) Err() error { return d.Head.Err() }

// Ints reads a column of len(dst) values.
func (d *Decoder) Ints(dst []int64) {
	mode := d.Head.Below(2 * scaled)
	order := mode & orderMask
	if order > min(2, len(dst)) {
		d.Head.Fail()
		return
	}
	var value, step, center int64
	if order > 0 {
		value = d.Head.Varint()
		dst[0] = value
	}
	if order > 1 {
		step = d.Head.Varint()
		value += step
		dst[1] = value
	}
	if mode&centered != 0 {
		center = d.Head.Varint()
	}
	divisor := int64(1)
	if mode&scaled != 0 {
		divisor = int64(d.Head.Uvarint())
	}
	rest := dst[order:]
	if mode&flat != 0 {
		clear(rest)
	} else {
		d.residuals(rest, uint(d.Head.Below(64)), mode&signed != 0)
	}
	switch order {
	case 0:
		for i, r := range rest {
			rest[i] = r*divisor + center
		}
	case 1:
		for i, r := range rest {
			value += r*divisor + center
			rest[i] = value
		}
	default:
		for i, r := range rest {
			step += r*divisor + center
			value += step
			rest[i] = value
		}
	}
}

func (d *Decoder) residuals(dst []int64, shift uint, isSigned bool) {
	var sign uint64
	if isSigned {
		sign = 1
	}
	tokens, raw := d.tokens, d.bits
	var pos uint
	t := 0
	for i := 0; i < len(dst); t++ {
		if t >= len(tokens) {
			d.Head.Fail()
			return
		}
		top, n := uint64(tokens[t]), shift
		if top >= directTokens {
			if top >= firstRun {
				end := len(dst)
				if top != restZero {
					end = min(end, i+int(top)-firstRun+minRun)
				}
				clear(dst[i:end])
				i = end
				continue
			}
			top, n = 2|top&1, shift+uint(top-directTokens)/2+directBits-1
		}
		low := bitsAt(raw, pos)
		if n > 57 {
			low = low&(1<<32-1) | bitsAt(raw, pos+32)<<32
		}
		pos += n
		u := top<<(n&63) | low&(1<<(n&63)-1)
		dst[i] = int64(u>>(sign&1)) ^ -int64(u&sign)
		i++
	}
	if used := int((pos + 7) / 8); used <= len(raw) {
		d.tokens, d.bits = tokens[t:], raw[used:]
	} else {
		d.Head.Fail()
	}
}

func (d *Decoder) scratchInts(n int) []int64 {
	d.scratch = slices.Grow(d.scratch[:0], n)[:n]
	d.Ints(d.scratch)
	return d.scratch
}
