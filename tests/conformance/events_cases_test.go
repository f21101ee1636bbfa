package conformance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/tenant"
)

func TestEventTimesKeepTheirNanosecond(t *testing.T) {
	s := start(t)
	const exact = "1798900000000000001"
	s.ok(s.eventsSend("logs", otlp.JSON, `{"timeUnixNano":"`+exact+`","future":{"a":[1]}}`, `{"future":1,"timeUnixNano":`+exact+`}`))
	s.ok(s.eventsSend("traces", otlp.JSON, `{"startTimeUnixNano":"`+exact+`","future":{"a":[1]}}`, `{"future":1,"startTimeUnixNano":`+exact+`}`))
	s.eventsAlways(map[string][]string{
		"SELECT ts_ns FROM logs WHERE ts_ns = " + exact: {exact, exact},
		"SELECT start_ns FROM spans":                    {exact, exact},
	})
}

func TestTraceIDsAreFoundInLowerCase(t *testing.T) {
	s := start(t)
	const id = "5B8EFFF798038103D269B633813FC60C"
	for _, signal := range []string{"logs", "traces"} {
		for _, format := range []string{otlp.JSON, otlp.Protobuf} {
			s.ok(s.eventsSend(signal, format, `{"traceId":"`+id+`"}`, `{"traceId":"`+strings.Repeat("1", 32)+`"}`))
		}
	}
	s.eventsAlways(map[string][]string{
		"SELECT count(*) FROM logs WHERE trace_id = '" + strings.ToLower(id) + "'":  {"2"},
		"SELECT count(*) FROM spans WHERE trace_id = '" + strings.ToLower(id) + "'": {"2"},
	})
}

func TestLogWithNoTimeIsNeverIn1970(t *testing.T) {
	s, before := start(t), time.Now().Truncate(time.Millisecond)
	s.ok(s.eventsSend("logs", otlp.Protobuf, fmt.Sprintf(`{"observedTimeUnixNano":"%d"}`, nanos(1)), `{}`))
	s.eventsAlways(map[string][]string{
		"SELECT min(ts_ns) FROM logs": {fmt.Sprint(nanos(1))},
		fmt.Sprintf("SELECT count(*) FROM logs WHERE ts_ns BETWEEN %d AND %d", before.UnixNano(), time.Now().UnixNano()): {"1"},
	})
}

func TestLateEventsReachCompactedPeriods(t *testing.T) {
	s := start(t)
	const logs, spans = "SELECT body FROM logs ORDER BY ts, body", "SELECT name FROM spans ORDER BY start_ts, name"
	write := func(text string) {
		for _, age := range []time.Duration{7 * oneDay, 3 * time.Hour} {
			s.ok(s.eventsSend("logs", otlp.Protobuf, eventsLog(-age, text)))
			s.ok(s.eventsSend("traces", otlp.Protobuf, fmt.Sprintf(`{"name":%q,"startTimeUnixNano":"%d"}`, text, nanos(-age))))
		}
	}
	write("early")
	require.NoError(t, mergeAll(s))
	require.Equal(t, []string{"early", "early"}, s.eventsValues(logs))
	require.Equal(t, []string{"early", "early"}, s.eventsValues(spans))
	write("late")
	all := []string{"early", "late", "early", "late"}
	s.eventsAlways(map[string][]string{logs: all, spans: all})
}

func TestOldLogIsRefusedOrFoundAfterRetentionIsRaised(t *testing.T) {
	k := startKept(t)
	keep := func(d time.Duration) {
		change, err := k.Jobs.PlanRetention(t.Context(), k.record(tenant.Default), layout.Logs, d)
		require.NoError(t, err)
		require.NoError(t, k.Jobs.SetRetention(t.Context(), k.record(tenant.Default), change))
		require.NoError(t, k.hours(2))
	}
	k.ok(k.eventsSend("logs", otlp.JSON, eventsLog(0, "new")))
	keep(7 * oneDay)
	require.Contains(t, string(k.ok(k.eventsSend("logs", otlp.JSON, eventsLog(-30*oneDay, "refused"))).Body), "retention has passed")
	keep(90 * oneDay)
	want := []string{"old", "new"}
	if reply := string(k.ok(k.eventsSend("logs", otlp.JSON, eventsLog(-30*oneDay, "old"))).Body); reply != "{}" {
		require.Contains(t, reply, "retention has passed")
		want = want[1:]
	}
	for range 3 {
		require.Equal(t, want, k.eventsValues("SELECT body FROM logs ORDER BY ts"))
		require.NoError(t, k.hours(2))
		k.restart()
	}
}

