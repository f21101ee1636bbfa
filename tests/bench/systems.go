package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/siltdb/silt/tests/rig"
)

// system is a database under test. It keeps its data in dir/data.
type system struct {
	name     string
	start    func(dir string) (*rig.Process, error)
	otlpPath string
	// settle brings the data to its final shape.
	settle func(*rig.Process) error
}

func systems(silt string) []system {
	return []system{{
		name: "silt", otlpPath: "/v1/metrics",
		start: func(dir string) (*rig.Process, error) {
			// The one setting that is not a default, so that replaced objects go at once.
			return rig.Silt(silt, dir, "", rig.Store{Location: filepath.Join(dir, "data")}, "--gc-delay=0s")
		},
		settle: func(p *rig.Process) error { return p.Admin("compact?full=true") },
	}, {
		name: "victoriametrics", otlpPath: "/opentelemetry/v1/metrics", start: rig.VictoriaMetrics,
		settle: settleVictoria("vm_active_merges", "vm_active_force_merges", "vm_pending_rows",
			`vm_parts{type="storage/inmemory"}`, `vm_parts{type="indexdb/inmemory"}`),
	}, {
		name: "prometheus", otlpPath: "/api/v1/otlp/v1/metrics",
		start: func(dir string) (*rig.Process, error) {
			// Senders drift apart, by more than Prometheus accepts by default.
			return rig.Prometheus(dir, rig.FreeAddress(), "storage: {tsdb: {out_of_order_time_window: 30d}}",
				"--web.enable-remote-write-receiver", "--web.enable-otlp-receiver", "--enable-feature=otlp-native-delta-ingestion")
		},
		settle: func(*rig.Process) error { return nil },
	}}
}

// settleVictoria flushes and merges, and waits until those of the server's metrics
// that tell of parts in memory and of merges are 0.
func settleVictoria(busyMetrics ...string) func(*rig.Process) error {
	return func(p *rig.Process) error {
		for range 2 {
			for _, path := range []string{"/internal/force_flush", "/internal/force_merge"} {
				if _, err := rig.OK(p.Do(http.MethodPost, path, nil)); err != nil {
					return err
				}
			}
			for busy := 1.0; busy > 0; {
				time.Sleep(1100 * time.Millisecond) // It renews its metrics once a second.
				var err error
				if busy, err = metricSum(p.Client, busyMetrics...); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// metricSum adds up the server's own metrics whose lines have one of the prefixes.
func metricSum(c rig.Client, prefixes ...string) (sum float64, err error) {
	r, err := rig.OK(c.Do(http.MethodGet, "/metrics", nil))
	found := false
	for line := range strings.SplitSeq(string(r.Body), "\n") {
		for _, prefix := range prefixes {
			if strings.HasPrefix(line, prefix) && err == nil {
				var v float64
				v, err = strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
				sum, found = sum+v, true
			}
		}
	}
	if err == nil && !found {
		err = fmt.Errorf("no metric %v", prefixes)
	}
	return sum, err
}
