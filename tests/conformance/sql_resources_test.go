package conformance

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/tests/rig"
)

// sqlSmall is a memory of which DuckDB gets 64 MiB.
const sqlSmall = 256 << 20

// sqlSort sorts 200 bytes for each of that many rows and each line.
func sqlSort(rows int) string {
	return fmt.Sprintf(`SELECT count(*), sum(range), sum(length(text))
		FROM (SELECT range, repeat(md5(body || range), 6) || '12345678' AS text FROM logs, range(%d) ORDER BY md5(body || range) OFFSET 0)`, rows)
}

// sqlTemp gives servers two cores and a TMPDIR, and returns a function that lists what matches in it.
func sqlTemp(t *testing.T) (dir string, list func(pattern string) []string) {
	// Each of DuckDB's threads needs memory that it cannot spill.
	cores := runtime.GOMAXPROCS(2)
	t.Cleanup(func() { runtime.GOMAXPROCS(cores) })
	dir = t.TempDir()
	t.Setenv("TMPDIR", dir)
	return dir, func(pattern string) []string {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern)) // The patterns are valid.
		// DuckDB keeps an empty file that marks the folder as its own.
		return slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_owner") })
	}
}

// sqlAwaitIdle returns once no memory is charged to queries.
func (s *silt) sqlAwaitIdle() {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		r, err := s.Do(http.MethodGet, "/metrics", nil)
		return err == nil && strings.Contains(string(r.Body), "\nsilt_query_memory_bytes 0\n")
	}, 5*sec, 2*time.Millisecond)
}

func TestSQLSpillsWhatDoesNotFit(t *testing.T) {
	_, list := sqlTemp(t)
	const rows = 400_000
	for name, c := range map[string]struct {
		memory, spill int64
		fits          bool
	}{
		"in memory": {2 << 30, 0, true}, "on disk": {sqlSmall, 1 << 30, true}, "no disk": {sqlSmall, 0, false}, "too little disk": {sqlSmall, 1 << 20, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, sqlMemory(c.memory, c.spill))
			s.sqlLines(0, "a", "b")
			if c.fits {
				require.Equal(t, fmt.Sprintf("[%d,%d,%d]", rows, rows/2*(rows/2-1), 200*rows), s.sqlAnswer(sqlSort(rows/2)).rows())
			} else {
				require.Contains(t, s.sqlError(http.StatusUnprocessableEntity, sqlRequest{Query: sqlSort(rows / 2)}), "raise --memory or --spill")
			}
			s.sqlAwaitIdle()
			require.Empty(t, list("*/*"))
			require.Equal(t, "[2]", s.sqlAnswer("SELECT count(*) FROM logs").rows())
		})
	}
	require.Empty(t, list("*"))
}

func TestCancelledSQLFreesMemoryAndFiles(t *testing.T) {
	_, list := sqlTemp(t)
	s := start(t, sqlMemory(sqlSmall, 4<<30))
	s.sqlLines(0, "a")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+sqlPath, strings.NewReader(sqlSort(1e12)))
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer "+rig.Token)
	ended := make(chan error, 1)
	go func() {
		resp, err := http.DefaultClient.Do(req)
		if err == nil {
			err = resp.Body.Close()
		}
		ended <- err
	}()
	require.Eventually(t, func() bool { return len(list("*/*")) > 0 }, 30*sec, 2*time.Millisecond)
	require.NotContains(t, s.get("/metrics"), "\nsilt_query_memory_bytes 0\n")
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)
	s.sqlAwaitIdle()
	require.Empty(t, list("*/*"))
}

func TestOnlyADeadProcessesSpillIsSwept(t *testing.T) {
	dir, list := sqlTemp(t)
	start(t, sqlMemory(sqlSmall, 1<<30)).sqlAnswer("SELECT 1")
	live := list("*")
	require.Len(t, live, 1)
	// A dead process leaves a folder on which nobody has a lock.
	dead, foreign := filepath.Join(dir, "silt-spill-1"), filepath.Join(dir, "silt-spill-notes")
	for _, folder := range []string{dead, foreign, live[0]} {
		require.NoError(t, os.MkdirAll(folder, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, "block"), nil, 0o600))
	}
	link := filepath.Join(dir, "silt-spill-2")
	require.NoError(t, os.Symlink(foreign, link))
	start(t)
	require.ElementsMatch(t, []string{live[0], foreign, link}, list("*"))
	require.Len(t, list("*/block"), 3)
}

// sqlSegments leaves three segments of logs and three of samples, of one row each.
func (s *silt) sqlSegments() {
	for i := range 3 {
		name := fmt.Sprint("m", i)
		s.sqlLines(time.Duration(i)*sec, name)
		s.floats(name, float64(i+1))
		require.NoError(s.t, s.Admin("fold"))
	}
	s.restart()
}

func TestSQLOutlivesAMergeAtAnyRequest(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT count(*), sum(value) FROM logs JOIN samples ON body = name WHERE logs.ts < now()": "[3,6.0]",
		"SELECT body FROM logs ORDER BY ts DESC LIMIT 2":                                          `["m2"] ["m1"]`,
		"SELECT count(*), max(body) FROM logs":                                                    `[3,"m2"]`,
	} {
		for n, reached := 0, true; reached; n++ {
			s := start(t)
			s.sqlSegments()
			other, before := s.process(), s.keys(layout.DataRoot)
			var requests atomic.Int64
			s.store.Behave(memstore.Behavior{Before: func(memstore.Op, string) error {
				if requests.Add(1) != int64(n+1) {
					return nil
				} else if err := other.Admin("compact?full=true"); err != nil {
					return err
				}
				return s.store.Delete(t.Context(), before)
			}})
			require.Equal(t, want, s.sqlAnswer(text).rows(), "at request %d", n)
			reached = requests.Load() > int64(n)
			require.True(t, reached || n > 3)
			s.sqlAwaitIdle()
		}
	}
}

func TestSQLNamesAnObjectThatIsLost(t *testing.T) {
	for _, signal := range []layout.Signal{layout.Logs, layout.Metrics} {
		s := start(t)
		s.sqlSegments()
		lost := s.keys(layout.Unit{Tenant: s.Unit.Tenant, Signal: signal}.Data(""))[:1]
		require.NoError(t, s.store.Delete(t.Context(), lost))
		for _, text := range []string{"SELECT sum(value) FROM logs JOIN samples ON body = name", "SELECT sum(value) FROM samples JOIN logs ON body = name"} {
			require.Contains(t, s.sqlError(http.StatusInternalServerError, sqlRequest{Query: text}), lost[0])
		}
		s.sqlAwaitIdle()
	}
}
