// Package jsonlines takes logs as JSON objects, as curl, Vector and Fluent Bit send
// them: one to a line, one after another, or in an array.
package jsonlines

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/ingest"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/tenant"
)

// Route returns the route.
func Route(service *ingest.Service, bodies *gate.Bodies, timeout time.Duration) gate.Route {
	handle := func(w http.ResponseWriter, r *http.Request, t *tenant.Record) error {
		mapping, err := NewMapping(r.URL.RawQuery)
		if err != nil {
			return err
		}
		return bodies.Read(r, "identity", func(body []byte) error {
			result, err := service.Events(r.Context(), layout.Logs, ingest.EventsRequest{
				Tenant: t, Key: r.Header.Get("Idempotency-Key"), Format: "json lines?" + r.URL.Query().Encode(), Body: body, Decode: mapping.Decode,
			})
			if err != nil {
				return err
			}
			return answer(w, result)
		})
	}
	return gate.Route{Methods: []string{http.MethodPost}, Path: "/api/v1/logs", Timeout: timeout, Errors: reply.JSON, Handle: handle}
}

func answer(w http.ResponseWriter, result ingest.EventsResult) error {
	if result.Stored == 0 && result.Rejected > 0 {
		return fault.Invalid.Errorf("%s", result.Rejection())
	}
	fields := map[string]any{"status": "success", "stored": result.Stored}
	if result.Rejected > 0 {
		fields["partialSuccess"] = map[string]any{"rejectedLogRecords": result.Rejected, "errorMessage": result.Rejection()}
	}
	if result.Token != "" {
		w.Header().Set("X-Silt-Commit-Token", result.Token)
	}
	body, err := json.Marshal(fields)
	if err == nil {
		reply.Send(w, http.StatusOK, "application/json", append(body, '\n'))
	}
	return err
}
