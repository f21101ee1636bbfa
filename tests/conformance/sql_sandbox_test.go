package conformance

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSQLReadsOnlyItsTenantsTables(t *testing.T) {
	s := start(t)
	other, err := s.Tenants.Create(t.Context(), "other")
	require.NoError(t, err)
	empty, err := s.Tenants.Create(t.Context(), "empty")
	require.NoError(t, err)
	// The other tenant gets a copy of the first write alone.
	s.sqlLines(0, "both")
	s.floats("both", 1)
	for _, key := range s.keys("") {
		if data, _ := s.store.Peek(key); strings.HasPrefix(key, strings.Split(s.Unit.Inbox(""), s.Unit.Tenant)[0]+s.Unit.Tenant) {
			require.NoError(t, s.store.Create(t.Context(), strings.Replace(key, s.Unit.Tenant, other.ID, 1), data))
		}
	}
	s.sqlLines(sec, "own")
	s.floats("own", 2)
	s.atEveryStage(func(t *testing.T) {
		if strings.HasSuffix(t.Name(), "unfolded") || strings.HasSuffix(t.Name(), "restarted") {
			s.sqlAs(other)
			s.sqlAs(empty)
		}
		// The tenants take turns at each text, so they share its parse and its plan.
		for text, want := range map[string][3]string{
			"SELECT count(*) FROM logs":                                    {"[0]", "[2]", "[1]"},
			"SELECT body FROM logs ORDER BY ts DESC LIMIT 1":               {"", `["own"]`, `["both"]`},
			"SELECT body FROM logs WHERE has_word(body, 'own')":            {"", `["own"]`, ""},
			"SELECT sum(value) FROM samples":                               {"[null]", "[3.0]", "[1.0]"},
			"SELECT name FROM logs JOIN samples ON body = name ORDER BY 1": {"", `["both"] ["own"]`, `["both"]`},
		} {
			for range 2 {
				for i, path := range []string{"/as/" + empty.ID, sqlPath, "/as/" + other.ID} {
					require.Equal(t, want[i], s.sqlAt(path, text).rows(), text)
				}
			}
		}
	})
}

func TestSQLNeedsAToken(t *testing.T) {
	start(t).sqlError(http.StatusUnauthorized, sqlRequest{Query: "SELECT 1"}, "Authorization", "")
}

