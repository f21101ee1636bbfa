package segment

import (
	"slices"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/column"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// knownColumns bounds the memory spent on recognizing a shared column again.
const knownColumns = 1 << 15

// windowWriter encodes one window: the current stripe's page, and the columns
// that the window's series share.
type windowWriter struct {
	samples pageWriter
	// entry is the range of shared columns that the page uses.
	entry pageEntry

	shared pageWriter
	// sharedPages holds finished pages, with extents relative to sharedData.
	sharedPages []pageEntry
	sharedData  []byte
	columns     int
	// known maps an encoded column to its number.
	known map[string]int
	// recent holds the latest column of times and of starts, which spares encoding
	// them again for the next series.
	recent [2]recentColumn
}

type recentColumn struct {
	values []int64
	number int
}

type encoder struct {
	column.Encoder
	trial column.Streams
	key   []byte
}

// add writes the next slot. s may be empty.
func (w *windowWriter) add(e *encoder, s sample.Samples) {
	if len(s.T) == 0 {
		w.samples.endSlot(0)
		return
	}
	tag := (w.share(e, &w.recent[0], s.T) + 1) << tagFlagBits
	if slices.ContainsFunc(s.Starts, func(start int64) bool { return start != 0 }) {
		tag |= hasStarts
		w.samples.Head = frame.AppendInt(w.samples.Head, w.share(e, &w.recent[1], s.Starts))
	}
	e.Floats(&w.samples.Streams, s.V)
	if slices.ContainsFunc(s.H, func(h *histogram.FloatHistogram) bool { return h != nil }) {
		tag |= hasHistograms
		appendHistograms(&w.samples.Streams, &e.Encoder, s.H)
	}
	w.samples.endSlot(tag)
}

// share returns the number of a shared column with these values.
func (w *windowWriter) share(e *encoder, recent *recentColumn, values []int64) int {
	if !slices.Equal(recent.values, values) {
		recent.values, recent.number = append(recent.values[:0], values...), w.intern(e, values)
	}
	if w.entry.endColumn == 0 || recent.number < w.entry.firstColumn {
		w.entry.firstColumn = recent.number
	}
	w.entry.endColumn = max(w.entry.endColumn, recent.number+1)
	return recent.number
}

func (w *windowWriter) intern(e *encoder, values []int64) int {
	e.trial.Reset()
	e.Ints(&e.trial, values)
	e.key = frame.AppendBytes(frame.AppendBytes(frame.AppendInt(e.key[:0], len(values)), e.trial.Head), e.trial.Tokens)
	e.key = append(e.key, e.trial.Bits...)
	if number, ok := w.known[string(e.key)]; ok {
		return number
	}
	if w.known == nil || len(w.known) == knownColumns {
		w.known = map[string]int{}
	}
	w.known[string(e.key)] = w.columns
	w.columns++
	s := &w.shared
	s.Head, s.Tokens, s.Bits = append(s.Head, e.trial.Head...), append(s.Tokens, e.trial.Tokens...), append(s.Bits, e.trial.Bits...)
	if s.endSlot(len(values)); s.Len() >= pageBytes {
		w.endSharedPage()
	}
	return w.columns - 1
}

func (w *windowWriter) endSharedPage() {
	if n, start := w.shared.slots, len(w.sharedData); n > 0 {
		w.sharedData = w.shared.appendTo(w.sharedData, format(pageKind))
		w.sharedPages = append(w.sharedPages, pageEntry{extent{int64(start), int64(len(w.sharedData) - start)}, w.columns - n, w.columns})
	}
}
