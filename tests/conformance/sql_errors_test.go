package conformance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/api/sqlapi"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/query/sql/plan"
)

func TestSQLErrorGivesPositionAndCause(t *testing.T) {
	s := start(t)
	s.sqlLines(0, "seven")
	for name, c := range map[string]struct{ text, place, cause string }{
		"syntax":                 {"SELECT 1 FROM logs WHERE ) x", "line 1, column 26", "syntax error"},
		"syntax on a later line": {"SELECT 'größe',\n  '日本語' FROM ) x", "line 2, column 14", "syntax error"},
		"syntax after EXPLAIN":   {"EXPLAIN\nANALYZE SELECT 1 FROM ) x", "line 2, column 23", "syntax error"},
		"column":                 {"SELECT 'ü',\r\n\t'🙂', bodie FROM logs", "line 2, column 7", `"bodie"`},
		"column after EXPLAIN":   {"EXPLAIN SELECT bodie FROM logs", "line 1, column 16", `"bodie"`},
		"table":                  {"SELECT 'ü' FROM log", "line 1, column 17", "the tables are logs, spans, samples"},
		"function":               {"SELECT 'ü', lowre(body) FROM logs", "line 1, column 13", "lowre"},
		"table function":         {"SELECT 'ü'\nFROM duckdb_settings()", "line 2, column 6", "duckdb_settings is not available"},
		"conversion of a row":    {"SELECT 'ü',\n  CAST(body AS INTEGER) FROM logs", "line 2, column 3", "seven"},
		"conversion of a time":   {"SELECT body FROM logs\nWHERE ts > CAST('noon' AS TIMESTAMPTZ)", "line 2, column 12", "noon"},
		"conversion in a count":  {"select   count(*)\n\nfrom logs where CAST(body AS INTEGER) > 1", "line 3, column 17", "seven"},
		"grouping in a count":    {"select   count(*),\n  body from logs", "line 2, column 3", "GROUP BY"},
		"NUL":                    {"SELECT '\x00'", "line 1, column 9", "NUL"},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			for range 2 { // The second finds what the first has cached.
				message := s.sqlError(http.StatusBadRequest, sqlRequest{Query: c.text})
				require.Contains(t, message, c.place+": ")
				require.Contains(t, message, c.cause)
				require.NotContains(t, message, "silt_")
			}
		})
	}
}

func TestSQLRequests(t *testing.T) {
	s := start(t)
	s.sqlLines(0, "a", "b", "c")
	for name, c := range map[string]struct{ body, rows, cause string }{
		"a bare statement":        {body: "\ufeffSELECT 1;", rows: "[1]"},
		"numbered parameters":     {body: `{"query":"SELECT $2, $1","params":["a",9007199254740993]}`, rows: `[9007199254740993,"a"]`},
		"question marks":          {body: `{"query":"SELECT count(*) + ? FROM logs WHERE body > ?","params":[10,"a"]}`, rows: "[12]"},
		"named parameters":        {body: `{"query":"SELECT count(*) FROM logs WHERE body = $Word","params":{"Word":"a"}}`, rows: "[1]"},
		"every kind of parameter": {body: `{"query":"SELECT ?, ?, ?, ?, ?, ?","params":[null,true,0.5,[1,2],[1,0.5],[]]}`, rows: "[null,true,0.5,[1,2],[1.0,0.5],[]]"},
		"a parameter is no SQL":   {body: `{"query":"SELECT count(*) FROM logs WHERE body = ?","params":["' OR ''='"]}`, rows: "[0]"},
		"NUL in a parameter":      {body: `{"query":"SELECT ?","params":["a\u0000b"]}`, rows: `["a\u0000b"]`},
		"NULL for a time":         {body: `{"query":"SELECT count(*) FROM logs WHERE ts > ?","params":[null]}`, rows: "[0]"},
		"NULL for a key":          {body: `{"query":"SELECT DISTINCT attrs[?] FROM logs","params":[null]}`, rows: "[null]"},
		"a parameter for a limit": {body: `{"query":"SELECT body FROM logs ORDER BY ts DESC LIMIT ? OFFSET ?","params":[1,1]}`, rows: `["b"]`},
		"the largest limit":       {body: `{"query":"SELECT body FROM logs ORDER BY ts LIMIT 4611686018427387903 OFFSET 2"}`, rows: `["c"]`},
		"start is in, end is out": {
			body: `{"query":"SELECT body FROM logs","start":` + sqlJSON(base.Unix()+1) + `,"end":` + sqlJSON(base.Add(2*sec)) + `}`, rows: `["b"]`,
		},
		"nothing":                  {body: " ", cause: "there is no statement"},
		"only a comment":           {body: "-- SELECT 1", cause: "this has 0"},
		"not UTF-8":                {body: "SELECT '\xff'", cause: "UTF-8"},
		"an unknown field":         {body: `{"sql":"SELECT 1"}`, cause: "sql"},
		"two objects":              {body: `{"query":"SELECT 1"}{}`, cause: "more follows"},
		"a missing parameter":      {body: `{"query":"SELECT count(*) FROM logs WHERE body IN ($1, $2)","params":["a"]}`, cause: "$2"},
		"a missing time":           {body: `{"query":"SELECT count(*) FROM logs WHERE ts > $since"}`, cause: "$since,"},
		"a time that is none":      {body: `{"query":"SELECT count(*) FROM logs WHERE ts > ?","params":["noon"]}`, cause: "noon"},
		"parameters in a string":   {body: `{"query":"SELECT ?","params":"a"}`, cause: "must be an array"},
		"an object as a parameter": {body: `{"query":"SELECT ?","params":[{}]}`, cause: "parameter $1"},
		"a mixed list":             {body: `{"query":"SELECT ?","params":[[1,"a"]]}`, cause: "parameter $1"},
		"too large a number":       {body: `{"query":"SELECT ?","params":[9223372036854775809]}`, cause: "parameter $1"},
		"the same in a list":       {body: `{"query":"SELECT ?","params":[[1,9223372036854775809]]}`, cause: "parameter $1"},
		"a start that is no time":  {body: `{"query":"SELECT 1","start":"noon"}`, cause: "RFC 3339"},
		"an end before the start":  {body: `{"query":"SELECT 1","start":2,"end":1}`, cause: "before"},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			if r, err := s.Do(http.MethodPost, sqlPath, []byte(c.body)); c.cause != "" {
				s.refused(http.StatusBadRequest, c.cause)(r, err)
			} else {
				require.Contains(t, string(s.ok(r, err).Body), `"rows":[`+c.rows+`]}`)
			}
		})
	}
}

