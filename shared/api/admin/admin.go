// Package admin has the routes that run maintenance on request. Each answers when
// its work is done, or says that more is left.
package admin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/tenant"
)

const root = "/api/v1/admin/"

func answer(w http.ResponseWriter, data any) error {
	body, err := json.Marshal(map[string]any{"status": "success", "data": data})
	if err == nil {
		reply.Send(w, http.StatusOK, "application/json", append(body, '\n'))
	}
	return err
}

type job func(r *http.Request, t *tenant.Record, signal layout.Signal) (result any, more bool, err error)

// route runs a job on each of the tenant's signals, and answers with the results. A
// signal that fails holds up no other.
func route(name string, m *maintain.Maintainer, run job) gate.Route {
	return gate.Route{
		Methods: []string{http.MethodPost}, Path: root + name, Timeout: maintain.LongestJob, Errors: reply.JSON,
		Handle: func(w http.ResponseWriter, r *http.Request, t *tenant.Record) (failure error) {
			data := map[string]any{"more": false}
			for i, signal := range m.Signals() {
				if i > 0 && host.Left(r.Context()) < tooShort {
					data["more"] = true
					break
				}
				result, more, err := run(r, t, signal)
				if data[string(signal)], failure = result, cmp.Or(failure, err); more {
					data["more"] = true
				}
			}
			if failure != nil {
				return failure
			}
			return answer(w, data)
		},
	}
}

// tooShort is too little time to begin on another signal.
const tooShort = 5 * time.Second

// Fold returns the route that folds the inbox.
func Fold(m *maintain.Maintainer) gate.Route {
	return route("fold", m, func(r *http.Request, t *tenant.Record, signal layout.Signal) (any, bool, error) {
		result, err := m.Fold(r.Context(), t.Unit(signal))
		return result, result.More, err
	})
}

// Compact returns the route that applies retention, merges segments and collects
// garbage.
func Compact(m *maintain.Maintainer) gate.Route {
	return route("compact", m, func(r *http.Request, t *tenant.Record, signal layout.Signal) (any, bool, error) {
		text := r.URL.Query().Get("full")
		full, err := strconv.ParseBool(text)
		if err != nil && text != "" {
			return nil, false, fault.Invalid.Errorf(`invalid parameter "full": %.40q is neither true nor false`, text)
		}
		result, err := m.Tend(r.Context(), t, signal, full)
		return result, result.More, err
	})
}

// Scrub returns the route that reads every object. A call that follows one which left
// more goes on with the signals that were not finished.
func Scrub(m *maintain.Maintainer) gate.Route {
	return route("scrub", m, func(r *http.Request, t *tenant.Record, signal layout.Signal) (any, bool, error) {
		result, err := m.Scrub(r.Context(), t, signal)
		return result, result.More, err
	})
}

// Status returns the route that tells the state of the tenant's maintenance.
func Status(m *maintain.Maintainer) gate.Route {
	return gate.Route{
		Methods: []string{http.MethodGet}, Path: root + "status", Timeout: time.Minute, Errors: reply.JSON,
		Handle: func(w http.ResponseWriter, r *http.Request, t *tenant.Record) error {
			status, err := m.Status(r.Context(), []*tenant.Record{t})
			if err != nil {
				return err
			}
			// The last is the store's own objects, whose keys name other tenants.
			status.Units = status.Units[:len(status.Units)-1]
			return answer(w, status)
		},
	}
}
