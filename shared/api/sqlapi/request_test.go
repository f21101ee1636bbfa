package sqlapi

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/fault"
)

// A body is refused as the caller's fault, or has only parameters that DuckDB can take.
func FuzzRequest(f *testing.F) {
	f.Add([]byte("SELECT 1"))
	f.Add([]byte(`{"query":"SELECT ?","params":[1,0.5,null,["a"],[true],[1,2.5]],"start":"2020-01-01T00:00:00Z","end":1e10}`))
	f.Add([]byte(`{"query":"SELECT $a","params":{"a":1e999}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		req, err := parseRequest(body)
		if err != nil {
			require.Equal(t, fault.Invalid, fault.KindOf(err))
			return
		}
		require.NotEmpty(t, req.Text)
		for name, value := range req.Params {
			switch value.(type) {
			case nil, bool, int64, float64, string, []bool, []int64, []float64, []string:
			default:
				t.Fatalf("$%s is a %T", name, value)
			}
		}
	})
}
