// Package segment is the stored form of events: a standard Parquet file, with
// silt's own parts between its last row group and its footer. Those are a sieve for
// each row group, a trace index, and a directory with checksums, by which silt reads
// a column chunk without the footer. docs/formats/events.md has the layout.
//
// A row group is encoded once, and then moves from segment to segment as it is.
package segment

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
)

// Version is that of the segment format.
const Version = 1

const (
	// GroupBytes is what a row group is filled to. Larger groups compress better, and
	// make a search for a few rows decode more.
	GroupBytes = 4 << 20
	// GroupRows is the most rows of a group.
	GroupRows = 1 << 15
	// maxConstant is the longest text that the directory holds for a whole chunk.
	maxConstant = 128
)

func format(kind byte, codec frame.Codec) frame.Format {
	return frame.Format{Kind: [2]byte{'E', kind}, Version: Version, Codec: codec}
}

func directoryFormat() frame.Format { return format('D', frame.Zstd) }
func sieveFormat() frame.Format     { return format('S', frame.Plain) }
func indexFormat() frame.Format     { return format('X', frame.Plain) }
func inputsFormat() frame.Format    { return format('N', frame.Zstd) }
func trailerFormat() frame.Format   { return format('T', frame.Plain) }

// Extent is a range of an object.
type Extent struct{ Offset, Length int64 }

// Chunk is one column of a row group.
type Chunk struct {
	Extent
	// Min and Max bound a field of numbers.
	Min, Max int64
	// Constant is the column if all rows have one value, so that it need not be read.
	Constant *table.Column

	checksum uint32
	encoding encoding
	// dictionary is the length of the dictionary page, and inflated that of all
	// pages before compression.
	dictionary, inflated int64
}

// Group is a row group.
type Group struct {
	Rows int
	// Bytes is about what the rows take once decoded.
	Bytes int
	Sieve Extent
	Keys  []table.Key
	// Chunks has one for each field, and then one for each key.
	Chunks []Chunk
}

// Events returns the bounds of the rows' times.
func (g *Group) Events() layout.Span {
	times := g.Chunks[table.EventTime]
	return layout.Span{Min: table.Millis(times.Min), Max: table.Millis(times.Max)}
}

// Stored returns the bytes of the group's chunks.
func (g *Group) Stored() (size int64) {
	for i := range g.Chunks {
		size += g.Chunks[i].Length
	}
	return size
}

// Find returns the column of a key that has one.
func (g *Group) Find(key string) (column int, ok bool) {
	i, ok := slices.BinarySearchFunc(g.Keys, key, func(k table.Key, name string) int { return strings.Compare(k.Name, name) })
	return len(g.Chunks) - len(g.Keys) + i, ok
}

// Segment is the directory of an object.
type Segment struct {
	Key    string
	Schema table.Schema
	Groups []Group

	inputs Extent
	index  indexPlace
	size   int
}

// Size implements cache.Value.
func (s *Segment) Size() int { return s.size }

// indexPlace says how a segment stands to a trace index, which may cover several.
type indexPlace struct {
	// id is the same in all the segments that the index covers, and first is the
	// index's number for this segment's first row group.
	id, first int64
	// The last of those segments holds the pages.
	offset, pages, pageSize int64
}

func (p *indexPlace) numbers() []*int64 {
	return []*int64{&p.id, &p.first, &p.offset, &p.pages, &p.pageSize}
}

// detail is what a segment's entry in the catalog says besides the usual.
type detail struct {
	directory int64
	index     indexPlace
}

func (d detail) String() string {
	text := strconv.FormatInt(d.directory, 10)
	for _, n := range d.index.numbers() {
		text += "," + strconv.FormatInt(*n, 10)
	}
	return text
}

func parseDetail(key, text string) (d detail, err error) {
	rest := text
	for _, n := range append([]*int64{&d.directory}, d.index.numbers()...) {
		var number string
		number, rest, _ = strings.Cut(rest, ",")
		if *n, err = strconv.ParseInt(number, 10, 64); err != nil || *n < 0 {
			return d, frame.Damaged(key, fmt.Errorf("its entry in the catalog has the detail %q", text))
		}
	}
	return d, nil
}

// How a chunk's constant is stored.
const (
	varies = iota
	allNull
	allText
)

