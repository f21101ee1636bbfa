package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

const (
	linesPerRequest = 1000
	logSenders      = 4
)

// logSystem is a database of logs. ask returns JSON lines.
type logSystem struct {
	system
	ask func(p *rig.Process, q logQuery, round int) (rig.Reply, error)
}

func logSystems(silt string) []logSystem {
	ours := systems(silt)[0]
	ours.otlpPath = "/v1/logs"
	return []logSystem{{ours, func(p *rig.Process, q logQuery, round int) (rig.Reply, error) {
		text, params, _ := q.with(round)
		body, _ := json.Marshal(map[string]any{"query": text, "params": params}) // Strings always encode.
		return p.Do(http.MethodPost, "/api/v1/sql", body, "Accept", "application/x-ndjson")
	}}, {system{
		name: "victorialogs", otlpPath: "/insert/opentelemetry/v1/logs", start: rig.VictoriaLogs,
		settle: settleVictoria("vl_active_merges", "vl_active_force_merges", "vl_pending_rows", `vl_storage_parts{type="storage/inmemory"}`),
	}, func(p *rig.Process, q logQuery, round int) (rig.Reply, error) {
		_, _, text := q.with(round)
		return p.Do(http.MethodGet, "/select/logsql/query?"+url.Values{"query": {text}}.Encode(), nil)
	}}}
}

// benchLogs measures size on one copy of the lines, and speed on copies.
func benchLogs(o options, dir string) error {
	lines, name := workload.ShopLogs(100_000, time.Now().Truncate(24*time.Hour).AddDate(0, 0, -o.days-1), o.seed), "generated logs"
	if o.data != "" {
		var err error
		if lines, err = workload.TrainTicket(filepath.Join(o.data, "trainticket.tar.zst")); err != nil {
			return err
		}
		name = "trainticket logs"
	}
	for _, n := range []int{1, o.days} {
		in := &input{otlp: true, senders: make([][][]byte, logSenders), samples: n * len(lines), noun: "line"}
		var days [][]workload.Line
		for day := range n {
			days = append(days, workload.OnDay(lines, day))
			for i, body := range workload.LogRequests(days[day], linesPerRequest) {
				in.senders[i%logSenders] = append(in.senders[i%logSenders], body)
			}
		}
		queries := logQueries(days, o.seed)
		for _, q := range queries {
			in.queries = append(in.queries, query{name: q.name, aside: q.spelled})
		}
		var (
			results []*result
			answers [][]string
		)
		for _, s := range logSystems(o.silt) {
			if !strings.Contains(o.systems, s.name) {
				continue
			}
			r, digests, err := measureLogs(s, in, queries, dir)
			if err != nil {
				return fmt.Errorf("%s on %s: %w", s.name, name, err)
			}
			results, answers = append(results, r), append(answers, digests)
		}
		report(fmt.Sprintf("%s, %d days", name, n), in, results)
		if err := checkLogs(queries, results, answers); err != nil {
			return err
		}
	}
	return nil
}

// measureLogs also returns a digest of each answer of each round.
func measureLogs(s logSystem, in *input, queries []logQuery, root string) (r *result, digests []string, err error) {
	dir, err := os.MkdirTemp(root, s.name)
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)
	p, err := s.start(dir)
	if err != nil {
		return nil, nil, err
	}
	defer p.Stop()
	r = &result{name: s.name}
	if err := r.load(s.system, p, in); err != nil {
		return nil, nil, err
	}
	if r.bytes, err = folderSize(filepath.Join(dir, "data")); err != nil {
		return nil, nil, err
	}
	times := make([][]time.Duration, len(queries))
	for round := range logRounds {
		for i, q := range queries {
			start := time.Now()
			reply, err := rig.OK(s.ask(p, q, round))
			if times[i] = append(times[i], time.Since(start)); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", q.name, err)
			}
			digests = append(digests, digest(reply.Body))
		}
	}
	for _, list := range times {
		r.first = append(r.first, list[0])
		r.quiet = append(r.quiet, quantile(list, 0.5))
	}
	r.peak, err = p.PeakMemory()
	return r, digests, err
}

// digest is the same for the same rows in any order, with numbers quoted or not.
func digest(lines []byte) string {
	var rows []string
	d := json.NewDecoder(bytes.NewReader(lines))
	d.UseNumber()
	for row := map[string]any{}; d.Decode(&row) == nil; clear(row) {
		rows = append(rows, fmt.Sprint(row))
	}
	slices.Sort(rows)
	return fmt.Sprintf("%d rows, %.8x: %.100s", len(rows), sha256.Sum256(fmt.Append(nil, rows)), strings.Join(rows, " "))
}

func checkLogs(queries []logQuery, results []*result, answers [][]string) error {
	for _, r := range results {
		if r.refused.Load() > 0 {
			return fmt.Errorf("%s rejected lines", r.name)
		}
	}
	for i, ours := range answers[0] {
		if theirs := answers[len(answers)-1][i]; ours != theirs || strings.HasPrefix(ours, "0 rows") {
			return fmt.Errorf("%s, round %d: %s has %s, and the peer %s", queries[i%len(queries)].name, i/len(queries), results[0].name, ours, theirs)
		}
	}
	if len(answers) > 1 {
		fmt.Printf("All %d answers of silt equal VictoriaLogs's.\n", len(answers[0]))
	}
	return nil
}
