package sieve_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/events/sieve"
)

func TestHasWord(t *testing.T) {
	for _, c := range []struct {
		text, phrase string
		want         bool
	}{
		{"an error.", "error", true}, {"myerror", "error", false}, {"errors error", "error", true}, {"my_error", "error", false},
		{"Error", "error", false}, {"éerror", "error", false}, {"→error", "error", true}, {"cafe\u0301", "cafe", false},
		{"a 10.0.0.1:80", "10.0.0.1", true}, {"10.0.0.12", "10.0.0.1", false}, {"a-b", "-", true}, {"a", "", false},
	} {
		require.Equal(t, c.want, sieve.HasWord([]byte(c.text), []byte(c.phrase)), "%q in %q", c.phrase, c.text)
	}
}

func TestNoWordOrSubstringIsMissed(t *testing.T) {
	pieces := []string{"a", "Z", "z", "error", "Timeout", "0", "2027", "_", " ", " ", "-", "/", "@", "[", "`", "{", ":", "\x00", "\x7f",
		"é", "É", "ß", "İ", "\u212a", "Σ", "日本", "\u0301", "→", "🙂", "\ufffd", "٣", "\U00010000", "\U00010400", strings.Repeat("long", 17)}
	r := rand.New(rand.NewPCG(1, 1))
	var b sieve.Builder
	for range 1000 {
		var texts [3]string
		for i := range texts {
			for range r.IntN(50) {
				texts[i] += pieces[r.IntN(len(pieces))]
			}
			b.AddText([]byte(texts[i]))
		}
		s, text := b.Finish(), []rune(texts[r.IntN(len(texts))])
		for range 50 {
			from := r.IntN(len(text) + 1)
			to := from + r.IntN(len(text)-from+1)
			part := string(text[from:to])
			searches := map[sieve.Text]string{{Starts: from == 0, Ends: to == len(text)}: part, {AnyCase: true}: strings.ToLower(part)}
			if sieve.HasWord([]byte(string(text)), []byte(part)) {
				searches[sieve.Text{Starts: true, Ends: true}] = part
			}
			for how, searched := range searches {
				if !s.Passes(how.Append(nil, []byte(searched))) {
					t.Fatalf("%+v: %q is missed in %q", how, searched, string(text))
				}
			}
		}
	}
}

func TestMostAbsentWordsAndValuesAreHeldBack(t *testing.T) {
	const n = 10_000
	var b sieve.Builder
	field := sieve.Field("f")
	for i := range n {
		b.AddText(fmt.Append(nil, "order ", i))
		b.Add(sieve.Value(field, fmt.Append(nil, i)))
	}
	s, passed := b.Finish(), 0
	for i := range n {
		require.True(t, s.Passes(sieve.Probe{sieve.Value(field, fmt.Append(nil, i))}))
		for _, p := range []sieve.Probe{{sieve.Value(field, fmt.Append(nil, n+i))}, sieve.Text{Starts: true, Ends: true}.Append(nil, fmt.Append(nil, n+i))} {
			if s.Passes(p) {
				passed++
			}
		}
	}
	require.Less(t, passed, 2*n/50)
	require.False(t, s.Passes(sieve.Text{}.Append(nil, []byte("timeout"))))
}
