// Package index stores the labels of a sequence of series, and finds those that
// match. A batch has one index, and a segment has one per few thousand series.
//
// Each distinct name and value is stored once, and each series as its difference
// from the one before. docs/formats/metrics.md has the layout.
package index

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/frame"
)

// Ref is a label, name and value, that a Writer has interned.
type Ref uint32

// Writer encodes an index. The zero value is ready, for one goroutine.
type Writer struct {
	names  []name
	byName map[string]uint32
	pairs  []pair
	// slots is a hash table of pairs: the high half of a hash, and a Ref plus one.
	slots []uint64
	// shape is the names of the previous series.
	shape  []uint32
	series []byte
	count  int
	text   int
}

type name struct {
	text string
	// values holds the name's distinct values, each after its length.
	values []byte
	count  uint32
	// last is the value that a series had last, plus one, and used the highest so far.
	last, used uint32
}

type pair struct {
	hash          uint64
	name, ordinal uint32
	start, end    uint32
}

// Reset empties the writer and keeps its memory.
func (w *Writer) Reset() {
	clear(w.byName)
	clear(w.slots)
	w.names, w.pairs, w.shape, w.series, w.count, w.text = w.names[:0], w.pairs[:0], w.shape[:0], w.series[:0], 0, 0
}

// Len returns how many series have been added.
func (w *Writer) Len() int { return w.count }

// Size returns about the memory in use.
func (w *Writer) Size() int { return w.text + len(w.series) + 64*len(w.pairs) + 160*len(w.names) }

// Name returns the number of a label name. Numbers count up from 0.
func (w *Writer) Name(text []byte) uint32 {
	if id, ok := w.byName[string(text)]; ok {
		return id
	}
	if w.byName == nil {
		w.byName = map[string]uint32{}
	}
	id := uint32(len(w.names))
	w.names = slices.Grow(w.names, 1)[:id+1]
	w.names[id] = name{text: string(text), values: w.names[id].values[:0]}
	w.byName[w.names[id].text] = id
	w.text += len(text)
	return id
}

// Intern returns the Ref of a label. Refs count up from 0.
func (w *Writer) Intern(nameID uint32, value []byte) Ref {
	if 2*len(w.pairs) >= len(w.slots) {
		w.grow()
	}
	n := &w.names[nameID]
	hash := xxh3.Hash(value) ^ uint64(nameID+1)*0x9e3779b97f4a7c15
	mask := uint64(len(w.slots) - 1)
	at := hash & mask
	for ; w.slots[at] != 0; at = (at + 1) & mask {
		if slot := w.slots[at]; slot>>32 == hash>>32 {
			ref := Ref(uint32(slot) - 1)
			if p := &w.pairs[ref]; p.name == nameID && string(n.values[p.start:p.end]) == string(value) {
				return ref
			}
		}
	}
	n.values = frame.AppendBytes(n.values, value)
	n.count++
	w.pairs = append(w.pairs, pair{hash, nameID, n.count, uint32(len(n.values) - len(value)), uint32(len(n.values))})
	w.slots[at] = hash&^(1<<32-1) | uint64(len(w.pairs))
	w.text += len(value)
	return Ref(len(w.pairs) - 1)
}

func (w *Writer) grow() {
	w.slots = make([]uint64, max(256, 2*len(w.slots)))
	mask := uint64(len(w.slots) - 1)
	for i, p := range w.pairs {
		at := p.hash & mask
		for w.slots[at] != 0 {
			at = (at + 1) & mask
		}
		w.slots[at] = p.hash&^(1<<32-1) | uint64(i+1)
	}
}

// Label returns an interned label. The value aliases the writer's memory.
func (w *Writer) Label(ref Ref) (name string, value []byte) {
	p := &w.pairs[ref]
	n := &w.names[p.name]
	return n.text, n.values[p.start:p.end]
}

// Add appends a series, whose labels must be sorted by name.
func (w *Writer) Add(refs []Ref) {
	out := w.series
	if w.sameShape(refs) {
		out = append(out, 0)
	} else {
		out, w.shape = frame.AppendInt(out, len(refs)+1), w.shape[:0]
		for _, ref := range refs {
			w.shape = append(w.shape, w.pairs[ref].name)
			out = frame.AppendInt(out, int(w.pairs[ref].name))
		}
	}
	mask := 0
	for i, ref := range refs {
		if i%8 == 0 {
			mask, out = len(out), append(out, 0)
		}
		p := &w.pairs[ref]
		n := &w.names[p.name]
		if p.ordinal == n.last {
			continue
		}
		out[mask] |= 1 << (i % 8)
		if p.ordinal == n.used+1 {
			out = append(out, 0)
		} else {
			out = binary.AppendVarint(out, int64(p.ordinal)-int64(n.last))
		}
		n.last, n.used = p.ordinal, max(n.used, p.ordinal)
	}
	w.series = out
	w.count++
}

func (w *Writer) sameShape(refs []Ref) bool {
	return slices.EqualFunc(refs, w.shape, func(ref Ref, name uint32) bool { return w.pairs[ref].name == name })
}

// AppendSymbols appends the first half of the index: its names and values.
func (w *Writer) AppendSymbols(dst []byte) []byte {
	size := 0
	for _, n := range w.names {
		size += len(n.text) + len(n.values)
	}
	dst = frame.AppendInt(slices.Grow(dst, size+8*len(w.names)), len(w.names))
	for _, n := range w.names {
		dst = append(frame.AppendInt(frame.AppendBytes(dst, n.text), int(n.count)), n.values...)
	}
	return dst
}

// AppendSeries appends the second half of the index.
func (w *Writer) AppendSeries(dst []byte) []byte {
	return append(frame.AppendInt(dst, w.count), w.series...)
}
