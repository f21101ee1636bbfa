//go:build full

package e2e

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScanOfTenTimesTheBudgetsOnMinIO(t *testing.T) {
	const (
		memory, spill       = 128 << 20, 16 << 20
		perRequest, lineLen = 8000, 1000
		requests            = 10*(memory+spill)/(perRequest*lineLen) + 1
	)
	store := minio(t)
	loader, noise := serve(t, store, "--memory=1GiB"), rand.NewChaCha8([32]byte{})
	filler, start := strings.Repeat("the quick brown fox ", lineLen/20), time.Now().Add(-time.Hour).UnixNano()
	var body []byte
	for request := range requests {
		body = body[:0]
		for i := range perRequest {
			var id [4]byte
			_, _ = noise.Read(id[:]) // It never fails.
			body = fmt.Appendf(body, `{"ts":%d,"service":"s%d","shard":%d,"msg":"%s step%d %s"}`+"\n",
				start+int64(request*perRequest+i)*1000, i%4, i%1000, hex.EncodeToString(id[:]), i%100, filler)
		}
		succeeded(t)(loader.Do(http.MethodPost, "/api/v1/logs", body))
	}
	require.NoError(t, loader.Admin("fold"))
	loader.Kill()

	p := serve(t, store, "--mode=query", fmt.Sprintf("--memory=%dB", memory), fmt.Sprintf("--spill=%dB", spill))
	const lines = requests * perRequest
	for statement, want := range map[string]int{
		`SELECT count(*) AS n FROM logs WHERE body LIKE '% step7 %'`:                                                   lines / 100,
		`SELECT count(*) AS n FROM logs WHERE regexp_matches(body, 'step[78] ')`:                                       lines / 50,
		`SELECT min(n) AS n FROM (SELECT count(*) AS n FROM logs GROUP BY service_name, attrs['shard'])`:               lines / 1000,
		`SELECT max(n) AS n FROM (SELECT count(*) AS n FROM logs WHERE strlen(body) > 9 GROUP BY substr(body, 10, 6))`: lines / 100,
	} {
		began := time.Now()
		r := succeeded(t)(p.Do(http.MethodPost, "/api/v1/sql", []byte(statement), "Accept", "application/x-ndjson"))
		require.JSONEq(t, fmt.Sprintf(`{"n":%d}`, want), string(r.Body), statement)
		peak, err := p.PeakMemory()
		require.NoError(t, err)
		// The limit does not count the program's code.
		code, err := p.MappedMemory()
		require.NoError(t, err)
		t.Logf("%d MB of text in %s, peak %d MiB of which %d are code: %s", lines*lineLen/1_000_000, time.Since(began).Round(time.Millisecond), peak>>20, code>>20, statement)
		assert.Less(t, peak-code, int64(memory), statement)
	}
}
