// Package wire walks a protobuf message in place. Generated code would allocate
// for each label of each series, which is most of the cost of a write.
package wire

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Message iterates over the fields of an encoded message.
type Message struct {
	// Rest is what Next has not read yet.
	Rest []byte
	// Field is the number of the current field.
	Field protowire.Number
	Err   error

	kind   protowire.Type
	number uint64
	bytes  []byte
}

// Next moves to the next field, and reports whether there is one. At the end, Err
// says whether the message was well formed.
func (m *Message) Next() bool {
	rest := m.Rest
	if len(rest) == 0 {
		return false
	}
	// Most fields have a one-byte tag and a one-byte length.
	if tag := rest[0]; len(rest) > 1 && tag&0x87 == byte(protowire.BytesType) && tag > 7 && rest[1] < 0x80 && int(rest[1])+2 <= len(rest) {
		end := int(rest[1]) + 2
		m.Field, m.kind, m.bytes, m.Rest = protowire.Number(tag>>3), protowire.BytesType, rest[2:end], rest[end:]
		return true
	}
	var n int
	if m.Field, m.kind, n = protowire.ConsumeTag(rest); n > 0 {
		switch rest = rest[n:]; m.kind {
		case protowire.VarintType:
			m.number, n = protowire.ConsumeVarint(rest)
		case protowire.Fixed64Type:
			m.number, n = protowire.ConsumeFixed64(rest)
		case protowire.Fixed32Type:
			var v uint32
			v, n = protowire.ConsumeFixed32(rest)
			m.number = uint64(v)
		case protowire.BytesType:
			m.bytes, n = protowire.ConsumeBytes(rest)
		default:
			n = protowire.ConsumeFieldValue(m.Field, m.kind, rest)
		}
	}
	if n < 0 {
		m.Fail(protowire.ParseError(n))
		return false
	}
	m.Rest = rest[n:]
	return true
}

// Fail ends the iteration with err, if err is not nil.
func (m *Message) Fail(err error) {
	if err != nil && m.Err == nil {
		m.Rest, m.Err = nil, err
	}
}

// ErrType is a field whose wire type is not that of its declaration.
var ErrType = errors.New("wrong wire type")

func (m *Message) mistyped() { m.Fail(fmt.Errorf("field %d: %w", m.Field, ErrType)) }

// IsBytes reports whether the current field is length-delimited.
func (m *Message) IsBytes() bool { return m.kind == protowire.BytesType }

// Bytes returns the current field as a string, a message or a packed list.
func (m *Message) Bytes() []byte {
	if m.kind != protowire.BytesType {
		m.mistyped()
		return nil
	}
	return m.bytes
}

// Varint returns the current field as an integer.
func (m *Message) Varint() uint64 {
	if m.kind != protowire.VarintType {
		m.mistyped()
	}
	return m.number
}

// Fixed32 returns the current field as an integer of that type.
func (m *Message) Fixed32() uint32 {
	if m.kind != protowire.Fixed32Type {
		m.mistyped()
	}
	return uint32(m.number)
}

// Fixed64 returns the current field as an integer of that type.
func (m *Message) Fixed64() uint64 {
	if m.kind != protowire.Fixed64Type {
		m.mistyped()
	}
	return m.number
}

// Double returns the current field as a float.
func (m *Message) Double() float64 { return math.Float64frombits(m.Fixed64()) }

// AppendVarints appends the current field as repeated integers, packed or not,
// until dst has limit of them.
func (m *Message) AppendVarints(dst []uint64, limit int) []uint64 {
	if m.kind != protowire.BytesType {
		if v := m.Varint(); len(dst) < limit {
			dst = append(dst, v)
		}
		return dst
	}
	for packed := m.bytes; len(packed) > 0 && len(dst) < limit; {
		v, n := protowire.ConsumeVarint(packed)
		if n < 0 {
			m.Fail(protowire.ParseError(n))
			break
		}
		dst, packed = append(dst, v), packed[n:]
	}
	return dst
}