func TestAttributeKeepsEachOfItsTypes(t *testing.T) {
	for name, copies := range map[string]int{"rare": 1, "frequent enough for a column": 20} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			var records []string
			for range copies {
				for i, value := range []string{`"doubleValue":0.7`, `"intValue":"0"`, `"stringValue":""`, `"boolValue":true`} {
					records = append(records, eventsLog(time.Duration(i), "", `"attributes":[{"key":"a","value":{`+value+`}}]`))
				}
			}
			s.ok(s.eventsSend("logs", otlp.Protobuf, records...))
			s.eventsAlways(map[string][]string{
				"SELECT attrs_json::VARCHAR FROM logs GROUP BY ALL ORDER BY min(ts_ns)": {`{"a":0.7}`, `{"a":0}`, `{"a":""}`, `{"a":true}`},
				"SELECT attrs['a'] FROM logs GROUP BY ALL ORDER BY min(ts_ns)":          {"0.7", "0", "", "true"},
				"SELECT count(*) FROM logs WHERE attrs['a'] = ''":                       {fmt.Sprint(copies)},
				"SELECT count(*) FROM logs":                                             {fmt.Sprint(4 * copies)},
			})
		})
	}
}

func TestSimilarKeysStayDistinct(t *testing.T) {
	s := start(t)
	for range 20 {
		s.ok(s.eventsSend("logs", otlp.Protobuf, `{"body":`+eventsNested(20)+`,"attributes":[
			{"key":"a.b","value":{"intValue":1}},{"key":"a_b","value":{"intValue":2}},{"key":"A.B","value":{"intValue":3}},
			{"key":"a","value":{"kvlistValue":{"values":[{"key":"b","value":{"intValue":4}}]}}}]}`))
	}
	s.eventsAlways(map[string][]string{
		"SELECT DISTINCT concat_ws(' ', attrs['a.b'], attrs['a_b'], attrs['A.B'], attrs['a']) FROM logs": {`1 2 3 {"b":4}`},
		"SELECT DISTINCT attrs_json::VARCHAR FROM logs":                                                  {`{"A.B":3,"a":{"b":4},"a.b":1,"a_b":2}`},
		"SELECT DISTINCT body_type || body FROM logs":                                                    {"map" + strings.Repeat(`{"k":`, 20) + "1" + strings.Repeat("}", 20)},
	})
}

func TestAwkwardLinesAreAllStored(t *testing.T) {
	huge := strings.Repeat("0123456789 abcd ", 3<<16)
	for name, c := range map[string]struct{ lines, want []string }{
		"bytes that are not UTF-8": {[]string{"1", "a\xff\xfeb", "z"}, []string{"1", "a\ufffd\ufffdb", "z"}},
		"3 MiB between small ones": {[]string{"0", huge, "z"}, []string{"0", huge, "z"}},
		"six at one time":          {[]string{"a", "b", "b", "c", "d", "e"}, []string{"a", "b", "b", "c", "d", "e"}},
	} {
		for _, format := range []string{otlp.Protobuf, otlp.JSON, "lines"} {
			t.Run(name+" as "+format, func(t *testing.T) {
				s := start(t)
				var records, lines []string
				for _, line := range c.lines {
					records, lines = append(records, eventsLog(0, line)), append(lines, fmt.Sprintf(`{"ts":%d,"msg":"%s"}`, nanos(0), line))
				}
				if format == "lines" {
					s.ok(s.eventsLines(strings.Join(lines, "\n")))
				} else {
					s.ok(s.eventsSend("logs", format, records...))
				}
				s.eventsAlways(map[string][]string{"SELECT body FROM logs ORDER BY body": c.want})
			})
		}
	}
}

func TestSubstringIsFoundInsideAWord(t *testing.T) {
	s := start(t)
	s.ok(s.eventsLines(`{"msg":"myerror"}`))
	s.eventsAlways(map[string][]string{
		"SELECT body FROM logs WHERE body LIKE '%error%'":       {"myerror"},
		"SELECT body FROM logs WHERE body ILIKE '%ERROR'":       {"myerror"},
		"SELECT body FROM logs WHERE has_word(body, 'myerror')": {"myerror"},
		"SELECT body FROM logs WHERE has_word(body, 'error')":   nil,
	})
}

func TestEmptyAndTruncatedExportsOfEvents(t *testing.T) {
	s := start(t)
	for _, path := range []string{"/v1/logs", "/v1/traces"} {
		r := s.ok(s.Do(http.MethodPost, path, []byte("{}"), "Content-Type", otlp.JSON))
		require.Equal(t, []any{200, otlp.JSON, "{}"}, []any{r.Status, r.Header.Get("Content-Type"), string(r.Body)})

		// One whole record, and then a resource that is cut short.
		r, err := s.Do(http.MethodPost, path, []byte("\x0a\x04\x12\x02\x12\x00\x0a\x04\x12"), "Content-Type", otlp.Protobuf)
		require.NoError(t, err)
		require.Equal(t, http.StatusBadRequest, r.Status)
		var decoded status.Status
		require.NoError(t, proto.Unmarshal(r.Body, &decoded))
		require.Contains(t, decoded.Message, "not a valid Export")
	}
	require.Empty(t, s.keys(layout.InboxRoot))
}
