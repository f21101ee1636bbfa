package frame

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrMalformed is a payload that breaks its format.
var ErrMalformed = errors.New("malformed payload")

// Cursor reads the fields of a binary payload. After a failure every read
// returns zero, so a decoder checks Err once.
type Cursor struct {
	rest   []byte
	failed bool
}

// NewCursor returns a cursor at the start of payload.
func NewCursor(payload []byte) Cursor { return Cursor{rest: payload} }

// Fail marks the payload as malformed.
func (c *Cursor) Fail() { c.rest, c.failed = nil, true }

// Err reports whether a read has failed.
func (c *Cursor) Err() error {
	if c.failed {
		return ErrMalformed
	}
	return nil
}

// Rest returns the unread bytes.
func (c *Cursor) Rest() []byte { return c.rest }

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	if len(c.rest) == 0 {
		c.Fail()
		return 0
	}
	b := c.rest[0]
	c.rest = c.rest[1:]
	return b
}

// Uvarint reads an unsigned varint.
func (c *Cursor) Uvarint() uint64 {
	if len(c.rest) > 0 && c.rest[0] < 0x80 {
		v := c.rest[0]
		c.rest = c.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(c.rest)
	if n <= 0 {
		c.Fail()
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

// Varint reads a zigzag varint.
func (c *Cursor) Varint() int64 {
	u := c.Uvarint()
	return int64(u>>1) ^ -int64(u&1)
}

// Below reads an unsigned varint that must be less than limit.
func (c *Cursor) Below(limit int) int {
	v := c.Uvarint()
	if v >= uint64(max(limit, 0)) {
		c.Fail()
		return 0
	}
	return int(v)
}

// Count reads how many items follow, each of at least one byte.
func (c *Cursor) Count() int { return c.Below(len(c.rest)) }

// Take reads n bytes. They alias the payload.
func (c *Cursor) Take(n int) []byte {
	if uint(n) > uint(len(c.rest)) {
		c.Fail()
		return nil
	}
	b := c.rest[:n]
	c.rest = c.rest[n:]
	return b
}

// Bytes reads what AppendBytes wrote. The result aliases the payload.
func (c *Cursor) Bytes() []byte { return c.Take(c.Count()) }

// Float reads what AppendFloat wrote.
func (c *Cursor) Float() float64 {
	if b := c.Take(8); b != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// AppendInt appends a non-negative number as an unsigned varint.
func AppendInt(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

// AppendBytes appends b after its length.
func AppendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(AppendInt(dst, len(b)), b...)
}

// AppendFloat appends the eight bytes of f.
func AppendFloat(dst []byte, f float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f))
}
