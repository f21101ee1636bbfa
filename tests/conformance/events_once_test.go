package conformance

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/tests/rig"
)

// The lines have no time, so each try would give them another.
const eventsTwoLines = `{"msg":"a"}` + "\n" + `{"msg":"a"}`

func TestKeyedLinesAreStoredOnceAndUnkeyedEachTime(t *testing.T) {
	s, unkeyed := start(t), 0
	s.atEveryStage(func(t *testing.T) {
		require.Contains(t, string(s.ok(s.eventsLines(eventsTwoLines, "Idempotency-Key", "k")).Body), `"stored":2`)
		s.refused(http.StatusUnprocessableEntity, "Idempotency-Key")(s.eventsLines(`{"msg":"other"}`, "Idempotency-Key", "k"))
		s.ok(s.eventsLines(fmt.Sprintf(`{"msg":"b","ts":%d}`, nanos(0))))
		unkeyed++
		require.Equal(t, []string{"2", fmt.Sprint(unkeyed)}, s.eventsValues("SELECT count(*) FROM logs GROUP BY body ORDER BY body"))
	})
}

func TestKeyedLinesSurviveAMishapAtEachRequest(t *testing.T) {
	for name, mishap := range map[string]func(s *silt, retry func()) error{
		"the store goes away": func(s *silt, _ func()) error {
			dead := errors.New("the store is gone")
			s.store.Behave(memstore.Behavior{Before: func(memstore.Op, string) error { return dead }})
			return dead
		},
		"acknowledgements are lost": func(s *silt, _ func()) error { //nolint:unparam // The type is the table's.
			s.store.Behave(memstore.Behavior{Faults: memstore.Faults{LostAck: 1}})
			return nil
		},
		"a retry overtakes it and is merged": func(s *silt, retry func()) error {
			retry()
			return mergeAll(s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			for n, reached := 0, new(true); *reached; n++ {
				send := func(c rig.Client) (rig.Reply, error) {
					return c.Do(http.MethodPost, "/api/v1/logs", []byte(eventsTwoLines), "Idempotency-Key", fmt.Sprint(n))
				}
				retry, first := func() { s.ok(send(s.Client)) }, s.process()
				reached = s.atRequest(n, func() error { return mishap(s, retry) })
				_, err := send(first.Client)
				require.NoError(t, err)
				s.store.Behave(memstore.Behavior{})
				require.True(t, *reached || n >= 2)
				for _, step := range []func(){func() {}, func() { require.NoError(t, mergeAll(s)) }, s.restart} {
					step()
					retry()
					require.Equal(t, []string{fmt.Sprint(2 * (n + 1))}, s.eventsValues("SELECT count(*) FROM logs"), "request %d", n)
				}
			}
		})
	}
}
