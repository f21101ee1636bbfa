// Package remotewrite speaks Prometheus remote write 1.0 and 2.0.
package remotewrite

import (
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/ingest"
	"github.com/siltdb/silt/shared/tenant"
)

// The messages that a Content-Type can name.
const (
	messageV1 = "prometheus.WriteRequest"
	messageV2 = "io.prometheus.write.v2.Request"
)

// Routes returns the write routes.
func Routes(service *ingest.Service, bodies *gate.Bodies, timeout time.Duration) []gate.Route {
	handle := func(w http.ResponseWriter, r *http.Request, t *tenant.Record) error {
		if r.Method != http.MethodPost { // Vector's health check.
			reply.Send(w, http.StatusOK, "text/plain; charset=utf-8", []byte("POST Prometheus remote write requests here\n"))
			return nil
		}
		req := ingest.MetricsRequest{Tenant: t, Key: r.Header.Get("Idempotency-Key"), Decode: DecodeV1}
		var err error
		if req.Format, err = messageOf(r.Header.Get("Content-Type")); err != nil {
			return err
		} else if req.Format == messageV2 {
			req.Decode = DecodeV2
		}
		return bodies.Read(r, gate.SnappyOrPlain, func(body []byte) error {
			req.Body = body
			result, err := service.Metrics(r.Context(), req)
			if err != nil {
				return err
			}
			return acknowledge(w, req.Format, result)
		})
	}
	var routes []gate.Route
	for _, path := range []string{"/api/v1/write", "/api/v1/push"} {
		routes = append(routes, gate.Route{
			Methods: []string{http.MethodPost, http.MethodGet}, Path: path, Timeout: timeout, Errors: reply.Text, Handle: handle,
		})
	}
	return routes
}

func messageOf(contentType string) (string, error) {
	if contentType == "" || contentType == "application/x-protobuf" {
		return messageV1, nil
	}
	media, params, err := mime.ParseMediaType(contentType)
	if err == nil && media == "application/x-protobuf" {
		switch params["proto"] {
		case "", messageV1:
			return messageV1, nil
		case messageV2:
			return messageV2, nil
		}
	}
	return "", fault.Unsupported.Errorf("Content-Type %q is not supported; send application/x-protobuf, with proto=%s for remote write 2.0",
		contentType, messageV2)
}

func acknowledge(w http.ResponseWriter, format string, result ingest.MetricsResult) error {
	if result.Token != "" {
		w.Header().Set("X-Silt-Commit-Token", result.Token)
	}
	if format == messageV2 {
		w.Header().Set("X-Prometheus-Remote-Write-Samples-Written", strconv.Itoa(result.Floats))
		w.Header().Set("X-Prometheus-Remote-Write-Histograms-Written", strconv.Itoa(result.Histograms))
		w.Header().Set("X-Prometheus-Remote-Write-Exemplars-Written", strconv.Itoa(result.Exemplars))
	}
	if result.Rejected > 0 {
		return fault.Invalid.Errorf("%s", result.Rejection())
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
