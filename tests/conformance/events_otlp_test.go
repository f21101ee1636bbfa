package conformance

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/siltdb/silt/shared/api/otlp"
)

// eventsRow is what SQL is to return, with values as pdata's AsRaw has them.
type eventsRow = map[string]any

// eventsMaker fills pdata at random, and says what rows that makes.
type eventsMaker struct {
	*rand.Rand
	// rows is by table, in order of time.
	rows map[string][]eventsRow
}

func eventsPick[T any](m eventsMaker, choices ...T) T { return choices[m.IntN(len(choices))] }

func (m eventsMaker) text() string {
	return eventsPick(m, "", "a", "A", "$bytes", "$double", "$map", "NaN", "1", "null", `q"\`, "\x00\x1f\n\t", "é日本🙂\u2028", `{"a":[1,`, "service.name")
}

func (m eventsMaker) count() uint32 { return eventsPick[uint32](m, 0, 0, 1, math.MaxUint32) }

func (m eventsMaker) value(v pcommon.Value, kind, depth int) {
	switch kind {
	case 0:
		v.SetStr(m.text())
	case 1:
		v.SetInt(eventsPick(m, 0, -1, math.MinInt64, math.MaxInt64, m.Int64()))
	case 2:
		v.SetDouble(eventsPick(m, 0, math.Copysign(0, -1), 1, 1e21, 5e-324, math.MaxFloat64, math.NaN(), math.Inf(1), math.Inf(-1), m.NormFloat64()))
	case 3:
		v.SetBool(m.IntN(2) == 0)
	case 4:
		v.SetEmptyBytes().FromRaw([]byte(eventsPick(m, "\xff\xfe\x00", "a")))
	case 5:
		for list, n := v.SetEmptySlice(), m.IntN(depth+1); n > 0; n-- {
			m.value(list.AppendEmpty(), m.IntN(8), depth-1)
		}
	case 6:
		for inner, n := v.SetEmptyMap(), m.IntN(depth+1); n > 0; n-- {
			m.value(inner.PutEmpty(m.text()), m.IntN(8), depth-1)
		}
	}
}

// attrs has keys of one type, of all types, and rare ones.
func (m eventsMaker) attrs(into pcommon.Map) map[string]any {
	for range m.IntN(4) {
		kind := m.IntN(8)
		m.value(into.PutEmpty(fmt.Sprint("kind.", kind)), kind, 3)
		m.value(into.PutEmpty(m.text()+eventsPick(m, "", fmt.Sprint(m.IntN(100)))), m.IntN(8), 3)
	}
	return into.AsRaw()
}

func (m eventsMaker) id() (id [16]byte) {
	for i := range eventsPick(m, 0, 1, 16, 16) {
		id[i] = byte(m.Uint32())
	}
	return id
}

func (m eventsMaker) spanID() pcommon.SpanID {
	id := m.id()
	return pcommon.SpanID(id[:8])
}

// eventsSparse returns the object of those keys and values that are not empty.
func eventsSparse(pairs ...any) eventsRow {
	object := eventsRow{}
	for i := 0; i < len(pairs); i += 2 {
		if v := pairs[i+1]; v != "" && v != uint32(0) {
			object[pairs[i].(string)] = v
		}
	}
	return object
}

func eventsOrNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

type eventsSchema interface {
	SetSchemaUrl(string)
	SchemaUrl() string
}

// resource fills one, and returns the keys and values that it adds to the column extra.
func (m eventsMaker) resource(r pcommon.Resource, schema eventsSchema) []any {
	var extra []any
	if m.IntN(2) == 0 { // pdata has no setter for entities.
		logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs([]byte(`{"resourceLogs":[{"resource":{"entityRefs":[
			{"type":"host","schemaUrl":"u","idKeys":["a","\""],"descriptionKeys":["b"]},{}]}}]}`))
		if err != nil {
			panic(err)
		}
		logs.ResourceLogs().At(0).Resource().CopyTo(r)
		extra = []any{"resource_entities", []any{
			eventsRow{"type": "host", "schema_url": "u", "id_keys": []any{"a", `"`}, "description_keys": []any{"b"}},
			eventsRow{"id_keys": []any{}, "description_keys": []any{}},
		}}
	}
	m.attrs(r.Attributes())
	r.SetDroppedAttributesCount(m.count())
	schema.SetSchemaUrl(m.text())
	return append(extra, "resource_schema_url", schema.SchemaUrl(), "resource_dropped_attrs", r.DroppedAttributesCount())
}

