package segment_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/table"
)

func TestTraceIndexCoversSeveralSegments(t *testing.T) {
	const groups, each = 24, 400
	id := func(n int) string { return fmt.Sprintf("%032x", n) }
	// Each group shares half of its traces with the next.
	all := make([][]row, groups)
	for g := range all {
		for i := range each {
			all[g] = append(all[g], row{table.EventTime: int64(g * 1e6), table.TraceID: id(g*each/2 + i)})
		}
	}
	s := write(t, segment.Plan{MaxSize: 6000, MaxTraces: 5000}, all...)
	require.Greater(t, len(s.entries), 4)
	require.Less(t, len(s.entries), groups)

	// find returns the groups that are not ruled out, when one segment is not searched.
	find := func(trace, without int) (found []int) {
		entries := slices.Clone(s.entries)
		if without >= 0 {
			entries = slices.Delete(entries, without, without+1)
		}
		segments, err := s.FindTraces(t.Context(), unit, entries, []uint64{segment.TraceHash(schema, []byte(id(trace)))})
		require.NoError(t, err)
		for _, f := range segments {
			for g := f.Events.Min; g <= f.Events.Max; g++ {
				if f.Groups == nil || slices.Contains(f.Groups, int(g-f.Events.Min)) {
					found = append(found, int(g))
				}
			}
		}
		return found
	}
	require.Empty(t, find(1e6, -1))
	for trace := each / 2; trace < groups*each/2; trace += 97 {
		want := []int{trace/(each/2) - 1, trace / (each / 2)}
		require.Equal(t, want, find(trace, -1))
		for without, gone := range s.entries {
			require.Subset(t, find(trace, without), slices.DeleteFunc(slices.Clone(want), func(g int) bool { return gone.Events.Contains(int64(g)) }))
		}
	}
}
