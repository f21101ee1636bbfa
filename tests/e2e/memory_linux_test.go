package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// fill joins pieces up to the largest body, leaving room for an envelope.
func fill(piece func(i int) []byte) (body []byte) {
	for i := 0; ; i++ {
		next := piece(i)
		if len(body)+len(next) > gate.MaxBody-200 {
			return body
		}
		body = append(body, next...)
	}
}

// field encodes nested messages, from the outermost field number in.
func field(content []byte, numbers ...protowire.Number) []byte {
	for _, n := range slices.Backward(numbers) {
		content = protowire.AppendBytes(protowire.AppendTag(nil, n, protowire.BytesType), content)
	}
	return content
}

func must(body []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return body
}

// otlpPoint is a NumberDataPoint with some attributes, as a field of a gauge.
func otlpPoint(i, attributes int) []byte {
	point := protowire.AppendFixed64(protowire.AppendTag(nil, 4, protowire.Fixed64Type), 1<<62)
	for a := range attributes {
		point = append(point, field(slices.Concat(field(fmt.Append(nil, "some.attribute.", a), 1), field(fmt.Append(nil, "value-", i>>(3*a)), 2, 1)), 7)...)
	}
	return field(point, 1)
}

func otlpGauge(points []byte) []byte {
	return field(slices.Concat(field([]byte("m"), 1), field(points, 5)), 1, 2, 2)
}

func logText(i int) []byte {
	return fmt.Appendf(nil, "handled the request for /api/orders/%d of customer %d in %d ms, with the status 200 and no retries", i, i*7919, i%977)
}

// otlpAttributes is some attributes, as the field of that number.
func otlpAttributes(i int, number protowire.Number) (fields []byte) {
	for a := range 5 {
		fields = append(fields, field(slices.Concat(field(fmt.Append(nil, "some.attribute.", a), 1), field(fmt.Append(nil, "value-", i>>(3*a)), 2, 1)), number)...)
	}
	return fields
}

// escapes is an attribute that just fits a record as it is sent, and takes six times
// that as JSON.
func escapes(i int) []byte {
	return slices.Concat(field(fmt.Append(nil, i), 1), field(bytes.Repeat([]byte{1}, 8<<20-1000), 2, 1))
}