// scope fills one, and returns what completes the row of each of its records.
func (m eventsMaker) scope(r pcommon.Resource, extra []any, s pcommon.InstrumentationScope, schema eventsSchema) func(table string, row eventsRow, extra ...any) {
	s.SetName(m.text())
	s.SetVersion(m.text())
	s.SetDroppedAttributesCount(m.count())
	schema.SetSchemaUrl(m.text())
	attrs := m.attrs(s.Attributes())
	return func(table string, row eventsRow, own ...any) {
		row["resource_json"], row["scope_json"] = r.Attributes().AsRaw(), attrs
		row["scope_name"], row["scope_version"], row["extra"] = eventsOrNull(s.Name()), eventsOrNull(s.Version()), nil
		own = append(own, "scope_schema_url", schema.SchemaUrl(), "scope_dropped_attrs", s.DroppedAttributesCount())
		if all := eventsSparse(append(own, extra...)...); len(all) > 0 {
			row["extra"] = all
		}
		m.rows[table] = append(m.rows[table], row)
	}
}

func (m eventsMaker) logs() plog.Logs {
	logs := plog.NewLogs()
	for range 3 {
		r := logs.ResourceLogs().AppendEmpty()
		extra := m.resource(r.Resource(), r)
		for range 2 {
			s := r.ScopeLogs().AppendEmpty()
			add := m.scope(r.Resource(), extra, s.Scope(), s)
			for range m.IntN(12) {
				l, at, observed := s.LogRecords().AppendEmpty(), nanos(0)+int64(len(m.rows["logs"])), 1+m.Int64N(math.MaxInt64)
				l.SetTimestamp(pcommon.Timestamp(at))
				l.SetObservedTimestamp(pcommon.Timestamp(observed))
				l.SetSeverityNumber(plog.SeverityNumber(m.IntN(25)))
				l.SetSeverityText(m.text())
				l.SetEventName(m.text())
				l.SetFlags(plog.LogRecordFlags(m.count()))
				l.SetTraceID(m.id())
				l.SetSpanID(m.spanID())
				l.SetDroppedAttributesCount(m.count())
				m.value(l.Body(), m.IntN(8), 3)
				add("logs", eventsRow{
					"ts_ns": at, "observed_ns": observed, "severity_num": int64(l.SeverityNumber()), "severity_text": eventsOrNull(l.SeverityText()),
					"event_name": eventsOrNull(l.EventName()), "flags": uint32(l.Flags()), "body": l.Body().AsRaw(), "attrs_json": m.attrs(l.Attributes()),
					"trace_id": eventsOrNull(l.TraceID().String()), "span_id": eventsOrNull(l.SpanID().String()),
				}, "dropped_attrs", l.DroppedAttributesCount())
			}
		}
	}
	return logs
}

func (m eventsMaker) eventsAndLinks(span ptrace.Span) (events, links []any) {
	for range m.IntN(3) {
		e := span.Events().AppendEmpty()
		e.SetName(m.text())
		e.SetTimestamp(pcommon.Timestamp(m.Int64()))
		e.SetDroppedAttributesCount(m.count())
		event := eventsSparse("ts_ns", int64(e.Timestamp()), "attrs", m.attrs(e.Attributes()), "dropped_attrs", e.DroppedAttributesCount())
		event["name"], events = e.Name(), append(events, event)
	}
	for range m.IntN(3) {
		l := span.Links().AppendEmpty()
		l.SetTraceID(m.id())
		l.SetSpanID(m.spanID())
		l.TraceState().FromRaw(m.text())
		l.SetFlags(m.count())
		l.SetDroppedAttributesCount(m.count())
		links = append(links, eventsSparse("trace_id", l.TraceID().String(), "span_id", l.SpanID().String(), "trace_state", l.TraceState().AsRaw(),
			"flags", l.Flags(), "attrs", m.attrs(l.Attributes()), "dropped_attrs", l.DroppedAttributesCount()))
	}
	return events, links
}

func (m eventsMaker) spans() ptrace.Traces {
	traces := ptrace.NewTraces()
	for range 3 {
		r := traces.ResourceSpans().AppendEmpty()
		extra := m.resource(r.Resource(), r)
		for range 2 {
			s := r.ScopeSpans().AppendEmpty()
			add := m.scope(r.Resource(), extra, s.Scope(), s)
			for range m.IntN(12) {
				p, at, end := s.Spans().AppendEmpty(), nanos(0)+int64(len(m.rows["spans"])), 1+m.Int64N(math.MaxInt64)
				p.SetStartTimestamp(pcommon.Timestamp(at))
				p.SetEndTimestamp(pcommon.Timestamp(end))
				p.SetName(m.text())
				p.SetKind(ptrace.SpanKind(m.IntN(6)))
				p.SetFlags(m.count())
				p.SetTraceID(m.id())
				p.SetSpanID(m.spanID())
				p.SetParentSpanID(m.spanID())
				p.TraceState().FromRaw(m.text())
				p.Status().SetCode(ptrace.StatusCode(m.IntN(3)))
				p.Status().SetMessage(m.text())
				p.SetDroppedAttributesCount(m.count())
				p.SetDroppedEventsCount(m.count())
				p.SetDroppedLinksCount(m.count())
				events, links := m.eventsAndLinks(p)
				add("spans", eventsRow{
					"start_ns": at, "end_ns": end, "duration_ns": end - at, "name": p.Name(), "kind": int64(p.Kind()), "flags": p.Flags(),
					"trace_id": eventsOrNull(p.TraceID().String()), "span_id": eventsOrNull(p.SpanID().String()),
					"parent_span_id": eventsOrNull(p.ParentSpanID().String()), "trace_state": eventsOrNull(p.TraceState().AsRaw()),
					"status_code": int64(p.Status().Code()), "status_message": eventsOrNull(p.Status().Message()),
					"attrs_json": m.attrs(p.Attributes()), "events": events, "links": links,
				}, "dropped_attrs", p.DroppedAttributesCount(), "dropped_events", p.DroppedEventsCount(), "dropped_links", p.DroppedLinksCount())
			}
		}
	}
	return traces
}

