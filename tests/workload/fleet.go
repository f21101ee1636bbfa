package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/prometheus/prometheus/prompb"
)

const (
	// ScrapeInterval is how often a fleet's hosts are scraped.
	ScrapeInterval = 15 * time.Second
	// Shards is how many queues series are spread over. As in Prometheus, a queue
	// sends when it has requestSamples. So requests seldom hold the same series.
	Shards         = 4
	requestSamples = 2000
)

// Fleet generates what a Prometheus would send of hosts that each run a web service.
type Fleet struct {
	rand   *rand.Rand
	next   time.Time
	hosts  [][]fleetSeries
	queues [Shards][]prompb.TimeSeries
}

type fleetSeries struct {
	labels []prompb.Label
	shard  int
	value  func() float64
}

// NewFleet returns a fleet whose first scrape is at start.
func NewFleet(hosts int, start time.Time, seed uint64) *Fleet {
	f := &Fleet{rand: rand.New(rand.NewPCG(seed, 1)), next: start}
	for h := range hosts {
		f.hosts = append(f.hosts, f.host(h))
	}
	return f
}

// Series returns how many the fleet has.
func (f *Fleet) Series() int { return len(f.hosts) * len(f.hosts[0]) }

// Instance returns the instance label of a host.
func Instance(host int) string { return fmt.Sprintf("host-%04d.example.com:9100", host) }

// counter rises by about mean units a scrape, and now and then starts again.
func (f *Fleet) counter(mean, unitsPerOne float64) func() float64 {
	total := math.Floor(mean * 1e5 * f.rand.Float64())
	return func() float64 {
		if total += math.Floor(mean * (0.5 + f.rand.Float64())); f.rand.IntN(20_000) == 0 {
			total = 0
		}
		return total / unitsPerOne
	}
}

// gauge wanders around a level, in whole multiples of unit/unitsPerOne.
func (f *Fleet) gauge(level, unit, unitsPerOne float64) func() float64 {
	at := level * (0.5 + f.rand.Float64())
	return func() float64 {
		at = math.Abs(at + f.rand.NormFloat64()*level/100)
		return math.Round(at) * unit / unitsPerOne
	}
}

func constant(v float64) func() float64 { return func() float64 { return v } }

func (f *Fleet) host(h int) (series []fleetSeries) {
	add := func(value func() float64, metric string, more ...string) {
		target := []string{"instance", Instance(h), "job", "node", "region", fmt.Sprintf("region-%d", h%4), "service", fmt.Sprintf("service-%02d", h%20)}
		series = append(series, fleetSeries{Labels(metric, append(target, more...)...), f.rand.IntN(Shards), value})
	}
	for cpu := range 8 {
		for m, mode := range []string{"idle", "iowait", "irq", "nice", "softirq", "steal", "system", "user"} {
			add(f.counter([]float64{1100, 8, 0, 0, 4, 1, 80, 300}[m], 100), "node_cpu_seconds_total", "cpu", strconv.Itoa(cpu), "mode", mode)
		}
	}
	add(f.gauge(200, 1, 100), "node_load1")
	add(constant(64<<30), "node_memory_MemTotal_bytes")
	for _, kind := range []string{"MemAvailable", "MemFree", "Cached", "Buffers"} {
		add(f.gauge(4e6, 4096, 1), "node_memory_"+kind+"_bytes")
	}
	for _, direction := range []string{"receive", "transmit"} {
		for _, device := range []string{"eth0", "eth1", "lo"} {
			add(f.counter(3e6, 1), "node_network_"+direction+"_bytes_total", "device", device)
		}
	}
	for _, mount := range []string{"/", "/data"} {
		add(constant(500<<30), "node_filesystem_size_bytes", "mountpoint", mount)
		add(f.gauge(5e7, 4096, 1), "node_filesystem_avail_bytes", "mountpoint", mount)
	}
	for _, handler := range []string{"/api/orders", "/api/search"} {
		for c, code := range []string{"200", "400", "404", "500"} {
			for _, method := range []string{"GET", "POST"} {
				add(f.counter([]float64{900, 12, 30, 2}[c], 1), "http_requests_total", "handler", handler, "code", code, "method", method)
			}
		}
		var below float64
		for b, bound := range []string{"0.005", "0.01", "0.025", "0.05", "0.1", "0.25", "0.5", "1", "2.5", "5", "10", "+Inf"} {
			var own float64
			mean := 400 * math.Exp(-math.Pow(float64(b)-3.5, 2)/5)
			add(func() float64 {
				if own += math.Floor(mean * 2 * f.rand.Float64()); b == 0 {
					below = 0
				}
				below += own
				return below
			}, "http_request_duration_seconds_bucket", "handler", handler, "le", bound)
		}
		var sum float64
		add(func() float64 { sum += 150 * f.rand.Float64(); return sum }, "http_request_duration_seconds_sum", "handler", handler)
		add(func() float64 { return below }, "http_request_duration_seconds_count", "handler", handler)
	}
	add(constant(1), "up")
	return series
}

// Scrape generates n rounds, and returns each shard's request bodies and the time
// after the last round.
func (f *Fleet) Scrape(n int) (bodies [Shards][][]byte, end time.Time) {
	flush := func(shard int) {
		if len(f.queues[shard]) > 0 {
			bodies[shard] = append(bodies[shard], Snappy(&prompb.WriteRequest{Timeseries: f.queues[shard]}))
			f.queues[shard] = f.queues[shard][:0]
		}
	}
	for range n {
		for h, host := range f.hosts {
			t := f.next.Add(ScrapeInterval * time.Duration(h) / time.Duration(len(f.hosts))).UnixMilli()
			if f.rand.IntN(10) == 0 { // Too late for Prometheus to align it.
				t += 3 + f.rand.Int64N(10)
			}
			for _, s := range host {
				f.queues[s.shard] = append(f.queues[s.shard], prompb.TimeSeries{Labels: s.labels, Samples: []prompb.Sample{{Timestamp: t, Value: s.value()}}})
				if len(f.queues[s.shard]) == requestSamples {
					flush(s.shard)
				}
			}
		}
		f.next = f.next.Add(ScrapeInterval)
	}
	for shard := range Shards {
		flush(shard)
	}
	return bodies, f.next
}
