package plan

import (
	"slices"

	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/query/duck"
)

// Form is how a column's values follow from its field.
type Form byte

// The forms.
const (
	// Stored is the field as it is. As a Map or a Struct it has the texts of an
	// object's values.
	Stored Form = iota
	// End is the event time plus the field.
	End
	// Millis is a time that the field has in milliseconds.
	Millis
	// Merged is the record's attributes, over its scope's, over its resource's.
	Merged
	// Own is the object of the record's attributes.
	Own
	// Weight is how many rows a row stands for.
	Weight
)

// Column is a column of a table.
type Column struct {
	Name  string
	Kind  duck.Kind
	Field int
	Form  Form
}

// Table is a table that statements can read.
type Table struct {
	Name    string
	Signal  layout.Signal
	Columns []Column
}

// The fields of a sample.
const (
	SampleTime = iota
	SampleName
	SampleLabels
	// SampleValue holds a float's bits.
	SampleValue
)

// weightName is the column that only a tuned statement has.
const weightName = "silt_weight"

// Tables returns all tables.
func Tables() []*Table {
	text := func(name string, field int) Column { return Column{name, duck.Text, field, Stored} }
	json := func(name string, field int) Column { return Column{name, duck.JSON, field, Stored} }
	integer := func(name string, field int) Column { return Column{name, duck.Integer, field, Stored} }
	flags := Column{"flags", duck.BigInt, table.Flags, Stored}
	attrs := []Column{{"attrs", duck.Map, table.Attrs, Merged}, {"resource_attrs", duck.Map, table.Resource, Stored}}
	last := []Column{
		text("scope_name", table.ScopeName), text("scope_version", table.ScopeVersion), {"scope_attrs", duck.Map, table.Scope, Stored},
		{"attrs_json", duck.JSON, table.Attrs, Own}, json("resource_json", table.Resource), json("scope_json", table.Scope), json("extra", table.Extra),
	}
	return []*Table{
		{"logs", layout.Logs, slices.Concat([]Column{
			{"ts", duck.Time, table.EventTime, Stored}, {"ts_ns", duck.BigInt, table.EventTime, Stored},
			{"observed_ts", duck.Time, table.Observed, Stored}, {"observed_ns", duck.BigInt, table.Observed, Stored},
			text("service_name", table.Service), integer("severity_num", table.SeverityNum), text("severity_text", table.SeverityText),
			text("body", table.Body), text("body_type", table.BodyType), text("trace_id", table.TraceID), text("span_id", table.SpanID),
			flags, text("event_name", table.EventName),
		}, attrs, last)},
		{"spans", layout.Spans, slices.Concat([]Column{
			text("trace_id", table.TraceID), text("span_id", table.SpanID), text("parent_span_id", table.ParentSpanID),
			text("name", table.Name), integer("kind", table.Kind), text("service_name", table.Service),
			{"start_ts", duck.Time, table.EventTime, Stored}, {"start_ns", duck.BigInt, table.EventTime, Stored},
			{"end_ts", duck.Time, table.Duration, End}, {"end_ns", duck.BigInt, table.Duration, End}, {"duration_ns", duck.BigInt, table.Duration, Stored},
			integer("status_code", table.StatusCode), text("status_message", table.StatusMessage), flags, text("trace_state", table.TraceState),
		}, attrs, []Column{json("events", table.Events), json("links", table.Links)}, last)},
		{"samples", layout.Metrics, []Column{
			{"ts", duck.Time, SampleTime, Millis}, text("name", SampleName), {"labels", duck.Map, SampleLabels, Stored},
			{"value", duck.Double, SampleValue, Stored},
		}},
	}
}

func (t *Table) column(name string) (Column, bool) {
	i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	return t.Columns[max(i, 0)], i >= 0
}
