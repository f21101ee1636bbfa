package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet"
	"github.com/apache/arrow/go/v17/parquet/file"
	"github.com/apache/arrow/go/v17/parquet/metadata"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/frame"
)

// cells is a column on its way into a chunk.
type cells struct {
	// present is 1 for each row with a value, in a column that may have none. codes has
	// the entry of each value.
	present, codes []uint32
	// The entries are texts, or in a field of numbers those.
	entries [][]byte
	numbers []int64
}

// sink is where the library writes a chunk.
type sink struct{ bytes.Buffer }

func (s *sink) Tell() int64 { return int64(s.Len()) }

// chunkWriter encodes column chunks. It is for one goroutine.
//
// The library frames and compresses the pages. Their plain and dictionary bodies are
// laid out here: its column writers would hash each value again and copy it three
// times, which is a third of the cost of a fold.
type chunkWriter struct {
	out        sink
	page       []byte
	compressed bytes.Buffer
}

// chunk returns the chunk of the pages that fill writes.
func (w *chunkWriter) chunk(c column, e encoding, fill func(*metadata.ColumnChunkMetaDataBuilder, file.PageWriter) error) (Chunk, []byte, error) {
	w.out.Reset()
	described := metadata.NewColumnChunkMetaDataBuilder(e.properties(), c.describe())
	pager, err := file.NewPageWriter(&w.out, Zstd(), 0, described, -1, -1, memory.DefaultAllocator, false, nil, nil)
	if err == nil {
		err = fill(described, pager)
	}
	if err != nil {
		return Chunk{}, nil, fmt.Errorf("encode column %s: %w", c.name, err)
	}
	sizes := described.Contents().MetaData
	data := slices.Clone(w.out.Bytes()[:sizes.TotalCompressedSize]) // The library appends a copy of the metadata.
	return Chunk{
		Extent: Extent{Length: int64(len(data))}, checksum: checksum(data), encoding: e,
		dictionary: sizes.DataPageOffset, inflated: sizes.TotalUncompressedSize,
	}, data, nil
}

// writeNumbers encodes a field of numbers, plain or as deltas.
func (w *chunkWriter) writeNumbers(c column, e encoding, values []int64) (Chunk, []byte, error) {
	return w.chunk(c, e, func(described *metadata.ColumnChunkMetaDataBuilder, pager file.PageWriter) error {
		writer := file.NewInt64ColumnChunkWriter(described, pager, false, e.properties().Encoding(), e.properties())
		_, err := writer.WriteBatch(values, nil, nil)
		return errors.Join(err, writer.Close())
	})
}

// write encodes cells, plain or with a dictionary.
func (w *chunkWriter) write(c column, e encoding, cells *cells) (Chunk, []byte, error) {
	return w.chunk(c, e, func(_ *metadata.ColumnChunkMetaDataBuilder, pager file.PageWriter) (err error) {
		if e == dictionary {
			if err := w.writeDictionary(pager, c.kind, cells); err != nil {
				return err
			}
		}
		rows, how := len(cells.codes), parquet.Encodings.Plain
		if w.page = w.page[:0]; !c.required {
			rows, w.page = len(cells.present), appendHybrid(append(w.page, 0, 0, 0, 0), cells.present, 1)
			binary.LittleEndian.PutUint32(w.page, uint32(len(w.page)-4))
		}
		switch {
		case e == dictionary:
			// Whole bytes, so that zstd finds what repeats.
			width := 8 * (1 + min(1, (len(cells.entries)+len(cells.numbers)-1)>>8))
			how, w.page = parquet.Encodings.RLEDict, appendHybrid(append(w.page, byte(width)), cells.codes, width)
		case c.kind == attr.Bool:
			w.page = appendBits(w.page, len(cells.codes), func(i int) bool { return cells.entries[cells.codes[i]][0] == 't' })
		default:
			for i := 0; i < len(cells.codes) && err == nil; i++ {
				w.page, err = appendPlain(w.page, c.kind, cells.entries[cells.codes[i]])
			}
		}
		if err != nil {
			return err
		}
		w.compressed.Reset()
		body := memory.NewBufferBytes(pager.Compress(&w.compressed, w.page))
		_, err = pager.WriteDataPage(file.NewDataPageV1(body, int32(rows), how, parquet.Encodings.RLE, parquet.Encodings.RLE, int32(len(w.page))))
		return errors.Join(err, pager.Close(e == dictionary, false))
	})
}

func (w *chunkWriter) writeDictionary(pager file.PageWriter, kind attr.Kind, cells *cells) (err error) {
	w.page = w.page[:0]
	for _, n := range cells.numbers {
		w.page = binary.LittleEndian.AppendUint64(w.page, uint64(n))
	}
	for _, text := range cells.entries {
		if w.page, err = appendPlain(w.page, kind, text); err != nil {
			return err
		}
	}
	_, err = pager.WriteDictionaryPage(file.NewDictionaryPage(memory.NewBufferBytes(w.page), int32(len(cells.entries)+len(cells.numbers)), parquet.Encodings.Plain))
	return err
}

// appendPlain appends a value in Parquet's plain encoding.
func appendPlain(dst []byte, kind attr.Kind, text []byte) ([]byte, error) {
	switch kind {
	case attr.Int:
		n, err := strconv.ParseInt(string(text), 10, 64)
		return binary.LittleEndian.AppendUint64(dst, uint64(n)), err
	case attr.Double:
		f, err := strconv.ParseFloat(string(text), 64)
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), err
	default:
		return append(binary.LittleEndian.AppendUint32(dst, uint32(len(text))), text...), nil
	}
}

func appendBits(dst []byte, n int, isSet func(i int) bool) []byte {
	for i := range n {
		if i%8 == 0 {
			dst = append(dst, 0)
		}
		if isSet(i) {
			dst[len(dst)-1] |= 1 << (i % 8)
		}
	}
	return dst
}

// appendHybrid appends values of 1, 8 or 16 bits in Parquet's hybrid encoding: all as
// runs if those are long, and else all packed.
func appendHybrid(dst []byte, values []uint32, width int) []byte {
	appendValue := func(v uint32) {
		if dst = append(dst, byte(v)); width == 16 {
			dst = append(dst, byte(v>>8))
		}
	}
	var starts []int
	for i := 0; i < len(values) && len(starts) <= len(values)/8; i++ {
		if i == 0 || values[i] != values[i-1] {
			starts = append(starts, i)
		}
	}
	if len(starts) <= len(values)/8 {
		starts = append(starts, len(values))
		for i, start := range starts[:len(starts)-1] {
			dst = frame.AppendInt(dst, (starts[i+1]-start)<<1)
			appendValue(values[start])
		}
		return dst
	}
	eights := (len(values) + 7) / 8
	if dst = frame.AppendInt(dst, eights<<1|1); width == 1 {
		return appendBits(dst, len(values), func(i int) bool { return values[i] != 0 })
	}
	for _, v := range values {
		appendValue(v)
	}
	return append(dst, make([]byte, (8*eights-len(values))*width/8)...)
}
