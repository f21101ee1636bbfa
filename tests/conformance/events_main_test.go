package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/tests/rig"
)

// eventsRows returns each row of a statement as an object. Numbers keep their text.
func (s *silt) eventsRows(statement string) (rows []map[string]any) {
	s.t.Helper()
	d := json.NewDecoder(bytes.NewReader(s.ok(s.eventsAsk(statement)).Body))
	for d.UseNumber(); d.More(); {
		var row map[string]any
		require.NoError(s.t, d.Decode(&row))
		rows = append(rows, row)
	}
	return rows
}

func (s *silt) eventsAsk(statement string) (rig.Reply, error) {
	return s.Do(http.MethodPost, "/api/v1/sql", []byte(statement), "Accept", "application/x-ndjson")
}

// eventsValues returns the one column of a statement as text.
func (s *silt) eventsValues(statement string) (values []string) {
	s.t.Helper()
	for _, row := range s.eventsRows(statement) {
		require.Len(s.t, row, 1)
		for _, v := range row {
			values = append(values, fmt.Sprint(v))
		}
	}
	return values
}

// eventsAlways checks at every stage that each statement gives its values.
func (s *silt) eventsAlways(want map[string][]string) {
	s.atEveryStage(func(t *testing.T) {
		for statement, values := range want {
			require.Equal(t, values, s.eventsValues(statement), statement)
		}
	})
}

func (s *silt) eventsLines(body string, headers ...string) (rig.Reply, error) {
	return s.Do(http.MethodPost, "/api/v1/logs", []byte(body), headers...)
}

// eventsSend sends records of OTLP/JSON to /v1/logs or /v1/traces, as they are or
// as protobuf.
func (s *silt) eventsSend(signal, format string, records ...string) (rig.Reply, error) {
	s.t.Helper()
	envelope := `{"resourceLogs":[{"scopeLogs":[{"logRecords":[%s]}]}]}`
	if signal == "traces" {
		envelope = `{"resourceSpans":[{"scopeSpans":[{"spans":[%s]}]}]}`
	}
	body := fmt.Appendf(nil, envelope, strings.Join(records, ","))
	if format == otlp.Protobuf && signal == "traces" {
		spans, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(body)
		require.NoError(s.t, err)
		body, err = new(ptrace.ProtoMarshaler).MarshalTraces(spans)
		require.NoError(s.t, err)
	} else if format == otlp.Protobuf {
		logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(body)
		require.NoError(s.t, err)
		body, err = new(plog.ProtoMarshaler).MarshalLogs(logs)
		require.NoError(s.t, err)
	}
	return s.Do(http.MethodPost, "/v1/"+signal, body, "Content-Type", format)
}

// eventsLog returns a log record in OTLP/JSON, that long after base.
func eventsLog(at time.Duration, text string, more ...string) string {
	return fmt.Sprintf(`{"timeUnixNano":"%d","body":{"stringValue":"%s"}%s}`, nanos(at), text, strings.Join(append([]string{""}, more...), ","))
}

// eventsNested returns a value of OTLP/JSON that is a map that deep.
func eventsNested(depth int) string {
	return strings.Repeat(`{"kvlistValue":{"values":[{"key":"k","value":`, depth) + `{"intValue":"1"}` + strings.Repeat(`}]}}`, depth)
}
