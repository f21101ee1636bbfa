package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each text is valid SQL, in which the parser takes no X for a bracket or a sign.
func quotings() []string {
	return []string{
		`'X'`, `'it''s X'`, `'\', 'X'`, `E'\'X'`, `e'a''\'X'`, `1 AS "X"`, `1 AS "'"`, `$$X'$$`, `$a1$X$$'$a1$`, `1 -- X'` + "\n", `1 -- X'` + "\r",
		`1 /* /* X */ X' */`, `1 /*/ X' */`, `date'2020-01-01', '\', 'X'`, `1 AS a$b$`, `$name`, `$1`,
	}
}

func TestOnlyWhatIsParsedCountsAsNesting(t *testing.T) {
	conn := connect(t)
	for _, run := range []string{strings.Repeat("(", maxBrackets+1), strings.Repeat("- ", maxSigns+1), strings.Repeat("+/**/", maxSigns+1)} {
		for _, quoting := range quotings() {
			text := "SELECT " + strings.ReplaceAll(quoting, "X", run)
			_, err := Parse(t.Context(), conn, Tables(), text)
			require.NoError(t, err, text)
			require.ErrorContains(t, checkNesting(text+", "+run), "more than", text)
		}
	}
	_, err := Parse(t.Context(), conn, Tables(), "SELECT "+strings.Repeat("-(", maxBrackets)+"1"+strings.Repeat(")", maxBrackets))
	require.NoError(t, err)
}
