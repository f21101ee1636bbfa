package repair

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/maintain"
)

// In a case, a lower-case letter is a batch, and an upper-case one a job's only segment.
func TestSalvage(t *testing.T) {
	batch := func(letter rune) inbox.Name { return inbox.Name{ID: inbox.ID{Random: uint64(letter)}} }
	segment := func(letter rune) catalog.Segment {
		return catalog.Origin{Job: catalog.ObjectName(1, uint64(letter))}.Name(catalog.Segment{Detail: string(letter)})
	}
	for name, c := range map[string]struct{ jobs, inbox, want string }{
		"a fold whose batches are gone":             {"A=ab", "", "A"},
		"a fold that deleted some":                  {"A=ab", "b", "A"},
		"a fold that may not have finished":         {"A=ab", "ab", ""},
		"a fold that died, and the next":            {"A=ab B=abc", "", "B"},
		"a loser across two winners":                {"A=ab B=abc C=cd", "", "AC"},
		"a merge whose inputs are gone":             {"M=AB", "", "M"},
		"a merge in doubt displaces no input":       {"A=a M=AB", "", "AM"},
		"a merge that may not have finished":        {"A=a B=b M=AB", "", "AB"},
		"a fold that a merge shows to have won":     {"A=ab B=ab M=BC", "", "BM"},
		"rivals that cannot be told apart are kept": {"A=ab B=bc", "", "AB"},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				segments []maintain.Segment
				waiting  []inbox.Entry
				got      []string
			)
			for _, text := range strings.Fields(c.jobs) {
				s := maintain.Segment{Entry: segment(rune(text[0]))}
				for _, input := range text[2:] {
					s.Inputs = append(s.Inputs, map[bool]string{true: batch(input).String(), false: segment(input).Name}[input >= 'a'])
				}
				segments = append(segments, s)
			}
			for _, letter := range c.inbox {
				waiting = append(waiting, inbox.Entry{Name: batch(letter)})
			}
			for _, s := range salvage(segments, nil, nil, waiting).segments {
				got = append(got, s.Detail)
			}
			require.ElementsMatch(t, strings.Split(c.want, ""), got)
		})
	}
}
