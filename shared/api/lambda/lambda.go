// Package lambda turns Lambda's events into calls of an http.Handler or of a
// scheduled job. Nothing behind it knows that it runs on Lambda.
package lambda

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/fault"
)

const (
	// maxReply is Lambda's limit on the encoded reply.
	maxReply = 6 << 20
	// windUp is kept back from the deadline, so that work that runs out of time ends
	// in an answer and not in a kill.
	windUp = 500 * time.Millisecond
)

// Function implements the runtime's Handler.
type Function struct {
	// Handler serves the events of an HTTP API or a Function URL, in payload format 2.0.
	Handler http.Handler
	// Run, if set, serves all others: those of a schedule.
	Run func(context.Context) error
}

// Invoke serves one event.
func (f Function) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-windUp))
		defer cancel()
	}
	var event events.APIGatewayV2HTTPRequest
	// A schedule may send any JSON, or none.
	if err := json.Unmarshal(payload, &event); err == nil && event.RequestContext.HTTP.Method != "" {
		return f.serve(ctx, &event)
	}
	if f.Run == nil {
		return nil, errors.New("this function serves only HTTP events in payload format 2.0")
	}
	return []byte("{}"), f.Run(ctx)
}

func (f Function) serve(ctx context.Context, event *events.APIGatewayV2HTTPRequest) ([]byte, error) {
	w := &recorder{header: http.Header{}}
	r, err := toRequest(ctx, event)
	if err != nil {
		reply.Error(w, nil, reply.JSON, fault.Invalid.Errorf("%w", err))
		return w.encode()
	}
	f.Handler.ServeHTTP(w, r)
	encoded, err := w.encode()
	if len(encoded) <= maxReply {
		return encoded, err
	}
	w = &recorder{header: http.Header{}}
	reply.Error(w, r, reply.JSON, fault.Refused.Errorf(
		"the reply is larger than Lambda's %d MiB; send Accept-Encoding: gzip, or ask for less data", maxReply>>20))
	return w.encode()
}

func toRequest(ctx context.Context, event *events.APIGatewayV2HTTPRequest) (*http.Request, error) {
	path := event.RawPath
	if stage := event.RequestContext.Stage; stage != "" && stage != "$default" {
		path = strings.TrimPrefix(path, "/"+stage)
	}
	target, err := url.ParseRequestURI(path)
	if err != nil {
		return nil, err
	}
	// Not queryStringParameters, which joins repeated ones with commas.
	target.RawQuery = event.RawQueryString
	body := []byte(event.Body)
	if event.IsBase64Encoded {
		if body, err = base64.StdEncoding.AppendDecode(nil, body); err != nil {
			return nil, fmt.Errorf("the event's body: %w", err)
		}
	}
	r := &http.Request{
		Method: event.RequestContext.HTTP.Method, URL: target, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Host: event.RequestContext.DomainName, RemoteAddr: event.RequestContext.HTTP.SourceIP, Header: http.Header{},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
	for name, value := range event.Headers {
		r.Header.Set(name, value)
	}
	return r.WithContext(ctx), nil
}

// recorder is an http.ResponseWriter that keeps the reply.
type recorder struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(status int) {
	if w.status == 0 {
		w.status = status
	}
}

func (w *recorder) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(p)
}

func (w *recorder) encode() ([]byte, error) {
	w.WriteHeader(http.StatusOK)
	out := events.APIGatewayV2HTTPResponse{
		StatusCode: w.status, Headers: map[string]string{},
		Body: base64.StdEncoding.EncodeToString(w.body.Bytes()), IsBase64Encoded: true,
	}
	for name, values := range w.header {
		out.Headers[name] = strings.Join(values, ", ")
	}
	return json.Marshal(out)
}
