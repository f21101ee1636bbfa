package cost

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/server"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/tenant"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/simulation"
	"github.com/siltdb/silt/tests/workload"
)

const (
	day = 24 * time.Hour
	// Each function has 2 GB. The simulation takes no time to compute, so each invocation
	// is billed for 10 ms more.
	dollarsPerSecond     = 2 * 0.0000166667
	dollarsPerInvocation = 0.2e-6 + 0.01*dollarsPerSecond
)

var ctx = context.Background()

// deployment is the functions around one bucket. Its methods run in the scheduler's
// tasks, where a test must not stop its goroutine.
type deployment struct {
	*simulation.Machine
	t      *testing.T
	store  *memstore.Store
	ingest *server.Server
	unit   layout.Unit
	// idle holds the instances of each function that are warm and free. With cold, none
	// is used twice.
	idle map[string][]*server.Server
	cold bool
	// stopped holds the tasks whose schedule does not fire.
	stopped map[string]bool
	compute float64
	// written is the bytes that were stored, by prefix.
	written map[string]int64
}

func deploy(t *testing.T, script func(d *deployment)) {
	midnight := time.Now().Truncate(day).Add(-400 * day)
	d := &deployment{
		Machine: &simulation.Machine{Scheduler: simulation.NewScheduler(1, midnight)}, t: t,
		idle: map[string][]*server.Server{}, stopped: map[string]bool{}, written: map[string]int64{},
	}
	d.store = memstore.New(d.Machine)
	d.store.Behave(memstore.Behavior{Latency: memstore.S3Latency()})
	d.Run(func() {
		d.ingest = d.instance()
		d.unit = must(d.ingest.Tenants.Get(ctx, tenant.Default)).Unit(layout.Metrics)
		script(d)
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// metered counts the bytes of new objects.
type metered struct {
	objstore.Store
	written map[string]int64
}

func (m metered) Create(ctx context.Context, key string, data []byte) error {
	m.written[key[:strings.IndexByte(key, '/')+1]] += int64(len(data))
	return m.Store.Create(ctx, key, data)
}

func (d *deployment) instance() *server.Server {
	settings := app.Settings{Store: "simulated", Token: rig.Token, Memory: 2 << 30, QueryTimeout: time.Hour, GCDelay: time.Hour}
	s := must(server.New(must(app.New(ctx, settings, metered{d.store, d.written}, d.Machine, slog.New(slog.DiscardHandler)))))
	// Every signal is visited, as if all had an engine.
	for _, signal := range layout.Signals() {
		if s.Jobs.Engines[signal] == nil {
			s.Jobs.Engines[signal] = s.Jobs.Engines[layout.Metrics]
		}
	}
	return s
}

func (d *deployment) invoke(task string) {
	began := d.Now()
	var s *server.Server
	if free := d.idle[task]; len(free) > 0 && !d.cold {
		s, d.idle[task] = free[0], free[1:]
	} else {
		s = d.instance()
	}
	assert.NoError(d.t, s.Jobs.Invoke(ctx, task, 0))
	d.idle[task] = append([]*server.Server{s}, d.idle[task][:min(len(d.idle[task]), 3)]...)
	d.compute += dollarsPerInvocation + d.Now().Sub(began).Seconds()*dollarsPerSecond
}

// pass lets whole minutes go by under the schedules. each, if set, runs alongside in
// every one.
func (d *deployment) pass(length time.Duration, each func()) {
	for range length / time.Minute {
		for _, task := range maintain.Tasks() {
			if !d.stopped[task] && (task != maintain.JobScrub || d.Now().Minute() == 0) {
				d.Go(func() { d.invoke(task) })
			}
		}
		if each != nil {
			d.Go(each)
		}
		d.Wait(time.Minute)
	}
}

func call(s *server.Server, method, path string, body []byte) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), must(http.NewRequest(method, path, bytes.NewReader(body)))
	r.Header = http.Header{"Authorization": {"Bearer " + rig.Token}, "Content-Type": {rig.RemoteWriteV1}, "Content-Encoding": {"snappy"}}
	s.Gate.ServeHTTP(w, r)
	return w
}

// write sends one sample of each of a sender's series.
func (d *deployment) write(sender, series int) {
	var request prompb.WriteRequest
	at := d.Now().Truncate(time.Second).UnixMilli()
	for i := range series {
		request.Timeseries = append(request.Timeseries, prompb.TimeSeries{
			Labels:  workload.Labels(fmt.Sprint("m", i), "sender", fmt.Sprint(sender)),
			Samples: []prompb.Sample{{Timestamp: at, Value: d.Float64()}},
		})
	}
	if w := call(d.ingest, http.MethodPost, "/api/v1/write", workload.Snappy(&request)); w.Code != http.StatusNoContent {
		d.t.Errorf("a write failed: %s", w.Body)
	}
}

// senders returns a minute in which each of n senders writes once a second.
func (d *deployment) senders(n, series int) func() {
	return func() {
		for i := range 60 * n {
			d.Go(func() { d.write(i%n, series) })
			d.Wait(time.Second / time.Duration(n))
		}
	}
}

// count asks a cold function how many samples m0 has over a range.
func (d *deployment) count(over string) (samples string, requests int, failure string) {
	w := call(d.instance(), http.MethodGet, rig.Query{Expr: "sum(count_over_time(m0[" + over + "]))", End: d.Now()}.Path()+"&stats=all", nil)
	var answer struct {
		Data  struct{ Result []struct{ Value [2]any } }
		Stats struct{ Requests int }
		Error string
	}
	if assert.NoError(d.t, json.Unmarshal(w.Body.Bytes(), &answer)); len(answer.Data.Result) > 0 {
		samples = answer.Data.Result[0].Value[1].(string)
	}
	return samples, answer.Stats.Requests, answer.Error
}

func (d *deployment) segments(span layout.Span) []catalog.Segment {
	return must(d.ingest.Catalog.Segments(ctx, d.unit, must(d.ingest.Catalog.Head(ctx, d.unit)), span))
}

func (d *deployment) list(prefix string) []objstore.Entry {
	page, _, err := d.store.List(ctx, prefix, "")
	return must(page, err)
}

// bill returns the dollars of requests and compute so far.
func (d *deployment) bill() (requests, compute float64) {
	return d.store.Usage().RequestDollars(), d.compute
}
