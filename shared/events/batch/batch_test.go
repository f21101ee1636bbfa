package batch_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
)

var schema = table.Schema{{Name: "ts", Type: table.Time}, {Name: "text", Type: table.Text}}

func where() string { return "here" }

func build(t require.TestingT, oldest int64, times []int64, texts [][]byte) *batch.Builder {
	var b batch.Builder
	b.Reset(schema, inbox.Terms{Oldest: oldest}, 0)
	for i := range times {
		b.Ints[0], b.Texts[1] = times[i], texts[i]
		require.NoError(t, b.Add(where))
	}
	return &b
}

func TestRowsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		times := rapid.SliceOfN(rapid.SampledFrom([]int64{0, 1, -1, math.MinInt64, math.MaxInt64}), 1, 60).Draw(t, "times")
		texts := rapid.SliceOfN(rapid.SampledFrom([][]byte{nil, {}, []byte("a"), []byte("b")}), len(times), len(times)).Draw(t, "texts")
		part := build(t, math.MinInt64, times, texts).Finish()
		decoded, err := batch.Decode(schema, "key", [][]byte{part.Data})
		require.NoError(t, err)
		rows := decoded.Parts[0]
		require.Equal(t, len(times), rows.Len)
		for row := range uint32(rows.Len) {
			require.Equal(t, times[row], rows.Columns[0].Int(row))
			require.Equal(t, texts[row], rows.Columns[1].Text(row))
			require.True(t, part.Events.Contains(table.Millis(times[row])))
		}
	})
}

func TestRecordsAreRejectedAlone(t *testing.T) {
	largest := bytes.Repeat([]byte("x"), table.MaxRecord)
	grows := append([]byte{0xff}, largest[1:]...)
	b := build(t, 1000, []int64{1e9 - 1, 1e9, 2e9, 3e9}, [][]byte{nil, largest, append(largest, 'x'), grows})
	require.Regexp(t, "^rejected 3 and stored 1: here: .*retention.*; here: .*8 MiB.*; here: .*8 MiB", b.Rejection())
	require.Equal(t, layout.Span{Min: 1000, Max: 1000}, b.Finish().Events)
}

func TestBadPartsAreRefused(t *testing.T) {
	part := build(t, 0, []int64{1, 2}, [][]byte{[]byte("some"), []byte("text")}).Finish().Data
	for n := range part {
		_, err := batch.Decode(schema, "the/key", [][]byte{part[:n]})
		require.Equal(t, fault.Corrupt, fault.KindOf(err), n)
		require.ErrorContains(t, err, "the/key")
	}
	part[0]++
	_, err := batch.Decode(schema, "the/key", [][]byte{part})
	require.Equal(t, fault.Newer, fault.KindOf(err))
}

func FuzzDecode(f *testing.F) {
	f.Add(build(f, 0, []int64{1, 2, 2}, [][]byte{[]byte("a"), []byte("a"), nil}).Finish().Data)
	f.Fuzz(func(t *testing.T, part []byte) {
		decoded, err := batch.Decode(schema, "key", [][]byte{part})
		if err != nil {
			require.Contains(t, []fault.Kind{fault.Corrupt, fault.Newer}, fault.KindOf(err))
			return
		}
		rows := decoded.Parts[0]
		for row := range uint32(rows.Len) {
			require.Less(t, int(rows.Columns[0].Code(row)), len(rows.Columns[0].Ints))
			require.Less(t, len(rows.Columns[1].Text(row)), len(part))
		}
	})
}
