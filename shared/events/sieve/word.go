package sieve

import (
	"bytes"
	"iter"
	"unicode"
	"unicode/utf8"
)

// isWordRune defines words: they are runs of letters, digits, marks and underscores.
func isWordRune(r rune) bool {
	if r < utf8.RuneSelf {
		return r|' '-'a' < 26 && r|' ' >= 'a' || r >= '0' && r <= '9' || r == '_'
	}
	return unicode.In(r, unicode.L, unicode.N, unicode.M)
}

// joined reports whether a place in text is inside a word.
func joined(text []byte, at int) bool {
	before, _ := utf8.DecodeLastRune(text[:at])
	after, _ := utf8.DecodeRune(text[at:])
	return isWordRune(before) && isWordRune(after)
}

// HasWord reports whether text holds phrase, such that neither end of it falls
// inside a word. No text holds the empty phrase.
func HasWord(text, phrase []byte) bool {
	for at := 0; len(phrase) > 0; at++ {
		i := bytes.Index(text[at:], phrase)
		if i < 0 {
			break
		}
		if at += i; !joined(text, at) && !joined(text, at+len(phrase)) {
			return true
		}
	}
	return false
}

// words yields where each word of text starts and ends.
func words(text []byte) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for at := 0; ; {
			skip := bytes.IndexFunc(text[at:], isWordRune)
			if skip < 0 {
				return
			}
			from := at + skip
			at = len(text)
			if length := bytes.IndexFunc(text[from:], func(r rune) bool { return !isWordRune(r) }); length >= 0 {
				at = from + length
			}
			if !yield(from, at) {
				return
			}
		}
	}
}
