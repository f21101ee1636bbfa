package conformance

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/api/sqlapi"
)

// sqlValue is an expression, with its type and value in JSON and its text in Arrow.
type sqlValue struct {
	expression, kind, json, arrow string
	// noParquet is for a type that Parquet lacks.
	noParquet bool
}

var sqlValues = []sqlValue{
	{expression: "true", kind: "BOOLEAN", json: "true", arrow: "true"},
	{expression: "(-128)::TINYINT", kind: "TINYINT", json: "-128", arrow: "-128"},
	{expression: "(-32768)::SMALLINT", kind: "SMALLINT", json: "-32768", arrow: "-32768"},
	{expression: "2147483647", kind: "INTEGER", json: "2147483647", arrow: "2147483647"},
	{expression: "9223372036854775807", kind: "BIGINT", json: "9223372036854775807", arrow: "9223372036854775807"},
	{expression: "255::UTINYINT", kind: "UTINYINT", json: "255", arrow: "255"},
	{expression: "65535::USMALLINT", kind: "USMALLINT", json: "65535", arrow: "65535"},
	{expression: "4294967295::UINTEGER", kind: "UINTEGER", json: "4294967295", arrow: "4294967295"},
	{expression: "18446744073709551615::UBIGINT", kind: "UBIGINT", json: "18446744073709551615", arrow: "18446744073709551615"},
	{expression: "'-18446744073709551617'::HUGEINT", kind: "HUGEINT", json: "-18446744073709551617", arrow: "-18446744073709551617"},
	{expression: "-0.05::DECIMAL(4,3)", kind: "DECIMAL(4,3)", json: "-0.050", arrow: "-0.05"},
	{expression: "'12345678901234567890.123456789'::DECIMAL(38,9)", kind: "DECIMAL(38,9)", json: "12345678901234567890.123456789", arrow: "12345678901234567890.123456789"},
	{expression: "0.1::FLOAT", kind: "FLOAT", json: "0.1", arrow: "0.1"},
	{expression: "0.1::DOUBLE + 0.2", kind: "DOUBLE", json: "0.30000000000000004", arrow: "0.30000000000000004"},
	{expression: "'-0.0'::DOUBLE", kind: "DOUBLE", json: "-0.0", arrow: "-0"},
	{expression: "5e-324", kind: "DOUBLE", json: "5e-324", arrow: "5e-324"},
	{expression: "'nan'::DOUBLE", kind: "DOUBLE", json: `"NaN"`, arrow: "NaN"},
	{expression: "'-inf'::FLOAT", kind: "FLOAT", json: `"-Infinity"`, arrow: "-Inf"},
	{expression: `'"ü\' || chr(0) || chr(10)`, kind: "VARCHAR", json: `"\"ü\\\u0000\n"`, arrow: "\"ü\\\x00\n"},
	{expression: `'\xFF\x00'::BLOB`, kind: "BLOB", json: `"/wA="`, arrow: "/wA="},
	{expression: `'{"a": [1.0, 18446744073709551617]}'::JSON`, kind: "JSON", json: `{"a":[1.0,18446744073709551617]}`, arrow: `{"a": [1.0, 18446744073709551617]}`},
	{expression: "'ffffffff-0000-4000-8000-000000000001'::UUID", kind: "UUID", json: `"ffffffff-0000-4000-8000-000000000001"`, arrow: "ffffffff-0000-4000-8000-000000000001"},
	{expression: "'b'::ENUM('a', 'b')", kind: "ENUM", json: `"b"`, arrow: "b"},
	{expression: "DATE '1969-12-31'", kind: "DATE", json: `"1969-12-31"`, arrow: "1969-12-31"},
	{expression: "DATE 'infinity'", kind: "DATE", json: `"infinity"`},
	{expression: "TIME '24:00:00'", kind: "TIME", json: `"24:00:00"`},
	{expression: "TIME '01:02:03.000004'", kind: "TIME", json: `"01:02:03.000004"`, arrow: "01:02:03.000004"},
	{expression: "'01:02:03.000000004'::TIME_NS", kind: "TIME_NS", json: `"01:02:03.000000004"`, arrow: "01:02:03.000000004"},
	{expression: "TIMESTAMP '1969-12-31 23:59:59.999999'", kind: "TIMESTAMP", json: `"1969-12-31T23:59:59.999999"`, arrow: "1969-12-31 23:59:59.999999Z"},
	{expression: "TIMESTAMP '200000-01-01'", kind: "TIMESTAMP", json: `"200000-01-01T00:00:00"`},
	{expression: "TIMESTAMP '-infinity'", kind: "TIMESTAMP", json: `"-infinity"`},
	{expression: "'2020-01-02 03:04:05'::TIMESTAMP_S", kind: "TIMESTAMP_S", json: `"2020-01-02T03:04:05"`, arrow: "2020-01-02 03:04:05Z"},
	{expression: "'2020-01-02 03:04:05.006'::TIMESTAMP_MS", kind: "TIMESTAMP_MS", json: `"2020-01-02T03:04:05.006"`, arrow: "2020-01-02 03:04:05.006Z"},
	{expression: "'2020-01-02 03:04:05.000000006'::TIMESTAMP_NS", kind: "TIMESTAMP_NS", json: `"2020-01-02T03:04:05.000000006"`, arrow: "2020-01-02 03:04:05.000000006Z"},
	{expression: "TIMESTAMPTZ '2020-01-02 03:04:05+01'", kind: "TIMESTAMP WITH TIME ZONE", json: `"2020-01-02T02:04:05Z"`, arrow: "2020-01-02 02:04:05Z"},
	{expression: "INTERVAL '1 year -2 days 10.5 seconds'", kind: "INTERVAL", json: `"P12M-2DT10.5S"`, arrow: `{"months":12,"days":-2,"nanoseconds":10500000000}`, noParquet: true},
	{expression: "INTERVAL 100 SECOND", kind: "INTERVAL", json: `"P0M0DT100S"`, noParquet: true},
	{expression: "[[1, NULL], [], NULL]", kind: "INTEGER[][]", json: "[[1,null],[],null]", arrow: "[[1,null],[],null]"},
	{expression: "['[', '{']::VARCHAR[2]", kind: "VARCHAR[2]", json: `["[","{"]`, arrow: `["[","{"]`, noParquet: true},
	{expression: `{'a"': 1, b: {c: [DATE '2020-01-02']}}`, kind: `STRUCT("a""" INTEGER, "b" STRUCT("c" DATE[]))`, json: `{"a\"":1,"b":{"c":["2020-01-02"]}}`, arrow: `{"a\"":1,"b":{"c":["2020-01-02"]}}`},
	{expression: "MAP {'a': [1], '': NULL}", kind: "MAP(VARCHAR, INTEGER[])", json: `{"a":[1],"":null}`, arrow: `[{"key":"a","value":[1]},{"key":"","value":null}]`},
	{expression: "MAP {1: 'a'}", kind: "MAP(INTEGER, VARCHAR)", json: `[{"key":1,"value":"a"}]`, arrow: `[{"key":1,"value":"a"}]`},
	{expression: "['b'::ENUM('a', 'b'), NULL]", kind: "ENUM[]", json: `["b",null]`, arrow: `["b",null]`},
	{expression: "'a'::UNION(n INTEGER, s VARCHAR)", kind: `UNION("n" INTEGER, "s" VARCHAR)`, json: `{"s":"a"}`, arrow: `[1,"a"]`, noParquet: true},
}

