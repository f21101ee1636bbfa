// Package otlp speaks OTLP/HTTP, as protobuf and as JSON.
package otlp

import (
	"encoding/json"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/api/wire"
	eventbatch "github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/ingest"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/tenant"
)

// The content types of OTLP/HTTP.
const (
	Protobuf = "application/x-protobuf"
	JSON     = "application/json"
)

// outcome is what became of a request.
type outcome struct {
	token    string
	rejected int
	message  string
}

// Routes returns the OTLP routes.
func Routes(service *ingest.Service, bodies *gate.Bodies, timeout time.Duration) []gate.Route {
	// counted is the field of the partial success that counts what was rejected.
	route := func(path, counted string, store func(r *http.Request, t *tenant.Record, format string, body []byte) (outcome, error)) gate.Route {
		handle := func(w http.ResponseWriter, r *http.Request, t *tenant.Record) error {
			format := formatOf(r)
			if format != Protobuf && format != JSON {
				return fault.Unsupported.Errorf("Content-Type %q is not supported; send %s or %s", r.Header.Get("Content-Type"), Protobuf, JSON)
			}
			return bodies.Read(r, "identity", func(body []byte) error {
				o, err := store(r, t, format, body)
				if err != nil {
					return err
				}
				if o.token != "" {
					w.Header().Set("X-Silt-Commit-Token", o.token)
				}
				reply.Send(w, http.StatusOK, format, encodeSuccess(format, counted, o))
				return nil
			})
		}
		return gate.Route{Methods: []string{http.MethodPost}, Path: path, Timeout: timeout, Errors: encodeStatus, Handle: handle}
	}
	translators := sync.Pool{New: func() any { return new(Translator) }}
	metrics := func(r *http.Request, t *tenant.Record, format string, body []byte) (outcome, error) {
		translator, rejected := translators.Get().(*Translator), 0
		defer translators.Put(translator)
		result, err := service.Metrics(r.Context(), ingest.MetricsRequest{
			Tenant: t, Key: r.Header.Get("Idempotency-Key"), Format: format, Body: body,
			Decode: func(body []byte, b *batch.Builder) (err error) {
				rejected, err = translator.Decode(format, body, b)
				return err
			},
		})
		return outcome{result.Token, rejected, result.Rejection()}, err
	}
	events := func(signal layout.Signal) func(*http.Request, *tenant.Record, string, []byte) (outcome, error) {
		return func(r *http.Request, t *tenant.Record, format string, body []byte) (outcome, error) {
			result, err := service.Events(r.Context(), signal, ingest.EventsRequest{
				Tenant: t, Key: r.Header.Get("Idempotency-Key"), Format: format, Body: body,
				Decode: func(body []byte, b *eventbatch.Builder) error { return DecodeRecords(signal, format, body, b) },
			})
			return outcome{result.Token, result.Rejected, result.Rejection()}, err
		}
	}
	return []gate.Route{
		route("/v1/metrics", "rejectedDataPoints", metrics),
		route("/api/v1/otlp/v1/metrics", "rejectedDataPoints", metrics), // Where Prometheus has it.
		route("/v1/logs", "rejectedLogRecords", events(layout.Logs)),
		route("/v1/traces", "rejectedSpans", events(layout.Spans)),
	}
}

func formatOf(r *http.Request) string {
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // A bad one is unsupported.
	return media
}

// eachMetrics decodes a request and calls use with it, in pieces where it can. Any
// run of a protobuf request's fields is a request, and decoded it is several times
// larger, so a large one is decoded a few resources at a time.
func eachMetrics(format string, body []byte, use func(pmetric.Metrics) error) error {
	decode := func(piece []byte, check func([]byte) error, u pmetric.Unmarshaler) error {
		if err := check(piece); err != nil {
			return err
		}
		md, err := u.UnmarshalMetrics(piece)
		if err != nil {
			return err
		}
		return use(md)
	}
	m := wire.Message{Rest: body}
	if format == JSON {
		m = wire.Message{Err: decode(body, func(body []byte) error { return checkJSON(body, maxDepth) }, new(pmetric.JSONUnmarshaler))}
	}
	for m.Next() {
		if size := len(body) - len(m.Rest); size >= smallBody/4 || len(m.Rest) == 0 {
			m.Fail(decode(body[:size], checkProtobuf, new(pmetric.ProtoUnmarshaler)))
			body = body[size:]
		}
	}
	if m.Err != nil && fault.KindOf(m.Err) == "" {
		return fault.Invalid.Errorf("the body is not a valid ExportMetricsServiceRequest in %s: %w", format, m.Err)
	}
	return m.Err
}

// encodeSuccess returns an Export…ServiceResponse.
func encodeSuccess(format, counted string, o outcome) []byte {
	rejected, message := o.rejected, o.message
	switch {
	case format == JSON && message == "":
		return []byte("{}")
	case format == JSON:
		body, _ := json.Marshal(map[string]map[string]string{ // Strings always encode.
			"partialSuccess": {counted: strconv.Itoa(rejected), "errorMessage": message},
		})
		return body
	case message == "":
		return nil
	default:
		return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), numberAndMessage(rejected, message))
	}
}

// numberAndMessage encodes a partial success or a status, which have the same fields.
func numberAndMessage(number int, message string) []byte {
	body := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(number))
	return protowire.AppendString(protowire.AppendTag(body, 2, protowire.BytesType), strings.ToValidUTF8(message, "?"))
}

// encodeStatus is the reply.Encoder of google.rpc.Status.
func encodeStatus(r *http.Request, status int, err error) (string, []byte) {
	const invalidArgument, internal, unavailable, unauthenticated = 3, 13, 14, 16
	code := invalidArgument
	switch status {
	case http.StatusUnauthorized:
		code = unauthenticated
	case http.StatusInternalServerError:
		code = internal
	case http.StatusServiceUnavailable:
		code = unavailable
	}
	if formatOf(r) == Protobuf {
		return Protobuf, numberAndMessage(code, err.Error())
	}
	body, _ := json.Marshal(map[string]any{"code": code, "message": err.Error()}) // These always encode.
	return JSON, body
}
