package conformance

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	_ "github.com/duckdb/duckdb-go/v2"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/siltdb/silt/tests/workload"
)

// The model makes telemetry twice: as requests for silt, and as the rows that those
// stand for, which go to a stock DuckDB.

const (
	sqlDays = 3
	// A day's data is in the sqlHours from noon, so a time at night is far from any.
	sqlHours = 4
	// sqlRounds requests are made for each day and signal, of sqlBatch records.
	sqlRounds, sqlBatch = 4, 160
)

var (
	sqlServices = []string{"api", "API", "cart", "db", "größe", ""}
	// The second K is the Kelvin sign, and İ is an I with a dot. Both have a lower case in ASCII.
	sqlWords = []string{
		"error", "Error", "myerror", "timeout", "GET", "user=alice", "user=bob", "a_b", "a%b", "100%", `C:\tmp`, "it's", "größe", "GRÖSSE", "日本語",
		"ошибка", "Kelvin", "\u212aelvin", "İstanbul", "e\u0301cole", "x", "42", "10.0.0.1", "line\nbreak", "🙂",
	}
	sqlRareWords = []string{"panic", "Zebra", "segfault", "ÜBERLAUF", "\u212aernel", "İNDEX"}
	sqlLevels    = []string{"", "DEBUG", "INFO", "INFO", "INFO", "WARN", "ERROR"}
	sqlSpanNames = []string{"GET /", "GET /cart", "SELECT", "publish"}
)

type sqlRow = map[string]any

type sqlModel struct {
	*rand.Rand
	// writes are the requests, in the order in which to send them.
	writes []func(*silt)
	tables map[string][]sqlRow
	// times and traces are some that occur, and serial counts records.
	times  []int64
	traces []pcommon.TraceID
	serial int64
}

func sqlPick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func sqlNoon(day int) time.Time { return base.Add(-time.Duration(day) * 24 * time.Hour).UTC() }

func newSQLModel(seed uint64) *sqlModel {
	m := &sqlModel{Rand: rand.New(rand.NewPCG(seed, 1)), tables: map[string][]sqlRow{}}
	for round := range sqlRounds {
		for day := range sqlDays {
			for range 12 {
				var id pcommon.TraceID
				copy(id[:], fmt.Sprintf("%016x", m.Uint64()))
				m.traces = append(m.traces, id)
			}
			m.logs(day, round)
			m.spans(day, round)
			m.samples(day, round)
		}
	}
	return m
}

// time is mostly within the round's hour. Some are late, tied, or on an edge.
func (m *sqlModel) time(day, round int) int64 {
	t := sqlNoon(day).Add(time.Duration(round)*time.Hour).UnixNano() + m.Int64N(int64(time.Hour))
	switch n := m.IntN(100); {
	case n < 1:
		t = sqlNoon(m.IntN(sqlDays)).UnixNano() + m.Int64N(int64(sqlHours*time.Hour))
	case n < 25 && m.serial%sqlBatch > 0:
		t = m.times[len(m.times)-1] + sqlPick[int64](m.Rand, 0, 0, 1, -1, 999, 1000)
	case n < 35:
		t -= t%int64(time.Minute) + sqlPick[int64](m.Rand, 0, 0, 1)
	}
	m.times, m.serial = append(m.times, t), m.serial+1
	return t
}

func (m *sqlModel) trace() pcommon.TraceID {
	if m.IntN(50) == 0 {
		return sqlPick(m.Rand, m.traces...)
	}
	return sqlPick(m.Rand, m.traces[len(m.traces)-12:]...)
}

// origin is a resource and a scope. Each shadows keys of the one before, as a record does.
func (m *sqlModel) origin(resource pcommon.Resource, scope pcommon.InstrumentationScope) sqlRow {
	service, outer, inner := sqlPick(m.Rand, sqlServices...), sqlRow{"zone": sqlPick(m.Rand, "eu", "us")}, sqlRow{}
	if service != "" {
		outer["service.name"] = service
	}
	if m.IntN(2) == 0 {
		outer["env"] = sqlPick(m.Rand, "prod", "dev")
	}
	if m.IntN(3) == 0 {
		inner["env"] = "scope"
	}
	scope.SetName(sqlPick(m.Rand, "", "http", "sql"))
	scope.SetVersion(sqlPick(m.Rand, "", "1.0"))
	sqlFill(resource.Attributes(), outer)
	sqlFill(scope.Attributes(), inner)
	return sqlRow{
		"service_name": sqlOrNull(service), "scope_name": sqlOrNull(scope.Name()), "scope_version": sqlOrNull(scope.Version()),
		"resource_attrs": sqlTexts(outer), "scope_attrs": sqlTexts(inner), "resource_json": sqlJSON(outer), "scope_json": sqlJSON(inner),
	}
}

