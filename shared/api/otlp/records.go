package otlp

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"slices"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
)

// The fields that requests of logs and of spans share. A ResourceLogs has a resource,
// scopes and a schema URL as a ScopeLogs has a scope, records and a schema URL.
const (
	headField        = 1
	childField       = 2
	schemaField      = 3
	deprecatedScopes = 1000
)

// records decodes one request of logs or spans.
type records struct {
	values
	*batch.Builder
	// record sets the fields of one.
	record func(encoded []byte)
	noun   string
	number int

	attrs, inner attr.Object
	// buffers is by field, for the texts that are not in the request as they are.
	buffers [][]byte
	// extra is the open object of the field Extra, of which scopeExtra bytes are the
	// resource's and the scope's.
	extra      []byte
	scopeExtra int
}

// DecodeRecords adds a request of logs or spans to a batch.
func DecodeRecords(signal layout.Signal, format string, body []byte, b *batch.Builder) error {
	r := &records{Builder: b, buffers: make([][]byte, len(b.Texts)), noun: "log record"}
	message, fromJSON := "ExportLogsServiceRequest", logsFromJSON
	if r.record = r.log; signal == layout.Spans {
		message, fromJSON, r.record, r.noun = "ExportTraceServiceRequest", spansFromJSON, r.span, "span"
	}
	m := wire.Message{Rest: body}
	if format == JSON {
		if m.Fail(checkJSON(body, maxRecordsDepth)); m.Err == nil {
			m.Rest, m.Err = fromJSON(body)
		}
	}
	for m.Next() {
		if m.Field == 1 {
			m.Fail(r.resource(m.Bytes()))
		}
	}
	if m.Err != nil && fault.KindOf(m.Err) == "" {
		return fault.Invalid.Errorf("the body is not a valid %s in %s: %w", message, format, m.Err)
	}
	return m.Err
}

func logsFromJSON(body []byte) ([]byte, error) {
	logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(body)
	if err != nil {
		return nil, err
	}
	return new(plog.ProtoMarshaler).MarshalLogs(logs)
}

func spansFromJSON(body []byte) ([]byte, error) {
	spans, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(body)
	if err != nil {
		return nil, err
	}
	return new(ptrace.ProtoMarshaler).MarshalTraces(spans)
}

// heads calls visit with each field of a message's resource or scope, which may come
// after its children, and returns its schema URL.
func (r *records) heads(encoded []byte, visit func(*wire.Message)) (schema []byte) {
	m := wire.Message{Rest: encoded}
	r.long = 0
	for r.attrs.Reset(); m.Next(); {
		switch m.Field {
		case schemaField:
			schema = r.text(&m)
		case headField:
			head := wire.Message{Rest: m.Bytes()}
			for r.within(head.Rest) && head.Next() {
				visit(&head)
			}
			r.end(&head)
		}
	}
	r.end(&m)
	return schema
}

func (r *records) resource(encoded []byte) error {
	var dropped uint64
	entities := []byte{'['}
	r.rejected = nil
	schema := r.heads(encoded, func(m *wire.Message) {
		switch m.Field {
		case 1:
			r.add(&r.attrs, m.Bytes())
		case 2:
			dropped = m.Varint()
		case 3:
			entities = r.appendEntity(entities, m.Bytes())
		}
	})
	r.setObject(table.Resource)
	r.Texts[table.Service] = orNull(attr.Text(attr.Find(r.Texts[table.Resource], "service.name")))
	r.extra = appendCount(appendText(append(r.extra[:0], '{'), "resource_schema_url", schema), "resource_dropped_attrs", dropped)
	if len(entities) > 1 {
		r.extra = append(append(attr.AppendKey(r.extra, "resource_entities"), entities...), ']')
	}
	rejected, extra := r.rejected, len(r.extra)
	m := wire.Message{Rest: encoded, Err: r.malformed}
	for m.Err == nil && m.Next() {
		if m.Field == childField || m.Field == deprecatedScopes {
			r.rejected, r.extra = rejected, r.extra[:extra]
			m.Fail(r.scope(m.Bytes()))
		}
	}
	return m.Err
}

