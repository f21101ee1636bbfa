package conformance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"

	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/shared/events/table"
)

func eventsList(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestRecordPastALimitIsRejectedAlone(t *testing.T) {
	// A record must fit both as it is sent and as it is stored, and each adds a few bytes.
	const longest = table.MaxRecord - 16
	for name, c := range map[string]struct {
		limit, past  int
		cause        string
		record, line func(n int) string
		// measure is of the record that is stored.
		measure func(row map[string]any) int
	}{
		"depth": {
			table.MaxDepth, table.MaxDepth + 1, "more than 64 levels",
			func(n int) string { return `{"attributes":[{"key":"a","value":` + eventsNested(n) + `}]}` },
			func(n int) string { return `{"a":` + strings.Repeat(`{"k":`, n) + "1" + strings.Repeat("}", n+1) },
			func(row map[string]any) int { return strings.Count(fmt.Sprint(row["attrs_json"]), "k:") },
		},
		"attributes": {
			table.MaxAttrs, table.MaxAttrs + 1, "more than 10000 attributes",
			func(n int) string {
				return `{"attributes":[` + eventsList(n, `{"key":"k%d","value":{"intValue":1}}`) + `]}`
			},
			func(n int) string { return "{" + eventsList(n, `"k%d":1`) + "}" },
			func(row map[string]any) int { return len(row["attrs"].(map[string]any)) },
		},
		"size": {
			longest, table.MaxRecord - len("{}{}{}string") + 1, "more than 8 MiB",
			func(n int) string { return `{"body":{"stringValue":"` + strings.Repeat("x", n) + `"}}` },
			func(n int) string { return `{"msg":"` + strings.Repeat("x", n) + `"}` },
			func(row map[string]any) int { return len(row["body"].(string)) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			for _, format := range []string{otlp.Protobuf, otlp.JSON} {
				r, answer := s.ok(s.eventsSend("logs", format, eventsLog(0, "small"), c.record(c.past), c.record(c.limit))), plogotlp.NewExportResponse()
				if format == otlp.JSON {
					require.NoError(t, answer.UnmarshalJSON(r.Body))
				} else {
					require.NoError(t, answer.UnmarshalProto(r.Body))
				}
				require.EqualValues(t, 1, answer.PartialSuccess().RejectedLogRecords(), format)
				require.Regexp(t, "log record 2: .*"+c.cause, answer.PartialSuccess().ErrorMessage())
			}
			var answer struct {
				PartialSuccess struct {
					RejectedLogRecords int
					ErrorMessage       string
				}
			}
			lines := fmt.Sprintf("{\"ts\":%d}\n%s\n%s", nanos(0), c.line(c.past), c.line(c.limit))
			require.NoError(t, json.Unmarshal(s.ok(s.eventsLines(lines)).Body, &answer))
			require.Equal(t, 1, answer.PartialSuccess.RejectedLogRecords)
			require.Regexp(t, "line 2: .*"+c.cause, answer.PartialSuccess.ErrorMessage)

			s.atEveryStage(func(t *testing.T) {
				rows, atLimit := s.eventsRows("SELECT * FROM logs"), 0
				for _, row := range rows {
					if c.measure(row) == c.limit {
						atLimit++
					}
				}
				require.Equal(t, []int{6, 3}, []int{len(rows), atLimit})
			})
		})
	}
}

func TestSpanIsRejectedForItsEventsAndLinks(t *testing.T) {
	s := start(t)
	span := func(list string, depth int) string {
		return fmt.Sprintf(`{"name":%q,%[1]q:[{"attributes":[{"key":"a","value":%s}]}]}`, list, eventsNested(depth))
	}
	r := s.ok(s.eventsSend("traces", otlp.JSON,
		span("events", table.MaxDepth+1), span("events", table.MaxDepth), span("links", table.MaxDepth+1), span("links", table.MaxDepth)))
	require.Regexp(t, `span 1: a value nests.*span 3: a value nests.*"rejectedSpans":"2"`, string(r.Body))
	s.atEveryStage(func(t *testing.T) {
		rows := s.eventsRows("SELECT * FROM spans")
		require.Len(t, rows, 2)
		for _, row := range rows {
			require.Equal(t, table.MaxDepth, strings.Count(fmt.Sprint(row[row["name"].(string)]), "k:"))
		}
	})
}
