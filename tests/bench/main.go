// Command bench measures silt beside VictoriaMetrics, Prometheus and VictoriaLogs. It
// starts each in turn, sends each the same requests, checks the answers and prints ratios.
// docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

type options struct {
	silt, data, capture string
	hosts, days         int
	history, record     time.Duration
	seed                uint64
	only, systems       string
}

func main() {
	var o options
	flag.StringVar(&o.silt, "silt", "bin/silt", "the silt program")
	flag.IntVar(&o.hosts, "hosts", 200, "hosts in the generated fleet, each with 125 series")
	flag.DurationVar(&o.history, "history", 3*time.Hour, "how much of the fleet's history to load")
	flag.IntVar(&o.days, "days", 12, "copies of the logs, each on another day")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of what is generated or picked")
	flag.StringVar(&o.data, "data", "", "a folder of *-otelmetrics.zst recordings, node-exporter-full.json and trainticket.tar.zst")
	flag.StringVar(&o.capture, "capture", "", "a recording of remote write requests")
	flag.DurationVar(&o.record, "record", 0, "record this machine into -capture for this long, and exit")
	flag.StringVar(&o.only, "only", "", "run only the inputs whose names contain one of these, separated by commas")
	flag.StringVar(&o.systems, "systems", "silt,victoriametrics,prometheus,victorialogs", "the systems to run")
	flag.Parse()
	log.SetFlags(0)
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
	dir, err := os.MkdirTemp("", "silt-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if o.record > 0 {
		return record(dir, o.capture, o.record)
	}
	wanted := func(name string) bool {
		return slices.ContainsFunc(strings.Split(o.only, ","), func(part string) bool { return strings.Contains(name, part) })
	}
	for _, source := range sources(o) {
		if !wanted(source.name) {
			continue
		}
		in, err := source.load()
		if err != nil {
			return err
		}
		var results []*result
		for _, s := range systems(o.silt) {
			if strings.Contains(o.systems, s.name) {
				r, err := measure(s, in, dir)
				if err != nil {
					return fmt.Errorf("%s on %s: %w", s.name, source.name, err)
				}
				results = append(results, r)
			}
		}
		report(source.name, in, results)
		if err := check(in, results); err != nil {
			return fmt.Errorf("%s: %w", source.name, err)
		}
	}
	if wanted("logs") {
		if err := benchLogs(o, dir); err != nil {
			return err
		}
	}
	if wanted("acknowledgement") {
		return acknowledgements(dir)
	}
	return nil
}
