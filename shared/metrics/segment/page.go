package segment

import (
	"encoding/binary"
	"slices"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/column"
)

// A page is a sequence of slots, each a tag and some columns. In a page of
// samples a slot is one series' chunk, and the tag is these flags below the
// number of its time column plus one; it is 0 if the series has no samples there.
// In a page of shared columns a slot is one column, and the tag is its length.
const (
	hasStarts = 1 << iota
	hasHistograms
	tagFlagBits = iota
)

// pageWriter encodes a page.
type pageWriter struct {
	column.Streams
	table   []byte
	slots   int
	lastTag int
	// marks holds the streams' lengths at the end of the previous slot.
	marks [3]int
}

// endSlot closes a slot over whatever was written since the previous one.
func (p *pageWriter) endSlot(tag int) {
	p.table, p.lastTag = binary.AppendVarint(p.table, int64(tag-p.lastTag)), tag
	for i, n := range [...]int{len(p.Head), len(p.Tokens), len(p.Bits)} {
		p.table, p.marks[i] = frame.AppendInt(p.table, n-p.marks[i]), n
	}
	p.slots++
}

// appendTo appends the page's frame, and empties the writer.
func (p *pageWriter) appendTo(dst *[]byte, f frame.Format) extent {
	// Below this, a section does not repay the statistics that zstd stores for it.
	const worthOwnStatistics = 256
	sections := [][]byte{slices.Concat(frame.AppendInt(nil, p.slots), p.table, p.Head), p.Tokens, p.Bits}
	if len(p.Tokens) < worthOwnStatistics {
		sections = [][]byte{slices.Concat(sections...)}
	}
	e := appendFrame(dst, f, sections...)
	p.Reset()
	*p = pageWriter{Streams: p.Streams, table: p.table[:0]}
	return e
}

// page is a decompressed page. Its columns are decoded by each query that reads
// them, which keeps the cache several times smaller.
type page struct {
	streams column.Streams
	slots   []slot
}

// slotBytes is the memory of a slot, with its entry in the payload.
const slotBytes = 20

type slot struct{ tag, head, tokens, bits uint32 }

func readPage(payload []byte) (*page, error) {
	c := frame.NewCursor(payload)
	p := &page{slots: make([]slot, c.Count())}
	var tag int64
	var head, tokens, bits int
	for i := range p.slots {
		tag += c.Varint()
		p.slots[i] = slot{uint32(tag), uint32(head), uint32(tokens), uint32(bits)}
		head, tokens, bits = head+c.Count(), tokens+c.Count(), bits+c.Count()
	}
	p.streams = column.Streams{Head: c.Take(head), Tokens: c.Take(tokens), Bits: c.Take(bits)}
	return p, c.Err()
}

// Size implements cache.Value.
func (p *page) Size() int { return p.streams.Len() + slotBytes*len(p.slots) }

// open points d at a slot's columns, and returns its tag.
func (p *page) open(d *column.Decoder, i int) int {
	s := p.slots[i]
	d.Reset(column.Streams{Head: p.streams.Head[s.head:], Tokens: p.streams.Tokens[s.tokens:], Bits: p.streams.Bits[s.bits:]})
	return int(s.tag)
}
