package rig

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"

	"github.com/aws/aws-lambda-go/events"
)

// Function is a bootstrap under AWS's runtime interface emulator.
type Function struct {
	*Process
	// The emulator crashes if invocations overlap.
	mu sync.Mutex
}

// Invoke sends an event, and returns the function's answer.
func (f *Function) Invoke(event any) ([]byte, error) {
	payload, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	r, err := OK(f.Do(http.MethodPost, "/2015-03-31/functions/function/invocations", payload))
	return r.Body, err
}

// Lambda is silt's functions behind a stand-in for an HTTP API.
type Lambda struct {
	Client
	Functions map[string]*Function
	front     *httptest.Server
}

// Functions names silt's functions.
func Functions() []string { return []string{"ingest", "query", "fold", "compact", "scrub"} }

// StartLambda runs the bootstraps that are in programs, under their functions' names.
func StartLambda(programs, dir string, store Store) (*Lambda, error) {
	l := &Lambda{Functions: map[string]*Function{}}
	l.front = httptest.NewServer(http.HandlerFunc(l.serve))
	l.Client = NewClient(l.front.URL)
	for _, name := range Functions() {
		address := FreeAddress()
		p, err := Start(Command{
			Program: "aws-lambda-rie", Dir: dir, Address: address,
			Args: []string{"--runtime-interface-emulator-address", address, "--runtime-api-address", FreeAddress(), filepath.Join(programs, name)},
			Env: append([]string{
				"SILT_TOKEN=" + Token, "SILT_STORE=" + store.Location, "SILT_GC_DELAY=0s",
				"AWS_LAMBDA_FUNCTION_MEMORY_SIZE=256", "AWS_LAMBDA_FUNCTION_TIMEOUT=30",
			}, store.Env...),
		})
		if err != nil {
			l.Close()
			return nil, err
		}
		l.Functions[name] = &Function{Process: p}
	}
	return l, nil
}

// Close stops the functions.
func (l *Lambda) Close() {
	l.front.Close()
	for _, f := range l.Functions {
		f.Stop()
	}
}

func (l *Lambda) serve(w http.ResponseWriter, r *http.Request) {
	name := "query"
	if job, ok := strings.CutPrefix(r.URL.Path, "/api/v1/admin/"); ok {
		name = strings.Replace(job, "status", "scrub", 1)
	} else if r.URL.Path == "/api/v1/write" || r.URL.Path == "/api/v1/logs" || strings.HasPrefix(r.URL.Path, "/v1/") {
		name = "ingest"
	}
	if err := forward(w, r, l.Functions[name]); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

// forward speaks payload format 2.0.
func forward(w http.ResponseWriter, r *http.Request, f *Function) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	event := events.APIGatewayV2HTTPRequest{
		Version: "2.0", RawPath: r.URL.EscapedPath(), RawQueryString: r.URL.RawQuery,
		Headers: map[string]string{}, QueryStringParameters: map[string]string{}, Body: string(body),
	}
	event.RequestContext.Stage, event.RequestContext.HTTP.Method = "$default", r.Method
	if event.IsBase64Encoded = r.Header.Get("Content-Type") != "application/json"; event.IsBase64Encoded {
		event.Body = base64.StdEncoding.EncodeToString(body)
	}
	for name, values := range r.Header {
		event.Headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	for name, values := range r.URL.Query() {
		event.QueryStringParameters[name] = strings.Join(values, ",")
	}
	payload, err := f.Invoke(event)
	var answer events.APIGatewayV2HTTPResponse
	if err != nil || json.Unmarshal(payload, &answer) != nil || answer.StatusCode == 0 {
		return fmt.Errorf("the function failed (%w): %s\n%s", err, payload, f.Log())
	}
	if body = []byte(answer.Body); answer.IsBase64Encoded {
		if body, err = base64.StdEncoding.DecodeString(answer.Body); err != nil {
			return err
		}
	}
	for name, value := range answer.Headers {
		w.Header().Set(name, value)
	}
	w.WriteHeader(answer.StatusCode)
	_, err = w.Write(body)
	return err
}