// record returns a row with an origin and attributes.
func (m *sqlModel) record(origin sqlRow, into pcommon.Map) sqlRow {
	own := sqlRow{}
	for _, a := range []struct {
		key     string
		percent int
		values  []any
	}{
		{"status", 90, []any{200, 200, 200, 404, 500}}, {"method", 70, []any{"GET", "POST", "get", ""}}, {"Method", 20, []any{"PUT", "GET"}},
		{"mixed", 50, []any{0.7, 0, "", true, "0", "true", 200, []any{1, "a"}, sqlRow{"b": 1}}}, {"env", 10, []any{"own", "prod", nil}},
		{"user", 60, []any{fmt.Sprint("u", m.IntN(300))}}, {"rare", 1, []any{"yes", 7}}, {"", 2, []any{"nameless"}}, {"it's \"ü\"", 5, []any{"odd"}},
	} {
		if m.IntN(100) < a.percent {
			own[a.key] = sqlPick(m.Rand, a.values...)
		}
	}
	sqlFill(into, own)
	row, merged := maps.Clone(origin), map[string]string{}
	for _, layer := range []any{origin["resource_attrs"], origin["scope_attrs"], sqlTexts(own)} {
		maps.Copy(merged, layer.(map[string]string))
	}
	row["attrs"], row["attrs_json"] = merged, sqlJSON(own)
	return row
}

func (m *sqlModel) logs(day, round int) {
	request := plog.NewLogs()
	for range 4 {
		resource := request.ResourceLogs().AppendEmpty()
		scope := resource.ScopeLogs().AppendEmpty()
		origin := m.origin(resource.Resource(), scope.Scope())
		for range sqlBatch / 4 {
			r, t, level := scope.LogRecords().AppendEmpty(), m.time(day, round), m.IntN(len(sqlLevels))
			row, observed := m.record(origin, r.Attributes()), base.UnixNano()+m.serial*1500
			r.SetTimestamp(pcommon.Timestamp(t))
			r.SetObservedTimestamp(pcommon.Timestamp(observed))
			r.SetSeverityNumber(plog.SeverityNumber(3 * level))
			r.SetSeverityText(sqlLevels[level])
			r.SetFlags(plog.LogRecordFlags(m.IntN(2)))
			r.SetEventName(sqlPick(m.Rand, "", "", "click"))
			if m.IntN(3) > 0 {
				r.SetTraceID(m.trace())
				r.SetSpanID(sqlSpanID(m.serial + m.Int64N(2*sqlBatch)))
			}
			if m.IntN(30) > 0 {
				r.Body().SetStr(m.body())
				row["body"], row["body_type"] = r.Body().Str(), "string"
			} else {
				row["body_type"] = "empty"
			}
			maps.Copy(row, sqlRow{
				"ts": sqlMicros(t), "ts_ns": t, "observed_ts": sqlMicros(observed), "observed_ns": observed, "severity_num": 3 * level,
				"severity_text": sqlOrNull(r.SeverityText()), "flags": r.Flags(), "event_name": sqlOrNull(r.EventName()),
				"trace_id": sqlOrNull(r.TraceID().String()), "span_id": sqlOrNull(r.SpanID().String()),
			})
			m.tables["logs"] = append(m.tables["logs"], row)
		}
	}
	m.export("/v1/logs", func() ([]byte, error) { return new(plog.ProtoMarshaler).MarshalLogs(request) })
}

func (m *sqlModel) body() string {
	var body string
	for range m.IntN(6) {
		word := sqlPick(m.Rand, sqlWords...)
		if m.IntN(250) == 0 {
			word = sqlPick(m.Rand, sqlRareWords...)
		}
		body += word + sqlPick(m.Rand, " ", " ", " ", ": ", "")
	}
	return strings.TrimSuffix(body, " ")
}

