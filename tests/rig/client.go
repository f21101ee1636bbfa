// Package rig starts silt and the programs that it is tested against, and talks to
// them as their users do. Everything listens on loopback.
package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Token is the operator's token of every silt that the rig starts.
const Token = "rig-token"

// Content types of writes.
const (
	RemoteWriteV1 = "application/x-protobuf"
	RemoteWriteV2 = "application/x-protobuf;proto=io.prometheus.write.v2.Request"
)

// Client calls a server with Prometheus's API.
type Client struct {
	URL  string
	http *http.Client
}

// NewClient returns a client that asks for no compression.
func NewClient(url string) Client {
	return Client{url, &http.Client{Timeout: 15 * time.Minute, Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}}}
}

// Reply is a whole HTTP response.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Do sends a request with the token. headers is names and values; an empty value
// removes the header.
func (c Client) Do(method, path string, body []byte, headers ...string) (Reply, error) {
	return c.do(new(bytes.Buffer), method, path, body, headers...)
}

func (c Client) do(into *bytes.Buffer, method, path string, body []byte, headers ...string) (Reply, error) {
	req, err := http.NewRequest(method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	req.Header.Set("Authorization", "Bearer "+Token)
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Del(headers[i]); headers[i+1] != "" {
			req.Header.Set(headers[i], headers[i+1])
		}
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	into.Reset()
	_, err = io.Copy(into, resp.Body)
	return Reply{resp.StatusCode, resp.Header, into.Bytes()}, err
}

// OK passes a reply on, and turns a status other than 2xx into an error.
func OK(r Reply, err error) (Reply, error) {
	if err == nil && r.Status/100 != 2 {
		err = fmt.Errorf("status %d: %.500s", r.Status, r.Body)
	}
	return r, err
}

// Write sends a snappy-compressed remote write 1.0 request.
func (c Client) Write(body []byte, headers ...string) (Reply, error) {
	return c.Do(http.MethodPost, "/api/v1/write", body, append([]string{"Content-Type", RemoteWriteV1, "Content-Encoding", "snappy"}, headers...)...)
}

// Admin posts to a maintenance route until it has no more to do.
func (c Client) Admin(route string) error {
	for {
		r, err := OK(c.Do(http.MethodPost, "/api/v1/admin/"+route, nil))
		var answer struct{ Data struct{ More bool } }
		if err == nil {
			err = json.Unmarshal(r.Body, &answer)
		}
		if err != nil || !answer.Data.More {
			return err
		}
	}
}

// Query is a PromQL query. With no Step it is an instant query at End.
type Query struct {
	Expr       string
	Start, End time.Time
	Step       time.Duration
}

// Seconds formats a time for the API.
func Seconds(t time.Time) string {
	return strconv.FormatFloat(float64(t.UnixMilli())/1000, 'f', -1, 64)
}

// Path returns the query's URL, without the server.
func (q Query) Path() string {
	if q.Step == 0 {
		return "/api/v1/query?" + url.Values{"query": {q.Expr}, "time": {Seconds(q.End)}}.Encode()
	}
	return "/api/v1/query_range?" + url.Values{
		"query": {q.Expr}, "start": {Seconds(q.Start)}, "end": {Seconds(q.End)}, "step": {fmt.Sprint(q.Step.Seconds())},
	}.Encode()
}

// Time returns how long a GET takes, to its last byte.
func (c Client) Time(path string, scratch *bytes.Buffer) (time.Duration, error) {
	start := time.Now()
	_, err := OK(c.do(scratch, http.MethodGet, path, nil))
	return time.Since(start), err
}

// Query returns the answer to a query, with its statistics.
func (c Client) Query(q Query) (Answer, error) {
	r, err := OK(c.Do(http.MethodGet, q.Path()+"&stats=all", nil))
	if err != nil {
		return Answer{}, fmt.Errorf("%s: %w", q.Expr, err)
	}
	return parseAnswer(r.Body)
}
