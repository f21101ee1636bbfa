package conformance

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/tests/rig"
)

var (
	sqlSeed   = flag.Uint64("sql.seed", 1, "the seed of the rows and statements that are compared with DuckDB")
	sqlPasses = flag.Int("sql.passes", 3, "how many statements of each shape are compared with DuckDB")
)

// sqlKeeper returns a second server, with so little memory that the segments and row
// groups that it makes are small.
func (s *silt) sqlKeeper() *rig.Embedded {
	keeper, err := rig.Embed(s.store, host.Real{}, sqlMemory(2<<20, 0))
	require.NoError(s.t, err)
	s.t.Cleanup(keeper.Close)
	return keeper
}

func TestSQLAnswersAsDuckDBDoes(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	m := newSQLModel(*sqlSeed)
	stock, w := m.stock(t), sqlWriter{sqlModel: m}
	var (
		statements  []sqlRequest
		expected    []sqlTable
		informative int
	)
	for _, shape := range slices.Repeat(sqlShapes, *sqlPasses) {
		q := w.statement(shape)
		table := sqlExpect(t, stock, q)
		if statements, expected = append(statements, q), append(expected, table); len(table.Rows) > 1 || len(table.Rows) == 1 && table.Rows[0][2] != '0' {
			informative++
		}
	}
	require.Greater(t, informative, len(statements)/2, "most statements must find rows")

	s := start(t)
	keeper, plain := s.sqlKeeper(), s.sqlPlain()
	spilling, err := rig.Embed(s.store, host.Real{}, sqlMemory(256<<20, 1<<30))
	require.NoError(t, err)
	defer spilling.Close()
	for _, write := range m.writes {
		write(s)
	}
	for n, stage := range []struct{ name, route string }{{"unfolded", ""}, {"folded", "fold"}, {"merged", "compact?full=true"}} {
		if stage.route != "" {
			require.NoError(t, keeper.Admin(stage.route))
		}
		t.Run(stage.name, func(t *testing.T) {
			check := func(way string, c rig.Client, path string, i int) {
				a, err := sqlAsk(c, path, statements[i])
				if assert.NoError(t, err, "%s: %s", way, statements[i]) {
					assert.Empty(t, expected[i].difference(a.table(t, statements[i])), "%s: %s", way, statements[i])
				}
			}
			// Each statement is pruned at every stage, and takes the other ways in turn.
			for i := range statements {
				switch check("pruned", s.Client, sqlPath, i); (i + i/len(sqlShapes) + n) % 3 {
				case 0:
					check("plain", s.Client, plain, i)
				case 1:
					check("with spill", spilling.Client, sqlPath, i)
				}
			}
		})
	}
}

// difference describes the first one, or is empty.
func (table sqlTable) difference(got sqlTable) string {
	if !slices.Equal(table.Columns, got.Columns) {
		return fmt.Sprintf("want columns %v, got %v", table.Columns, got.Columns)
	}
	for i := range min(len(table.Rows), len(got.Rows)) {
		if table.Rows[i] != got.Rows[i] {
			return fmt.Sprintf("row %d: want %s of %d, got %s of %d", i, table.Rows[i], len(table.Rows), got.Rows[i], len(got.Rows))
		}
	}
	if len(table.Rows) != len(got.Rows) {
		return fmt.Sprintf("want %d rows, got %d", len(table.Rows), len(got.Rows))
	}
	return ""
}

func TestSQLReadsOnlyWhatItNeeds(t *testing.T) {
	m, s := newSQLModel(1), start(t)
	for _, write := range m.writes {
		write(s)
	}
	keeper, plain := s.sqlKeeper(), s.sqlPlain()
	require.NoError(t, keeper.Admin("fold"))
	require.NoError(t, keeper.Admin("compact?full=true"))
	all := s.sqlAnswer("SELECT sum(length(body)) FROM logs").Stats.Tables["logs"]
	require.GreaterOrEqual(t, all.SegmentsRead, sqlDays)
	require.GreaterOrEqual(t, all.GroupsRead, 4*sqlDays)
	at, trace := sqlNoon(1).Add(time.Hour).Format(time.RFC3339), m.traces[0].String()
	for name, text := range map[string]string{
		"a time":                "SELECT count(*) FROM logs WHERE ts BETWEEN '" + at + "' AND TIMESTAMPTZ '" + at + "' + INTERVAL 20 MINUTE",
		"a time before now":     fmt.Sprintf("SELECT count(*) FROM logs WHERE ts > now() - INTERVAL %d HOUR", time.Since(base)/time.Hour+8),
		"a trace":               "SELECT count(*) FROM logs WHERE trace_id = '" + trace + "'",
		"a trace, by a join":    "SELECT count(*) FROM spans s JOIN logs l ON l.trace_id = s.trace_id WHERE s.trace_id = '" + trace + "'",
		"a word":                "SELECT count(*) FROM logs WHERE has_word(body, 'segfault')",
		"a substring":           "SELECT count(*) FROM logs WHERE body LIKE '%egfaul%'",
		"a substring, any case": "SELECT count(*) FROM logs WHERE body ILIKE '%SEGFAULT%'",
		"a regular expression":  "SELECT count(*) FROM logs WHERE regexp_matches(body, 'segfault.*')",
		"an attribute":          "SELECT count(*) FROM logs WHERE attrs['user'] = 'u7'",
		"the newest":            "SELECT ts FROM logs ORDER BY ts DESC LIMIT 10",
		"the oldest":            "SELECT ts FROM logs ORDER BY ts LIMIT 10 OFFSET 5",
	} {
		pruned, whole := s.sqlAnswer(text), s.sqlAt(plain, text)
		assert.Equal(t, whole.rows(), pruned.rows(), name)
		assert.NotContains(t, []string{"", "[0]"}, pruned.rows(), name)
		assert.Equal(t, all.GroupsRead, whole.Stats.Tables["logs"].GroupsRead, name)
		assert.LessOrEqual(t, pruned.Stats.Tables["logs"].GroupsRead, all.GroupsRead/2, name)
	}
	require.Zero(t, s.sqlAnswer("SELECT count(*) FROM logs WHERE service_name = 'absent'").Stats.Tables["logs"].GroupsRead)
}
