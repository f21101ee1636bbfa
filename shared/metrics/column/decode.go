package column

import (
	"encoding/binary"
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
	for len(dst) > 0 {
		n := direct(dst, tokens, raw, pos, shift, sign)
		if dst, tokens, pos = dst[n:], tokens[n:], pos+uint(n)*shift; len(dst) == 0 {
			break
		}
		if len(tokens) == 0 {
			d.Head.Fail()
			return
		}
		top, width := uint64(tokens[0]), shift
		if tokens = tokens[1:]; top >= firstRun {
			if n = len(dst); top != restZero {
				n = min(n, int(top)-firstRun+minRun)
			}
			clear(dst[:n])
			dst = dst[n:]
			continue
		}
		if top >= directTokens {
			top, width = 2|top&1, shift+uint(top-directTokens)/2+directBits-1
		}
		low := bitsAt(raw, pos)
		if width > wordBits {
			low = low&(1<<32-1) | bitsAt(raw, pos+32)<<32
		}
		u := top<<(width&63) | low&(1<<(width&63)-1)
		dst[0], dst, pos = int64(u>>sign)^-int64(u&sign), dst[1:], pos+width
	}
	if used := int((pos + 7) / 8); used <= len(raw) {
		d.tokens, d.bits = tokens, raw[used:]
	} else {
		d.Head.Fail()
	}
}

// direct decodes residuals for as long as their tokens are direct, as most are, and
// returns how many.
func direct(dst []int64, tokens, raw []byte, pos, shift uint, sign uint64) int {
	tokens = tokens[:min(len(tokens), len(dst))]
	dst, sign = dst[:len(tokens)], sign&1
	if shift == 0 {
		for i, token := range tokens {
			if token >= directTokens {
				return i
			}
			dst[i] = int64(uint64(token)>>sign) ^ -int64(uint64(token)&sign)
		}
		return len(tokens)
	}
	if shift > wordBits {
		return 0
	}
	mask := uint64(1)<<shift - 1
	for i, token := range tokens {
		at := pos >> 3
		if token >= directTokens || at+8 > uint(len(raw)) {
			return i
		}
		u := uint64(token)<<shift | binary.LittleEndian.Uint64(raw[at:at+8])>>(pos&7)&mask
		dst[i], pos = int64(u>>sign)^-int64(u&sign), pos+shift
	}
	return len(tokens)
}

func (d *Decoder) scratchInts(n int) []int64 {
	d.scratch = slices.Grow(d.scratch[:0], n)[:n]
	d.Ints(d.scratch)
	return d.scratch
}
