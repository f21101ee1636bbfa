package otlp_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/metrics/batch"
)

const seed = `{"resourceMetrics":[{"resource":{"attributes":[{"key":"host.name","value":{"stringValue":"a"}}]},"scopeMetrics":[{"scope":{"name":"s"},"metrics":[
{"name":"a","sum":{"aggregationTemporality":1,"dataPoints":[{"asInt":"1","attributes":[{"key":"k","value":{"boolValue":true}}],"exemplars":[{"asInt":"1"}]}]}},
{"name":"b","histogram":{"aggregationTemporality":2,"dataPoints":[{"explicitBounds":[1],"bucketCounts":["1","2"]}]}},
{"name":"c","exponentialHistogram":{"aggregationTemporality":2,"dataPoints":[{"scale":9,"positive":{"bucketCounts":["1","2"]}}]}},
{"name":"d","summary":{"dataPoints":[{"quantileValues":[{"quantile":0.5}]}]}}]}]}]}`

// Whatever is accepted can be read, and decodes to the same batch each time, as a
// keyed write needs.
func fuzz(f *testing.F, format string, seed []byte) {
	f.Add(seed)
	f.Fuzz(func(t *testing.T, body []byte) {
		var (
			translator otlp.Translator
			parts      [2]inbox.Part
		)
		for i := range parts {
			var b batch.Builder
			b.Reset(inbox.Terms{Arrival: 5})
			_, err := translator.Decode(format, body, &b)
			if err == nil {
				parts[i], err = b.Finish()
			}
			if err != nil {
				require.NotEmpty(t, fault.KindOf(err))
				return
			}
		}
		require.Equal(t, parts[0], parts[1])
		if len(parts[0].Data) > 0 {
			require.NoError(t, new(batch.Part).Read("key", parts[0].Data))
		}
	})
}

func FuzzJSON(f *testing.F) { fuzz(f, otlp.JSON, []byte(seed)) }

func FuzzProtobuf(f *testing.F) {
	md, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics([]byte(seed))
	require.NoError(f, err)
	body, err := new(pmetric.ProtoMarshaler).MarshalMetrics(md)
	require.NoError(f, err)
	fuzz(f, otlp.Protobuf, body)
}
