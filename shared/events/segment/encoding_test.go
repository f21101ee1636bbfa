package segment_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"
	_ "github.com/duckdb/duckdb-go/v2"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/table"
)

// varied returns rows that call for every encoding. Their integers span some number
// of bits, at either end of the range or around 0.
func varied(r *rand.Rand, n int) (rows []row) {
	extremes := []int64{math.MinInt64, math.MaxInt64, 0, -1}
	bits, steady := 1+r.IntN(62), r.Int64N(1000)
	for i := range n {
		spread := r.Int64N(1 << bits)
		one := row{
			table.EventTime:   1798900000e9 + int64(i)*steady + int64(i/200)*r.Int64N(2),
			table.Flags:       []int64{math.MinInt64 + spread, math.MaxInt64 - spread, spread - 1<<(bits-1)}[n%3],
			table.Observed:    int64(i%2)<<53 + int64(i),
			table.SeverityNum: extremes[r.IntN(len(extremes))],
			table.Body:        strings.Repeat("é", r.IntN(3)) + fmt.Sprint(i),
			table.Service:     []any{nil, "", "a", "b"}[r.IntN(4)],
			table.ScopeName:   "",
			table.EventName:   []any{nil, ""}[r.IntN(2)],
			table.BodyType:    "string",
		}
		if r.IntN(10) > 0 {
			one[table.Attrs] = fmt.Sprintf(`{"":"","b":%t,"d":%s,"i":%d,"m":%s,"rare%d":1,"s":"%d\n"}`, r.IntN(2) == 0,
				[]string{"-0.0", "1.5", "1e+21", `{"$double":"NaN"}`, `{"$double":"-Infinity"}`}[r.IntN(5)],
				[]int64{extremes[r.IntN(len(extremes))], spread}[n%2], []string{"1", `"1"`, "null", "[]"}[r.IntN(4)], i, r.IntN(1+n%50))
		}
		rows = append(rows, one)
	}
	return rows
}

// stockDuckDB returns the lines of a statement over the object, which it names $1.
func stockDuckDB(t *testing.T, object []byte, statement string) []string {
	path := filepath.Join(t.TempDir(), "segment.parquet")
	require.NoError(t, os.WriteFile(path, object, 0o600))
	db, err := sql.Open("duckdb", "")
	require.NoError(t, err)
	defer db.Close()
	var lines string
	require.NoError(t, db.QueryRow("SELECT string_agg(concat_ws(' ', *COLUMNS(*)), '|') FROM ("+statement+")", path).Scan(&lines))
	return strings.Split(lines, "|")
}

func TestGroupsOfEverySizeReadBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var groups [][]row
	for n := 1; n <= 300; n++ {
		groups = append(groups, varied(r, n))
	}
	groups = append(groups, varied(r, segment.GroupRows-1), varied(r, segment.GroupRows))
	s := write(t, oneSegment, groups...)
	got, err := s.read(t)
	require.NoError(t, err)
	requireRows(t, groups, got)

	var want, lines []string
	for _, one := range slices.Concat(groups...) {
		want = append(want, fmt.Sprint(one[table.Flags], one[table.SeverityNum], " ", one[table.Body]))
	}
	for _, object := range s.objects {
		_, _, err := segment.Check(schema, "key", object)
		require.NoError(t, err)
		lines = append(lines, stockDuckDB(t, object, "SELECT flags, severity_num, body FROM read_parquet($1)")...)
	}
	slices.Sort(want)
	slices.Sort(lines)
	require.True(t, slices.Equal(want, lines), "DuckDB reads other rows")
}

// differing returns groups whose frequent attributes differ in key and in type.
func differing() (groups [][]row) {
	for g, attrs := range []string{`{"a":1,"b":true}`, `{"a":"x","c":0.5}`, `{"d":[1]}`, `{}`} {
		var rows []row
		for i := range 20 {
			rows = append(rows, row{
				table.EventTime: int64(1798900000e9 + g*1e9 + i*1000), table.Attrs: attrs, table.Body: fmt.Sprint("line ", i), table.TraceID: fmt.Sprintf("%032x", i/2),
			})
		}
		groups = append(groups, rows)
	}
	return groups
}

func TestOtherReadersReadTypedAttributes(t *testing.T) {
	object := write(t, oneSegment, differing()...).objects[0]
	require.ElementsMatch(t, []string{"1798900000000019 20 1 true", "1798900001000019 20 x 0.5", "1798900002000019 20 [1]", "1798900003000019 20"},
		stockDuckDB(t, object, `SELECT epoch_us(max(ts)::TIMESTAMPTZ), count(DISTINCT body), "int:a", "bool:b", "string:a", "double:c", "json:d" FROM read_parquet($1) GROUP BY ALL`))

	read, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(object), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	require.NoError(t, err)
	defer read.Release()
	require.EqualValues(t, 80, read.NumRows())
	for name, want := range map[string]string{"int:a": "int64 1 60", "bool:b": "bool true 60", "double:c": "float64 (null) 60", "body": "utf8 line 0 0"} {
		c := read.Column(read.Schema().FieldIndices(name)[0])
		require.Equal(t, want, fmt.Sprint(c.DataType(), " ", c.Data().Chunk(0).ValueStr(0), " ", c.NullN()))
	}
}
