package conformance

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/tests/rig"
)

// base is a recent time, at noon so that an hour or two stay within its day.
var base = time.Now().Truncate(24 * time.Hour).Add(-12 * time.Hour)

// ms returns the time that long after base.
func ms(d time.Duration) int64 { return base.Add(d).UnixMilli() }

// silt is a server on a store in memory.
type silt struct {
	*rig.Embedded
	t      testing.TB
	store  *memstore.Store
	adjust []func(*app.Settings)
}

func start(t testing.TB, adjust ...func(*app.Settings)) *silt {
	s := &silt{t: t, store: memstore.New(host.Real{}), adjust: adjust}
	s.restart()
	t.Cleanup(func() { s.Close() })
	return s
}

// restart replaces the server by one that knows only the store.
func (s *silt) restart() {
	if s.Embedded != nil {
		s.Close()
	}
	var err error
	s.Embedded, err = rig.Embed(s.store, host.Real{}, s.adjust...)
	require.NoError(s.t, err)
}

// ok fails the test unless the reply is a success.
func (s *silt) ok(r rig.Reply, err error) rig.Reply {
	s.t.Helper()
	r, err = rig.OK(r, err)
	require.NoError(s.t, err)
	return r
}

func (s *silt) get(path string) string {
	s.t.Helper()
	return string(s.ok(s.Do(http.MethodGet, path, nil)).Body)
}

func (s *silt) writeV2(body []byte) (rig.Reply, error) {
	return s.Write(body, "Content-Type", rig.RemoteWriteV2)
}

// at answers an instant query that long after base.
func (s *silt) at(d time.Duration, expr string) rig.Answer {
	s.t.Helper()
	answer, err := s.Query(rig.Query{Expr: expr, End: base.Add(d)})
	require.NoError(s.t, err)
	return answer
}

// atEveryStage runs check before the fold, after it, after compaction and after a
// restart.
func (s *silt) atEveryStage(check func(t *testing.T)) {
	for _, stage := range []struct{ name, route string }{{"unfolded", ""}, {"folded", "fold"}, {"merged", "compact?full=true"}, {"restarted", ""}} {
		if stage.route != "" {
			require.NoError(s.t, s.Admin(stage.route))
		} else if stage.name == "restarted" {
			s.restart()
		}
		outer := s.t.(*testing.T)
		outer.Run(stage.name, func(t *testing.T) {
			s.t = t
			check(t)
		})
		s.t = outer
	}
}

// keys lists the store.
func (s *silt) keys(prefix string) (keys []string) {
	entries, _, err := objstore.ListAll(s.t.Context(), s.store, prefix, 1<<30)
	require.NoError(s.t, err)
	for _, e := range entries {
		keys = append(keys, e.Key)
	}
	return keys
}