func (s *silt) sqlIn(format, text string) []byte {
	s.t.Helper()
	r := s.ok(sqlPost(s.Client, sqlPath, sqlRequest{Query: text}, "Accept", format))
	require.Contains(s.t, r.Header.Get("Content-Type"), format)
	return r.Body
}

// sqlArrow returns the names of a result's columns, and its values as text.
func (s *silt) sqlArrow(text string) (names, values []string) {
	r, err := ipc.NewReader(bytes.NewReader(s.sqlIn(sqlapi.Arrow, text)))
	require.NoError(s.t, err)
	defer r.Release()
	for _, field := range r.Schema().Fields() {
		names = append(names, field.Name)
	}
	for r.Next() {
		for row := range int(r.Record().NumRows()) {
			for _, column := range r.Record().Columns() {
				values = append(values, strings.Clone(column.ValueStr(row)))
			}
		}
	}
	require.NoError(s.t, r.Err())
	return names, values
}

// sqlParquet returns the path of a result.
func (s *silt) sqlParquet(text string) string {
	path := filepath.Join(s.t.TempDir(), "result.parquet")
	require.NoError(s.t, os.WriteFile(path, s.sqlIn(sqlapi.Parquet, text), 0o600))
	return path
}

func TestSQLResultsHoldEveryType(t *testing.T) {
	s, stock := start(t), sqlStock(t)
	for _, v := range sqlValues {
		t.Run(v.kind, func(t *testing.T) {
			s.t = t
			text := "SELECT v FROM (VALUES (1, " + v.expression + "), (2, NULL), (3, " + v.expression + ")) t(n, v) ORDER BY n"
			a := s.sqlAnswer(text)
			require.Equal(t, []sqlColumn{{"v", v.kind}}, a.Data.Columns)
			require.Equal(t, fmt.Sprintf("[%s] [null] [%[1]s]", v.json), a.rows())
			require.Equal(t, fmt.Sprintf("{\"v\":%s}\n{\"v\":null}\n{\"v\":%[1]s}\n", v.json), string(s.sqlIn(sqlapi.JSONLines, text)))
			// Arrow's library cannot print some values.
			if _, values := s.sqlArrow(text); v.arrow != "" {
				require.Equal(t, []string{v.arrow, "(null)", v.arrow}, values)
			}
			if v.noParquet {
				require.Regexp(t, `column "v".*`+sqlapi.Arrow, s.sqlError(http.StatusBadRequest, sqlRequest{Query: text}, "Accept", sqlapi.Parquet))
				return
			}
			if v.kind == "TIME_NS" { // DuckDB reads no nanoseconds of a time of day.
				table, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(s.sqlIn(sqlapi.Parquet, text)), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
				require.NoError(t, err)
				require.Equal(t, v.arrow, table.Column(0).Data().Chunk(0).ValueStr(2))
				return
			}
			var same bool
			var found string
			require.NoError(t, stock.QueryRowContext(t.Context(), fmt.Sprintf(
				"SELECT list(cast_to_type(v, %s)) IS NOT DISTINCT FROM [%[1]s, NULL, %[1]s], list(v)::VARCHAR FROM '%s'", v.expression, s.sqlParquet(text))).Scan(&same, &found))
			require.True(t, same, found)
		})
	}
}

