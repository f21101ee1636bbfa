package conformance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

func TestTraceAmongThirtyDaysTakesFewRequests(t *testing.T) {
	const days, traces = 30, 3000
	s := start(t)
	id := func(day, trace int) string { return fmt.Sprintf("%016x%016x", day+1, trace) }
	for day := range days {
		// A trace has a span in each of two folds.
		for half := range 2 {
			spans := make([]string, traces)
			for i := range spans {
				at := nanos(-time.Duration(day)*oneDay + time.Duration(half*traces+i)*time.Second)
				spans[i] = fmt.Sprintf(`{"traceId":%q,"name":"%d","startTimeUnixNano":%d}`, id(day, i), half, at)
			}
			s.ok(s.eventsSend("traces", otlp.JSON, spans...))
			require.NoError(t, s.Admin("fold"))
		}
	}
	require.NoError(t, mergeAll(s))
	s.restart()
	s.store.Behave(memstore.Behavior{Latency: memstore.S3Latency()})
	before, began := s.store.Usage(), time.Now()
	rows := s.eventsRows("SELECT * FROM spans WHERE trace_id = '" + id(17, 1234) + "' ORDER BY start_ts")
	gets := s.store.Usage().Requests[memstore.Get] - before.Requests[memstore.Get]
	t.Logf("%d GETs in %s", gets, time.Since(began).Round(time.Millisecond))
	require.Len(t, rows, 2)
	require.Equal(t, []any{"0", "1"}, []any{rows[0]["name"], rows[1]["name"]})
	require.LessOrEqual(t, gets, int64(100))
}

func TestQueryOverADamagedSegmentIsRightOrNamesIt(t *testing.T) {
	s := start(t)
	trace := strings.Repeat("ab", 16)
	s.ok(s.eventsLines(eventsList(40, `{"msg":"line %d","n":%[1]d,"trace_id":"`+trace+`"}`)))
	require.NoError(t, s.Admin("fold"))
	head, err := s.Catalog.Head(t.Context(), layout.Unit{Tenant: s.Unit.Tenant, Signal: layout.Logs})
	require.NoError(t, err)
	key := layout.Unit{Tenant: s.Unit.Tenant, Signal: layout.Logs}.Data(head.Segments.Items[0].Name)
	object, _ := s.store.Peek(key)
	want := map[string]string{}
	for _, filter := range []string{"trace_id = '" + trace + "'", "has_word(body, '7')"} {
		statement := "SELECT * FROM logs WHERE " + filter + " ORDER BY body"
		want[statement] = string(s.ok(s.eventsAsk(statement)).Body)
	}
	refusals := 0
	for at := 0; at < len(object); at += 131 {
		flipped := append([]byte{}, object...)
		flipped[at] ^= 4
		for _, damaged := range [][]byte{flipped, object[:at]} {
			require.NoError(t, s.store.Delete(t.Context(), []string{key}))
			require.NoError(t, s.store.Create(t.Context(), key, damaged))
			s.Cache.Drop(map[string]bool{key: true})
			for statement, rows := range want {
				r, err := s.eventsAsk(statement)
				if require.NoError(t, err); r.Status == 200 {
					require.Equal(t, rows, string(r.Body), "byte %d", at)
				} else {
					require.Contains(t, string(r.Body), key, "byte %d", at)
					refusals++
				}
			}
		}
	}
	require.Positive(t, refusals)
}
