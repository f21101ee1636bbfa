package events_test

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/sieve"
	"github.com/siltdb/silt/shared/host"
)

var update = flag.Bool("update", false, "write the golden objects again, after a change of format")

// Objects that an earlier build wrote still read, and their hashes still mean the same.
func TestGoldenObjects(t *testing.T) {
	const batchFile, segmentFile = "testdata/v1.batch", "testdata/v1.parquet"
	var lines []line
	want := map[line]int{}
	for i := range 40 {
		attrs := fmt.Sprintf(`{"b":%t,"d":%d.5,"i":%d,"m":[%[2]d],"rare%[2]d":null,"s":"v%[3]d"}`, i%2 == 0, i, i%3)
		lines = append(lines, line{noon + int64(i), fmt.Sprintf("%032x", i/4), attrs, fmt.Sprint("Café connection ", i)})
		want[lines[i]]++
	}
	b := newBench(t, 64<<20)
	if *update {
		object, _ := b.store.Peek(unit.Data(b.fold(partOf(t, lines))[0][0].Name))
		require.NoError(t, os.WriteFile(batchFile, partOf(t, lines), 0o644))
		require.NoError(t, os.WriteFile(segmentFile, object, 0o644))
	}
	part, err := os.ReadFile(batchFile)
	require.NoError(t, err)
	require.Equal(t, want, b.read(b.fold(part)))

	object, err := os.ReadFile(segmentFile)
	require.NoError(t, err)
	entry, inputs, err := b.Check(segmentFile, object)
	require.NoError(t, err)
	require.Equal(t, []string{"batch"}, inputs)
	runs := b.runs(func(sink catalog.Sink) error { return sink(0, object, entry) })
	require.Equal(t, want, b.read(runs))

	source := segment.Source{Schema: schema, Store: b.store, Host: host.Real{}}
	trace := segment.TraceHash(schema, []byte(lines[7].trace))
	found, err := source.FindTraces(t.Context(), unit, runs[0], []uint64{trace})
	require.NoError(t, err)
	require.Equal(t, []segment.Found{{Segment: runs[0][0], Groups: []int{0}}}, found)
	segments, err := source.Open(t.Context(), unit, runs[0])
	require.NoError(t, err)
	sieves, err := source.Sieves(t.Context(), []segment.Place{{Segment: segments[0], Group: &segments[0].Groups[0]}})
	require.NoError(t, err)
	probe := sieve.Probe{trace, sieve.Key([]byte("rare7")), sieve.Value(sieve.Key([]byte("s")), []byte("v2"))}
	require.True(t, sieves[0].Passes(sieve.Text{Starts: true, Ends: true}.Append(probe, []byte("Café connection 7"))))
}
