package conformance

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/storage/remote/otlptranslator/prometheusremotewrite"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/tests/rig"
)

func nanos(d time.Duration) int64 { return base.Add(d).UnixNano() }

// attributes returns the JSON of keys and string values.
func attributes(pairs ...string) string {
	var list []string
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, pairs[i], pairs[i+1]))
	}
	return `"attributes":[` + strings.Join(list, ",") + "]"
}

func resource(attributes string, metrics ...string) string {
	return `{"resource":{` + attributes + `},"scopeMetrics":[{"metrics":[` + strings.Join(metrics, ",") + `]}]}`
}

func export(resources ...string) string {
	return `{"resourceMetrics":[` + strings.Join(resources, ",") + `]}`
}

func deltaSum(points ...string) string {
	return `{"name":"jobs","sum":{"aggregationTemporality":1,"isMonotonic":true,"dataPoints":[` + strings.Join(points, ",") + `]}}`
}

func point(start int64, at time.Duration, v int) string {
	return fmt.Sprintf(`{"startTimeUnixNano":"%d","timeUnixNano":"%d","asInt":"%d"}`, start, nanos(at), v)
}

// send posts a request, given as JSON, in either format.
func (s *silt) send(format, text string, headers ...string) (rig.Reply, error) {
	body := []byte(text)
	if format == otlp.Protobuf {
		md, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(body)
		require.NoError(s.t, err)
		body, err = new(pmetric.ProtoMarshaler).MarshalMetrics(md)
		require.NoError(s.t, err)
	}
	return s.Do(http.MethodPost, "/v1/metrics", body, append(headers, "Content-Type", format)...)
}

func inBothFormats(t *testing.T, test func(t *testing.T, s *silt, format string)) {
	for _, format := range []string{otlp.Protobuf, otlp.JSON} {
		t.Run(format, func(t *testing.T) { test(t, start(t), format) })
	}
}

func TestDeltasSentTwiceCountOnce(t *testing.T) {
	inBothFormats(t, func(_ *testing.T, s *silt, format string) {
		for range 2 {
			s.ok(s.send(format, export(resource("", deltaSum(point(nanos(0), 10*sec, 5), point(nanos(10*sec), 20*sec, 3), point(nanos(20*sec), 30*sec, 2))))))
		}
		s.atEveryStage(func(t *testing.T) {
			require.Equal(t, []float64{10}, s.at(time.Minute, "sum_over_time(jobs_total[5m])").Values())
			require.Equal(t, []float64{10}, s.at(time.Minute, "increase(jobs_total[5m])").Values())
		})
	})
}

func TestIncreaseOverSparseDeltasIsTheirSum(t *testing.T) {
	s := start(t)
	s.ok(s.send(otlp.JSON, export(resource("", deltaSum(point(nanos(-time.Minute), 0, 1000), point(nanos(29*time.Minute), 30*time.Minute, 1))))))
	s.atEveryStage(func(t *testing.T) {
		for at, want := range map[time.Duration]float64{0: 1000, 3 * time.Minute: 1000, 55 * time.Minute: 1001, 3570 * sec: 1001, 61 * time.Minute: 1} {
			require.Equal(t, []float64{want}, s.at(at, "increase(jobs_total[1h])").Values())
			require.Equal(t, []float64{want / 3600}, s.at(at, "sum(rate(jobs_total[1h]))").Values())
		}
	})
}

func TestWhatCannotBeRightOverDeltasIsRefused(t *testing.T) {
	s := start(t)
	s.ok(s.send(otlp.JSON, export(resource(attributes("service.name", "a"), deltaSum(point(0, 0, 1), point(0, time.Minute, 1))))))
	s.floats("jobs_total", 1, 2)
	for expr, remedy := range map[string]string{
		`irate(jobs_total{job="a"}[5m])`:         `sum_over_time(jobs_total{job=\"a\"}[5m]) / 300`,
		`rate(jobs_total{job="a"}[5m] anchored)`: "with no modifier",
		`increase(jobs_total[5m])`:               "select each kind apart",
		`rate(sum(jobs_total)[5m:1m])`:           "sum(rate(jobs_total[5m]))",
	} {
		s.refused(422, remedy)(s.Do(http.MethodGet, rig.Query{Expr: expr, End: base.Add(time.Minute)}.Path(), nil))
	}
	require.InDeltaSlice(t, []float64{2 + 2}, s.at(time.Minute, `sum(increase(jobs_total{job="a"}[5m])) + sum(increase(jobs_total{job=""}[5m]))`).Values(), 0.01)
}

