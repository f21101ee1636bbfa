package e2e

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

func TestKillLosesNoAcknowledgedWrite(t *testing.T) { killTest(t, folderStore(t)) }

// killTest has two servers share a store. One takes writes and merges, and is killed
// at random moments. The other merges too, and must see every write as soon as it
// has been acknowledged.
func killTest(t *testing.T, store rig.Store) {
	const kills, writers = 12, 3
	r, start := rand.New(rand.NewPCG(1, 1)), time.Now().Add(-time.Hour).Truncate(time.Second)
	witness := serve(t, store, "--gc-delay=0s")
	// A writer sends 1, 2, 3… and goes on to the next only once one is acknowledged.
	var acknowledged [writers]atomic.Int64
	check := func(c rig.Client) {
		for w := range writers {
			n := acknowledged[w].Load()
			answer, err := c.Query(rig.Query{Expr: fmt.Sprintf(`m{writer="%d"}[1h]`, w), End: start.Add(time.Duration(n) * time.Millisecond)})
			require.NoError(t, err)
			values := answer.Values()
			require.Len(t, values, int(n))
			for i, v := range values {
				require.InDelta(t, i+1, v, 0)
			}
		}
	}
	for range kills {
		victim := serve(t, store, "--gc-delay=0s")
		var (
			wg     sync.WaitGroup
			killed atomic.Bool
		)
		for w := range writers {
			wg.Go(func() {
				for {
					n := acknowledged[w].Load() + 1
					body := workload.Write(workload.Labels("m", "writer", fmt.Sprint(w)), prompb.Sample{Timestamp: start.UnixMilli() + n, Value: float64(n)})
					if _, err := rig.OK(victim.Write(body, "Idempotency-Key", []string{"", "", fmt.Sprint(n)}[w])); err != nil {
						assert.True(t, killed.Load(), err)
						return
					}
					acknowledged[w].Store(n)
				}
			})
		}
		wg.Go(func() {
			for victim.Admin("compact?full=true") == nil { //nolint:revive // Until it is killed.
			}
		})
		wg.Go(func() { assert.NoError(t, witness.Admin("compact?full=true")) })
		time.AfterFunc(time.Duration(20+r.IntN(300))*time.Millisecond, func() {
			killed.Store(true)
			victim.Kill()
		})
		for !killed.Load() {
			check(witness.Client)
		}
		wg.Wait()
	}
	witness.Kill()
	survivor := serve(t, store)
	check(survivor.Client)
	require.NoError(t, survivor.Admin("compact?full=true"))
	check(survivor.Client)
	require.Greater(t, acknowledged[2].Load(), int64(kills))
}
