package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// report prints a Markdown table. A ratio above 1 is in the first system's favor.
func report(name string, in *input, results []*result) {
	requests := len(slices.Concat(in.senders...))
	noun := cmp.Or(in.noun, "sample")
	fmt.Printf("\n### %s: %d %ss in %d requests\n\n| |", name, in.samples, noun, requests)
	for _, r := range results {
		fmt.Printf(" %s |", r.name)
	}
	for _, r := range results[1:] {
		fmt.Printf(" %s / %s |", r.name, results[0].name)
	}
	fmt.Printf("\n|%s\n", strings.Repeat("---|", 2*len(results)))
	row := func(title string, value func(*result) float64) {
		fmt.Printf("| %s |", title)
		for _, r := range results {
			fmt.Printf(" %.3g |", value(r))
		}
		for _, r := range results[1:] {
			fmt.Printf(" %.2f |", value(r)/value(results[0]))
		}
		fmt.Println()
	}
	samples := float64(in.samples)
	row("CPU, µs a "+noun, func(r *result) float64 { return float64(r.cpu.Microseconds()) / samples })
	row("Ingest time, s", func(r *result) float64 { return r.wall.Seconds() })
	row("Bytes a "+noun, func(r *result) float64 { return float64(r.bytes) / samples })
	row("Peak memory, MiB", func(r *result) float64 { return float64(r.peak >> 20) })
	queries := func(title string, list []query, times func(*result) []time.Duration) {
		if len(list) == 0 {
			return
		}
		n := len(slices.DeleteFunc(slices.Clone(list), func(q query) bool { return q.aside })) // Those come last.
		row(fmt.Sprintf("**%s**, geometric mean of %d, ms", title, n), func(r *result) float64 { return geometricMean(times(r)[:n]) })
		for i, q := range list {
			if q.name != "dashboard" {
				row("· "+q.name, func(r *result) float64 { return geometricMean(times(r)[i : i+1]) })
			}
		}
	}
	queries("Queries", in.queries, func(r *result) []time.Duration { return r.quiet })
	if results[0].first != nil {
		queries("First round", in.queries, func(r *result) []time.Duration { return r.first })
	}
	queries("Queries during ingest", in.liveQueries, func(r *result) []time.Duration { return r.live })
	fmt.Println()
	for _, r := range results {
		if n := r.refused.Load(); n > 0 {
			fmt.Printf("%s rejected samples in %d requests.\n", r.name, n)
		}
	}
}

// geometricMean is in milliseconds.
func geometricMean(times []time.Duration) float64 {
	var sum float64
	for _, t := range times {
		sum += math.Log(t.Seconds() * 1000)
	}
	return math.Exp(sum / float64(len(times)))
}

// check holds silt's answers to Prometheus's. VictoriaMetrics defines rate and
// lookback in its own way, so it need only have answered with about as many points.
func check(in *input, results []*result) error {
	byName := map[string]*result{}
	for _, r := range results {
		byName[r.name] = r
	}
	silt, reference, peer := byName["silt"], byName["prometheus"], byName["victoriametrics"]
	if silt != nil && silt.refused.Load() > 0 {
		return fmt.Errorf("silt rejected samples in %d requests", silt.refused.Load())
	}
	if silt == nil || reference == nil || len(in.queries) == 0 {
		return nil
	}
	paths, unlike := map[string]int{}, 0
	for i, q := range in.queries {
		if err := silt.answers[i].Diff(reference.answers[i]); err != nil {
			return fmt.Errorf("%s: %w", q.Expr, err)
		}
		paths[silt.answers[i].Stats.Path]++
		if want := float64(len(reference.answers[i].Values())); peer != nil && math.Abs(float64(len(peer.answers[i].Values()))-want) > want/10 {
			unlike++
		}
	}
	fmt.Printf("All %d answers of silt equal Prometheus's; paths: %v. %d of VictoriaMetrics's differ by over 10%% in their number of points.\n",
		len(in.queries), paths, unlike)
	return nil
}
