package health_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/api/health"
	"github.com/siltdb/silt/shared/host"
)

func TestRoutesFailWhenWedgedOrDraining(t *testing.T) {
	h, mux := host.NewSeeded(1, time.Now()), http.NewServeMux()
	m := health.NewMonitor(h)
	m.Mount(mux)
	expect := func(healthy, ready int, text string) {
		t.Helper()
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/-/healthy", nil))
		require.Equal(t, healthy, w.Code)
		w = httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/-/ready", nil))
		require.Equal(t, ready, w.Code)
		require.Contains(t, w.Body.String(), text)
	}
	done, _ := m.Begin("fold", time.Minute)
	h.Advance(time.Minute)
	expect(200, 200, "ready")
	h.Advance(time.Minute)
	expect(503, 503, "wedged: fold has run 1m0s past its time limit")
	done()
	expect(200, 200, "ready")

	done, _ = m.Begin("write", time.Minute)
	drained := m.Drain()
	expect(200, 503, "draining")
	_, ok := m.Begin("another write", time.Minute)
	require.False(t, ok)
	select {
	case <-drained:
		t.Fatal("drained with a write under way")
	default:
	}
	done()
	<-drained
}
