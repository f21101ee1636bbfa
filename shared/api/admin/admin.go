// Package admin has the routes that run maintenance on request. Each answers when
// its work is done, or says that more is left.
package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/tenant"
)

// route runs job on each of the tenant's signals, and answers with the results.
func route(name string, m *maintain.Maintainer, timeout time.Duration, job func(*http.Request, layout.Unit) (result any, more bool, err error)) gate.Route {
	return gate.Route{
		Methods: []string{http.MethodPost}, Path: "/api/v1/admin/" + name, Timeout: timeout, Errors: reply.JSON,
		Handle: func(w http.ResponseWriter, r *http.Request, t *tenant.Record) error {
			data := map[string]any{"more": false}
			for _, signal := range m.Signals() {
				result, more, err := job(r, t.Unit(signal))
				if err != nil {
					return err
				}
				if data[string(signal)] = result; more {
					data["more"] = true
				}
			}
			body, err := json.Marshal(map[string]any{"status": "success", "data": data})
			if err == nil {
				reply.Send(w, http.StatusOK, "application/json", append(body, '\n'))
			}
			return err
		},
	}
}

// Fold returns the route that folds the inbox.
func Fold(m *maintain.Maintainer, timeout time.Duration) gate.Route {
	return route("fold", m, timeout, func(r *http.Request, unit layout.Unit) (any, bool, error) {
		result, err := m.Fold(r.Context(), unit)
		return result, result.More, err
	})
}

// Compact returns the route that merges segments.
func Compact(m *maintain.Maintainer, timeout time.Duration) gate.Route {
	return route("compact", m, timeout, func(r *http.Request, unit layout.Unit) (any, bool, error) {
		text := r.URL.Query().Get("full")
		full, err := strconv.ParseBool(text)
		if err != nil && text != "" {
			return nil, false, fault.Invalid.Errorf(`invalid parameter "full": %.40q is neither true nor false`, text)
		}
		result, err := compact(r.Context(), m, unit, full)
		return result, result.More, err
	})
}

func compact(ctx context.Context, m *maintain.Maintainer, unit layout.Unit, full bool) (maintain.CompactResult, error) {
	if full { // The final shape has nothing left in the inbox.
		if folded, err := m.Fold(ctx, unit); err != nil || folded.More {
			return maintain.CompactResult{More: true}, err
		}
	}
	return m.Compact(ctx, unit, full)
}
