package jsonlines

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
)

var (
	errNotObject = errors.New("it is not a JSON object")
	errOpen      = errors.New("no object closes")
)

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
			length, problem := measure(rest, patience < 0)
			if problem != nil {
				patience -= length
				length, problem = resume(rest, length, problem, inArray)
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

// resume returns how much of text to reject, so that no good object goes with a bad
// one. length and problem are measure's.
func resume(text string, length int, problem error, inArray bool) (int, error) {
	switch {
	case errors.Is(problem, errOpen):
		// encoding/json bounds its depth, which measure has not checked here.
		if inArray && json.Valid(bytesOf(text[:length])) {
			return length, errNotObject
		}
	case !strings.Contains(text[:length], "\n{"):
		return length, problem
	}
	// Where an object starts a line, it is no part of the one before: that was cut.
	return lineLength(text), errNotObject
}

// measure returns the length of the object that text begins with. With errOpen there
// is none, and the length is of what it looked at: at most one value.
func measure(text string, oneLine bool) (length int, problem error) {
	depth, deepest, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n' && (quoted || oneLine || text[0] != '{'):
			return i, errOpen
		case quoted && c == '\\' && !strings.HasPrefix(text[i+1:], "\n"):
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth, deepest = depth+1, max(deepest, depth)
		case depth == 0 && (c == ',' || c == ']'):
			return i, errOpen
		case c != '}' && c != ']':
		case depth > 1 || text[0] != '{':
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
	return len(text), errOpen
}
