// Package segment is the stored form of folded metrics.
//
// Series are sorted by metric name and labels, and cut into blocks, each with its
// own index, and blocks into stripes. Time is cut into windows. A page holds one
// stripe in one window, so a query reads only the series and the hours that it
// needs. Timestamps are stored once for all the series that share them. A large
// series is cut into pieces, so no frame grows with it.
// docs/formats/metrics.md has the layout.
package segment

import (
	"encoding/binary"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
)

// Version is the format version of a segment and of every frame in it.
const Version = 1

// The kinds of frame in a segment.
const (
	directoryKind = 'D'
	indexKind     = 'I'
	pageKind      = 'P'
	exemplarKind  = 'E'
	metadataKind  = 'M'
	inputsKind    = 'N'
)

func format(kind byte) frame.Format {
	return frame.Format{Kind: [2]byte{'M', kind}, Version: Version, Codec: frame.Zstd}
}

// trailerSize is the bytes at an object's end that give the length of its footer:
// the directory's frame and themselves. With them an object needs no catalog.
const trailerSize = 4

func appendFooter(dst, directory []byte) []byte {
	out := format(directoryKind).Append(dst, directory)
	return binary.LittleEndian.AppendUint32(out, uint32(len(out)-len(dst)+trailerSize))
}

func footerOf(tail []byte) int64 {
	if len(tail) < trailerSize {
		return 0
	}
	return int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerSize:]))
}

// extent is where a frame is in the object. An absent frame has no length.
type extent struct {
	offset, length int64
	// size is that of the payload, by which a reader knows its memory beforehand.
	size int
}

// appendFrame appends a frame, and returns its extent in dst.
func appendFrame(dst *[]byte, f frame.Format, sections ...[]byte) extent {
	e := extent{offset: int64(len(*dst))}
	for _, s := range sections {
		e.size += len(s)
	}
	*dst = f.Append(*dst, sections...)
	e.length = int64(len(*dst)) - e.offset
	return e
}

func (e extent) end() int64 { return e.offset + e.length }

// directory is the last frame of a segment, and says where all the others are.
type directory struct {
	// Window i is the width milliseconds from origin + i*width.
	origin, width int64
	blocks        []blockEntry
	// shared holds, by window, the pages of timestamp columns that series share.
	shared   [][]pageEntry
	metadata []extent
	inputs   extent
}

type blockEntry struct {
	index extent
	// firstKey and lastKey bound the block's metric names.
	firstKey, lastKey string
	stripes           []stripeEntry
}

type stripeEntry struct {
	series    int
	exemplars extent
	// exemplarTimes bounds the exemplars.
	exemplarTimes layout.Span
	// pages is by window.
	pages []pageEntry
}

type pageEntry struct {
	extent
	// A page of shared columns holds those numbered [firstColumn, endColumn).
	firstColumn, endColumn int
	// uses lists, in order, the window's shared pages that a page of samples needs.
	uses []int
}

func (d *directory) window(i int) layout.Span {
	return layout.Span{Min: d.origin + int64(i)*d.width, Max: d.origin + int64(i+1)*d.width - 1}
}

func (d *directory) append(dst []byte) []byte {
	var previous int64
	put := func(e extent) {
		if dst = binary.AppendUvarint(dst, uint64(e.length)); e.length > 0 {
			dst, previous = frame.AppendInt(binary.AppendVarint(dst, e.offset-previous), e.size), e.end()
		}
	}
	dst = frame.AppendInt(binary.AppendUvarint(binary.AppendVarint(dst, d.origin), uint64(d.width)), len(d.shared))
	for _, pages := range d.shared {
		dst = frame.AppendInt(dst, len(pages))
		for _, p := range pages {
			put(p.extent)
			dst = frame.AppendInt(dst, p.endColumn-p.firstColumn)
		}
	}
	dst = frame.AppendInt(dst, len(d.blocks))
	for _, b := range d.blocks {
		put(b.index)
		dst = frame.AppendInt(frame.AppendBytes(frame.AppendBytes(dst, b.firstKey), b.lastKey), len(b.stripes))
		for _, s := range b.stripes {
			dst = frame.AppendInt(dst, s.series)
			for _, p := range s.pages {
				if put(p.extent); p.length > 0 {
					dst = appendUses(dst, p.uses)
				}
			}
			if put(s.exemplars); s.exemplars.length > 0 {
				dst = binary.AppendVarint(binary.AppendVarint(dst, s.exemplarTimes.Min-d.origin), s.exemplarTimes.Max-s.exemplarTimes.Min)
			}
		}
	}
	dst = frame.AppendInt(dst, len(d.metadata))
	for _, e := range d.metadata {
		put(e)
	}
	put(d.inputs)
	return dst
}

func appendUses(dst []byte, uses []int) []byte {
	dst = frame.AppendInt(dst, len(uses))
	next := 0
	for _, n := range uses {
		dst, next = frame.AppendInt(dst, n-next), n+1
	}
	return dst
}

// readUses reads a list of pages, out of that many.
func readUses(c *frame.Cursor, pages int) []int {
	uses, next := make([]int, c.Count()), 0
	for i := range uses {
		uses[i] = next + c.Below(pages-next)
		next = uses[i] + 1
	}
	return uses
}

// read decodes the directory of an object of size bytes.
func (d *directory) read(payload []byte, size int64) error {
	const maxColumns = 1 << 30
	c := frame.NewCursor(payload)
	var previous int64
	get := func() (e extent) {
		if e.length = int64(c.Below(int(size))); e.length > 0 {
			if e.offset = previous + c.Varint(); e.offset < 0 || e.offset > size-e.length {
				c.Fail()
			}
			e.size, previous = c.Below(frame.MaxPayload+1), e.end()
		}
		return e
	}
	d.origin, d.width = c.Varint(), int64(c.Below(layout.MaxTime-layout.MinTime+2))
	d.shared = make([][]pageEntry, c.Below(maxWindows+1))
	for w := range d.shared {
		columns := 0
		for range c.Count() {
			p := pageEntry{extent: get(), firstColumn: columns, endColumn: columns + c.Below(maxColumns)}
			d.shared[w], columns = append(d.shared[w], p), p.endColumn
		}
	}
	for range c.Count() {
		b := blockEntry{index: get(), firstKey: string(c.Bytes()), lastKey: string(c.Bytes())}
		for range c.Count() {
			s := stripeEntry{series: c.Below(stripeSeries + 1), pages: make([]pageEntry, len(d.shared))}
			for w := range s.pages {
				if p := &s.pages[w]; c.Err() == nil {
					if p.extent = get(); p.length > 0 {
						p.uses = readUses(&c, len(d.shared[w]))
					}
				}
			}
			if s.exemplars = get(); s.exemplars.length > 0 {
				s.exemplarTimes.Min = d.origin + c.Varint()
				s.exemplarTimes.Max = s.exemplarTimes.Min + c.Varint()
			}
			b.stripes = append(b.stripes, s)
		}
		d.blocks = append(d.blocks, b)
	}
	for range c.Count() {
		d.metadata = append(d.metadata, get())
	}
	if d.inputs = get(); !layout.Always().Contains(d.origin) {
		c.Fail()
	}
	return c.Err()
}
