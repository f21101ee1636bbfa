package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// stream is a sender of the numbers 1, 2, 3… It goes on to the next only once one is
// acknowledged, and until then tries any server.
type stream struct {
	send func(c rig.Client, n int64) (rig.Reply, error)
	// read returns how many rows, and how many different numbers, there are up to n.
	read         func(c rig.Client, n int64) (rows, distinct int64, err error)
	acknowledged atomic.Int64
}

func streams() []*stream {
	start := time.Now().Add(-time.Hour).Truncate(time.Second)
	return []*stream{{
		send: func(c rig.Client, n int64) (rig.Reply, error) {
			return c.Write(workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: start.UnixMilli() + n, Value: float64(n)}))
		},
		read: func(c rig.Client, n int64) (int64, int64, error) {
			answer, err := c.Query(rig.Query{Expr: "m[1h]", End: start.Add(time.Duration(n) * time.Millisecond)})
			return int64(len(answer.Values())), int64(len(slices.Compact(answer.Values()))), err
		},
	},
		events(start, "/v1/logs", `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":"%[1]d","body":{"stringValue":"%[2]d"}}]}]}]}`,
			"SELECT count(*), count(DISTINCT body) FROM logs WHERE CAST(body AS BIGINT) <= %d"),
		events(start, "/v1/traces", `{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"%032[2]x","spanId":"%016[2]x","name":"%[2]d","startTimeUnixNano":"%[1]d","endTimeUnixNano":"%[1]d"}]}]}]}`,
			"SELECT count(*), count(DISTINCT name) FROM spans WHERE CAST(name AS BIGINT) <= %d"),
	}
}

// events returns a stream of rows, which unlike samples would show if they were doubled.
// One in ten is three days late.
func events(start time.Time, path, body, query string) *stream {
	return &stream{
		send: func(c rig.Client, n int64) (rig.Reply, error) {
			at := start.Add(time.Duration(n) * time.Millisecond)
			if n%10 == 0 {
				at = at.AddDate(0, 0, -3)
			}
			return c.Do(http.MethodPost, path, fmt.Appendf(nil, body, at.UnixNano(), n), "Content-Type", "application/json", "Idempotency-Key", fmt.Sprint(n))
		},
		read: func(c rig.Client, n int64) (int64, int64, error) {
			r, err := rig.OK(c.Do(http.MethodPost, "/api/v1/sql", fmt.Appendf(nil, `{"query":%q}`, fmt.Sprintf(query, n)), "Content-Type", "application/json"))
			var answer struct{ Data struct{ Rows [1][2]int64 } }
			if err == nil {
				err = json.Unmarshal(r.Body, &answer)
			}
			return answer.Data.Rows[0][0], answer.Data.Rows[0][1], err
		},
	}
}

// check fails the test if a server answers, and does not have each number up to n once.
func (s *stream) check(t *testing.T, c rig.Client, n int64) error {
	rows, distinct, err := s.read(c, n)
	if err == nil {
		assert.Equal(t, []int64{n, n}, []int64{rows, distinct})
	} else {
		assert.NotRegexp(t, "status (500|4)", err.Error())
	}
	return err
}

// cluster is servers that share a store, under steady writes and queries.
type cluster struct {
	t       *testing.T
	store   rig.Store
	servers [3]atomic.Pointer[rig.Process]
	streams []*stream
	answers atomic.Int64
	// stop ends the load.
	stop func()
}

func (c *cluster) start(i int, address string) {
	flags := []string{"--tick=200ms", "--gc-delay=1s", "--memory=512MiB"}
	c.servers[i].Store(running(c.t)(rig.Silt(filepath.Join(programs, "silt"), c.t.TempDir(), address, c.store, flags...)))
}

func (c *cluster) any() rig.Client { return c.servers[rand.IntN(len(c.servers))].Load().Client }

func startCluster(t *testing.T, store rig.Store) *cluster {
	c := &cluster{t: t, store: store, streams: streams()}
	for i := range c.servers {
		c.start(i, "")
	}
	var (
		wg      sync.WaitGroup
		stopped atomic.Bool
	)
	every := func(period time.Duration, do func()) {
		wg.Go(func() {
			for ; !stopped.Load(); time.Sleep(period) {
				do()
			}
		})
	}
	for _, s := range c.streams {
		every(20*time.Millisecond, func() {
			if _, err := rig.OK(s.send(c.any(), s.acknowledged.Load()+1)); err == nil {
				s.acknowledged.Add(1)
			}
		})
		every(100*time.Millisecond, func() {
			if s.check(t, c.any(), s.acknowledged.Load()) == nil {
				c.answers.Add(1)
			}
		})
	}
	c.stop = func() {
		stopped.Store(true)
		wg.Wait()
	}
	t.Cleanup(c.stop)
	return c
}

