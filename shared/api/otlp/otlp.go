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
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/ingest"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/tenant"
)

// The content types of OTLP/HTTP.
const (
	Protobuf = "application/x-protobuf"
	JSON     = "application/json"
)

// Routes returns the OTLP routes.
func Routes(service *ingest.Service, bodies *gate.Bodies, timeout time.Duration) []gate.Route {
	translators := sync.Pool{New: func() any { return new(Translator) }}
	handle := func(w http.ResponseWriter, r *http.Request, t *tenant.Record) error {
		format := formatOf(r)
		if format != Protobuf && format != JSON {
			return fault.Unsupported.Errorf("Content-Type %q is not supported; send %s or %s", r.Header.Get("Content-Type"), Protobuf, JSON)
		}
		translator := translators.Get().(*Translator)
		defer translators.Put(translator)
		return bodies.Read(r, "identity", func(body []byte) error {
			var rejected int
			result, err := service.Metrics(r.Context(), ingest.Request{
				Tenant: t, Key: r.Header.Get("Idempotency-Key"), Format: format, Body: body,
				Decode: func(body []byte, b *batch.Builder) (err error) {
					rejected, err = translator.Decode(format, body, b)
					return err
				},
			})
			if err != nil {
				return err
			}
			if result.Token != "" {
				w.Header().Set("X-Silt-Commit-Token", result.Token)
			}
			reply.Send(w, http.StatusOK, format, encodeSuccess(format, rejected, result.Rejection()))
			return nil
		})
	}
	var routes []gate.Route
	// The second is where Prometheus has it.
	for _, path := range []string{"/v1/metrics", "/api/v1/otlp/v1/metrics"} {
		routes = append(routes, gate.Route{Methods: []string{http.MethodPost}, Path: path, Timeout: timeout, Errors: encodeStatus, Handle: handle})
	}
	return routes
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
		m = wire.Message{Err: decode(body, checkJSON, new(pmetric.JSONUnmarshaler))}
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
func encodeSuccess(format string, rejected int, message string) []byte {
	switch {
	case format == JSON && message == "":
		return []byte("{}")
	case format == JSON:
		body, _ := json.Marshal(map[string]map[string]string{ // Strings always encode.
			"partialSuccess": {"rejectedDataPoints": strconv.Itoa(rejected), "errorMessage": message},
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
