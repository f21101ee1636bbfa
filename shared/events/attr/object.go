package attr

import (
	"bytes"
	"iter"
	"slices"
)

// None is the object with no attributes.
const None = "{}"

// Pair is an attribute.
type Pair struct{ Key, Value []byte }

// Object gathers attributes in any order. The zero Object is empty.
type Object struct {
	// Values is where the caller appends the value of each attribute.
	Values  []byte
	members []member
}

type member struct {
	key      []byte
	from, to int
}

// Reset empties o.
func (o *Object) Reset() { o.Values, o.members = o.Values[:0], o.members[:0] }

// Add names the value that was appended to Values last. It keeps key until Reset.
func (o *Object) Add(key []byte) {
	m := member{key: Valid(key), to: len(o.Values)}
	if n := len(o.members); n > 0 {
		m.from = o.members[n-1].to
	}
	o.members = append(o.members, m)
}

// Len returns how many attributes were added.
func (o *Object) Len() int { return len(o.members) }

// Append appends the object. Of attributes with one key, the last stands. Call
// Reset before the next Add.
func (o *Object) Append(dst []byte) []byte {
	slices.SortStableFunc(o.members, func(a, b member) int { return bytes.Compare(a.key, b.key) })
	dst = append(dst, '{')
	for i, m := range o.members {
		if i+1 == len(o.members) || !bytes.Equal(m.key, o.members[i+1].key) {
			dst = append(AppendKey(dst, m.key), o.Values[m.from:m.to]...)
		}
	}
	return append(dst, '}')
}

// All yields the keys and values of an object, which mostly alias it. It stops at
// anything malformed.
func All(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for at := 1; at < len(object) && object[at] == '"'; {
			colon := skipString(object, at)
			end := skipValue(object, colon+1)
			if end >= len(object) || !yield(unquote(object[at:colon]), object[colon+1:end]) {
				return
			}
			at = end + 1
		}
	}
}

// Find returns the value of a key, or nil.
func Find(object []byte, key string) []byte {
	for k, value := range All(object) {
		if string(k) == key {
			return value
		}
	}
	return nil
}

// skipString returns where the string that starts at text[at] ends.
func skipString(text []byte, at int) int {
	for at++; at < len(text); at++ {
		switch text[at] {
		case '"':
			return at + 1
		case '\\':
			at++
		}
	}
	return len(text)
}

// skipValue returns the place of the comma or bracket after a value.
func skipValue(text []byte, at int) int {
	for depth := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			at = skipString(text, at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return at
			}
		case ',':
			if depth == 0 {
				return at
			}
		}
	}
	return len(text)
}

// Overlay appends to dst the pairs of two lists, which are sorted by key. Where
// both have a key, over's stands.
func Overlay(dst, over, under []Pair) []Pair {
	for len(over) > 0 && len(under) > 0 {
		order := bytes.Compare(over[0].Key, under[0].Key)
		if order <= 0 {
			dst, over = append(dst, over[0]), over[1:]
		} else {
			dst = append(dst, under[0])
		}
		if order >= 0 {
			under = under[1:]
		}
	}
	return append(append(dst, over...), under...)
}

// AppendTexts appends the attributes of an object, with their values as text. It
// leaves out empty values.
func AppendTexts(dst []Pair, object []byte) []Pair {
	for key, value := range All(object) {
		if text := Text(value); text != nil {
			dst = append(dst, Pair{key, text})
		}
	}
	return dst
}
