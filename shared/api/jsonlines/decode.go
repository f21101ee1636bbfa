package jsonlines

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/timetext"
	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
)

// earliest is the time, in 1973, before which a number is more likely a duration.
const earliest = 1e17

// decoder is one call of Decode.
type decoder struct {
	*Mapping
	*batch.Builder
	members []member
	attrs   attr.Object
	// buffers is by field.
	buffers [][]byte
}

type member struct {
	key   string
	value gjson.Result
	// taken is whether it has become a field, and so is no attribute.
	taken bool
}

// bytesOf is for text that is only read.
func bytesOf(text string) []byte {
	if text == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(text), len(text))
}

// Decode adds the objects of a body to a batch.
func (m *Mapping) Decode(body []byte, b *batch.Builder) error {
	if bytes.HasPrefix(body, []byte{0xff, 0xfe}) || bytes.HasPrefix(body, []byte{0xfe, 0xff}) {
		utf8 := make([]byte, min(2*len(body), gate.MaxBody))
		n, _, err := unicode.BOMOverride(transform.Nop).Transform(utf8, body, true)
		if err != nil { // What is not UTF-16 becomes U+FFFD, so it has only run out of room.
			return fault.TooLarge.Errorf("the body has more than %d MiB as UTF-8; send smaller batches", gate.MaxBody>>20)
		}
		body = utf8[:n]
	}
	d := &decoder{Mapping: m, Builder: b, buffers: make([][]byte, len(b.Texts))}
	text := unsafe.String(unsafe.SliceData(body), len(body)) // Nothing keeps a part of it.
	return split(text, func(at int, object string, problem error) error {
		where := func() string { return fmt.Sprintf("line %d", 1+strings.Count(text[:at], "\n")) }
		if problem == nil {
			problem = d.object(object)
		}
		if problem != nil {
			b.Reject(where, problem)
			return nil
		}
		return b.Add(where)
	})
}

// object sets the fields of a row.
func (d *decoder) object(object string) error {
	d.members = d.members[:0]
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		d.members = append(d.members, member{key: key.Str, value: value})
		return len(d.members) <= table.MaxAttrs
	})
	if len(d.members) > table.MaxAttrs {
		return batch.ErrWide
	}
	clear(d.Ints)
	clear(d.Texts)
	d.Ints[table.EventTime], d.Ints[table.Observed], d.Texts[table.Service] = d.Arrival(), d.Arrival(), d.service
	d.Texts[table.Body], d.Texts[table.BodyType] = bytesOf(object), bytesOf(attr.String.String())
	d.assignRoles()

	d.attrs.Reset()
	for i := range d.members {
		if m := &d.members[i]; !m.taken {
			d.attrs.Values = appendValue(d.attrs.Values, m.value)
			d.attrs.Add(bytesOf(m.key))
		}
	}
	if len(d.attrs.Values) > table.MaxRecord {
		return batch.ErrLarge
	}
	d.buffers[table.Attrs] = d.attrs.Append(d.buffers[table.Attrs][:0])
	d.Texts[table.Attrs], d.Texts[table.Scope], d.Texts[table.Resource] = d.buffers[table.Attrs], bytesOf(attr.None), bytesOf(attr.None)
	if service := d.Texts[table.Service]; service != nil { // As it would be in OTLP.
		d.buffers[table.Resource] = append(attr.AppendString(append(d.buffers[table.Resource][:0], `{"service.name":`...), service), '}')
		d.Texts[table.Resource] = d.buffers[table.Resource]
	}
	return nil
}

// assignRoles gives each role to the most preferred field whose value suits it. A field
// of a nested object stays there too.
func (d *decoder) assignRoles() {
	var chosen [roles]struct {
		*member
		place
	}
	for i := range d.members {
		m := &d.members[i]
		for _, p := range d.byKey[strings.ToLower(m.key)] {
			if c := &chosen[p.role]; (c.member == nil || p.rank < c.rank) && d.take(p.role, find(m.value, p.rest)) {
				c.member, c.place = m, p
			}
		}
	}
	for _, c := range chosen {
		if c.member != nil && c.rest == "" {
			c.taken = true
		}
	}
}