func TestDeltasThatShareASeriesAndMillisecondAddUp(t *testing.T) {
	labeled := func(v int, pairs ...string) string {
		return strings.Replace(point(0, 0, v), "{", "{"+attributes(pairs...)+",", 1)
	}
	for name, points := range map[string][]string{
		"an empty attribute":     {labeled(5, "u", ""), labeled(3)},
		"keys that come to one":  {labeled(5, "a.b", "x"), labeled(3, "a_b", "x")},
		"nanoseconds apart":      {point(0, 0, 5), point(0, 1, 3)},
		"no time":                {`{"asInt":4}`, `{"asInt":4}`},
		"and repeats count once": {point(0, 0, 5), point(0, 1, 3), point(0, 0, 5), point(0, 1, 3)},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.ok(s.send(otlp.JSON, export(resource("", deltaSum(points...)))))
			require.Equal(t, []float64{8}, s.at(time.Since(base)+sec, "sum_over_time(jobs_total[3d])").Values())
		})
	}
}

func TestRateOverDeltasWhateverTheirStartTimes(t *testing.T) {
	for name, startOf := range map[string]func(at time.Duration) int64{
		"the previous point": func(at time.Duration) int64 { return nanos(at - 10*sec) },
		"absent":             func(time.Duration) int64 { return 0 },
		"the point's own":    nanos,
		"the process's":      func(time.Duration) int64 { return nanos(-time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			var sums, histograms []string
			for at := time.Duration(0); at <= 10*time.Minute; at += 10 * sec {
				sums = append(sums, point(startOf(at), at, 20))
				histograms = append(histograms, fmt.Sprintf(
					`{"startTimeUnixNano":"%d","timeUnixNano":"%d","count":"20","sum":60,"positive":{"offset":1,"bucketCounts":["20"]}}`, startOf(at), nanos(at)))
			}
			s := start(t)
			s.ok(s.send(otlp.JSON, export(resource("", deltaSum(sums...),
				`{"name":"size","exponentialHistogram":{"aggregationTemporality":1,"dataPoints":[`+strings.Join(histograms, ",")+`]}}`))))
			s.atEveryStage(func(t *testing.T) {
				for _, expr := range []string{
					"rate(jobs_total[2m])", "rate(jobs_total[10s])", "increase(jobs_total[2m]) / 120", "rate(jobs_total[2m] @ end())", "histogram_count(rate(size[2m]))",
				} {
					answer := s.at(5*time.Minute+9*sec, expr)
					require.InEpsilonSlice(t, []float64{2}, answer.Values(), 1e-12, expr)
					require.Empty(t, answer.Warnings)
				}
			})
		})
	}
}

func TestDistinctSourcesStayDistinctSeries(t *testing.T) {
	five, three := deltaSum(point(nanos(0), 10*sec, 5)), deltaSum(point(nanos(0), 10*sec, 3))
	labeled := func(v int, pairs ...string) string {
		return deltaSum(strings.Replace(point(nanos(0), 10*sec, v), "{", "{"+attributes(pairs...)+",", 1))
	}
	for name, request := range map[string]string{
		"no instance ID": export(resource(attributes("service.name", "a", "host.name", "x"), five), resource(attributes("service.name", "a", "host.name", "y"), three)),
		"one instance ID": export(
			resource(attributes("service.instance.id", "i", "process.pid", "1"), five), resource(attributes("service.instance.id", "i", "process.pid", "2"), three)),
		"a slash in the name":     export(resource(attributes("service.name", "a/b"), five), resource(attributes("service.namespace", "a", "service.name", "b"), three)),
		"two scopes":              `{"resourceMetrics":[{"scopeMetrics":[{"scope":{"name":"x"},"metrics":[` + five + `]},{"scope":{"name":"y"},"metrics":[` + three + `]}]}]}`,
		"an attribute called job": export(resource(attributes("service.name", "a"), labeled(5, "job", "x"), labeled(3, "job", "y"))),
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.ok(s.send(otlp.Protobuf, request))
			s.atEveryStage(func(t *testing.T) {
				require.Equal(t, []float64{8}, s.at(time.Minute, "sum(sum_over_time(jobs_total[5m]))").Values())
				if name == "no instance ID" {
					require.Equal(t, []float64{5, 3}, s.at(time.Minute, "sum by (host_name) (jobs_total * on (job, instance) group_left (host_name) target_info)").Values())
				}
			})
		})
	}
}

