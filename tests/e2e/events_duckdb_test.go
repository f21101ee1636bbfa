//go:build full

package e2e

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/siltdb/silt/tests/workload"
)

// stockDuckDB returns a database with some of silt's columns, of those rows.
func stockDuckDB(t *testing.T, lines []workload.Line, exports [][]byte) *sql.DB {
	connector, err := duckdb.NewConnector("", nil)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec(`
		CREATE TABLE l (ts_ns BIGINT, service_name TEXT, trace_id TEXT, span_id TEXT, body TEXT);
		CREATE TABLE s (start_ns BIGINT, duration_ns BIGINT, service_name TEXT, trace_id TEXT, span_id TEXT, parent_span_id TEXT,
			name TEXT, kind INT, status_code INT, event_count INT, keys TEXT[], texts TEXT[]);
		CREATE VIEW logs AS SELECT * REPLACE (nullif(trace_id, '') AS trace_id, nullif(span_id, '') AS span_id) FROM l;
		CREATE VIEW spans AS SELECT * REPLACE (nullif(parent_span_id, '') AS parent_span_id), map(keys, texts) AS attrs, to_json(range(event_count)) AS events FROM s`)
	require.NoError(t, err)
	conn, err := connector.Connect(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	load := func(table string, rows func(add func(...driver.Value))) {
		a, err := duckdb.NewAppenderFromConn(conn, "", table)
		require.NoError(t, err)
		rows(func(row ...driver.Value) { require.NoError(t, a.AppendRow(row...)) })
		require.NoError(t, a.Close())
	}
	load("l", func(add func(...driver.Value)) {
		for _, l := range lines {
			add(l.Nanos, l.Service, l.Trace, l.Span, l.Body)
		}
	})
	load("s", func(add func(...driver.Value)) {
		for _, body := range exports {
			traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
			require.NoError(t, err)
			for _, r := range traces.ResourceSpans().All() {
				service, _ := r.Resource().Attributes().Get("service.name")
				for _, scope := range r.ScopeSpans().All() {
					for _, s := range scope.Spans().All() {
						keys, texts := overlaid(s.Attributes(), scope.Scope().Attributes(), r.Resource().Attributes())
						add(int64(s.StartTimestamp()), int64(s.EndTimestamp()-s.StartTimestamp()), service.Str(), s.TraceID().String(), s.SpanID().String(),
							s.ParentSpanID().String(), s.Name(), int32(s.Kind()), int32(s.Status().Code()), int32(s.Events().Len()), keys, texts)
					}
				}
			}
		}
	})
	return db
}

// overlaid returns the first value of each key.
func overlaid(layers ...pcommon.Map) (keys, texts []string) {
	met := map[string]bool{}
	for _, layer := range layers {
		for key, value := range layer.All() {
			if !met[key] && value.Type() != pcommon.ValueTypeEmpty {
				met[key], keys, texts = true, append(keys, key), append(texts, value.AsString())
			}
		}
	}
	return keys, texts
}

// spansOf returns an export with a span for each line that names one.
func spansOf(t *testing.T, lines []workload.Line) []byte {
	var resources []string
	for i, l := range lines {
		if len(l.Trace) == 32 && len(l.Span) == 16 {
			resources = append(resources, fmt.Sprintf(`{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":%q}}]},"scopeSpans":[{"spans":[{
				"traceId":%q,"spanId":%q,"parentSpanId":%q,"name":"handle","startTimeUnixNano":%d,"endTimeUnixNano":%d,"events":[{}],
				"attributes":[{"key":"http.status_code","value":{"intValue":%d}}]}]}]}`, l.Service, l.Trace, l.Span, lines[max(0, i-1)].Span, l.Nanos, l.Nanos+int64(len(l.Body)), 200+i%3*100))
		}
	}
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces([]byte(`{"resourceSpans":[` + strings.Join(resources, ",") + "]}"))
	require.NoError(t, err)
	return must(new(ptrace.ProtoMarshaler).MarshalTraces(traces))
}

// The rows are generated, unless the variable DATA names a folder with the sets
// astronomy-oteltraces.zst and trainticket.tar.zst.
func TestSQLOnMinIOAnswersAsDuckDB(t *testing.T) {
	lines := workload.ShopLogs(20_000, time.Now().Add(-24*time.Hour), 1)
	var exports [][]byte
	if dir := os.Getenv("DATA"); dir != "" {
		var err error
		lines, err = workload.TrainTicket(filepath.Join(dir, "trainticket.tar.zst"))
		require.NoError(t, err)
		exports, err = workload.ReadRecords(filepath.Join(dir, "astronomy-oteltraces.zst"))
		require.NoError(t, err)
	}
	exports = append(exports, spansOf(t, lines[:5000]))
	silt, db := serve(t, minio(t), "--tick=10m"), stockDuckDB(t, lines, exports)
	// Requests of protobuf that are joined are one request.
	var joined [][]byte
	for i, body := range exports {
		if i%50 == 0 {
			joined = append(joined, nil)
		}
		joined[len(joined)-1] = append(joined[len(joined)-1], body...)
	}
	for path, bodies := range map[string][][]byte{"/v1/logs": workload.LogRequests(lines, 5000), "/v1/traces": joined} {
		for _, body := range bodies {
			require.Empty(t, string(succeeded(t)(silt.Do(http.MethodPost, path, body, "Content-Type", "application/x-protobuf")).Body))
		}
	}

	var id string
	require.NoError(t, db.QueryRow("SELECT max(trace_id) FROM logs JOIN spans USING (trace_id)").Scan(&id))
	want := map[string]string{}
	for _, statement := range []string{
		`SELECT service_name, count(*), count(DISTINCT trace_id), sum(hash(ts_ns, trace_id, span_id, body)) FROM logs GROUP BY 1`,
		`SELECT service_name, name, kind, status_code, count(*), sum(hash(start_ns, duration_ns, trace_id, span_id, parent_span_id)) FROM spans GROUP BY ALL`,
		`SELECT ts_ns, body FROM logs WHERE trace_id = '` + id + `'`,
		`SELECT span_id, name FROM spans WHERE trace_id = '` + id + `'`,
		`SELECT service_name, count(*) FROM logs WHERE body LIKE '%rror%' OR body ILIKE '%NOT FOUND%' GROUP BY 1`,
		`SELECT ts_ns // 60000000000, count(*) FROM logs WHERE regexp_matches(body, '[Oo]rder.*[0-9]') GROUP BY 1`,
		`SELECT ts_ns FROM logs ORDER BY ts_ns DESC LIMIT 100`,
		`SELECT attrs['http.status_code'], count(*), max(duration_ns) FROM spans GROUP BY 1`,
		`SELECT name, count(*) FROM spans WHERE attrs['http.status_code'] = '200' GROUP BY 1`,
		`SELECT key, count(*) FROM (SELECT unnest(map_keys(attrs)) AS key FROM spans) GROUP BY 1`,
		`SELECT json_array_length(events), count(*) FROM spans GROUP BY 1`,
		`SELECT p.service_name, c.service_name, count(*) FROM spans p JOIN spans c ON c.trace_id = p.trace_id AND c.parent_span_id = p.span_id GROUP BY ALL`,
		`SELECT s.service_name, count(*), sum(length(l.body)) FROM logs l JOIN spans s USING (trace_id, span_id) GROUP BY 1`,
		`SELECT count(*) FROM logs l WHERE NOT EXISTS (SELECT 1 FROM spans s WHERE s.trace_id = l.trace_id)`,
		`WITH ranked AS (SELECT name, duration_ns, rank() OVER (PARTITION BY name ORDER BY duration_ns DESC) AS place FROM spans) SELECT * FROM ranked WHERE place <= 2`,
	} {
		// DuckDB writes each row as text on both sides.
		statement = "SELECT to_json(list(line ORDER BY line)) AS lines FROM (SELECT concat_ws('|', *COLUMNS(*)) AS line FROM (" + statement + "))"
		var rows string
		require.NoError(t, db.QueryRow("SELECT lines::VARCHAR FROM ("+statement+")").Scan(&rows), statement)
		want[statement] = `{"lines":` + rows + "}"
	}
	for _, stage := range []string{"", "fold", "compact?full=true"} {
		if stage != "" {
			require.NoError(t, silt.Admin(stage))
		}
		for statement, rows := range want {
			r := succeeded(t)(silt.Do(http.MethodPost, "/api/v1/sql", []byte(statement), "Accept", "application/x-ndjson"))
			require.JSONEq(t, rows, string(r.Body), "after %q: %s", stage, statement)
		}
	}
	t.Logf("%d statements over %d lines and %d exports of spans", len(want), len(lines), len(exports))
}
