package duck

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Error is DuckDB's refusal or failure of a statement.
type Error struct {
	// Class is such as "Binder", "Conversion" or "Out of Memory".
	Class   string
	Message string
	// Position is a byte of the statement, or -1.
	Position int
}

// Error returns the class and the message.
func (e *Error) Error() string { return e.Class + " error: " + e.Message }

func parseError(text string) *Error {
	class, message, _ := strings.Cut(text, " Error: ")
	e := &Error{class, message, -1}
	var fields struct {
		Class    string `json:"exception_type"`
		Message  string `json:"exception_message"`
		Position string `json:"position"`
	}
	if _, object, ok := strings.Cut(text, `{"exception_type"`); ok && json.Unmarshal([]byte(`{"exception_type"`+object), &fields) == nil {
		e.Class, e.Message = fields.Class, fields.Message
		if position, err := strconv.Atoi(fields.Position); err == nil {
			e.Position = position
		}
	}
	if refusal, ok := strings.CutPrefix(e.Message, "Could not convert string '"+guardMark); ok {
		e.Class, e.Position = "Invalid Input", -1
		e.Message, _, _ = strings.Cut(refusal, "'")
	}
	return e
}