func (m *sqlModel) spans(day, round int) {
	request := ptrace.NewTraces()
	for range 4 {
		resource := request.ResourceSpans().AppendEmpty()
		scope := resource.ScopeSpans().AppendEmpty()
		origin := m.origin(resource.Resource(), scope.Scope())
		for range sqlBatch / 4 {
			s, t, took := scope.Spans().AppendEmpty(), m.time(day, round), sqlPick(m.Rand, 0, 1000, m.Int64N(5e9))
			row := m.record(origin, s.Attributes())
			s.SetTraceID(m.trace())
			s.SetSpanID(sqlSpanID(m.serial))
			if m.IntN(4) > 0 {
				s.SetParentSpanID(sqlSpanID(m.serial - 1 - m.Int64N(5)))
			}
			s.SetName(sqlPick(m.Rand, sqlSpanNames...))
			s.SetKind(ptrace.SpanKind(m.IntN(6)))
			s.SetStartTimestamp(pcommon.Timestamp(t))
			s.SetEndTimestamp(pcommon.Timestamp(t + took))
			s.Status().SetCode(sqlPick[ptrace.StatusCode](m.Rand, 0, 0, 1, 2))
			s.Status().SetMessage(sqlPick(m.Rand, "", "", "timeout", "no such user"))
			maps.Copy(row, sqlRow{
				"trace_id": s.TraceID().String(), "span_id": s.SpanID().String(), "parent_span_id": sqlOrNull(s.ParentSpanID().String()),
				"name": s.Name(), "kind": s.Kind(), "start_ts": sqlMicros(t), "start_ns": t, "end_ts": sqlMicros(t + took), "end_ns": t + took,
				"duration_ns": took, "status_code": s.Status().Code(), "status_message": sqlOrNull(s.Status().Message()), "flags": 0,
				"events": "[]", "links": "[]",
			})
			m.tables["spans"] = append(m.tables["spans"], row)
		}
	}
	m.export("/v1/traces", func() ([]byte, error) { return new(ptrace.ProtoMarshaler).MarshalTraces(request) })
}

func (m *sqlModel) export(path string, marshal func() ([]byte, error)) {
	m.writes = append(m.writes, func(s *silt) {
		body, err := marshal()
		require.NoError(s.t, err)
		require.Empty(s.t, s.ok(s.Do(http.MethodPost, path, body, "Content-Type", "application/x-protobuf")).Body)
	})
}

// samples are multiples of a quarter, so their sums do not depend on the order.
func (m *sqlModel) samples(day, round int) {
	var request prompb.WriteRequest
	for _, name := range []string{"up", "http_requests", "http.requests"} {
		for _, labels := range []map[string]string{{}, {"job": "api"}, {"job": "db", "zone": "eu"}, {"job": "a|b", "Job": "line\nbreak"}} {
			var pairs []string
			for key, value := range labels {
				pairs = append(pairs, key, value)
			}
			series := prompb.TimeSeries{Labels: workload.Labels(name, pairs...)}
			for i := range 10 {
				t := sqlNoon(day).Add(time.Duration(round)*time.Hour+time.Duration(i)*6*time.Minute).UnixMilli() + m.Int64N(2)
				series.Samples = append(series.Samples, prompb.Sample{Timestamp: t, Value: float64(m.IntN(400)) / 4})
				m.tables["samples"] = append(m.tables["samples"], sqlRow{"ts": sqlMicros(t * 1e6), "name": name, "labels": labels, "value": series.Samples[i].Value})
			}
			request.Timeseries = append(request.Timeseries, series)
		}
	}
	m.writes = append(m.writes, func(s *silt) { s.ok(s.Write(workload.Snappy(&request))) })
}

func sqlSpanID(n int64) (id pcommon.SpanID) {
	copy(id[:], fmt.Sprintf("%08d", n))
	return id
}

func sqlMicros(nanos int64) string {
	return time.Unix(0, nanos).UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano)
}

func sqlOrNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func sqlJSON(v any) string {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}

func sqlFill(into pcommon.Map, values sqlRow) {
	if err := into.FromRaw(values); err != nil {
		panic(err)
	}
}

// sqlTexts returns attributes as a map column has them.
func sqlTexts(values sqlRow) map[string]string {
	texts := map[string]string{}
	for key, value := range values {
		if text, ok := value.(string); ok {
			texts[key] = text
		} else if value != nil {
			texts[key] = sqlJSON(value)
		}
	}
	return texts
}

// sqlStock opens a DuckDB that has nothing of silt's.
func sqlStock(t *testing.T) *sql.DB {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(t.Context(), `SET TimeZone = 'UTC'`)
	require.NoError(t, err)
	return db
}

