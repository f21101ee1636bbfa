package sqlapi

import (
	"bytes"
	"encoding/csv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A cell reads back as one field: its text, after an apostrophe if that is a formula.
func FuzzCell(f *testing.F) {
	for _, seed := range []string{"", `a,"b"`, "=1+1", "  @a", "\"\n\"", "'a", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		records, err := csv.NewReader(bytes.NewReader(appendCell(nil, []byte(text)))).ReadAll()
		require.NoError(t, err)
		text = strings.ReplaceAll(text, "\r\n", "\n") // As the reader does.
		require.Contains(t, [][][]string{{{text}}, {{"'" + text}}}, records)
		require.NotRegexp(t, `^ *[-=+@\t\r]`, records[0][0])
	})
}
