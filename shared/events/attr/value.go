// Package attr is the one form that attributes take: a JSON object with sorted,
// distinct keys and no white space, which keeps each of OTLP's types.
//
// An integer has no point or exponent, and a double always has one. What JSON
// lacks is tagged: {"$bytes":"<base64>"} and {"$double":"NaN"}. A map that begins
// like a tag is wrapped in {"$map":…}. All text is valid UTF-8.
package attr

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Kind is the type of a value.
type Kind byte

// The kinds. Their numbers are stored.
const (
	String Kind = iota
	Int
	Double
	Bool
	Bytes
	Array
	Map
	Empty
)

// String returns the kind's name.
func (k Kind) String() string {
	return [...]string{"string", "int", "double", "bool", "bytes", "array", "map", "empty"}[k]
}

// Null is the empty value.
const Null = "null"

const (
	bytesTag  = `{"$bytes":`
	doubleTag = `{"$double":`
	mapTag    = `{"$map":`
)

func hasPrefix(value []byte, prefix string) bool {
	return len(value) >= len(prefix) && string(value[:len(prefix)]) == prefix
}

// KindOf returns the kind of a value.
func KindOf(value []byte) Kind {
	if len(value) == 0 {
		return Empty
	}
	switch value[0] {
	case '"':
		return String
	case 't', 'f':
		return Bool
	case 'n':
		return Empty
	case '[':
		return Array
	case '{':
		if hasPrefix(value, bytesTag) {
			return Bytes
		} else if hasPrefix(value, doubleTag) {
			return Double
		}
		return Map
	}
	for _, c := range value {
		if c == '.' || c == 'e' {
			return Double
		}
	}
	return Int
}

// AppendString appends text as a JSON string. Each byte that is not UTF-8 becomes
// U+FFFD.
func AppendString[T string | []byte](dst []byte, text T) []byte {
	dst = append(dst, '"')
	from := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			continue
		}
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(string(text[i:min(len(text), i+utf8.UTFMax)])); size > 1 {
				i += size - 1
				continue
			}
		}
		dst, from = append(dst, text[from:i]...), i+1
		switch {
		case c >= utf8.RuneSelf:
			dst = utf8.AppendRune(dst, utf8.RuneError)
		case c >= ' ':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c == '\r':
			dst = append(dst, `\r`...)
		case c == '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', '0'+c>>4, "0123456789abcdef"[c&15])
		}
	}
	return append(append(dst, text[from:]...), '"')
}

// StringSize returns the bytes that AppendString appends.
func StringSize(text []byte) int {
	size := len(`""`)
	for len(text) > 0 {
		r, n := utf8.DecodeRune(text)
		switch text = text[n:]; {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			size += len(`\n`)
		case r < ' ':
			size += len(`\u0000`)
		default:
			size += utf8.RuneLen(r)
		}
	}
	return size
}

// Valid returns text with U+FFFD for each byte that is not UTF-8.
func Valid(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.Map(func(r rune) rune { return r }, text)
}

// AppendDouble appends a double.
func AppendDouble(dst []byte, f float64) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(AppendDoubleText(append(dst, doubleTag+`"`...), f), `"}`...)
	}
	return AppendDoubleText(dst, f)
}

// AppendDoubleText appends the shortest text that reads back as f.
func AppendDoubleText(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && size < 1e-6 || size >= 1e21:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	case f == math.Trunc(f):
		return append(strconv.AppendFloat(dst, f, 'f', -1, 64), ".0"...)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
}

// AppendBytes appends a byte string.
func AppendBytes(dst, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, bytesTag+`"`...), b), `"}`...)
}

// Separate appends the comma before a member of the array or map that dst ends in,
// unless it is the first.
func Separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return append(dst, ',')
}

// AppendKey starts a member of the map that dst ends in.
func AppendKey[T string | []byte](dst []byte, key T) []byte {
	return append(AppendString(Separate(dst), key), ':')
}

// CloseMap ends the nested map that began at dst[start].
func CloseMap(dst []byte, start int) []byte {
	if m := dst[start:]; hasPrefix(m, bytesTag) || hasPrefix(m, doubleTag) || hasPrefix(m, mapTag) {
		dst = append(slices.Insert(dst, start, []byte(mapTag)...), '}')
	}
	return append(dst, '}')
}

// Text returns a value as text: a string as it is, bytes in base64, and an array
// or a map as JSON. It may alias value, and is nil for the empty value.
func Text(value []byte) []byte {
	switch KindOf(value) {
	case String:
		return unquote(value)
	case Bytes, Double:
		if _, tagged, ok := bytes.Cut(value, []byte{':'}); ok && len(tagged) > 0 {
			return unquote(tagged[:len(tagged)-1])
		}
	case Empty:
		return nil
	}
	return value
}

// AppendValue is the inverse of Text, for a string, a number or a boolean.
func AppendValue(dst []byte, kind Kind, text []byte) []byte {
	switch {
	case kind == String:
		return AppendString(dst, text)
	case kind == Double && bytes.ContainsAny(text, "NI"):
		return append(AppendString(append(dst, doubleTag...), text), '}')
	default:
		return append(dst, text...)
	}
}

// unquote undoes AppendString.
func unquote(quoted []byte) []byte {
	if len(quoted) < 2 {
		return quoted
	}
	rest := quoted[1 : len(quoted)-1]
	var text []byte
	for {
		i := bytes.IndexByte(rest, '\\')
		switch {
		case i < 0 && text == nil:
			return rest
		case i < 0 || i == len(rest)-1:
			return append(text, rest...)
		case text == nil:
			text = make([]byte, 0, len(rest))
		}
		c, length := rest[i+1], 2
		switch {
		case c == 'n':
			c = '\n'
		case c == 'r':
			c = '\r'
		case c == 't':
			c = '\t'
		case c == 'u' && i+6 <= len(rest):
			code, _ := strconv.ParseUint(string(rest[i+2:i+6]), 16, 8) // AppendString wrote it.
			c, length = byte(code), 6
		}
		text, rest = append(append(text, rest[:i]...), c), rest[i+length:]
	}
}