func TestSQLResultsWithoutAUsualType(t *testing.T) {
	s := start(t)
	require.Equal(t, `[null,[],[1,"a"],-170141183460469231731687303715884105728]`,
		s.sqlAnswer("SELECT NULL, [], (1, 'a'), '-170141183460469231731687303715884105728'::HUGEINT").rows())
}

func TestSQLResultsAreExactOrRefused(t *testing.T) {
	s := start(t)
	for expression, formats := range map[string][]string{
		"'101'::BIT":              {sqlapi.JSON, sqlapi.JSONLines, sqlapi.CSV, sqlapi.Parquet},
		"[{a: 1::BIGNUM}]":        {sqlapi.JSON, sqlapi.JSONLines, sqlapi.CSV, sqlapi.Parquet},
		"'[NaN]'::JSON":           {sqlapi.JSON, sqlapi.JSONLines, sqlapi.CSV},
		"{a: '[1,]'::JSON}":       {sqlapi.JSON},
		"'POINT (1 2)'::GEOMETRY": {sqlapi.JSON},
	} {
		text := "SELECT 1 AS fine, " + expression + " AS odd"
		for _, format := range formats {
			require.Regexp(t, `column "odd".*`+sqlapi.Arrow, s.sqlError(http.StatusBadRequest, sqlRequest{Query: text}, "Accept", format))
		}
		_, values := s.sqlArrow(text)
		require.Len(t, values, 2)
	}
	for _, expression := range []string{"'01:02:03+04'::TIMETZ", "[1::UHUGEINT]", "[to_hours(3000000)]"} {
		for _, format := range []string{sqlapi.JSON, sqlapi.Arrow} {
			require.Regexp(t, `column "odd".*VARCHAR`, s.sqlError(http.StatusBadRequest, sqlRequest{Query: "SELECT " + expression + " AS odd"}, "Accept", format))
		}
	}
	require.Regexp(t, `column "odd".*VARCHAR`, s.sqlError(http.StatusBadRequest, sqlRequest{Query: "SELECT 1::VARIANT AS odd"}))
}

