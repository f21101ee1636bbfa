// Package batch is the form that one request's events take in the inbox: row after
// row, with each field left out where it repeats the row before.
// docs/formats/events.md has the layout.
package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
)

const version = 1

// A text field starts with one of these, or with newText plus its length.
const (
	sameText = iota
	noText
	newText
)

const (
	// MaxSize bounds a part, by about the memory that it takes once decoded.
	MaxSize = 64 << 20
	// maxSpelledOut bounds the work that many records of one huge resource make.
	maxSpelledOut = 16 * MaxSize
	// fieldBytes is about that memory for a field of a row, besides its text.
	fieldBytes = 8
	// maxCauses is how many distinct rejections a reply names.
	maxCauses = 5
)

// Counts is what a Builder has accepted and rejected.
type Counts struct {
	Stored, Rejected int
	// Causes describes the first few rejections.
	Causes []string
}

// Rejection describes what was rejected, or is empty.
func (c Counts) Rejection() string {
	if c.Rejected == 0 {
		return ""
	}
	return fmt.Sprintf("rejected %d and stored %d: %s", c.Rejected, c.Stored, strings.Join(c.Causes, "; "))
}

// Builder encodes one request. Set the fields of a row, and call Add. Fields keep
// their values from row to row. It is for one goroutine.
type Builder struct {
	Counts
	// Ints and Texts are by field. A nil text is absent. A JSON or Object field
	// must be valid, and other text is made valid UTF-8.
	Ints  []int64
	Texts [][]byte

	schema table.Schema
	terms  inbox.Terms
	events layout.Span
	data   []byte
	// expected is the room that data is given with its first row. By then a decoder is
	// done with what it needed to read the request.
	expected int
	// spelledOut is the size of the rows with nothing left out.
	spelledOut int
	// lastInts and lastTexts are the row before.
	lastInts  []int64
	lastTexts []table.Extent
}

// Reset readies b for a request of about size bytes.
func (b *Builder) Reset(schema table.Schema, terms inbox.Terms, size int) {
	n := len(schema)
	*b = Builder{
		schema: schema, terms: terms, events: layout.Never(), data: append(b.data[:0], version, byte(n)), expected: size + size/8,
		Ints: make([]int64, n), Texts: make([][]byte, n), lastInts: make([]int64, n),
		lastTexts: slices.Repeat([]table.Extent{table.Null()}, n),
	}
}

// Arrival returns the time that stands in for one that the sender left out.
func (b *Builder) Arrival() int64 { return b.terms.Arrival * int64(time.Millisecond) }

// Size returns about the memory that the part will take once decoded.
func (b *Builder) Size() int { return len(b.data) + b.Stored*len(b.schema)*fieldBytes }

// Reject counts a record as refused. where says which one it is.
func (b *Builder) Reject(where func() string, cause error) {
	if b.Rejected++; len(b.Causes) < maxCauses {
		b.Causes = append(b.Causes, where()+": "+cause.Error())
	}
}

// The causes for which a decoder rejects a record.
var (
	ErrDeep  = fmt.Errorf("a value nests more than %d levels deep", table.MaxDepth)
	ErrWide  = fmt.Errorf("it has more than %d attributes in one set", table.MaxAttrs)
	ErrLarge = fmt.Errorf("it takes more than %d MiB, with its resource and scope", table.MaxRecord>>20)
	ErrLate  = fmt.Errorf("its time is after %s; times are in nanoseconds", time.Unix(0, math.MaxInt64).UTC().Format(time.DateOnly))
)

// Add stores the current row, or rejects it. The error is for the whole request.
func (b *Builder) Add(where func() string) error {
	size := 0
	for i, text := range b.Texts {
		if b.schema[i].Type == table.Text && len(text) <= table.MaxRecord {
			b.Texts[i] = attr.Valid(text)
		}
		size += len(b.Texts[i])
	}
	t := table.Millis(b.Ints[table.EventTime])
	switch {
	case size > table.MaxRecord:
		b.Reject(where, ErrLarge)
	case t < b.terms.Oldest:
		b.Reject(where, fmt.Errorf("its time, %s, is before %s, which retention has passed", stamp(t), stamp(b.terms.Oldest)))
	default:
		b.Stored, b.events = b.Stored+1, b.events.With(t)
		b.encode()
	}
	if b.spelledOut += min(size, table.MaxRecord); b.Size() > MaxSize || b.spelledOut > maxSpelledOut {
		return fault.TooLarge.Errorf("the request's records take more than %d MiB once decoded; send smaller batches", MaxSize>>20)
	}
	return nil
}

func stamp(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }

func (b *Builder) encode() {
	b.data, b.expected = slices.Grow(b.data, b.expected), 0
	for i, field := range b.schema {
		if field.Type.IsNumber() {
			b.data, b.lastInts[i] = binary.AppendVarint(b.data, b.Ints[i]-b.lastInts[i]), b.Ints[i]
			continue
		}
		switch text, last := b.Texts[i], b.lastTexts[i]; {
		case text == nil && last.IsNull(), text != nil && !last.IsNull() && bytes.Equal(text, b.data[last.From:last.To]):
			b.data = append(b.data, sameText)
		case text == nil:
			b.data, b.lastTexts[i] = append(b.data, noText), table.Null()
		default:
			b.data = append(frame.AppendInt(b.data, newText+len(text)), text...)
			b.lastTexts[i] = table.Extent{From: uint32(len(b.data) - len(text)), To: uint32(len(b.data))}
		}
	}
}

// Finish returns the part, which is valid until Reset. It has no data if no row
// was stored.
func (b *Builder) Finish() inbox.Part {
	if b.Stored == 0 {
		return inbox.Part{}
	}
	b.data = binary.LittleEndian.AppendUint32(b.data, uint32(b.Stored))
	return inbox.Part{Data: b.data, Events: b.events, Decoded: b.Size()}
}
