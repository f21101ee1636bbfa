package plan

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/query/duck"
)

func connect(t testing.TB) *duck.Conn {
	db, err := duck.Open(duck.Config{Memory: 256 << 20, Threads: 1})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	conn, err := db.Conn()
	require.NoError(t, err)
	t.Cleanup(conn.Release)
	return conn
}

func TestWhichStatementsCollapse(t *testing.T) {
	conn := connect(t)
	for text, want := range map[string]bool{
		"SELECT count(*) FROM logs WHERE body LIKE '%a%'":                               true,
		"SELECT time_bucket(INTERVAL 5 MINUTE, ts) AS t, count(*) FROM logs GROUP BY t": true,
		"SELECT attrs['a'], count(DISTINCT name), max(kind) FROM spans GROUP BY ALL":    true,
		"SELECT DISTINCT service_name FROM logs":                                        true,
		"SELECT service_name FROM logs":                                                 false,
		"SELECT max(flags, 3) FROM logs":                                                false,
		"SELECT count(body) FROM logs":                                                  false,
		"SELECT count(*) FROM logs WHERE random() < 0.5":                                false,
		"SELECT count(*) FROM logs USING SAMPLE 10":                                     false,
		"SELECT service_name, count(*) OVER () FROM logs GROUP BY 1":                    false,
	} {
		s, err := Parse(t.Context(), conn, Tables(), text)
		require.NoError(t, err)
		p, err := s.Bind(t.Context(), conn, nil, true)
		require.NoError(t, err)
		require.Equal(t, want, p.Scans[0].Collapse, text)
	}
}

// Any text is planned or refused as the caller's fault, and a tuned one can be parsed.
func FuzzPlan(f *testing.F) {
	for _, seed := range append(quotings(),
		"count(*) FILTER (body ILIKE $1), date_trunc('hour', ts) FROM logs WHERE ts > now() - INTERVAL 1 HOUR GROUP BY ROLLUP (2) ORDER BY ALL",
		"* FROM spans WHERE NOT kind IN (1, $2) OR attrs[$1] BETWEEN 'a' AND 'b' AND list_contains($3, name) ORDER BY start_ts DESC LIMIT $2 OFFSET 1",
		"l.attrs['a'] FROM logs l LEFT JOIN spans s ON l.trace_id = s.trace_id AND regexp_matches(body, 'a(b)+') WHERE EXISTS (FROM samples)",
	) {
		f.Add("SELECT " + seed)
	}
	conn := connect(f)
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip("the route refuses it")
		}
		s, err := Parse(t.Context(), conn, Tables(), text)
		if err != nil {
			require.NotEmpty(t, fault.KindOf(err), err)
			return
		}
		p, err := s.Bind(t.Context(), conn, map[string]any{"1": "a%", "2": int64(2), "3": []string{"a"}}, true)
		require.NoError(t, err)
		for _, scan := range p.Scans {
			scan.Describe(&scan.Filter)
		}
		require.NoError(t, conn.StartClock())
		if p.Text != s.Text {
			parsed, _, err := parse(t.Context(), conn, p.Text)
			require.NoError(t, err)
			require.False(t, parsed.is("error"), p.Text)
		}
	})
}