func TestCSVCellsStayText(t *testing.T) {
	s := start(t)
	for expression, cell := range map[string]string{
		"NULL": ``, "''": `""`, "'null'": `"null"`, "-1": `-1`, "-0.5::DOUBLE": `-0.5`, "true": `true`, `'a,"b"' || chr(10)`: "\"a,\"\"b\"\"\n\"",
		"'=1+1'": `"'=1+1"`, "'+1'": `"'+1"`, "'-1'": `"'-1"`, "'@a'": `"'@a"`, "'  =1'": `"'  =1"`, "chr(9) || '=1'": "\"'\t=1\"", "'＝1'": `"'＝1"`,
		"'=1'::ENUM('=1')": `"'=1"`, "['=1']": `"[""=1""]"`, `'"=1"'::JSON`: `"""=1"""`, "MAP {'a': 1}": `"{""a"":1}"`, "DATE '2020-01-02'": `"2020-01-02"`,
	} {
		require.Equal(t, "\"'=a\",\"n\"\r\n"+cell+",1\r\n", string(s.sqlIn(sqlapi.CSV, "SELECT "+expression+` AS "=a", 1 AS n`)))
	}
}

func TestSQLResultsThatAreEmptyOrRepeatAName(t *testing.T) {
	s, stock := start(t), sqlStock(t)
	const text = "SELECT 1 AS a, 2 AS a, 3 AS a_1, 4 AS a FROM range(%d)"
	for n := range 2 {
		text := fmt.Sprintf(text, n)
		a := s.sqlAnswer(text)
		require.Equal(t, []sqlColumn{{"a", "INTEGER"}, {"a", "INTEGER"}, {"a_1", "INTEGER"}, {"a", "INTEGER"}}, a.Data.Columns)
		require.Equal(t, strings.Repeat("[1,2,3,4]", n), a.rows())
		require.Equal(t, strings.Repeat(`{"a":1,"a_2":2,"a_1":3,"a_3":4}`+"\n", n), string(s.sqlIn(sqlapi.JSONLines, text)))
		require.Equal(t, `"a","a","a_1","a"`+"\r\n"+strings.Repeat("1,2,3,4\r\n", n), string(s.sqlIn(sqlapi.CSV, text)))
		names, values := s.sqlArrow(text)
		require.Equal(t, []string{"a", "a", "a_1", "a"}, names)
		require.Equal(t, strings.Repeat("1234", n), strings.Join(values, ""))
		var rows int
		require.NoError(t, stock.QueryRowContext(t.Context(), "SELECT count(*) FROM read_parquet(?) WHERE [a, a_2, a_1, a_3] = [1, 2, 3, 4]", s.sqlParquet(text)).Scan(&rows))
		require.Equal(t, n, rows)
	}
}

