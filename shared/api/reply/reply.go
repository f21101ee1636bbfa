// Package reply turns errors into HTTP replies. It is the one place that chooses a
// status code.
package reply

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/siltdb/silt/shared/fault"
)

// retryAfter is in seconds.
const retryAfter = "1"

// statusClientClosed is for a caller that has gone. Only metrics see it.
const statusClientClosed = 499

// Status returns the code for an error. What is not known to be lasting counts as
// passing, because senders retry a 503 and drop their data on a 500.
func Status(err error) int {
	switch fault.KindOf(err) {
	case fault.Invalid:
		return http.StatusBadRequest
	case fault.Unauthenticated:
		return http.StatusUnauthorized
	case fault.TooLarge:
		return http.StatusRequestEntityTooLarge
	case fault.Unsupported:
		return http.StatusUnsupportedMediaType
	case fault.Unacceptable:
		return http.StatusNotAcceptable
	case fault.Refused:
		return http.StatusUnprocessableEntity
	case fault.Corrupt, fault.Newer:
		return http.StatusInternalServerError
	}
	if errors.Is(err, context.Canceled) {
		return statusClientClosed
	}
	return http.StatusServiceUnavailable
}

// Encoder gives the body of an error in a protocol's own form.
type Encoder func(r *http.Request, status int, err error) (contentType string, body []byte)

// Error sends an error.
func Error(w http.ResponseWriter, r *http.Request, encode Encoder, err error) {
	status := Status(err)
	switch status {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", retryAfter)
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="silt"`)
	}
	contentType, body := encode(r, status, err)
	Send(w, status, contentType, body)
}

// Send sends a whole reply.
func Send(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // If the caller has gone there is nobody to tell.
}

// Text is the Encoder of plain text.
func Text(_ *http.Request, _ int, err error) (string, []byte) {
	return "text/plain; charset=utf-8", []byte(err.Error() + "\n")
}

// JSON is the Encoder of Prometheus's envelope, which silt's own API uses too.
func JSON(_ *http.Request, status int, err error) (string, []byte) {
	kind := "bad_data"
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		kind = "timeout"
	case status == http.StatusUnauthorized:
		kind = "unauthorized"
	case status == http.StatusUnprocessableEntity:
		kind = "execution"
	case status == statusClientClosed:
		kind = "canceled"
	case status == http.StatusInternalServerError:
		kind = "internal"
	case status == http.StatusServiceUnavailable:
		kind = "unavailable"
	}
	body, _ := json.Marshal(struct { // Strings always encode.
		Status    string `json:"status"`
		ErrorType string `json:"errorType"`
		Error     string `json:"error"`
	}{"error", kind, err.Error()})
	return "application/json", body
}
