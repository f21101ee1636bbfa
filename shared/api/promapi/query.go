package promapi

import (
	"context"
	"time"

	"github.com/prometheus/prometheus/promql"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/query/prom"
)

const (
	// maxSteps is Prometheus's limit.
	maxSteps       = 11_000
	maxAnnotations = 10
)

func (a *API) instantQuery(ctx context.Context, r *request) (*answer, error) {
	at := r.instant("time", a.Host.Now())
	return a.query(ctx, r, prom.Request{Start: at, End: at})
}

func (a *API) rangeQuery(ctx context.Context, r *request) (*answer, error) {
	r.require("start", "end", "step")
	req := prom.Request{Start: r.instant("start", time.Time{}), End: r.instant("end", time.Time{}), Step: r.duration("step")}
	switch {
	case req.End.Before(req.Start):
		r.fail("end", "end timestamp must not be before start time")
	case req.Step < time.Millisecond:
		r.fail("step", "it must be at least 1ms")
	case (req.End.UnixMilli()-req.Start.UnixMilli())/req.Step.Milliseconds() > maxSteps:
		r.fail("step", "exceeded maximum resolution of 11,000 points per timeseries; use a longer step")
	}
	return a.query(ctx, r, req)
}

func (a *API) query(ctx context.Context, r *request, req prom.Request) (*answer, error) {
	r.require("query")
	req.Unit, req.Query, req.Lookback = r.unit, r.Form.Get("query"), r.duration("lookback_delta")
	limit := r.limit("limit")
	if r.err != nil {
		return nil, r.err
	}
	result, err := a.Service.Query(ctx, req)
	if fault.KindOf(err) == fault.Invalid {
		r.fail("query", "%w", err)
		return nil, r.err
	} else if err != nil {
		return nil, err
	}
	out := &answer{value: result.Value, path: result.Path}
	out.warnings, out.infos = result.Warnings.AsStrings(req.Query, maxAnnotations, maxAnnotations)
	switch v := result.Value.(type) {
	case promql.Matrix:
		out.value = truncate(out, v, limit)
	case promql.Vector:
		out.value = truncate(out, v, limit)
	}
	return out, nil
}

// truncate applies the limit that the caller asked for, and says so.
func truncate[S ~[]T, T any](out *answer, list S, limit int) S {
	if len(list) > limit {
		out.warnings = append(out.warnings, "results truncated due to limit")
		return list[:limit]
	}
	if list == nil {
		return S{}
	}
	return list
}

func (a *API) formatQuery(_ context.Context, r *request) (*answer, error) {
	expr, err := a.Service.Parse(r.Form.Get("query"))
	if err != nil {
		r.fail("query", "%w", err)
		return nil, r.err
	}
	return &answer{data: expr.Pretty(0)}, r.err
}
