package segment

import (
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/column"
	"github.com/siltdb/silt/shared/metrics/sample"
)

const (
	// knownColumns bounds the memory spent on recognizing a shared column again, at
	// knownBytes each.
	knownColumns = 1 << 15
	knownBytes   = 48
	// maxUses is how many shared pages a page of samples draws on before it has a
	// column written again. It bounds what a reader fetches and holds for a stripe.
	maxUses = 12
)

// windowWriter encodes one window: the current stripe's page, and the columns
// that the window's series share.
type windowWriter struct {
	samples pageWriter
	// uses is the shared pages that the page needs, and fresh the bytes that it has
	// added to them.
	uses  []int
	fresh int

	shared pageWriter
	// sharedPages holds finished pages, with extents relative to sharedData.
	sharedPages []pageEntry
	sharedData  []byte
	columns     int
	// known is by the hash of an encoded column, which stands for it as an ID does
	// for a series.
	known map[xxh3.Uint128]columnPlace
	// recent holds the latest column of times and of starts, which spares encoding
	// them again for the next series.
	recent [2]recentColumn
}

type columnPlace struct{ number, page int32 }

type recentColumn struct {
	values []int64
	columnPlace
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
	if !slices.Equal(recent.values, values) || !w.inReach(recent.columnPlace) {
		recent.values, recent.columnPlace = append(recent.values[:0], values...), w.intern(e, values)
	}
	if at, found := slices.BinarySearch(w.uses, int(recent.page)); !found {
		w.uses = slices.Insert(w.uses, at, int(recent.page))
	}
	return int(recent.number)
}

func (w *windowWriter) inReach(c columnPlace) bool {
	return len(w.uses) < maxUses || slices.Contains(w.uses, int(c.page))
}

// full reports whether the stripe should end. One that has drawn on all the shared
// pages that it may ends early, unless that would leave it too small to compress.
func (w *windowWriter) full() bool {
	return w.samples.Len()+w.fresh >= pageBytes || len(w.uses) >= maxUses && w.samples.slots >= stripeSeries/8
}

// endPage appends the stripe's page to dst, unless it has no samples.
func (w *windowWriter) endPage(dst *[]byte, f frame.Format) (entry pageEntry) {
	if len(w.uses) > 0 {
		entry = pageEntry{extent: w.samples.appendTo(dst, f), uses: w.uses}
	} else {
		w.samples = pageWriter{}
	}
	w.uses, w.fresh = nil, 0
	return entry
}

func (w *windowWriter) intern(e *encoder, values []int64) columnPlace {
	e.trial.Reset()
	e.Ints(&e.trial, values)
	e.key = frame.AppendBytes(frame.AppendBytes(frame.AppendInt(e.key[:0], len(values)), e.trial.Head), e.trial.Tokens)
	e.key = append(e.key, e.trial.Bits...)
	hash := xxh3.Hash128(e.key)
	if place, ok := w.known[hash]; ok && w.inReach(place) {
		return place
	}
	if w.known == nil || len(w.known) == knownColumns {
		w.known = map[xxh3.Uint128]columnPlace{}
	}
	place := columnPlace{int32(w.columns), int32(len(w.sharedPages))}
	w.known[hash], w.columns, w.fresh = place, w.columns+1, w.fresh+e.trial.Len()
	s := &w.shared
	s.Head, s.Tokens, s.Bits = append(s.Head, e.trial.Head...), append(s.Tokens, e.trial.Tokens...), append(s.Bits, e.trial.Bits...)
	if s.endSlot(len(values)); s.Len() >= pageBytes {
		w.endSharedPage()
	}
	return place
}

func (w *windowWriter) endSharedPage() {
	if n := w.shared.slots; n > 0 {
		at := w.shared.appendTo(&w.sharedData, format(pageKind))
		w.sharedPages = append(w.sharedPages, pageEntry{extent: at, firstColumn: w.columns - n, endColumn: w.columns})
	}
}
