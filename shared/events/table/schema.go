// Package table says what rows of events are made of: the fields of each signal,
// the limits that writers and readers share, and columns in memory.
package table

import "github.com/siltdb/silt/shared/layout"

// Type is how a field is held.
type Type byte

// The types. A Time is nanoseconds since 1970, and an Object is in the form of
// package attr.
const (
	Int Type = iota
	Time
	Text
	JSON
	Object
)

// IsNumber reports whether values of the type are integers.
func (t Type) IsNumber() bool { return t <= Time }

// Index is what a row group's sieve holds of a field.
type Index byte

// The kinds of index.
const (
	Unindexed Index = iota
	// Values serves equality, and for an Object the presence of a key too.
	Values
	// Words serves searches for words and substrings, and so equality too.
	Words
)

// Field is a stored column.
type Field struct {
	Name  string
	Type  Type
	Index Index
}

// Schema is the fields of a signal. Every schema begins with the common fields.
type Schema []Field

// The common fields. Rows are placed in time by the first.
const (
	EventTime = iota
	Service
	Resource
	Scope
	ScopeName
	ScopeVersion
	// Extra holds what OTLP seldom sends: schema URLs, entities and dropped counts.
	Extra
	Flags
	// Attrs is the record's own attributes.
	Attrs
	TraceID
	SpanID
	common
)

// The fields of a log.
const (
	Observed = common + iota
	SeverityNum
	SeverityText
	EventName
	BodyType
	Body
)

// The fields of a span.
const (
	Duration = common + iota
	Kind
	StatusCode
	StatusMessage
	Name
	TraceState
	ParentSpanID
	Links
	Events
)

func withCommon(timeName string, own ...Field) Schema {
	return append(Schema{
		{timeName, Time, Unindexed}, {"service_name", Text, Values}, {"resource_json", Object, Values},
		{"scope_json", Object, Values}, {"scope_name", Text, Values}, {"scope_version", Text, Unindexed},
		{"extra", JSON, Unindexed}, {"flags", Int, Unindexed}, {"attrs_json", Object, Values},
		{"trace_id", Text, Values}, {"span_id", Text, Unindexed},
	}, own...)
}

// Signals returns those that are rows of events.
func Signals() []layout.Signal { return []layout.Signal{layout.Logs, layout.Spans} }

// Of returns the schema of one of Signals.
func Of(signal layout.Signal) Schema {
	if signal == layout.Spans {
		return spans()
	}
	return logs()
}

func logs() Schema {
	return withCommon("ts",
		Field{"observed_ts", Time, Unindexed}, Field{"severity_num", Int, Unindexed}, Field{"severity_text", Text, Values},
		Field{"event_name", Text, Values}, Field{"body_type", Text, Unindexed}, Field{"body", Text, Words})
}

func spans() Schema {
	s := withCommon("start_ts",
		Field{"duration_ns", Int, Unindexed}, Field{"kind", Int, Unindexed}, Field{"status_code", Int, Unindexed},
		Field{"status_message", Text, Words}, Field{"name", Text, Words}, Field{"trace_state", Text, Unindexed},
		Field{"parent_span_id", Text, Unindexed}, Field{"links", JSON, Unindexed}, Field{"events", JSON, Unindexed})
	s[SpanID].Index = Values
	return s
}

// The limits on one record. Ingest rejects a record past them, and every reader is
// built to take one at them.
const (
	// MaxRecord is in bytes as stored, with the record's resource and scope.
	MaxRecord = 8 << 20
	// MaxDepth is how far arrays and maps nest in one value.
	MaxDepth = 64
	// MaxAttrs is the most attributes of one record, resource, scope, event or link.
	MaxAttrs = 10_000
)

// Floor returns how many whole periods after 1970 a Time is.
func Floor(nanos, period int64) int64 {
	if nanos < 0 {
		return (nanos+1)/period - 1
	}
	return nanos / period
}

// Millis returns the millisecond of a Time.
func Millis(nanos int64) int64 { return Floor(nanos, 1e6) }
