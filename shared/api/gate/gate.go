// Package gate stands before every route that is not open. It authenticates and
// admits a request from its head alone, so a refused one costs no more than that.
package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/api/health"
	"github.com/siltdb/silt/shared/api/reply"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/tenant"
)

// transferTime is how long a caller has to send a body, and to take a reply.
const transferTime = 30 * time.Second

// Route is an endpoint.
type Route struct {
	Methods []string
	// Path is a pattern of http.ServeMux.
	Path string
	// Timeout bounds the handler's context.
	Timeout time.Duration
	// Errors encodes what Handle returns.
	Errors reply.Encoder
	// Storeless routes check the token without asking the store, and get no tenant.
	Storeless bool
	// Handle either replies or returns an error.
	Handle func(w http.ResponseWriter, r *http.Request, t *tenant.Record) error
}

// Gate is the http.Handler of all routes.
type Gate struct {
	*http.ServeMux
	auth    *tenant.Authenticator
	monitor *health.Monitor
	log     *slog.Logger
	routes  []Route
	seconds *prometheus.HistogramVec
	// lastLogged is the second in which a failure was last logged.
	lastLogged atomic.Int64
}

// New returns a Gate with only the health routes, which are open.
func New(auth *tenant.Authenticator, monitor *health.Monitor, log *slog.Logger, reg prometheus.Registerer) *Gate {
	g := &Gate{ServeMux: http.NewServeMux(), auth: auth, monitor: monitor, log: log}
	g.seconds = promauto.With(reg).NewHistogramVec(prometheus.HistogramOpts{
		Name: "silt_http_request_seconds", Help: "Duration of requests, by route and class of status.",
		Buckets: prometheus.ExponentialBuckets(0.001, 3, 11),
	}, []string{"route", "status"})
	monitor.Mount(g.ServeMux)
	return g
}

// Routes returns those that have been added.
func (g *Gate) Routes() []Route { return slices.Clone(g.routes) }

// Add mounts routes.
func (g *Gate) Add(routes ...Route) {
	for _, route := range routes {
		g.routes = append(g.routes, route)
		for _, method := range route.Methods {
			g.HandleFunc(method+" "+route.Path, func(w http.ResponseWriter, r *http.Request) { g.serve(w, r, &route) })
		}
	}
}

func (g *Gate) serve(w http.ResponseWriter, r *http.Request, route *Route) {
	start, class := time.Now(), "2xx"
	// These fail only under Lambda, which has the whole request and reply in memory.
	connection := http.NewResponseController(w)
	_ = connection.SetWriteDeadline(start.Add(route.Timeout + transferTime))
	if r.ContentLength != 0 {
		_ = connection.SetReadDeadline(start.Add(min(transferTime, route.Timeout)))
	}
	if err := g.handle(w, r, route); errors.Is(err, reply.ErrCut) {
		// The caller has had a 200, so only a broken connection can tell it.
		g.log.Warn("reply cut short", "route", route.Path, "cause", err)
		g.seconds.WithLabelValues(route.Path, "5xx").Observe(time.Since(start).Seconds())
		panic(http.ErrAbortHandler)
	} else if err != nil {
		reply.Error(w, r, route.Errors, err)
		class = strconv.Itoa(reply.Status(err)/100) + "xx"
		// One line a second: an outage must not become a bill for logs as well.
		if class == "5xx" && g.lastLogged.Swap(start.Unix()) != start.Unix() {
			g.log.Error("request failed", "route", route.Path, "cause", err)
		}
	}
	g.seconds.WithLabelValues(route.Path, class).Observe(time.Since(start).Seconds())
}

func (g *Gate) handle(w http.ResponseWriter, r *http.Request, route *Route) (err error) {
	defer func() {
		if p := recover(); p != nil {
			g.log.Error("request panicked", "route", route.Path, "panic", p, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", p)
		}
	}()
	token := tokenOf(r)
	if err := g.auth.Verify(token); err != nil {
		return err
	}
	done, ok := g.monitor.Begin(route.Path, route.Timeout+transferTime)
	if !ok {
		return fault.Unavailable.Errorf("this process is shutting down; retry")
	}
	defer done()
	ctx, cancel := context.WithTimeout(r.Context(), route.Timeout)
	defer cancel()
	var t *tenant.Record
	if !route.Storeless {
		if t, err = g.auth.Tenant(ctx); err != nil {
			return fault.Unavailable.Errorf("read the tenant's record: %w", err)
		}
	}
	return route.Handle(w, r.WithContext(ctx), t)
}

func tokenOf(r *http.Request) string {
	scheme, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(credential)
	}
	_, password, _ := r.BasicAuth()
	return password
}
