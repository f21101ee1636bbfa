package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// silt runs a command to its end.
func silt(t *testing.T, env []string, args ...string) (output string, exit int) {
	cmd := exec.CommandContext(t.Context(), filepath.Join(programs, "silt"), args...)
	cmd.Env, cmd.Dir = append(rig.Environment(), env...), t.TempDir()
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func TestFirstStartMakesAToken(t *testing.T) {
	home, store := t.TempDir(), folderStore(t)
	store.Env = []string{"SILT_TOKEN=", "HOME=" + home, "XDG_CONFIG_HOME=", "SILT_GC_DELAY=5m"}
	out, exit := silt(t, store.Env, "token")
	require.Equal(t, 1, exit)
	require.Contains(t, out, "silt serve")

	var token string
	for range 2 {
		p := serve(t, store, "--memory", "1GiB")
		if token == "" {
			out, _ = silt(t, store.Env, "token")
			token = strings.TrimSpace(out)
		}
		_, err := rig.OK(p.Do(http.MethodGet, "/metrics", nil, "Authorization", "Bearer "+token))
		require.NoError(t, err)
		require.Zero(t, p.Stop())
		require.NotContains(t, p.Log(), token)
		for _, line := range []string{
			`"name":"gc-delay","value":"5m0s","source":"SILT_GC_DELAY"`, `"name":"memory","value":"1GiB","source":"--memory"`,
			`"name":"query-timeout","value":"2m0s","source":"default"`, `"name":"cache","value":"245MiB","source":"1/3 of the heap that memory allows"`,
		} {
			require.Contains(t, p.Log(), line)
		}
	}
	files, _ := filepath.Glob(filepath.Join(home, "*", "silt", "*"))
	more, _ := filepath.Glob(filepath.Join(home, "*", "*", "silt", "*")) // macOS.
	require.Len(t, append(files, more...), 1)
	info, err := os.Stat(append(files, more...)[0])
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestBadSettingsAreNamed(t *testing.T) {
	for cause, c := range map[string]struct{ env, flag string }{
		"SILT_GC_DELAY=\"soon\"":  {env: "SILT_GC_DELAY=soon"},
		"such as 2GiB":            {flag: "--memory=lots"},
		"must not be negative":    {flag: "--gc-delay=-1s"},
		"neither a folder nor s3": {flag: "--store=gs://bucket"},
		"names no bucket":         {flag: "--store=s3://"},
		"unknown feature":         {flag: "--enable-feature=everything"},
		"unknown flag":            {flag: "--stor=x"},
	} {
		out, exit := silt(t, []string{"SILT_TOKEN=t", "SILT_LISTEN=127.0.0.1:0", c.env}, strings.Fields("serve "+c.flag)...)
		require.Equal(t, 2, exit, out)
		require.Contains(t, out, cause)
	}
}

func TestStoreThatIgnoresConditionsIsRefused(t *testing.T) {
	for _, careless := range []bool{false, true} {
		backend := s3mem.New()
		require.NoError(t, backend.CreateBucket("bucket"))
		s3 := gofakes3.New(backend).Server()
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if careless {
				r.Header.Del("If-Match")
			}
			s3.ServeHTTP(w, r)
		}))
		defer server.Close()
		env := append(rig.S3Env(server.URL, "test", "test"), "SILT_STORE=s3://bucket", "SILT_TOKEN=t", "SILT_LISTEN=127.0.0.1:0")
		if !careless {
			out, exit := silt(t, env, "store", "qualify")
			require.Zero(t, exit, out)
			require.Contains(t, out, "s3://bucket qualifies")
			continue
		}
		for _, command := range []string{"store qualify", "serve"} {
			out, exit := silt(t, env, strings.Fields(command)...)
			require.Equal(t, 1, exit)
			require.Contains(t, out, "accepted a write whose condition was false")
		}
	}
}

func TestShutdownFinishesTheWriteUnderWay(t *testing.T) {
	store, now := folderStore(t), time.Now()
	p := serve(t, store)
	body := workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: now.UnixMilli(), Value: 7})
	conn, err := net.Dial("tcp", p.Address)
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /api/v1/write HTTP/1.1\r\nHost: silt\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n", rig.Token, len(body))
	replies := bufio.NewReader(conn)
	status := func() int {
		resp, err := http.ReadResponse(replies, nil)
		require.NoError(t, err)
		_, _ = io.Copy(io.Discard, resp.Body)
		return resp.StatusCode
	}
	require.Equal(t, http.StatusContinue, status())

	exit := make(chan int)
	go func() { exit <- p.Stop() }()
	require.Eventually(t, func() bool {
		r, err := p.Do(http.MethodGet, "/-/ready", nil)
		return err == nil && r.Status == http.StatusServiceUnavailable
	}, 20*time.Second, time.Millisecond)
	refused, err := p.Write(body)
	require.NoError(t, err)
	require.Equal(t, http.StatusServiceUnavailable, refused.Status)

	_, err = conn.Write(body)
	require.NoError(t, err)
	require.Equal(t, http.StatusNoContent, status())
	require.Zero(t, <-exit)
	answer, err := serve(t, store).Query(rig.Query{Expr: "m", End: now})
	require.NoError(t, err)
	require.Equal(t, []float64{7}, answer.Values())
}

func TestServerFoldsByItself(t *testing.T) {
	store := folderStore(t)
	p := serve(t, store)
	for i := range 200 {
		_, err := rig.OK(p.Write(workload.Write(workload.Labels("m"), prompb.Sample{Timestamp: int64(i), Value: 1})))
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool {
		batches, _ := filepath.Glob(filepath.Join(store.Location, "inbox", "*", "*", "*"))
		return len(batches) == 0
	}, 30*time.Second, 5*time.Millisecond)
}