// eventsComparable gives each scalar its type, in a form in which NaN equals itself.
func eventsComparable(v any) any {
	switch v := v.(type) {
	case map[string]any:
		out := map[string]any{}
		for key, inner := range v {
			out[key] = eventsComparable(inner)
		}
		return out
	case []any:
		out := []any{}
		for _, inner := range v {
			out = append(out, eventsComparable(inner))
		}
		return out
	case uint32:
		return eventsComparable(int64(v))
	}
	return fmt.Sprintf("%T %#[1]v", v)
}

// eventsUntag reads JSON as the documentation of attributes says to. A set of
// attributes is never a tag, and the generator gives none just one key like a tag's.
func eventsUntag(t *testing.T, v any) any {
	switch v := v.(type) {
	case json.Number:
		if strings.ContainsAny(string(v), ".e") {
			return eventsScalar(t, "double", string(v))
		}
		return eventsScalar(t, "int", string(v))
	case []any:
		for i := range v {
			v[i] = eventsUntag(t, v[i])
		}
	case map[string]any:
		for key, inner := range v {
			if len(v) == 1 && (key == "$bytes" || key == "$double") {
				return eventsScalar(t, key[1:], inner.(string))
			} else if len(v) == 1 && key == "$map" {
				v = inner.(map[string]any)
			}
			break
		}
		for key := range v {
			v[key] = eventsUntag(t, v[key])
		}
		return v
	}
	return v
}

// eventsScalar reads the text of a value of some type.
func eventsScalar(t *testing.T, kind, text string) (v any) {
	var err error
	switch kind {
	case "string":
		v = text
	case "int":
		v, err = strconv.ParseInt(text, 10, 64)
	case "double":
		v, err = strconv.ParseFloat(text, 64)
	case "bool":
		v, err = strconv.ParseBool(text)
	case "bytes":
		v, err = base64.StdEncoding.DecodeString(text)
	default:
		d := json.NewDecoder(strings.NewReader(text))
		d.UseNumber()
		err = d.Decode(&v)
		v = eventsUntag(t, v)
	}
	require.NoError(t, err)
	return v
}

func TestNothingInOTLPIsDropped(t *testing.T) {
	s, m := start(t), eventsMaker{rand.New(rand.NewPCG(1, 2)), map[string][]eventsRow{}}
	squeezer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	for _, format := range []struct {
		name  string
		logs  plog.Marshaler
		spans ptrace.Marshaler
	}{{otlp.Protobuf, new(plog.ProtoMarshaler), new(ptrace.ProtoMarshaler)}, {otlp.JSON, new(plog.JSONMarshaler), new(ptrace.JSONMarshaler)}} {
		for _, encoding := range []string{"", "gzip", "zstd"} {
			send := func(path string) func([]byte, error) {
				return func(body []byte, err error) {
					require.NoError(t, err)
					body = map[string][]byte{"": body, "gzip": gzipped(body), "zstd": squeezer.EncodeAll(body, nil)}[encoding]
					require.Contains(t, []string{"", "{}"}, string(s.ok(s.Do(http.MethodPost, path, body, "Content-Type", format.name, "Content-Encoding", encoding)).Body))
				}
			}
			send("/v1/logs")(format.logs.MarshalLogs(m.logs()))
			send("/v1/traces")(format.spans.MarshalTraces(m.spans()))
		}
		if format.name == otlp.Protobuf { // So that there are segments to merge.
			require.NoError(t, s.Admin("fold"))
		}
	}
	s.atEveryStage(func(t *testing.T) {
		for table, order := range map[string]string{"logs": "ts_ns", "spans": "start_ns"} {
			rows := s.eventsRows("SELECT * FROM " + table + " ORDER BY " + order)
			require.Len(t, rows, len(m.rows[table]))
			for i, want := range m.rows[table] {
				for column, value := range want {
					got := eventsUntag(t, rows[i][column])
					if column == "body" && got != nil {
						got = eventsScalar(t, rows[i]["body_type"].(string), got.(string))
					}
					require.Equal(t, eventsComparable(value), eventsComparable(got), "%s.%s of row %d", table, column, i)
				}
			}
		}
	})
}