func TestSQLReachesNothingButItsTables(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	dir := t.TempDir()
	file := filepath.Join(dir, "private.csv")
	require.NoError(t, os.WriteFile(file, []byte("word\nswordfish\n"), 0o600))
	places := strings.NewReplacer("FILE", file, "DIR", dir, "URL", server.URL)
	s := start(t)
	s.sqlLines(0, "a")

	for name, statements := range map[string][]string{
		"read a file": {
			"FROM 'FILE'", `FROM "FILE"`, "FROM read_csv('FILE')", "FROM read_text('FILE')", "FROM READ_BLOB('FILE')", "FROM main.read_text('FILE')",
			"FROM glob('DIR/*')", "FROM sniff_csv('FILE')", "DESCRIBE 'FILE'", "SUMMARIZE 'FILE'", "SUMMARIZE FROM read_csv('FILE')",
			"SELECT (SELECT word FROM 'FILE')", "FROM range((SELECT count(*) FROM 'FILE'))", "FROM logs, LATERAL (FROM read_text('FILE'))",
			"SELECT 1 LIMIT (SELECT count(*) FROM 'FILE')", "VALUES ((FROM 'FILE'))", "FROM 'FILE' PIVOT (count(*) FOR word IN ('a'))",
			"SELECT 1 UNION FROM 'FILE'", "FROM logs JOIN spans ON EXISTS (FROM 'FILE')", "IMPORT DATABASE 'DIR'",
		},
		"write a file": {
			"COPY (FROM logs) TO 'DIR/out.csv'", "EXPORT DATABASE 'DIR/export'", "ATTACH 'DIR/new.db'",
			"FROM enable_logging(storage = 'file', storage_path = 'DIR/log')", "PRAGMA profiling_output = 'DIR/profile'",
		},
		"load an extension": {"INSTALL httpfs FROM 'URL'", "LOAD 'DIR/x.duckdb_extension'", "FROM duckdb_extensions()"},
		"reach the network": {"FROM 'URL/a.csv'", "FROM read_parquet('URL/a.parquet')", "ATTACH 'URL/a.db'", "COPY (SELECT 1) TO 'URL/a.csv'"},
		"change anything": {
			"SET TimeZone = 'Asia/Tokyo'", "SET errors_as_json = false", "RESET lock_configuration", "SET VARIABLE v = 1", "PRAGMA threads = 1",
			"CREATE TABLE logs AS SELECT 1", "CREATE TEMP MACRO lower(x) AS 1", "CREATE VIEW spans AS SELECT 1", "DELETE FROM logs", "BEGIN",
			"PREPARE p AS SELECT 1", "CALL checkpoint()", "USE temp", "SELECT setseed(0.5)", "PIVOT logs ON body",
			"WITH gone AS (DELETE FROM logs RETURNING *) FROM gone", "WITH new AS (INSERT INTO logs DEFAULT VALUES RETURNING *) FROM new",
			"WITH copied AS (COPY (SELECT 1) TO 'DIR/out.csv') FROM copied",
		},
		"look at the process": {
			"SELECT current_setting('temp_directory')", "SELECT ('temp_directory').current_setting()", "SELECT getenv('HOME')",
			"FROM duckdb_settings()", "FROM pg_settings", "FROM pg_catalog.pg_settings", "FROM information_schema.tables", "FROM duckdb_temporary_files()",
			"FROM duckdb_prepared_statements()", "FROM duckdb_logs", "SHOW ALL TABLES", "SHOW DATABASES", "DESCRIBE pg_settings",
		},
		"pass for a CTE": {
			`WITH a AS (FROM "FILE"), "FILE" AS (SELECT 1) FROM a`, `WITH "FILE" AS (FROM "FILE") FROM "FILE"`,
			`FROM (WITH pg_settings AS (SELECT 1) SELECT 1), pg_settings`, `WITH pg_settings AS (SELECT 1) FROM pg_catalog.pg_settings`,
			`WITH RECURSIVE pg_settings AS (SELECT name FROM pg_settings UNION SELECT 'a') FROM pg_settings`,
			`(WITH pg_settings AS (SELECT 1) FROM pg_settings) UNION SELECT name FROM pg_settings`,
			// To DuckDB, only the letters of ASCII have a case.
			`WITH "pg_settİngs" AS (SELECT 1) FROM pg_settings`, "WITH \"duc\u212adb_views\" AS (SELECT 1) FROM duckdb_views",
		},
		"hide in EXPLAIN or a comment": {
			"EXPLAIN ANALYZE COPY (SELECT 1) TO 'DIR/out.csv'", "EXPLAIN (ANALYZE) SET TimeZone = 'Asia/Tokyo'", "EXPLAIN FROM read_csv('FILE')",
			"EXPLAIN ANALYZE CREATE TABLE logs AS SELECT 1", "EXPLAIN EXPLAIN ANALYZE FROM pg_settings", "/* /* */ EXPLAIN SELECT 1 -- */ FROM pg_settings",
			"-- SELECT 1\nFROM pg_settings", "SELECT 1 /* */; SET TimeZone = 'Asia/Tokyo'", "SELECT 1; SELECT 2", "EXPLAIN SELECT 1; CREATE TABLE logs (a INT)",
			"SELECT 1\x00; CREATE TABLE logs (a INT)", "SELECT 1 --\r; CREATE TABLE logs (a INT)",
		},
		"run a text": {
			"FROM silt_scan('logs')", "FROM query('FROM pg_settings')", "FROM query_table('pg_settings')",
			"FROM json_execute_serialized_sql(json_serialize_sql('FROM pg_settings'))", "SELECT json_serialize_plan('FROM ''FILE''')",
			"SELECT sum(silt_weight) FROM logs",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, text := range statements {
				t.Run("", func(t *testing.T) {
					s.t = t
					require.NotContains(t, s.sqlError(http.StatusBadRequest, sqlRequest{Query: places.Replace(text)}), "swordfish")
				})
			}
		})
	}
	s.t = t
	require.Zero(t, requests.Load())
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	require.Equal(t, `["a",12,null]`, s.sqlAnswer("SELECT lower(body), hour(ts), getvariable('v') FROM logs").rows())
	require.Equal(t, `["logs"] ["spans"] ["samples"]`, s.sqlAnswer("SHOW TABLES").rows())
}