// on runs a command on a store, with no input, and requires an exit code.
func on(t *testing.T, store rig.Store, exit int, command string) string {
	t.Helper()
	out, code := silt(t, store.Env, append(strings.Fields(command), "--store", store.Location)...)
	require.Equal(t, exit, code, "silt %s:\n%s", command, out)
	return out
}

func status(t *testing.T, store rig.Store) (s maintain.Status) {
	out, _ := silt(t, store.Env, "status", "--json", "--store", store.Location)
	require.NoError(t, json.NewDecoder(strings.NewReader(out)).Decode(&s), out)
	return s
}

// clusterTest kills servers at random, and asks for no maintenance. list returns the keys
// under a prefix.
func clusterTest(t *testing.T, store rig.Store, list func(prefix string) []string) {
	const kills = 15
	on(t, store, 0, "store qualify")
	c, r := startCluster(t, store), rand.New(rand.NewPCG(1, 1))
	owners := map[string]bool{}
	for range kills {
		time.Sleep(time.Duration(300+r.IntN(900)) * time.Millisecond)
		for _, u := range status(t, store).Units {
			if owner := u.Jobs[maintain.JobFold].Owner; owner != "" {
				owners[owner] = true
			}
		}
		i := r.IntN(len(c.servers))
		victim := c.servers[i].Load()
		victim.Kill()
		// Some come back as themselves, and some are replaced.
		c.start(i, []string{victim.Address, ""}[r.IntN(2)])
	}
	c.stop()
	var written, segments int64
	// Orphans take two epochs to go.
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		s := status(c.t, store)
		assert.Len(t, s.Members, len(c.servers))
		segments = 0
		for _, u := range s.Units {
			assert.Zero(t, u.Backlog)
			assert.Empty(t, u.Alarms)
			assert.NotZero(t, u.Scrubbed)
			assert.Less(t, u.Segments, 36, "fewer than eight on each level of two days")
			segments += int64(u.Segments)
		}
		assert.Len(t, list("data/"), int(segments))
	}, 2*time.Minute, time.Second)
	for _, s := range c.streams {
		require.Greater(t, s.acknowledged.Load(), int64(2*kills))
		require.NoError(t, s.check(t, c.any(), s.acknowledged.Load()))
		written += s.acknowledged.Load()
	}
	require.Greater(t, len(owners), 1)
	require.Greater(t, c.answers.Load(), int64(kills))
	on(t, store, 0, "verify")
	t.Logf("%d writes and %d answers under %d kills; %d owners; %d segments are left", written, c.answers.Load(), kills, len(owners), segments)
}

// backupTest takes backups while the store is written, merged and collected.
func backupTest(t *testing.T, store, backup, restored rig.Store) {
	c := startCluster(t, store)
	before := make([]int64, len(c.streams))
	for round := range int64(3) {
		for i, s := range c.streams {
			require.Eventually(t, func() bool { return s.acknowledged.Load() > 25*(round+1) }, time.Minute, 10*time.Millisecond)
			before[i] = s.acknowledged.Load()
		}
		require.Contains(t, on(t, store, 0, "backup "+backup.Location), "has every write acknowledged before")
	}
	c.stop()
	on(t, backup, 0, "verify")
	require.Contains(t, on(t, rig.Store{Location: backup.Location, Env: append(backup.Env, "SILT_TOKEN=t")}, 2, "serve --listen 127.0.0.1:0"), "it is a backup")
	require.Contains(t, on(t, backup, 2, "compact"), "is a backup")
	require.Contains(t, on(t, store, 2, "restore "+backup.Location), "give an empty folder")
	require.Contains(t, on(t, restored, 2, "restore "+store.Location), "no backup")

	on(t, restored, 0, "restore "+backup.Location)
	require.Contains(t, on(t, store, 2, "backup "+restored.Location), "give an empty folder")
	p := serve(t, restored)
	for i, s := range c.streams {
		// The last is sent again, as by a sender that never heard of the mishap.
		_, err := rig.OK(s.send(p.Client, before[i]))
		require.NoError(t, err)
		require.NoError(t, s.check(t, p.Client, before[i]))
	}
	require.Contains(t, on(t, restored, 1, "status"), "ALARM gc_halted on default/metrics: the store was restored")
	on(t, restored, 0, "gc --resume --yes")
	on(t, restored, 0, "compact --full")
	on(t, restored, 0, "status")
	for i, s := range c.streams {
		require.NoError(t, s.check(t, p.Client, before[i]))
	}
}

func TestBackupUnderLoad(t *testing.T) { backupTest(t, folderStore(t), folderStore(t), folderStore(t)) }