// find returns what a path with dots names within a value.
func find(value gjson.Result, path string) (found gjson.Result) {
	if path == "" {
		return value
	} else if !value.IsObject() {
		return found
	}
	value.ForEach(func(key, inner gjson.Result) bool {
		if n := len(key.Str); n <= len(path) && strings.EqualFold(key.Str, path[:n]) && (n == len(path) || path[n] == '.') {
			found = find(inner, path[min(n+1, len(path)):])
		}
		return !found.Exists()
	})
	return found
}

// take sets the field of a role, if the value suits it.
func (d *decoder) take(r role, value gjson.Result) bool {
	text := value.Str
	if value.Type == gjson.Number {
		text = value.Raw
	}
	switch {
	case r == asMessage && value.Type == gjson.String:
		d.Texts[table.Body], d.Texts[table.BodyType] = bytesOf(text), bytesOf(attr.String.String())
	case r == asMessage && value.Type != gjson.Null:
		d.buffers[table.Body] = appendValue(d.buffers[table.Body][:0], value)
		d.Texts[table.Body], d.Texts[table.BodyType] = attr.Text(d.buffers[table.Body]), bytesOf(attr.KindOf(d.buffers[table.Body]).String())
	case text == "":
		return false
	case r == asTime:
		t, ok := timetext.Parse(text)
		nanos, exact := timetext.Nanos(t)
		if !ok || !exact || nanos < earliest {
			return false
		}
		d.Ints[table.EventTime] = nanos
	case r == asLevel:
		d.Ints[table.SeverityNum], d.Texts[table.SeverityText] = severityOf(text), bytesOf(text)
	case r == asService:
		d.Texts[table.Service] = bytesOf(text)
	case r == asTrace:
		return value.Type == gjson.String && (d.takeID(table.TraceID, text, 16) || d.takeID(table.TraceID, "0000000000000000"+text, 16))
	default:
		return value.Type == gjson.String && d.takeID(table.SpanID, text, 8)
	}
	return true
}

func (d *decoder) takeID(field int, text string, size int) bool {
	var id [16]byte
	if len(text) != 2*size {
		return false
	} else if _, err := hex.Decode(id[:], bytesOf(text)); err != nil || id == [16]byte{} {
		return false
	}
	d.buffers[field] = hex.AppendEncode(d.buffers[field][:0], id[:size])
	d.Texts[field] = d.buffers[field]
	return true
}

// appendValue appends a value in the form of package attr. A number that neither 64-bit
// type holds becomes a string. It stops short once dst is larger than a record may be.
func appendValue(dst []byte, value gjson.Result) []byte {
	switch start := len(dst); {
	case value.Type == gjson.String:
		return attr.AppendString(dst, value.Str)
	case value.Type == gjson.Number:
		if i, err := strconv.ParseInt(value.Raw, 10, 64); err == nil {
			return strconv.AppendInt(dst, i, 10)
		} else if strings.ContainsAny(value.Raw, ".eE") && !math.IsInf(value.Num, 0) {
			return attr.AppendDouble(dst, value.Num)
		}
		return attr.AppendString(dst, value.Raw)
	case value.IsObject():
		dst = append(dst, '{')
		value.ForEach(func(key, inner gjson.Result) bool {
			dst = appendValue(attr.AppendKey(dst, key.Str), inner)
			return len(dst) <= table.MaxRecord
		})
		return attr.CloseMap(dst, start)
	case value.IsArray():
		dst = append(dst, '[')
		value.ForEach(func(_, inner gjson.Result) bool {
			dst = appendValue(attr.Separate(dst), inner)
			return len(dst) <= table.MaxRecord
		})
		return append(dst, ']')
	default:
		return append(dst, value.Raw...)
	}
}