func TestSQLOfUnusualSizeIsRefused(t *testing.T) {
	s := start(t, func(s *app.Settings) { s.QueryTimeout = 20 * sec })
	s.sqlLines(0, "a")
	nest := func(before, middle, after string, n int) string {
		return strings.Repeat(before, n) + middle + strings.Repeat(after, n)
	}
	doubling := "WITH c0 AS (FROM logs)"
	for i := range 40 {
		doubling += fmt.Sprintf(", c%d AS NOT MATERIALIZED (FROM c%d UNION ALL FROM c%[2]d)", i+1, i)
	}
	for name, text := range map[string]string{
		"doubling":    doubling + " FROM c40",
		"brackets":    "SELECT " + nest("-(", "1", ")", 50_000),
		"unclosed":    "SELECT " + nest("(", "", "", 100_000),
		"signs":       "SELECT " + nest("- ", "", "", 100_000),
		"many tables": "FROM logs" + nest("", "", ", logs", 2000),
		"calls":       "SELECT " + nest("abs(", "1", ")", 20_000),
		"lists":       "SELECT " + nest("[", "1", "]", 50_000),
		"subqueries":  nest("FROM (", "FROM logs", ")", 10_000),
		"negations":   "SELECT count(*) FROM logs WHERE " + nest("NOT ", "body = 'a'", "", 50_000),
		"sums":        "SELECT 1" + nest("", "", "+1", 50_000),
		"casts":       "SELECT 1" + nest("", "", "::INT", 40_000),
		"types":       "SELECT NULL::INT" + nest("", "", "[]", 50_000),
		"unions":      "SELECT 1" + nest("", "", " UNION SELECT 1", 15_000),
		"joins":       "FROM logs" + nest("", "", ", logs", 20_000),
	} {
		t.Run(name, func(t *testing.T) {
			began := time.Now()
			r, err := sqlPost(s.Client, sqlPath, sqlRequest{Query: text})
			require.NoError(t, err)
			require.Contains(t, []int{http.StatusBadRequest, http.StatusUnprocessableEntity}, r.Status, "%.300s", r.Body)
			require.Less(t, time.Since(began), 10*sec)
		})
	}
	require.Contains(t, s.sqlError(http.StatusRequestEntityTooLarge, sqlRequest{Query: "SELECT 1" + strings.Repeat(" ", plan.MaxLength)}), "as parameters")
	require.Contains(t, s.sqlError(http.StatusRequestEntityTooLarge, sqlRequest{Query: "SELECT ?", Params: []string{strings.Repeat("a", 2<<20)}}), "2 MiB")
	require.Equal(t, "[1]", s.sqlAnswer("SELECT count(*) FROM logs").rows())
}

func TestSQLRefusesAHugeValue(t *testing.T) {
	s := start(t)
	for name, call := range map[string]string{"repeat": "repeat('x', n)", "range": "range(n)", "lpad": "lpad('x', n::INT, 'y')"} {
		problem := s.sqlError(http.StatusBadRequest, sqlRequest{Query: "SELECT " + call + " FROM range(1000000000, 1000000002) t(n)"})
		require.Contains(t, problem, name+" would make a value of over")
		require.NotContains(t, problem, "convert")
	}
	require.Equal(t, `["abab"]`, s.sqlAnswer("SELECT repeat('ab', range) AS t FROM range(2, 3) ORDER BY md5(t)").rows())
}

func TestSQLRunsOutOfTime(t *testing.T) {
	s := start(t, func(s *app.Settings) { s.QueryTimeout = 300 * time.Millisecond })
	require.Contains(t, s.sqlError(http.StatusServiceUnavailable, sqlRequest{Query: "SELECT sum(hash(range)) FROM range(1e15::BIGINT)"}), "--query-timeout")
	s.sqlAwaitIdle()
}

func TestSQLErrorAfterTheFirstBytesBreaksTheConnection(t *testing.T) {
	s := start(t, sqlMemory(128<<20, 0))
	failing := func(row string) sqlRequest {
		return sqlRequest{Query: "SELECT if(range < " + row + ", md5(range::VARCHAR), error('too far')) FROM range(10000000)"}
	}
	for _, format := range []string{sqlapi.JSON, sqlapi.JSONLines, sqlapi.CSV, sqlapi.Arrow} {
		require.Contains(t, s.sqlError(http.StatusBadRequest, failing("10000"), "Accept", format), "too far")
		for _, encoding := range []string{"", "gzip"} {
			r, err := sqlPost(s.Client, sqlPath, failing("400000"), "Accept", format, "Accept-Encoding", encoding)
			require.Equal(t, http.StatusOK, r.Status, format)
			require.ErrorContains(t, err, "unexpected EOF", format)
		}
	}
	s.sqlAwaitIdle()
}
