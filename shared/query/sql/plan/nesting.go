package plan

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// DuckDB's parser cannot be interrupted, and to refuse a statement it may take time
// by the square of how many brackets are open, or of how many signs stand in a row.
const (
	maxBrackets = 128
	maxSigns    = 16
)

// checkNesting refuses a statement that would keep the parser for long.
func checkNesting(text string) error {
	brackets, signs := 0, 0
	for at := 0; at < len(text); {
		rest := text[at:]
		if n := commentLength(rest); n > 0 {
			at += n
			continue
		}
		switch c := rest[0]; {
		case c == '(' || c == '[' || c == '{':
			brackets, signs = brackets+1, 0
		case c == ')' || c == ']' || c == '}':
			brackets, signs = max(brackets-1, 0), 0
		case strings.IndexByte("+-*/<>=~!@#%^&|`", c) >= 0:
			signs++
		case c > ' ' && c < utf8.RuneSelf: // Some spaces are outside ASCII.
			signs = 0
		}
		if brackets > maxBrackets {
			return Located(text, at, fmt.Sprintf("brackets nest more than %d deep", maxBrackets))
		} else if signs > maxSigns {
			return Located(text, at, fmt.Sprintf("more than %d signs stand in a row", maxSigns))
		}
		at += tokenLength(rest)
	}
	return nil
}

// commentLength returns 0 unless text begins with a comment.
func commentLength(text string) int {
	if strings.HasPrefix(text, "--") {
		return lengthTo(text, strings.IndexAny(text, "\n\r"), 1)
	} else if !strings.HasPrefix(text, "/*") {
		return 0
	}
	for at, depth := 2, 1; at+1 < len(text); at++ {
		switch text[at : at+2] {
		case "/*":
			at, depth = at+1, depth+1
		case "*/":
			if at, depth = at+1, depth-1; depth == 0 {
				return at + 1
			}
		}
	}
	return len(text)
}

// tokenLength returns that of the word or the quoted text that text begins with, or 1.
func tokenLength(text string) int {
	isLetter := func(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c == '_' }
	// word returns where a name ends that has begun before from.
	word := func(from int, also string) int {
		for from < len(text) && (isLetter(text[from]) || text[from] >= utf8.RuneSelf || strings.IndexByte(also, text[from]) >= 0) {
			from++
		}
		return from
	}
	switch c := text[0]; {
	case c == '\'' || c == '"': // A doubled quote ends one token and begins the next.
		return lengthTo(text, strings.IndexByte(text[1:], c), 2)
	case strings.HasPrefix(text, "e'") || strings.HasPrefix(text, "E'"):
		for at := 2; at < len(text); at++ {
			if text[at] == '\\' || strings.HasPrefix(text[at:], "''") {
				at++
			} else if text[at] == '\'' {
				return at + 1
			}
		}
		return len(text)
	case isLetter(c):
		return word(1, "0123456789$")
	case c == '$' && word(1, "") > 1 || strings.HasPrefix(text, "$$"):
		end := word(1, "0123456789")
		if strings.HasPrefix(text[end:], "$") {
			return lengthTo(text, strings.Index(text[end+1:], text[:end+1]), 2*(end+1))
		}
		return end
	}
	return 1
}

// lengthTo returns the length of a token whose end was searched for.
func lengthTo(text string, found, delimiters int) int {
	if found < 0 {
		return len(text)
	}
	return found + delimiters
}
