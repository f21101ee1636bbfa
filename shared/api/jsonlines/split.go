package jsonlines

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
)

var errNotObject = errors.New("it is not a JSON object")

// split calls visit with each object of a body, and with the error of each line that
// starts none. at is the byte at which it starts.
func split(body string, visit func(at int, object string, problem error) error) error {
	// patience keeps the time linear: each line that opens an object and never closes it
	// would else be read to the end of the body.
	patience := 4 * len(body)
	for at, inArray := 0, false; at < len(body); {
		switch c := body[at]; {
		case c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == ',':
			at++
		case strings.HasPrefix(body[at:], "\ufeff"):
			at += len("\ufeff")
		case c == '[' && !inArray && opensArray(body[at+1:]), c == ']' && inArray:
			at, inArray = at+1, c == '['
		default:
			rest := body[at:]
			if patience < 0 {
				rest = rest[:lineLength(rest)]
			}
			length, problem := measure(rest)
			if errors.Is(problem, errNotObject) {
				if patience -= length; !inArray || c != '{' || length == len(rest) {
					length = lineLength(rest)
				}
			}
			if err := visit(at, rest[:length], problem); err != nil {
				return err
			}
			at += length
		}
	}
	return nil
}

// opensArray tells the start of an array of objects from text such as "[INFO] …".
func opensArray(rest string) bool {
	rest = strings.TrimLeft(rest, " \t\r\n")
	return rest != "" && (rest[0] == '{' || rest[0] == ']')
}

func lineLength(text string) int {
	if i := strings.IndexByte(text, '\n'); i >= 0 {
		return i
	}
	return len(text)
}

// measure returns the length of the object that text begins with, or with
// errNotObject how far it looked.
func measure(text string) (length int, problem error) {
	if text[0] != '{' {
		return 0, errNotObject
	}
	depth, deepest, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\n':
			return i, errNotObject
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth, deepest = depth+1, max(deepest, depth)
		case c != '}' && c != ']':
		case depth > 1:
			depth--
		case deepest > table.MaxDepth:
			return i + 1, batch.ErrDeep
		case i >= table.MaxRecord:
			return i + 1, batch.ErrLarge
		case !gjson.Valid(text[:i+1]):
			return i + 1, errNotObject
		default:
			return i + 1, nil
		}
	}
	return len(text), errNotObject
}