func TestLargeSQLResultsAreWhole(t *testing.T) {
	// Each is larger than a statement's memory, and Parquet has several row groups.
	const rows, text = 60_000, "SELECT range AS n, repeat(md5(range::VARCHAR), 20) AS text, MAP {'n': range} AS m, (range % 2)::VARCHAR::ENUM('0', '1') AS e FROM range(60000)"
	s := start(t, sqlMemory(128<<20, 0))
	require.Equal(t, rows, bytes.Count(s.sqlIn(sqlapi.JSONLines, text), []byte("\n")))
	_, values := s.sqlArrow(strings.Replace(text, "MAP {'n': range}", "1", 1))
	require.Len(t, values, 4*rows)
	var all, same int
	require.NoError(t, sqlStock(t).QueryRowContext(t.Context(),
		"SELECT count(*), count(DISTINCT n) FILTER (text = repeat(md5(n::VARCHAR), 20) AND m['n'] = n AND e::INT = n % 2) FROM read_parquet(?)", s.sqlParquet(text)).Scan(&all, &same))
	require.Equal(t, [2]int{rows, rows}, [2]int{all, same})
}

func TestSQLNegotiatesItsReply(t *testing.T) {
	s := start(t, sqlMemory(128<<20, 0))
	one := sqlRequest{Query: "SELECT 1"}
	for accept, want := range map[string]string{
		"": sqlapi.JSON, "*/*": sqlapi.JSON, "text/*": sqlapi.CSV, "TEXT/CSV; charset=utf-8": sqlapi.CSV, "application/jsonl": sqlapi.JSONLines,
		"text/csv;q=0.5, application/x-ndjson": sqlapi.JSONLines, "text/html, */*;q=0.8": sqlapi.JSON, "text/csv;q=0, */*;q=0.1": sqlapi.JSON,
	} {
		require.Contains(t, s.ok(sqlPost(s.Client, sqlPath, one, "Accept", accept)).Header.Get("Content-Type"), want, accept)
	}
	for _, accept := range []string{"text/html", "text/csv;q=0"} {
		require.Contains(t, s.sqlError(http.StatusNotAcceptable, one, "Accept", accept), sqlapi.Parquet)
	}
	// The larger is sent as it is made.
	for _, rows := range []int{2000, 150_000} {
		q := sqlRequest{Query: "SELECT md5(range::VARCHAR) FROM range(?)", Params: []int{rows}}
		r := s.ok(sqlPost(s.Client, sqlPath, q, "Accept-Encoding", "br, gzip"))
		require.Equal(t, "gzip", r.Header.Get("Content-Encoding"))
		z, err := gzip.NewReader(bytes.NewReader(r.Body))
		require.NoError(t, err)
		body, err := io.ReadAll(z)
		require.NoError(t, err)
		var a sqlAnswer
		require.NoError(t, json.Unmarshal(body, &a))
		require.Len(t, a.Data.Rows, rows)
		require.Empty(t, s.ok(sqlPost(s.Client, sqlPath, q, "Accept-Encoding", "gzip;q=0")).Header.Get("Content-Encoding"))
	}
}

func TestExplainSaysWhatIsRead(t *testing.T) {
	s := start(t)
	s.sqlSegments()
	const text = "SELECT count(*) FROM logs JOIN samples ON body = name WHERE has_word(body, $1) AND name LIKE 'm%'"
	for prefix, runs := range map[string]bool{"EXPLAIN ": false, "-- why\nexplain (FORMAT json) ": false, "EXPLAIN ANALYZE ": true, "EXPLAIN (ANALYZE) ": true} {
		rows := s.sqlAnswer(prefix+text, "m1").rows()
		require.Regexp(t, `(?i)hash.join`, rows)
		_, rows, _ = strings.Cut(rows, `"] `)
		require.Contains(t, rows, `["scan of logs","filter: body with the word [\"m1\"] and body present\nin range: about 3 rows`)
		require.Contains(t, rows, `["scan of samples","filter: name like`)
		require.Equal(t, runs, strings.Contains(rows, "1 of their 3 row groups"), rows)
	}
	require.Contains(t, s.sqlAnswer("DESCRIBE logs").rows(), `["attrs","MAP(VARCHAR, VARCHAR)"`)
}