func (s *Segment) appendDirectory(dst []byte) []byte {
	var end int64
	number := func(n int64) { dst = binary.AppendUvarint(dst, uint64(n)) }
	extent := func(e Extent, after *int64) {
		dst = binary.AppendUvarint(binary.AppendVarint(dst, e.Offset-*after), uint64(e.Length))
		*after = e.Offset + e.Length
	}
	for _, n := range s.index.numbers() {
		number(*n)
	}
	extent(s.inputs, new(int64))
	dst = frame.AppendInt(frame.AppendInt(dst, len(s.Schema)), len(s.Groups))
	var sievesEnd int64
	for _, g := range s.Groups {
		dst = frame.AppendInt(frame.AppendInt(frame.AppendInt(dst, g.Rows), g.Bytes), len(g.Keys))
		extent(g.Sieve, &sievesEnd)
		for _, k := range g.Keys {
			dst = append(frame.AppendBytes(dst, k.Name), byte(k.Kind))
		}
		for i, c := range g.Chunks {
			extent(c.Extent, &end)
			number(int64(c.checksum))
			number(int64(c.encoding))
			number(c.dictionary)
			number(c.inflated)
			switch {
			case i < len(s.Schema) && s.Schema[i].Type.IsNumber():
				dst = binary.AppendUvarint(binary.AppendVarint(dst, c.Min), uint64(c.Max-c.Min))
			case c.Constant == nil:
				dst = append(dst, varies)
			case c.Constant.Entry(0) == nil:
				dst = append(dst, allNull)
			default:
				dst = frame.AppendBytes(append(dst, allText), c.Constant.Entry(0))
			}
		}
	}
	return dst
}

func readDirectory(schema table.Schema, key string, data []byte) (*Segment, error) {
	payload, err := directoryFormat().Open(key, data)
	if err != nil {
		return nil, err
	}
	s, c := &Segment{Key: key, Schema: schema}, frame.NewCursor(payload)
	var end, sievesEnd int64
	number := func() int64 { return int64(c.Below(math.MaxInt32)) }
	extent := func(after *int64) Extent {
		e := Extent{*after + c.Varint(), number()}
		if *after = e.Offset + e.Length; e.Offset < 0 || e.Offset > math.MaxInt32 {
			c.Fail()
		}
		return e
	}
	for _, n := range s.index.numbers() {
		*n = int64(c.Below(math.MaxInt64))
	}
	if s.inputs = extent(new(int64)); c.Uvarint() != uint64(len(schema)) {
		c.Fail()
	}
	texts, null := map[string]*table.Column{}, constant(nil)
	for n := c.Count(); len(s.Groups) < n && c.Err() == nil; {
		g := Group{Rows: c.Below(GroupRows + 1), Bytes: int(number()), Keys: make([]table.Key, c.Below(maxKeys+1)), Sieve: extent(&sievesEnd)}
		for i := range g.Keys {
			g.Keys[i] = table.Key{Name: string(c.Bytes()), Kind: attr.Kind(c.Below(int(attr.Empty)))}
		}
		g.Chunks = make([]Chunk, len(schema)+len(g.Keys))
		for i := range g.Chunks {
			chunk := &g.Chunks[i]
			chunk.Extent, chunk.checksum = extent(&end), uint32(c.Uvarint())
			chunk.encoding, chunk.dictionary, chunk.inflated = encoding(c.Below(int(encodings))), number(), number()
			if i < len(schema) && schema[i].Type.IsNumber() {
				chunk.Min = c.Varint()
				if chunk.Max = chunk.Min + int64(c.Uvarint()); chunk.Min == chunk.Max {
					chunk.Constant = &table.Column{Ints: []int64{chunk.Min}}
				}
			} else if how := c.Below(allText + 1); how == allNull {
				chunk.Constant = null
			} else if how == allText {
				text := c.Bytes()
				chunk.Constant = cmp.Or(texts[string(text)], constant(text))
				texts[string(text)] = chunk.Constant
			}
		}
		if s.Groups, s.size = append(s.Groups, g), s.size+150*len(g.Chunks); g.Rows == 0 {
			c.Fail()
		}
	}
	if len(c.Rest()) > 0 || c.Err() != nil {
		return nil, frame.Damaged(key, frame.ErrMalformed)
	}
	return s, nil
}

// constant returns the column in which every row has the text.
func constant(text []byte) *table.Column {
	c := &table.Column{}
	c.Add(text)
	return c
}
