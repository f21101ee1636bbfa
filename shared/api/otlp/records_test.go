package otlp_test

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
)

// Whatever is accepted can be read, and is valid text and JSON.
func FuzzDecodeRecords(f *testing.F) {
	const (
		attrs = `"attributes":[{"key":"a","value":{"kvlistValue":{"values":[{"key":"$map","value":{"arrayValue":{"values":[{"doubleValue":"NaN"},{"bytesValue":"/w=="}]}}}]}}}]`
		head  = `"resource":{` + attrs + `,"entityRefs":[{"idKeys":["a"]}]},"schemaUrl":"u"`
		logs  = `{"resourceLogs":[{` + head + `,"scopeLogs":[{"scope":{"name":"s"},"logRecords":[{"body":{"intValue":1},` + attrs + `},{}]}]}]}`
		spans = `{"resourceSpans":[{` + head + `,"scopeSpans":[{"spans":[{"name":"n","status":{"code":2},"events":[{` + attrs + `}],"links":[{"flags":1}]}]}]}]}`
	)
	l, err := new(plog.JSONUnmarshaler).UnmarshalLogs([]byte(logs))
	require.NoError(f, err)
	s, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces([]byte(spans))
	require.NoError(f, err)
	encodedLogs, err := new(plog.ProtoMarshaler).MarshalLogs(l)
	require.NoError(f, err)
	encodedSpans, err := new(ptrace.ProtoMarshaler).MarshalTraces(s)
	require.NoError(f, err)
	for _, seed := range [][]byte{[]byte(logs), []byte(spans), encodedLogs, encodedSpans} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, signal := range table.Signals() {
			for _, format := range []string{otlp.Protobuf, otlp.JSON} {
				var b batch.Builder
				schema := table.Of(signal)
				b.Reset(schema, inbox.Terms{Arrival: 1, Oldest: layout.MinTime}, len(body))
				if err := otlp.DecodeRecords(signal, format, body, &b); err != nil {
					require.Contains(t, []fault.Kind{fault.Invalid, fault.TooLarge}, fault.KindOf(err))
				} else if b.Stored > 0 {
					requireReadable(t, schema, b.Finish().Data)
				}
			}
		}
	})
}

func requireReadable(t *testing.T, schema table.Schema, part []byte) {
	decoded, err := batch.Decode(schema, "batch", [][]byte{part})
	require.NoError(t, err)
	for i, c := range decoded.Parts[0].Columns {
		for code := range c.Texts {
			text := c.Entry(uint32(code))
			require.True(t, utf8.Valid(text) && (text == nil || schema[i].Type == table.Text || json.Valid(text)), "%s is %q", schema[i].Name, text)
		}
	}
}