// everyType is a request with each type of metric. Its times are T.
const everyType = `{"resourceMetrics":[{"resource":{"attributes":[
	{"key":"service.namespace","value":{"stringValue":"shop"}},{"key":"service.name","value":{"stringValue":"cart"}},
	{"key":"service.instance.id","value":{"stringValue":"7"}}]},
"scopeMetrics":[{"scope":{"name":"lib","version":"1.0","attributes":[{"key":"tier","value":{"intValue":"2"}}]},"metrics":[
{"name":"system.cpu.utilization","unit":"1","description":"How busy.","unknownField":[1],"gauge":{"dataPoints":[{"timeUnixNano":T,"asDouble":0.7,"attributes":[
	{"key":"a.b","value":{"doubleValue":0.7}},{"key":"a_b","value":{"boolValue":true}},{"key":"A.B","value":{"intValue":0}},{"key":"2xx","value":{"stringValue":"é"}},
	{"key":"_own","value":{"arrayValue":{"values":[{"intValue":"1"}]}}},{"key":"a","value":{"kvlistValue":{"values":[{"key":"b","value":{"stringValue":"c"}}]}}}]}]}},
{"name":"net.io","unit":"By/s","sum":{"aggregationTemporality":2,"isMonotonic":true,"dataPoints":[{"startTimeUnixNano":"5000000","timeUnixNano":"T","asInt":"12"}]}},
{"name":"queue.size","unit":"{item}","sum":{"aggregationTemporality":2,"dataPoints":[{"timeUnixNano":"T","asInt":-3}]}},
{"name":"http.duration","unit":"ms","histogram":{"aggregationTemporality":2,"dataPoints":[{"timeUnixNano":"T","count":"6","sum":9.5,"explicitBounds":[0.5,10],
	"bucketCounts":["2","3","1"],"exemplars":[{"timeUnixNano":"T","asDouble":4,"traceId":"5B8EFFF798038103D269B633813FC60C","spanId":"eee19b7ec3c1b174"}]}]}},
{"name":"rpc.size","unit":"By","exponentialHistogram":{"aggregationTemporality":2,"dataPoints":[{"timeUnixNano":"T","count":"11","sum":40,"scale":10,"zeroCount":"1",
	"positive":{"offset":-6,"bucketCounts":["1","2","0","0","0","0","0","3"]},"negative":{"offset":3,"bucketCounts":["4"]}}]}},
{"name":"gc.pause","unit":"s","summary":{"dataPoints":[{"timeUnixNano":"T","count":"4","sum":2,"quantileValues":[{"quantile":0.5,"value":0.25},{"quantile":1,"value":1}]}]}}
]}]}]}`

func everyTypeAt(d time.Duration) string {
	return strings.NewReplacer(`"T"`, fmt.Sprintf(`"%d"`, nanos(d)), ":T,", fmt.Sprintf(":%d,", nanos(d))).Replace(everyType)
}

// collector implements storage.AppenderV2 for Prometheus's translator.
type collector struct {
	storage.AppenderTransaction
	series map[string]any
}

func (c collector) Append(_ storage.SeriesRef, series labels.Labels, _, _ int64, v float64, h *histogram.Histogram, _ *histogram.FloatHistogram, _ storage.AppendV2Options) (storage.SeriesRef, error) {
	if c.series[series.String()] = v; h != nil {
		c.series[series.String()] = h.ToFloat(nil).Compact(0).String()
	}
	return 0, nil
}

func TestSeriesAreThoseOfPrometheussTranslator(t *testing.T) {
	md, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics([]byte(everyTypeAt(0)))
	require.NoError(t, err)
	want := collector{series: map[string]any{}}
	_, err = prometheusremotewrite.NewPrometheusConverter(want).FromMetrics(context.Background(), md, prometheusremotewrite.Settings{
		AddMetricSuffixes: true, PromoteScopeMetadata: true, LabelNameUnderscoreSanitization: true, LabelNamePreserveMultipleUnderscores: true,
	})
	require.NoError(t, err)
	require.Len(t, want.series, 13)
	inBothFormats(t, func(_ *testing.T, s *silt, format string) {
		s.ok(s.send(format, everyTypeAt(0)))
		s.atEveryStage(func(t *testing.T) {
			require.Len(t, s.at(0, `{__name__=~".+"}`).Series, len(want.series))
			for selector, v := range want.series {
				got := s.raw(selector)
				require.Equal(t, selector, got.Metric.String())
				if len(got.Histograms) > 0 {
					require.Equal(t, v, got.Histograms[0].H.Compact(0).String())
				} else {
					require.Equal(t, v, got.Floats[0].F, selector)
				}
			}
			require.Contains(t, s.get("/api/v1/metadata"), `"system_cpu_utilization_ratio":[{"type":"gauge","unit":"","help":"How busy."}]`)
			exemplars := s.get("/api/v1/query_exemplars?query=http_duration_milliseconds_bucket")
			require.Contains(t, exemplars, `"le":"10"`)
			require.Contains(t, exemplars, `{"span_id":"eee19b7ec3c1b174","trace_id":"5b8efff798038103d269b633813fc60c"},"value":"4"`)
		})
	})
}

