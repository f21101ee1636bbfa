package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// furnished returns a folder with a sample from each of 40, 20 and 0 days ago, a server on
// it that does no maintenance, and what reads the samples.
func furnished(t *testing.T) (store rig.Store, values func() ([]float64, error)) {
	store = folderStore(t)
	p := serve(t, store, "--mode=ingest")
	for _, age := range []int{40, 20, 0} {
		_, err := rig.OK(p.Write(workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: time.Now().AddDate(0, 0, -age).UnixMilli(), Value: float64(age)})))
		require.NoError(t, err)
	}
	return store, func() ([]float64, error) {
		cold := serve(t, store, "--mode=query")
		defer cold.Kill()
		answer, err := cold.Query(rig.Query{Expr: "m[100d]", End: time.Now()})
		return answer.Values(), err
	}
}

func files(t *testing.T, store rig.Store, pattern string) []string {
	found, err := filepath.Glob(filepath.Join(store.Location, pattern))
	require.NoError(t, err)
	return found
}

func requireValues(t *testing.T, values func() ([]float64, error), want ...float64) {
	t.Helper()
	got, err := values()
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestOperatorMaintainsAndRepairs(t *testing.T) {
	store, values := furnished(t)
	require.Regexp(t, `default/metrics +3 +\d+s ago +0 +forever`, on(t, store, 0, "status"))
	require.Contains(t, on(t, store, 0, "inspect "+files(t, store, "inbox/*/metrics/*")[0]), `"kind": "batch"`)
	require.Contains(t, on(t, store, 0, "fold"), "default/metrics: folded 3 batches into 3 segments")
	require.Contains(t, on(t, store, 0, "compact --full --gc-delay 0s"), "merged 3 segments into 3, expired 0, deleted 3 objects")
	on(t, store, 0, "scrub")
	require.Contains(t, on(t, store, 0, "repair"), "Nothing needs repair")
	require.Contains(t, on(t, store, 0, "inspect config/tenants/default"), `"name": "default"`)

	head := files(t, store, "catalog/*/metrics/HEAD")[0]
	require.NoError(t, os.Remove(head))
	_, err := values()
	require.ErrorContains(t, err, "silt repair")
	require.Contains(t, on(t, store, 1, "verify"), "missing catalog/")
	require.Contains(t, on(t, store, 1, "repair"), "from its copy")
	require.NoFileExists(t, head, "the plan was not confirmed")
	on(t, store, 0, "repair --yes")
	requireValues(t, values, 40, 20, 0)

	segment := files(t, store, "data/*/metrics/*")[0]
	require.Contains(t, on(t, store, 0, "inspect "+segment), `"inputs"`)
	backup := folderStore(t)
	on(t, store, 0, "backup "+backup.Location)
	for _, from := range []string{"--from " + backup.Location, ""} {
		require.NoError(t, os.Truncate(segment, 100))
		for _, command := range []string{"inspect " + segment, "verify", "scrub", "status"} {
			require.Contains(t, on(t, store, 1, command), filepath.Base(segment))
		}
		if out := on(t, store, 0, "repair --yes "+from); from != "" {
			require.Contains(t, out, "These steps lose nothing")
			requireValues(t, values, 40, 20, 0)
		} else {
			require.Contains(t, out, "Cannot be recovered:\n  - 1 rows of the metrics of tenant default")
		}
	}
	got, err := values()
	require.NoError(t, err)
	require.Len(t, got, 2)
	require.Len(t, files(t, store, "aside/data/*/metrics/*"), 1)
	require.Contains(t, on(t, store, 1, "status"), "ALARM gc_halted")
	require.Contains(t, on(t, store, 1, "gc --resume"), "not confirmed")
	on(t, store, 0, "gc --resume --yes")
	on(t, store, 0, "status")
}

func TestRepairRebuildsTheCatalogOfEverySignal(t *testing.T) {
	const rows = 30
	store, all := folderStore(t), streams()
	p := serve(t, store, "--mode=ingest")
	for n := int64(1); n <= rows; n++ {
		for _, s := range all {
			_, err := rig.OK(s.send(p.Client, n))
			require.NoError(t, err)
		}
		if n%7 == 0 {
			on(t, store, 0, []string{"fold", "compact --full"}[n%2])
		}
	}
	on(t, store, 0, "scrub")
	require.NoError(t, os.RemoveAll(filepath.Join(store.Location, "catalog")))
	on(t, store, 0, "repair --yes")
	on(t, store, 0, "gc --resume --yes")
	for _, command := range []string{"verify", "compact --full --gc-delay 0s"} {
		on(t, store, 0, command)
		cold := serve(t, store, "--mode=query")
		for _, s := range all {
			require.NoError(t, s.check(t, cold.Client, rows))
		}
	}
}

func TestShorteningRetentionSaysWhatWillGo(t *testing.T) {
	store, values := furnished(t)
	on(t, store, 0, "fold")
	store.Env = []string{"SILT_YES=true"}
	out := on(t, store, 1, "retention 30d --signal metrics")
	require.Contains(t, out, "1 rows in 1 segments")
	require.Contains(t, out, "not confirmed")
	require.Contains(t, on(t, store, 0, "retention"), "default/metrics: kept forever\n")

	require.Contains(t, on(t, store, 0, "retention 30d --signal metrics --yes"), "default/metrics: kept 30d, and nothing from before")
	// As if the minute had passed in which every process learns of it.
	earlier := time.Now().Add(-2 * time.Minute)
	require.NoError(t, os.Chtimes(files(t, store, "config/tenants/default")[0], earlier, earlier))
	require.Contains(t, on(t, store, 0, "compact --gc-delay 0s"), "expired 1, deleted 1")
	require.Contains(t, on(t, store, 0, "retention forever"), "default/metrics: kept forever, and nothing from before")
	requireValues(t, values, 20, 0)
}

func TestBadCommandsAreNamed(t *testing.T) {
	store, _ := furnished(t)
	for command, cause := range map[string]string{
		"retention 30":             "such as 36h, 30d or 1y",
		"retention 0d":             "is no retention",
		"retention 1d --signal x":  `there is no signal "x"`,
		"fold --tenant nobody":     `there is no tenant "nobody"`,
		"repair --rebuild metrics": "needs --tenant",
		"serve --mode everything":  "any of ingest, query and maintenance",
		"serve --tick 0s":          "from 100ms",
	} {
		require.Contains(t, on(t, store, 2, command), cause)
	}
	absent := folderStore(t)
	require.Contains(t, on(t, absent, 2, "status"), "holds no store")
	require.NoDirExists(t, absent.Location)
}

func TestModesRunAlone(t *testing.T) {
	store, s := folderStore(t), streams()[0]
	servers := map[string]*rig.Process{}
	routes := map[string]string{"ingest": "/api/v1/write", "query": "/api/v1/labels", "maintenance": "/api/v1/admin/fold"}
	for _, mode := range []string{"ingest", "query", "maintenance"} {
		if mode == "maintenance" {
			_, err := rig.OK(s.send(servers["ingest"].Client, 1))
			require.NoError(t, err)
			require.Eventually(t, func() bool {
				r, err := servers["query"].Do(http.MethodGet, "/metrics", nil)
				return err == nil && bytes.Contains(r.Body, []byte(`silt_alarm{name="fold_stalled"} 1`))
			}, 30*time.Second, 100*time.Millisecond)
			require.Empty(t, status(t, store).Members)
		}
		servers[mode] = serve(t, store, "--tick=100ms", "--mode="+mode)
		for owner, path := range routes {
			r, err := servers[mode].Do(http.MethodPost, path, nil, "Authorization", "")
			require.NoError(t, err)
			require.Equal(t, owner != mode, r.Status == http.StatusNotFound, "%s in mode %s", path, mode)
		}
	}
	require.Eventually(t, func() bool { return len(files(t, store, "inbox/*/*/*")) == 0 }, 30*time.Second, 10*time.Millisecond)
	require.NoError(t, s.check(t, servers["query"].Client, 1))
	require.Len(t, status(t, store).Members, 1)
	require.Zero(t, servers["maintenance"].Stop())
	require.Empty(t, status(t, store).Members, "it hands its units over")
}