// Each body is as large as a body may be. Those that real senders could make are
// stored, the rest are stored or refused, and none takes 256 MB.
func TestLargestRequestsFitIn256MB(t *testing.T) {
	const write, otlp, protobuf = "/api/v1/write", "/v1/metrics", "application/x-protobuf"
	const logs, spans, lines = "/v1/logs", "/v1/traces", "/api/v1/logs"
	for name, c := range map[string]struct {
		path, contentType string
		realistic         bool
		body              func() []byte
	}{
		"distinct series": {write, protobuf, true, func() []byte {
			return fill(func(i int) []byte {
				return must((&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{{
					Labels:  workload.Labels(fmt.Sprint("metric_", i%500), "instance", workload.Instance(i/500), "id", fmt.Sprint(i*7919)),
					Samples: []prompb.Sample{{Timestamp: 1798900000000, Value: float64(i)}},
				}}}).Marshal())
			})
		}},
		"one long series": {write, protobuf, true, func() []byte {
			return field(slices.Concat(field(must(workload.Labels("m")[0].Marshal()), 1), fill(func(i int) []byte {
				return field(must((&prompb.Sample{Timestamp: 1798900000000 + int64(i), Value: float64(i) / 7}).Marshal()), 2)
			})), 1)
		}},
		"empty samples": {write, protobuf, false, func() []byte {
			return field(slices.Concat(field(must(workload.Labels("m")[0].Marshal()), 1), bytes.Repeat(field(nil, 2), 16e6)), 1)
		}},
		"tiny labels": {write, protobuf, false, func() []byte {
			return fill(func(i int) []byte {
				return field(slices.Concat(field(fmt.Appendf(nil, "%x", i), 1), field([]byte("v"), 2)), 1, 1)
			})
		}},
		"symbols": {write, rig.RemoteWriteV2, false, func() []byte {
			return slices.Concat(field(nil, 4), field([]byte("__name__"), 4), fill(func(i int) []byte {
				return must((&writev2.Request{Symbols: []string{fmt.Sprint(i)}, Timeseries: []writev2.TimeSeries{{
					LabelsRefs: []uint32{1, uint32(i + 2)}, Samples: []writev2.Sample{{}},
				}}}).Marshal())
			}))
		}},
		"OTLP resources": {otlp, protobuf, true, func() []byte {
			return fill(func(i int) []byte { return otlpGauge(slices.Concat(otlpPoint(i, 6), otlpPoint(i+1, 5))) })
		}},
		"one OTLP metric": {otlp, protobuf, false, func() []byte { return otlpGauge(fill(func(i int) []byte { return otlpPoint(i, 6) })) }},
		"one OTLP metric, as large as is taken": {otlp, protobuf, true, func() []byte {
			var points []byte
			for i := range 110_000 {
				points = append(points, otlpPoint(i, 6)...)
			}
			return otlpGauge(points)
		}},
		"a list that is all escapes": {otlp, protobuf, false, func() []byte {
			attribute := slices.Concat(field([]byte("k"), 1), field(bytes.Repeat([]byte{1}, 31<<20), 2, 5, 1, 1))
			return field(slices.Concat(field(attribute, 1, 1), field(slices.Concat(field([]byte("m"), 1), field(otlpPoint(0, 1), 5)), 2, 2)), 1)
		}},
		"empty OTLP points": {otlp, protobuf, false, func() []byte { return otlpGauge(bytes.Repeat(field(nil, 1), 16e6)) }},
		"OTLP JSON": {otlp, "application/json", true, func() []byte {
			points := fill(func(i int) []byte {
				return fmt.Appendf(nil, `{"timeUnixNano":"1798900000000000000","asDouble":1.5,"attributes":[{"key":"url.path","value":{"stringValue":"/%s/%d"}}]},`, strings.Repeat("x", 60), i)
			})
			return fmt.Appendf(nil, `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"m","gauge":{"dataPoints":[%s]}}]}]}]}`, points[:len(points)-1])
		}},
		"logs": {logs, protobuf, true, func() []byte {
			return field(fill(func(i int) []byte { return field(slices.Concat(field(logText(i), 5, 1), otlpAttributes(i, 6)), 2) }), 1, 2)
		}},
		"empty logs": {logs, protobuf, false, func() []byte { return field(bytes.Repeat(field(nil, 2), 16e6), 1, 2) }},
		"logs that are all escapes": {logs, protobuf, false, func() []byte {
			return field(fill(func(i int) []byte { return field(escapes(i), 2, 6) }), 1, 2)
		}},
		"a resource, scope and span that are all escapes": {spans, protobuf, false, func() []byte {
			return field(slices.Concat(field(escapes(0), 1, 1), field(escapes(1), 2, 1, 3), field(escapes(2), 2, 2, 9), field(escapes(3), 2, 2, 11, 3)), 1)
		}},
		"span events that are all escapes": {spans, protobuf, false, func() []byte {
			return field(fill(func(i int) []byte { return field(escapes(i), 2, protowire.Number(11+i%2*2), protowire.Number(3+i%2)) }), 1, 2)
		}},
		"logs as JSON": {logs, "application/json", true, func() []byte {
			records := fill(func(i int) []byte {
				return fmt.Appendf(nil, `{"body":{"stringValue":%q},"attributes":[{"key":"id","value":{"intValue":"%d"}}]},`, logText(i), i)
			})
			return fmt.Appendf(nil, `{"resourceLogs":[{"scopeLogs":[{"logRecords":[%s]}]}]}`, records[:len(records)-1])
		}},
		"empty spans as JSON": {spans, "application/json", false, func() []byte {
			return fmt.Appendf(nil, `{"resourceSpans":[{"scopeSpans":[{"spans":[%s{}]}]}]}`, strings.Repeat("{},", 880_000))
		}},
		"spans": {spans, protobuf, true, func() []byte {
			return field(fill(func(i int) []byte {
				return field(slices.Concat(field(fmt.Appendf(nil, "%016x", i), 1), field(fmt.Appendf(nil, "%08x", i), 2), field([]byte("GET /"), 5), otlpAttributes(i, 9)), 2)
			}), 1, 2)
		}},
		"JSON lines": {lines, "", true, func() []byte {
			return fill(func(i int) []byte { return fmt.Appendf(nil, `{"level":"info","msg":%q,"id":%d}`+"\n", logText(i), i) })
		}},
		"empty JSON lines": {lines, "", false, func() []byte { return bytes.Repeat([]byte("{}"), 16e6) }},
		"JSON lines that grow": {lines, "", false, func() []byte {
			list := strings.Repeat("1e20,", 1_600_000)
			return []byte(strings.Repeat(`{"a":[`+list+`0]}{"msg":[`+list+`0]}`, 2) + "{}")
		}},
		"JSON lines in UTF-16": {lines, "", false, func() []byte {
			return append([]byte{0xff, 0xfe}, fill(func(i int) []byte {
				return must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().Bytes(fmt.Appendf(nil, `{"a":"%d%s"}`, i, strings.Repeat("語", 1000))))
			})...)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := serve(t, folderStore(t), "--memory=256MB")
			body, encoding := c.body(), ""
			if c.path == write {
				body, encoding = snappy.Encode(nil, body), "snappy"
			}
			r, err := p.Do(http.MethodPost, c.path, body, "Content-Type", c.contentType, "Content-Encoding", encoding)
			require.NoError(t, err)
			if c.realistic {
				require.NotEmpty(t, r.Header.Get("X-Silt-Commit-Token"), "%s", r.Body)
			}
			require.Contains(t, []int{200, 204, 413}, r.Status, "%s", r.Body)
			peak, err := p.PeakMemory()
			require.NoError(t, err)
			t.Logf("status %d, peak %d MB", r.Status, peak/1e6)
			require.Less(t, peak, int64(256e6))
		})
	}
}
