//go:build full

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// A real Prometheus scrapes node-exporter and itself, and remote-writes to silt on a
// folder, on MinIO and on Lambda. Each then answers as that Prometheus does.
func TestAnswersEqualThoseOfTheSendingPrometheus(t *testing.T) {
	dir, bucket := t.TempDir(), minio(t)
	local := rig.FreeAddress()
	onFolder := running(t)(rig.Start(rig.Command{
		Program: "make", Args: []string{"-C", "../..", "run"}, Dir: dir, Address: local, Ready: "/-/ready",
		Env: []string{"SILT_TOKEN=" + rig.Token, "SILT_LISTEN=" + local, "SILT_STORE=" + folderStore(t).Location},
	}))
	onMinIO := serve(t, bucket)
	require.NoError(t, rig.Build(programs, rig.Functions()...))
	onLambda, err := rig.StartLambda(programs, dir, rig.Store{Location: "s3://bucket/lambda", Env: bucket.Env})
	require.NoError(t, err)
	defer onLambda.Close()
	silts := map[string]rig.Client{"folder": onFolder.Client, "MinIO": onMinIO.Client, "Lambda": onLambda.Client}

	node, address := running(t)(rig.NodeExporter(dir)), rig.FreeAddress()
	config := fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs:
- {job_name: node, static_configs: [{targets: [%q]}]}
- {job_name: prometheus, static_configs: [{targets: [%q]}], scrape_native_histograms: true, always_scrape_classic_histograms: true}
remote_write:`, node.Address, address)
	for name, silt := range silts {
		message := "prometheus.WriteRequest"
		if name == "MinIO" {
			message = "io.prometheus.write.v2.Request"
		}
		config += fmt.Sprintf(`
- {url: %q, authorization: {credentials: %s}, protobuf_message: %s, send_native_histograms: true,
   queue_config: {batch_send_deadline: 500ms}, metadata_config: {send_interval: 5s}}`, silt.URL+"/api/v1/write", rig.Token, message)
	}
	prometheus := running(t)(rig.Prometheus(dir, address, config, "--enable-feature=metadata-wal-records"))

	waitFor := func(c rig.Client, expr string) {
		require.Eventually(t, func() bool {
			answer, err := c.Query(rig.Query{Expr: expr, End: time.Now()})
			return err == nil && len(answer.Series) > 0
		}, 2*time.Minute, 250*time.Millisecond, "%s at %s\n%s", expr, c.URL, prometheus.Log())
	}
	waitFor(prometheus.Client, `count_over_time(up{job="node"}[5m]) >= 15`)
	// The exporter goes, so that its series end in stale markers.
	node.Kill()
	waitFor(prometheus.Client, `up{job="node"} == 0`)
	end := time.Now().Truncate(time.Second).Add(time.Second)
	for _, silt := range silts {
		waitFor(silt, fmt.Sprintf("min(timestamp(up)) > %d", end.Unix()+2))
	}

	panels := panelQueries(t, prometheus.Client, node.Address)
	others := []string{
		`{job="node"}`,
		`rate(prometheus_http_request_duration_seconds[10s])`,
		`histogram_quantile(0.9, sum(rate(prometheus_http_request_duration_seconds[10s])))`,
		`histogram_quantile(0.9, sum by (le) (rate(prometheus_http_request_duration_seconds_bucket[10s])))`,
	}
	var (
		queries []rig.Query
		want    []rig.Answer
	)
	for i, expr := range append(others, panels...) {
		for _, q := range []rig.Query{{Expr: expr, Start: end.Add(-30 * time.Second), End: end, Step: time.Second}, {Expr: expr, End: end.Add(-6500 * time.Millisecond)}} {
			answer, err := prometheus.Query(q)
			require.NoError(t, err)
			require.True(t, i >= len(others) || len(answer.Series) > 0, expr)
			queries, want = append(queries, q), append(want, answer)
		}
	}
	lookups := map[string]string{}
	for _, call := range []string{"labels?match[]=%7Bjob=%22node%22%7D", "label/mode/values?", "label/__name__/values?match[]=%7Bjob=%22node%22%7D"} {
		lookups[call] = get(t, prometheus.Client, call)
	}
	lookups["metadata?metric=go_goroutines&limit_per_metric=1"] = get(t, prometheus.Client, "metadata?metric=go_goroutines")
	prometheus.Kill()

	for name, silt := range silts {
		for _, stage := range []string{"", "fold", "compact?full=true"} {
			t.Run(name+" "+stage, func(t *testing.T) {
				if name == "Lambda" && stage == "fold" {
					answer, err := onLambda.Functions["fold"].Invoke(map[string]string{"detail-type": "Scheduled Event"})
					require.NoError(t, err)
					require.Equal(t, "{}", string(answer))
					require.Contains(t, string(succeeded(t)(silt.Do(http.MethodPost, "/api/v1/admin/fold", nil)).Body), `"batches":0`)
				} else if stage != "" {
					require.NoError(t, silt.Admin(stage))
				}
				tuned, filled := 0, 0
				for i, q := range queries {
					got, err := silt.Query(q)
					require.NoError(t, err)
					require.NoError(t, got.Diff(want[i]), q.Expr)
					require.ElementsMatch(t, want[i].Warnings, got.Warnings, q.Expr)
					require.ElementsMatch(t, want[i].Infos, got.Infos, q.Expr)
					if i >= 2*len(others) && got.Stats.Path == "tuned" {
						tuned++
					}
					filled += min(len(got.Series), 1)
				}
				t.Logf("%d panels, each over a range and at an instant: %d of %d on the tuned path, %d with data", len(panels), tuned, 2*len(panels), filled-2*len(others))
				require.GreaterOrEqual(t, float64(tuned), 0.8*2*float64(len(panels)))
				require.Greater(t, filled, len(queries)/2)
				for call, data := range lookups {
					require.JSONEq(t, data, get(t, silt, call), call)
				}
			})
		}
	}
}

func succeeded(t *testing.T) func(rig.Reply, error) rig.Reply {
	return func(r rig.Reply, err error) rig.Reply {
		r, err = rig.OK(r, err)
		require.NoError(t, err)
		return r
	}
}

func get(t *testing.T, c rig.Client, call string) string {
	return string(succeeded(t)(c.Do(http.MethodGet, "/api/v1/"+call, nil)).Body)
}

// panelQueries returns those of the Grafana dashboard that the variable DASHBOARD
// names. Without it, they are a panel for each of the exporter's metrics, and some
// that combine them.
func panelQueries(t *testing.T, prometheus rig.Client, instance string) []string {
	if path := os.Getenv("DASHBOARD"); path != "" {
		queries, err := workload.DashboardQueries(path, "$node", instance, "$job", "node", "$__rate_interval", "4s")
		require.NoError(t, err)
		return queries
	}
	queries := []string{
		`sum by (mode) (rate(node_cpu_seconds_total[4s])) / scalar(count(count by (cpu) (node_cpu_seconds_total)))`,
		`1 - avg without (cpu) (irate(node_cpu_seconds_total{mode="idle"}[4s]))`,
		`100 * node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes`,
		`max by (device) (increase(node_network_receive_bytes_total[10s])) > bool 0`,
		`node_load1 * on (instance) group_left (nodename) node_uname_info`,
		`clamp_max(deriv(node_memory_MemFree_bytes[10s]), 0)`,
		`max_over_time(rate(node_context_switches_total[4s])[10s:2s])`,
		`sum by (mode) (node_cpu_seconds_total) - sum by (mode) (node_cpu_seconds_total offset 5s)`,
	}
	var names struct{ Data []string }
	require.NoError(t, json.Unmarshal([]byte(get(t, prometheus, "label/__name__/values")), &names))
	for _, name := range names.Data {
		if expr := fmt.Sprintf("%s{instance=%q}", name, instance); strings.HasPrefix(name, "node_") && strings.HasSuffix(name, "_total") {
			queries = append(queries, "rate("+expr+"[4s])")
		} else if strings.HasPrefix(name, "node_") {
			queries = append(queries, expr)
		}
	}
	return queries
}
