package sqlapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/query/duck"
)

// flushBytes is how much text is gathered before it is written.
const flushBytes = 256 << 10

// textEncoder writes the formats in which each value starts out as JSON.
type textEncoder struct {
	name    string
	w       io.Writer
	columns []duck.Column
	out     []byte
	rows    int
	// before has what precedes each value of a row, and after and between what
	// follows a row and parts two.
	before         []string
	after, between string
	// convert, if set, changes the value that starts at out[from].
	convert func(out []byte, from int, t duck.Type) []byte
	ending  func(stats) ([]byte, error)
}

var errNoSuchType = errors.New("it has no such type")

func (e *textEncoder) check() (encoder, error) {
	for _, c := range e.columns {
		if c.Type.Has(lacksJSON) {
			return nil, unfit(c, e.name, errNoSuchType)
		}
	}
	return e, nil
}

func (e *textEncoder) write(rows arrow.Record) error {
	var failure error
	values := make([]appender, len(e.columns))
	for i, c := range e.columns {
		values[i] = appenderOf(rows.Column(i), c.Type, func(err error) { failure = unfit(c, e.name, err) })
	}
	for row := range int(rows.NumRows()) {
		if e.rows++; e.rows > 1 {
			e.out = append(e.out, e.between...)
		}
		for i, value := range values {
			e.out = append(e.out, e.before[i]...)
			from := len(e.out)
			if e.out = value(e.out, row); e.convert != nil {
				e.out = e.convert(e.out, from, e.columns[i].Type)
			}
		}
		if e.out = append(e.out, e.after...); failure == nil && len(e.out) >= flushBytes {
			failure = e.flush()
		}
		if failure != nil {
			return failure
		}
	}
	return nil
}

func (e *textEncoder) flush() error {
	_, err := e.w.Write(e.out)
	e.out = e.out[:0]
	return err
}

func (e *textEncoder) close(s stats) error {
	if e.ending != nil {
		ending, err := e.ending(s)
		if err != nil {
			return err
		}
		e.out = append(e.out, ending...)
	}
	return e.flush()
}

// separators returns first, and then a comma for each further column.
func separators(first string, columns []duck.Column) []string {
	before := []string{first}
	for len(before) < len(columns) {
		before = append(before, ",")
	}
	return before
}

func startJSON(w io.Writer, columns []duck.Column, _ *arrow.Schema) (encoder, error) {
	e := &textEncoder{name: "JSON", w: w, columns: columns, before: separators("[", columns), after: "]", between: ","}
	e.out = append(make([]byte, 0, 4<<10), `{"status":"success","data":{"columns":[`...)
	for _, c := range columns {
		e.out = attr.AppendString(append(attr.Separate(e.out), `{"name":`...), c.Name)
		e.out = append(attr.AppendString(append(e.out, `,"type":`...), c.Type.Name), '}')
	}
	e.out = append(e.out, `],"rows":[`...)
	e.ending = func(s stats) ([]byte, error) {
		encoded, err := json.Marshal(s)
		return []byte(`]},"stats":` + string(encoded) + "}\n"), err
	}
	return e.check()
}

func startJSONLines(w io.Writer, columns []duck.Column, _ *arrow.Schema) (encoder, error) {
	e := &textEncoder{name: "JSON", w: w, columns: columns, before: separators("{", columns), after: "}\n"}
	for i, name := range distinctNames(columns) {
		e.before[i] += string(attr.AppendString(nil, name)) + ":"
	}
	return e.check()
}

func startCSV(w io.Writer, columns []duck.Column, _ *arrow.Schema) (encoder, error) {
	e := &textEncoder{name: "CSV", w: w, columns: columns, before: separators("", columns), after: "\r\n"}
	for i, c := range columns {
		e.out = appendCell(append(e.out, e.before[i]...), []byte(c.Name))
	}
	e.out = append(e.out, e.after...)
	var value []byte
	e.convert = func(out []byte, from int, t duck.Type) []byte {
		switch value = append(value[:0], out[from:]...); {
		case string(value) == attr.Null:
			return out[:from]
		case value[0] == '"' && t.Name != "JSON":
			return appendCell(out[:from], attr.Text(value))
		case value[0] == '"' || value[0] == '[' || value[0] == '{':
			return appendCell(out[:from], value)
		}
		return out
	}
	return e.check()
}

// appendCell appends text in quotes, which tell an empty one from NULL. Text that a
// spreadsheet would take for a formula gets an apostrophe before it.
func appendCell(dst, text []byte) []byte {
	dst = append(dst, '"')
	first, _ := utf8.DecodeRune(bytes.TrimLeft(text, " "))
	if strings.ContainsRune("=+-@\t\r\n＝＋－＠", first) {
		dst = append(dst, '\'')
	}
	for piece := range bytes.SplitAfterSeq(text, []byte{'"'}) {
		if dst = append(dst, piece...); bytes.HasSuffix(piece, []byte{'"'}) {
			dst = append(dst, '"')
		}
	}
	return append(dst, '"')
}
