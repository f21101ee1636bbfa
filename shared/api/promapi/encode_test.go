package promapi

import (
	"encoding/json"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/layout"
)

// Any text and any value come back from the JSON as they went in.
func FuzzEncode(f *testing.F) {
	for _, v := range []float64{0, math.Copysign(0, -1), -3, 0.1, 1e-7, 1 << 53, 1e21, math.Inf(-1), 5e-324} {
		f.Add("a\"\\\n</script>\u2028é", int64(-1050), v)
	}
	f.Fuzz(func(t *testing.T, text string, at int64, v float64) {
		if !utf8.ValidString(text) || text == "" || !layout.Always().Contains(at) || math.IsNaN(v) {
			return
		}
		series := &promql.Series{Metric: labels.FromStrings(text, text), Floats: []promql.FPoint{{T: at, F: v}, {T: at + 1, F: v}}}
		var e encoder
		encoded := e.appendSeries(nil, series)
		require.Equal(t, encoded, e.appendSeries(nil, series))
		require.NotContains(t, string(encoded), "<")
		var got struct {
			Metric map[string]string
			Values [][2]any
		}
		require.NoError(t, json.Unmarshal(encoded, &got))
		require.Equal(t, map[string]string{text: text}, got.Metric)
		for i, point := range got.Values {
			require.Equal(t, at+int64(i), int64(math.Round(point[0].(float64)*1000)))
			back, err := strconv.ParseFloat(point[1].(string), 64)
			require.NoError(t, err)
			require.Equal(t, math.Float64bits(v), math.Float64bits(back))
		}
	})
}

func FuzzParameters(f *testing.F) {
	for _, text := range []string{"1798900000.123", "2027-01-02T03:04:05+01:00", "5m", "-1", "1e400", "NaN", "+Inf"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := &request{Request: &http.Request{Form: url.Values{"p": {text}}}}
		require.InDelta(t, 0, r.millis("p", 0), 2*layout.MaxTime)
		require.GreaterOrEqual(t, int64(r.duration("p")), int64(0))
		require.Positive(t, r.limit("p"))
	})
}
