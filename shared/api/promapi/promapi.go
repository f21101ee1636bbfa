// Package promapi speaks the part of Prometheus's HTTP API that Grafana uses.
package promapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	// prometheusVersion is the Prometheus whose engine and API silt has. Grafana
	// decides by it which calls to make.
	prometheusVersion = "3.16.0"
	// maxForm bounds the body of a query.
	maxForm = 2 << 20
	// requestBytes is charged to a query before its body is read.
	requestBytes = 512 << 10
)

// API is what the routes depend on.
type API struct {
	Service *prom.Service
	Host    host.Host
	Workers int
	// Pool is the memory that queries share, and Limits what each may use.
	Pool   *budget.Pool
	Limits budget.Limits
	// Version is silt's own.
	Version string

	buffers     buffers
	compressors reply.Compressors
}

// Routes returns the query routes.
func (a *API) Routes() []gate.Route {
	var routes []gate.Route
	add := func(path string, endpoint func(context.Context, *request) (*answer, error)) {
		routes = append(routes, gate.Route{
			Methods: []string{http.MethodGet, http.MethodPost}, Path: "/api/v1/" + path, Timeout: a.Limits.Time, Errors: reply.JSON,
			Handle: func(w http.ResponseWriter, r *http.Request, t *tenant.Record) error {
				return a.serve(w, r, t, endpoint)
			},
		})
	}
	add("query", a.instantQuery)
	add("query_range", a.rangeQuery)
	add("query_exemplars", a.exemplars)
	add("format_query", a.formatQuery)
	add("series", a.series)
	add("labels", a.labelNames)
	add("label/{name}/values", a.labelValues)
	add("metadata", a.metadata)
	add("status/buildinfo", a.buildInfo)
	return routes
}

func (a *API) serve(w http.ResponseWriter, r *http.Request, t *tenant.Record, endpoint func(context.Context, *request) (*answer, error)) error {
	began := time.Now()
	ctx, done := budget.Open(r.Context(), a.Pool, a.Limits)
	defer done()
	account := budget.From(ctx)
	account.Enter("parse")
	if err := account.Hold(requestBytes); err != nil {
		return err
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	if err := r.ParseForm(); err != nil {
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return fault.TooLarge.Errorf("the form has more than %d MiB; send a shorter query", maxForm>>20)
		}
		return fault.Invalid.Errorf("the parameters are not URL-encoded: %w", err)
	}
	req := &request{Request: r, unit: t.Unit(layout.Metrics)}
	if timeout := req.duration("timeout"); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	result, err := endpoint(ctx, req)
	if err == nil {
		account.Enter("encode")
		err = a.send(ctx, w, req, result)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the query ran out of time after %s; select fewer series or a shorter range, or raise --query-timeout: %w",
			time.Since(began).Round(time.Millisecond), context.DeadlineExceeded)
	}
	return err
}

func (a *API) buildInfo(context.Context, *request) (*answer, error) {
	// A "features" field would make Grafana take silt for Mimir.
	return &answer{data: map[string]string{
		"version": prometheusVersion, "revision": "silt-" + strings.TrimPrefix(a.Version, "v"),
		"branch": "", "buildUser": "", "buildDate": "", "goVersion": runtime.Version(),
	}}, nil
}