func (r *records) appendEntity(dst, encoded []byte) []byte {
	var texts [2][]byte
	keys := [2][]byte{{'['}, {'['}}
	m := wire.Message{Rest: encoded}
	for m.Next() && r.within(dst) {
		if i := m.Field - 1; i < 2 {
			texts[i] = r.text(&m)
		} else if i < 4 {
			keys[i-2] = attr.AppendString(attr.Separate(keys[i-2]), r.text(&m))
		}
	}
	if r.end(&m); !r.within(dst) {
		return dst
	}
	dst = appendText(appendText(append(attr.Separate(dst), '{'), "schema_url", texts[0]), "type", texts[1])
	dst = append(append(attr.AppendKey(dst, "id_keys"), keys[0]...), ']')
	return append(append(attr.AppendKey(dst, "description_keys"), keys[1]...), "]}"...)
}

func (r *records) scope(encoded []byte) error {
	var dropped uint64
	r.Texts[table.ScopeName], r.Texts[table.ScopeVersion] = nil, nil
	schema := r.heads(encoded, func(m *wire.Message) {
		switch m.Field {
		case 1:
			r.Texts[table.ScopeName] = orNull(m.Bytes())
		case 2:
			r.Texts[table.ScopeVersion] = orNull(m.Bytes())
		case 3:
			r.add(&r.attrs, m.Bytes())
		case 4:
			dropped = m.Varint()
		}
	})
	r.setObject(table.Scope)
	r.extra = appendCount(appendText(r.extra, "scope_schema_url", schema), "scope_dropped_attrs", dropped)
	rejected := r.rejected
	r.scopeExtra = len(r.extra)
	m := wire.Message{Rest: encoded, Err: r.malformed}
	for m.Err == nil && m.Next() {
		if m.Field == childField {
			r.rejected = rejected
			m.Fail(r.one(m.Bytes()))
		}
	}
	return m.Err
}

func (r *records) one(encoded []byte) error {
	r.number, r.long = r.number+1, 0
	clear(r.Ints)
	clear(r.Texts[table.Extra:])
	r.attrs.Reset()
	if r.extra = r.extra[:r.scopeExtra]; r.within(encoded) {
		r.record(encoded)
	}
	if r.setObject(table.Attrs); len(r.extra) > 1 {
		r.extra = append(r.extra, '}')
		r.Texts[table.Extra] = r.extra
	}
	if r.malformed == nil && r.rejected == nil {
		return r.Add(r.where)
	} else if r.malformed == nil {
		r.Reject(r.where, r.rejected)
	}
	return r.malformed
}

func (r *records) where() string { return fmt.Sprintf("%s %d", r.noun, r.number) }

func (r *records) setObject(field int) {
	r.buffers[field] = r.attrs.Append(r.buffers[field][:0])
	r.Texts[field] = r.buffers[field]
}

func (r *records) setID(field int, id []byte) {
	r.buffers[field] = appendID(r.buffers[field][:0], id)
	r.Texts[field] = orNull(r.buffers[field])
}

// appendID appends nothing for an ID of zeros, which stands for none.
func appendID(dst, id []byte) []byte {
	if !slices.ContainsFunc(id, func(b byte) bool { return b != 0 }) {
		return dst
	}
	return hex.AppendEncode(dst, id)
}

func orNull(text []byte) []byte {
	if len(text) == 0 {
		return nil
	}
	return text
}

// time returns the first of the times that is set, or else that of arrival.
func (r *records) time(first, second uint64) int64 {
	t := cmp.Or(first, second, uint64(r.Arrival()))
	if t > math.MaxInt64 {
		r.rejected = batch.ErrLate
	}
	return int64(t)
}
