package otlp

import (
	"strconv"

	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
)

// values turns the messages of opentelemetry/proto/common/v1 into the form of package
// attr. Logs and spans are read straight off the wire: pdata would refuse a whole
// request for one deep record, and allocates for every attribute.
type values struct {
	// malformed fails the request, and rejected only the record, or those of the
	// resource or scope.
	malformed, rejected error
	// long is the size in JSON of the long texts of the record, resource or scope.
	long int
}

// end notes how a message ended.
func (v *values) end(m *wire.Message) {
	if v.malformed == nil {
		v.malformed = m.Err
	}
}

// within rejects a record that has outgrown its limit while it is being written.
func (v *values) within(written []byte) bool {
	if len(written) > table.MaxRecord {
		v.rejected = batch.ErrLarge
	}
	return v.rejected == nil
}

// text returns the current field, which is to be written as JSON. That can take six
// times its size, so one that the record has no room for is rejected beforehand.
func (v *values) text(m *wire.Message) []byte {
	const short = 256
	text := m.Bytes()
	if len(text) > short {
		if v.long += attr.StringSize(text); v.long > table.MaxRecord {
			v.rejected = batch.ErrLarge
			return nil
		}
	}
	return text
}

// add adds a KeyValue.
func (v *values) add(o *attr.Object, encoded []byte) {
	if o.Len() == table.MaxAttrs {
		v.rejected = batch.ErrWide
	}
	if key, value := v.split(encoded); v.within(o.Values) {
		o.Values = v.appendValue(o.Values, value, 0)
		o.Add(key)
	}
}

func (v *values) split(keyValue []byte) (key, value []byte) {
	m := wire.Message{Rest: keyValue}
	for m.Next() {
		switch m.Field {
		case 1:
			key = v.text(&m)
		case 2:
			value = m.Bytes()
		}
	}
	v.end(&m)
	return key, value
}

// The fields of AnyValue.
const (
	stringValue = iota + 1
	boolValue
	intValue
	doubleValue
	arrayValue
	mapValue
	bytesValue
)

// choice returns an AnyValue at the field that it has: the last, as in any oneof.
func (v *values) choice(anyValue []byte) (chosen wire.Message) {
	m := wire.Message{Rest: anyValue}
	for m.Next() {
		if m.Field <= bytesValue {
			chosen = m
		}
	}
	v.end(&m)
	return chosen
}

func (v *values) appendValue(dst, anyValue []byte, depth int) []byte {
	m := v.choice(anyValue)
	switch m.Field {
	case stringValue:
		dst = attr.AppendString(dst, v.text(&m))
	case boolValue:
		dst = strconv.AppendBool(dst, m.Varint() != 0)
	case intValue:
		dst = strconv.AppendInt(dst, int64(m.Varint()), 10)
	case doubleValue:
		dst = attr.AppendDouble(dst, m.Double())
	case bytesValue:
		dst = attr.AppendBytes(dst, m.Bytes())
	case arrayValue, mapValue:
		dst = v.appendNested(dst, m.Bytes(), m.Field == mapValue, depth+1)
	default:
		dst = append(dst, attr.Null...)
	}
	v.end(&m)
	return dst
}

func (v *values) appendNested(dst, list []byte, isMap bool, depth int) []byte {
	if depth > table.MaxDepth {
		v.rejected = batch.ErrDeep
	}
	start := len(dst)
	if dst = append(dst, '['); isMap {
		dst[start] = '{'
	}
	m := wire.Message{Rest: list}
	for m.Next() && v.within(dst) {
		if m.Field == 1 && isMap {
			key, value := v.split(m.Bytes())
			dst = v.appendValue(attr.AppendKey(dst, key), value, depth)
		} else if m.Field == 1 {
			dst = v.appendValue(attr.Separate(dst), m.Bytes(), depth)
		}
	}
	if v.end(&m); isMap {
		return attr.CloseMap(dst, start)
	}
	return append(dst, ']')
}

// appendText appends a member to the object that dst ends in, unless it is empty.
func appendText(dst []byte, key string, text []byte) []byte {
	if len(text) == 0 {
		return dst
	}
	return attr.AppendString(attr.AppendKey(dst, key), text)
}

// appendCount appends a member to the object that dst ends in, unless it is 0.
func appendCount(dst []byte, key string, n uint64) []byte {
	if n == 0 {
		return dst
	}
	return strconv.AppendUint(attr.AppendKey(dst, key), n, 10)
}