func TestPointWithNoValueEndsItsSeries(t *testing.T) {
	s := start(t)
	s.ok(s.send(otlp.JSON, everyTypeAt(0)))
	s.ok(s.send(otlp.JSON, strings.ReplaceAll(everyTypeAt(10*sec), `"dataPoints":[{`, `"dataPoints":[{"flags":1,`)))
	s.atEveryStage(func(t *testing.T) {
		require.Len(t, s.at(9*sec, `{job="shop/cart"}`).Series, 13)
		require.Empty(t, s.at(10*sec, `{job="shop/cart"}`).Series)
	})
}

func TestPointWithNoTimeGetsItsArrival(t *testing.T) {
	s := start(t)
	request := export(resource("", `{"name":"m","gauge":{"dataPoints":[{"asDouble":1}]}}`))
	first := s.ok(s.send(otlp.JSON, request, "Idempotency-Key", "k")).Header.Get("X-Silt-Commit-Token")
	s.atEveryStage(func(t *testing.T) {
		require.Equal(t, first, s.ok(s.send(otlp.JSON, request, "Idempotency-Key", "k")).Header.Get("X-Silt-Commit-Token"))
		require.Equal(t, []float64{1}, s.at(time.Since(base)+sec, "count_over_time(m[5m])").Values())
	})
}

func TestRepliesOfOTLP(t *testing.T) {
	inBothFormats(t, func(t *testing.T, s *silt, format string) {
		decode := func(r rig.Reply) pmetricotlp.ExportPartialSuccess {
			require.Equal(t, http.StatusOK, r.Status)
			require.Equal(t, format, r.Header.Get("Content-Type"))
			response := pmetricotlp.NewExportResponse()
			if format == otlp.JSON {
				require.NoError(t, response.UnmarshalJSON(r.Body))
			} else {
				require.NoError(t, response.UnmarshalProto(r.Body))
			}
			return response.PartialSuccess()
		}
		require.Empty(t, decode(s.ok(s.send(format, "{}"))).ErrorMessage())

		partial := decode(s.ok(s.send(format, export(resource("", deltaSum(point(0, 0, 1), `{"timeUnixNano":"5"}`),
			`{"name":"no.temporality","sum":{"dataPoints":[`+point(0, 0, 1)+`]}}`,
			`{"name":"h","histogram":{"aggregationTemporality":2,"dataPoints":[{"explicitBounds":[1],"bucketCounts":["1"]}]}}`)))))
		require.EqualValues(t, 3, partial.RejectedDataPoints())
		for _, cause := range []string{"neither asDouble nor asInt", "aggregationTemporality", "1 bucket counts for 1 bounds"} {
			require.Contains(t, partial.ErrorMessage(), cause)
		}
		require.Equal(t, []float64{1}, s.at(0, "jobs_total").Values())

		bad := map[string][]string{
			otlp.Protobuf: {"\x0a\x10cut short"},
			otlp.JSON:     {`{"resourceMetrics":[{`, "{}{}", `{"resourceMetrics":7}`, strings.Repeat(`{"a":`, 1e5)},
		}
		for _, body := range bad[format] {
			r, err := s.Do(http.MethodPost, "/v1/metrics", []byte(body), "Content-Type", format)
			require.NoError(t, err)
			require.Equal(t, http.StatusBadRequest, r.Status, "%.50s", body)
			unmarshal := map[string]func([]byte, proto.Message) error{otlp.Protobuf: proto.Unmarshal, otlp.JSON: protojson.Unmarshal}[format]
			var st status.Status
			require.NoError(t, unmarshal(r.Body, &st))
			require.Contains(t, st.GetMessage(), "the body ")
		}
	})
}