// stock returns a DuckDB with the model's rows, in tables named all_logs and so on.
func (m *sqlModel) stock(t *testing.T) *sql.DB {
	const (
		attrs = "attrs MAP, resource_attrs MAP, "
		last  = "scope_name VARCHAR, scope_version VARCHAR, scope_attrs MAP, attrs_json JSON, resource_json JSON, scope_json JSON, extra JSON"
	)
	db := sqlStock(t)
	for name, columns := range map[string]string{
		"logs": "ts TIMESTAMPTZ, ts_ns BIGINT, observed_ts TIMESTAMPTZ, observed_ns BIGINT, service_name VARCHAR, severity_num INTEGER, " +
			"severity_text VARCHAR, body VARCHAR, body_type VARCHAR, trace_id VARCHAR, span_id VARCHAR, flags BIGINT, event_name VARCHAR, " + attrs + last,
		"spans": "trace_id VARCHAR, span_id VARCHAR, parent_span_id VARCHAR, name VARCHAR, kind INTEGER, service_name VARCHAR, " +
			"start_ts TIMESTAMPTZ, start_ns BIGINT, end_ts TIMESTAMPTZ, end_ns BIGINT, duration_ns BIGINT, status_code INTEGER, " +
			"status_message VARCHAR, flags BIGINT, trace_state VARCHAR, " + attrs + "events JSON, links JSON, " + last,
		"samples": "ts TIMESTAMPTZ, name VARCHAR, labels MAP, value DOUBLE",
	} {
		path := filepath.Join(t.TempDir(), name+".json")
		require.NoError(t, os.WriteFile(path, []byte(sqlJSON(m.tables[name])), 0o600))
		columns = strings.ReplaceAll(columns, "MAP", "MAP(VARCHAR,VARCHAR)")
		var read []string
		for column := range strings.SplitSeq(strings.ReplaceAll(columns, "JSON", "VARCHAR"), ", ") {
			read = append(read, strings.Replace(column, " ", ": '", 1)+"'")
		}
		_, err := db.ExecContext(t.Context(), fmt.Sprintf("CREATE TABLE all_%s (%s); INSERT INTO all_%[1]s FROM read_json('%[3]s', columns = {%s})",
			name, columns, path, strings.Join(read, ", ")))
		require.NoError(t, err)
	}
	// This holds for phrases that begin and end with a letter or a digit.
	_, err := db.ExecContext(t.Context(), `CREATE MACRO has_word(text, phrase) AS
		regexp_matches(text, '(^|[^\pL\pN\pM_])' || regexp_escape(phrase) || '($|[^\pL\pN\pM_])')`)
	require.NoError(t, err)
	return db
}

// sqlTable is a result in a form that does not depend on who gave it.
type sqlTable struct {
	Columns []sqlColumn
	Rows    []string
}

// sqlExpect returns a stock DuckDB's answer. Start and End become views.
func sqlExpect(t *testing.T, db *sql.DB, q sqlRequest) (table sqlTable) {
	for name, nanos := range map[string]string{"logs": "ts_ns", "spans": "start_ns", "samples": "epoch_ns(ts)"} {
		view := fmt.Sprintf("CREATE OR REPLACE VIEW %s AS FROM all_%[1]s WHERE true", name)
		for op, bound := range map[string]string{">=": q.Start, "<": q.End} {
			if at, err := time.Parse(time.RFC3339Nano, bound); err == nil {
				view += fmt.Sprintf(" AND %s %s %d", nanos, op, at.UnixNano())
			}
		}
		if strings.Contains(strings.ToLower(q.Query), name) {
			_, err := db.ExecContext(t.Context(), view)
			require.NoError(t, err)
		}
	}
	params, _ := q.Params.([]any)
	rows, err := db.QueryContext(t.Context(), q.Query, params...)
	require.NoError(t, err, q)
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	require.NoError(t, err)
	values, into := make([]any, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		table.Columns = append(table.Columns, sqlColumn{c.Name(), strings.ReplaceAll(c.DatabaseTypeName(), "TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE")})
		into[i] = &values[i]
	}
	for rows.Next() {
		require.NoError(t, rows.Scan(into...))
		for i, value := range values {
			if at, ok := value.(time.Time); ok {
				values[i] = at.UTC().Format(cmp.Or(map[string]string{"DATE": time.DateOnly}[table.Columns[i].Type], time.RFC3339Nano))
			}
		}
		table.Rows = append(table.Rows, sqlCanonical(t, []byte(sqlJSON(values))))
	}
	require.NoError(t, rows.Err(), q)
	return table.settled(q)
}

func (a sqlAnswer) table(t *testing.T, q sqlRequest) sqlTable {
	table := sqlTable{Columns: a.Data.Columns}
	for _, row := range a.Data.Rows {
		table.Rows = append(table.Rows, sqlCanonical(t, row))
	}
	return table.settled(q)
}

// settled sorts the rows, unless the statement has. An "ORDER BY" in capitals is the
// statement's own, and leaves no ties.
func (table sqlTable) settled(q sqlRequest) sqlTable {
	if !strings.Contains(q.Query, "ORDER BY") {
		slices.Sort(table.Rows)
	}
	return table
}

// sqlCanonical spells each string and number of a JSON text in one way.
func sqlCanonical(t *testing.T, row []byte) string {
	var out []byte
	d := json.NewDecoder(strings.NewReader(string(row)))
	for d.UseNumber(); d.InputOffset() < int64(len(row)); out = append(out, ' ') {
		token, err := d.Token()
		if err != nil {
			require.NoError(t, err)
		}
		switch v := token.(type) {
		case string:
			out = strconv.AppendQuote(out, v)
		case json.Number:
			if f, err := v.Float64(); err == nil && math.Abs(f) < 1<<53 {
				token = f
			}
			out = fmt.Append(out, token)
		default:
			out = fmt.Append(out, v)
		}
	}
	return string(out)
}
