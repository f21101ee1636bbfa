// Package sqlapi is the route that answers SQL.
package sqlapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/query/duck"
	"github.com/siltdb/silt/shared/query/sql"
	"github.com/siltdb/silt/shared/tenant"
)

// API is what the route depends on.
type API struct {
	// Query is sql.Service's.
	Query func(context.Context, sql.Request, sql.Sink) (sql.Stats, error)
	// Pool is the memory that queries share, and Limits what each may use.
	Pool   *budget.Pool
	Limits budget.Limits

	compressors reply.Compressors
}

// Route returns the route.
func (a *API) Route() gate.Route {
	return gate.Route{Methods: []string{http.MethodPost}, Path: "/api/v1/sql", Timeout: a.Limits.Time, Errors: reply.JSON, Handle: a.serve}
}

// stats is the cost of a statement.
type stats struct {
	budget.Report
	Tables sql.Stats `json:"tables"`
}

func (a *API) serve(w http.ResponseWriter, r *http.Request, t *tenant.Record) error {
	began := time.Now()
	ctx, done := budget.Open(r.Context(), a.Pool, a.Limits)
	defer done()
	account := budget.From(ctx)
	account.Enter("parse")
	form, err := negotiate(r.Header.Get("Accept"))
	if err != nil {
		return err
	}
	req, err := readRequest(r, account)
	if err != nil {
		return err
	}
	req.Tenant = t
	w.Header().Set("Vary", "Accept")
	out := &sink{format: form, Stream: reply.Stream{Compressors: &a.compressors, W: w, R: r, ContentType: form.contentType, Account: account}}
	read, err := a.Query(ctx, req, out)
	if err == nil {
		err = guard(func() error { return out.encoder.close(stats{account.Report(), read}) })
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the statement ran out of time after %s; limit it to a shorter range, or raise --query-timeout: %w",
			time.Since(began).Round(time.Millisecond), context.DeadlineExceeded)
	}
	return out.End(err)
}

// sink is the sql.Sink of a reply.
type sink struct {
	reply.Stream
	format  format
	encoder encoder
}

func (s *sink) Hold(on bool) { s.Held = on }

func (s *sink) Start(columns []duck.Column, schema *arrow.Schema) error {
	return guard(func() (err error) {
		s.encoder, err = s.format.start(&s.Stream, columns, schema)
		return err
	})
}

func (s *sink) Write(rows arrow.Record) error {
	return guard(func() error { return s.encoder.write(rows) })
}

// guard turns a panic into an error. Arrow's writers panic on the errors of their
// output, and a statement must be wound up in any case.
func guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			var ok bool
			if err, ok = p.(error); !ok {
				err = fmt.Errorf("encode the result: %v", p)
			}
		}
	}()
	return f()
}
