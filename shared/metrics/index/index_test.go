package index_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/index"
)

func encode(series []labels.Labels) []byte {
	var w index.Writer
	for _, s := range series {
		var refs []index.Ref
		s.Range(func(l labels.Label) { refs = append(refs, w.Intern(w.Name([]byte(l.Name)), []byte(l.Value))) })
		w.Add(refs)
	}
	return w.AppendSeries(w.AppendSymbols(nil))
}

func decode(data []byte) (*index.Index, error) {
	x, c := new(index.Index), frame.NewCursor(data)
	x.Read(&c)
	return x, c.Err()
}

func TestIndexAgreesWithTheLabels(t *testing.T) {
	name := rapid.Custom(func(t *rapid.T) string { return fmt.Sprint("n", rapid.IntRange(0, 11).Draw(t, "name")) })
	oneSeries := rapid.Map(rapid.MapOf(name, rapid.SampledFrom([]string{"a", "b", "ab", "n1", "é"})), labels.FromMap)
	oneMatcher := rapid.Custom(func(t *rapid.T) *labels.Matcher {
		return labels.MustNewMatcher(labels.MatchType(rapid.IntRange(0, 3).Draw(t, "type")), name.Draw(t, "name"),
			rapid.SampledFrom([]string{"", "a", "a|b", "a.*", ".+", ".*", "b|", "zz"}).Draw(t, "value"))
	})
	rapid.Check(t, func(t *rapid.T) {
		series := rapid.SliceOfN(oneSeries, 1, 60).Draw(t, "series")
		x, err := decode(encode(series))
		require.NoError(t, err)
		backward := slices.Clone(series)
		slices.Reverse(backward)
		other, err := decode(encode(backward))
		require.NoError(t, err)
		if rapid.Bool().Draw(t, "keep") {
			x.KeepLabels()
		}
		for i, s := range series {
			require.Equal(t, s.String(), x.Labels(i).String())
			for j, o := range backward {
				if labels.Equal(s, o) != (x.ID(i) == other.ID(j)) {
					t.Fatalf("IDs disagree with labels %v and %v", s, o)
				}
			}
		}
		for range 20 {
			matchers := rapid.SliceOfN(oneMatcher, 0, 3).Draw(t, "matchers")
			want := []uint32{99}
			for i, s := range series {
				if !slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return !m.Matches(s.Get(m.Name)) }) {
					want = append(want, uint32(i))
				}
			}
			require.Equal(t, want, x.Match([]uint32{99}, matchers))
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add(encode([]labels.Labels{labels.FromStrings("a", "1", "b", "2"), labels.FromStrings("a", "2", "b", "2"), labels.FromStrings("c", "1")}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if x, err := decode(data); err == nil {
			x.Keep()
			for _, i := range x.Match(nil, []*labels.Matcher{labels.MustNewMatcher(labels.MatchNotEqual, "a", "1")}) {
				_, repeats := x.Labels(int(i)).HasDuplicateLabelNames()
				require.False(t, repeats)
			}
		}
	})
}
