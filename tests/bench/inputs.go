package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/prompb"

	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// input is what every system is sent.
type input struct {
	otlp bool
	// senders holds request bodies. Each sender sends its own in order.
	senders [][][]byte
	// samples counts what noun names, which if empty is samples.
	samples int
	noun    string
	queries []query
	// live is sent afterwards, at liveRate, while liveQueries run.
	live        [][][]byte
	liveQueries []query
}

type query struct {
	name string
	rig.Query
	// aside keeps it out of the mean.
	aside bool
}

type source struct {
	name string
	load func() (*input, error)
}

func sources(o options) []source {
	list := []source{{"fleet", func() (*input, error) { return fleet(o), nil }}}
	if o.capture != "" {
		list = append(list, source{"capture", func() (*input, error) { return captured(o) }})
	}
	if o.data != "" {
		files, _ := filepath.Glob(filepath.Join(o.data, "*-otelmetrics.zst")) // A bad pattern has no files.
		for _, file := range files {
			list = append(list, source{strings.TrimSuffix(filepath.Base(file), ".zst"), func() (*input, error) { return recorded(file) }})
		}
	}
	return list
}

const (
	// liveRate is in samples a second: what 1.5 million series bring at 15 s.
	liveRate = 100_000
	liveTime = 15 * time.Second
)

func fleet(o options) *input {
	liveScrapes := max(liveRate*int(liveTime/time.Second)/workload.NewFleet(o.hosts, time.Time{}, 0).Series(), 1)
	scrapes := int(o.history / workload.ScrapeInterval)
	// Ending at 23:00 keeps all but long histories within one day at any time of day.
	start := time.Now().Truncate(24 * time.Hour).Add(-time.Hour - time.Duration(scrapes+liveScrapes)*workload.ScrapeInterval)
	f := workload.NewFleet(o.hosts, start, o.seed)
	history, end := f.Scrape(scrapes)
	live, liveEnd := f.Scrape(liveScrapes)
	return &input{
		senders: history[:], samples: scrapes * f.Series(), queries: fleetQueries(end, o.history),
		live: live[:], liveQueries: fleetQueries(liveEnd, o.history),
	}
}

func fleetQueries(end time.Time, history time.Duration) []query {
	one := fmt.Sprintf("instance=%q", workload.Instance(7))
	hour := func(name, expr string) query {
		return query{name: name, Query: rig.Query{Expr: expr, Start: end.Add(-time.Hour), End: end, Step: 15 * time.Second}}
	}
	all := func(name, expr string) query {
		return query{name: name, Query: rig.Query{Expr: expr, Start: end.Add(-history), End: end, Step: history / 180}}
	}
	instant := func(name, expr string) query {
		return query{name: name, Query: rig.Query{Expr: expr, End: end.Add(-time.Minute)}}
	}
	return []query{
		hour("one series", `node_load1{`+one+`}`),
		instant("one series, instant", `node_memory_MemFree_bytes{`+one+`}`),
		hour("one host's rates", `rate(node_network_receive_bytes_total{`+one+`}[1m])`),
		hour("one host's CPU", `sum by (mode) (rate(node_cpu_seconds_total{`+one+`}[1m]))`),
		hour("one gauge, all hosts", `node_memory_MemAvailable_bytes`),
		hour("wide sum of rates", `sum by (mode) (rate(node_cpu_seconds_total[5m]))`),
		all("wide sum of rates, all history", `sum by (instance) (rate(node_cpu_seconds_total{mode!="idle"}[5m]))`),
		instant("wide sum of rates, instant", `sum by (service) (rate(http_requests_total[5m]))`),
		hour("histogram_quantile", `histogram_quantile(0.99, sum by (le, handler) (rate(http_request_duration_seconds_bucket[5m])))`),
		hour("histogram_quantile by service", `histogram_quantile(0.9, sum by (le, service) (rate(http_request_duration_seconds_bucket{region="region-1"}[5m])))`),
		hour("topk", `topk(10, rate(node_network_receive_bytes_total[5m]))`),
		hour("topk of sums", `topk(5, sum by (instance) (rate(http_requests_total[5m])))`),
		hour("ratio of sums", `sum by (service) (rate(http_requests_total{code=~"5.."}[5m])) / sum by (service) (rate(http_requests_total[5m]))`),
		hour("ratio of gauges", `100 * (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)`),
		all("max over time", `max by (region) (max_over_time(node_load1[10m]))`),
		hour("subquery", `max_over_time(sum by (service) (rate(http_requests_total{code="500"}[2m]))[10m:1m])`),
		hour("a function left to the engine", `quantile_over_time(0.9, node_load1[10m])`),
	}
}

// captured reads a recording of remote write, and takes its queries from the
// dashboard if there is one.
func captured(o options) (*input, error) {
	records, err := workload.ReadRecords(o.capture)
	if err != nil {
		return nil, err
	}
	in, span, node := &input{senders: [][][]byte{records}}, layout.Never(), ""
	for _, body := range records {
		var req prompb.WriteRequest
		if body, err = snappy.Decode(nil, body); err == nil {
			err = req.Unmarshal(body)
		}
		if err != nil {
			return nil, err
		}
		for _, series := range req.Timeseries {
			for _, s := range series.Samples {
				span, in.samples = span.With(s.Timestamp), in.samples+1
			}
			if l := series.Labels; l[0].Value == "node_load1" {
				node = l[1].Value
			}
		}
	}
	if o.data == "" {
		return in, nil
	}
	exprs, err := workload.DashboardQueries(filepath.Join(o.data, "node-exporter-full.json"), "$node", node, "$job", "node", "$__rate_interval", "1m")
	end := time.UnixMilli(span.Max).Truncate(time.Minute)
	for _, expr := range exprs {
		in.queries = append(in.queries, query{name: "dashboard", Query: rig.Query{Expr: expr, Start: end.Add(-time.Hour), End: end, Step: 15 * time.Second}})
	}
	return in, err
}

// recorded reads a recording of OTLP. It counts a histogram point as the samples
// that it becomes.
func recorded(file string) (*input, error) {
	records, err := workload.ReadRecords(file)
	in := &input{otlp: true, senders: [][][]byte{records}}
	var (
		b          batch.Builder
		translator otlp.Translator
	)
	for i := 0; i < len(records) && err == nil; i++ {
		b.Reset(inbox.Terms{Oldest: layout.MinTime})
		_, err = translator.Decode(otlp.Protobuf, records[i], &b)
		in.samples += b.Floats + b.Histograms
	}
	return in, err
}
