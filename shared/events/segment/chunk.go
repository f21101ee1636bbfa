package segment

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"strconv"
	"sync"

	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet"
	"github.com/apache/arrow/go/v17/parquet/file"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/frame"
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// Verify checks the stored bytes of a chunk.
func (s *Segment) Verify(c *Chunk, data []byte) error {
	if int64(len(data)) != c.Length || checksum(data) != c.checksum {
		return frame.Damaged(s.Key, fmt.Errorf("checksum mismatch in the column chunk at byte %d", c.Offset))
	}
	return nil
}

// Decode returns column i of a group, from the chunk's stored bytes.
func (s *Segment) Decode(g *Group, i int, data []byte) (decoded *table.Column, err error) {
	chunk := &g.Chunks[i]
	if err := s.Verify(chunk, data); err != nil {
		return nil, err
	}
	defer func() {
		if p := recover(); p != nil { // The library panics on a malformed page.
			err = fmt.Errorf("%v", p)
		}
		if err != nil {
			decoded, err = nil, frame.Damaged(s.Key, fmt.Errorf("the column chunk at byte %d: %w", chunk.Offset, err))
		}
	}()
	c := columnOf(s.Schema, g, i)
	pages, err := file.NewPageReader(bufio.NewReaderSize(bytes.NewReader(data), 16<<10), int64(g.Rows), Zstd(), nil, nil)
	if err != nil {
		return nil, err
	}
	r := chunkReader{file.NewColumnReader(c.describe(), pages, memory.DefaultAllocator, new(sync.Pool)), make([]int16, g.Rows)}
	switch {
	case c.required:
		return r.numbers(chunk.encoding)
	case c.kind == attr.Int:
		return coded(r, func(v int64) int64 { return v }, func(dst []byte, v int64) []byte { return strconv.AppendInt(dst, v, 10) })
	case c.kind == attr.Double:
		return coded(r, math.Float64bits, attr.AppendDoubleText)
	case c.kind == attr.Bool:
		return coded(r, func(v bool) bool { return v }, strconv.AppendBool)
	case chunk.encoding == dictionary:
		// Values point into the dictionary, so where one starts tells which it is.
		return coded(r, func(v parquet.ByteArray) *byte {
			if len(v) == 0 {
				return nil
			}
			return &v[0]
		}, func(dst []byte, v parquet.ByteArray) []byte { return append(dst, v...) })
	default:
		return r.texts()
	}
}

type chunkReader struct {
	file.ColumnChunkReader
	levels []int16
}

// read returns the values that are present, and sets the levels.
func read[T any](r chunkReader) ([]T, error) {
	values := make([]T, len(r.levels))
	rows, present, err := r.ColumnChunkReader.(interface {
		ReadBatch(rows int64, values []T, definitions, repetitions []int16) (int64, int, error)
	}).ReadBatch(int64(len(values)), values, r.levels, nil)
	if err = errors.Join(err, r.Err()); err == nil && rows != int64(len(values)) {
		err = io.ErrUnexpectedEOF
	}
	return values[:present], err
}

func (r chunkReader) numbers(e encoding) (*table.Column, error) {
	values, err := read[int64](r)
	if err != nil || e != dictionary {
		return &table.Column{Ints: values}, err
	}
	c, codes := &table.Column{Codes: make([]uint32, len(values))}, map[int64]uint32{}
	var code uint32
	for row, v := range values {
		if row == 0 || v != values[row-1] {
			var known bool
			if code, known = codes[v]; !known {
				code, codes[v], c.Ints = uint32(len(c.Ints)), uint32(len(c.Ints)), append(c.Ints, v)
			}
		}
		c.Codes[row] = code
	}
	return c.Tallied(), nil
}

// coded reads a column into one entry for each identity.
func coded[T any, K comparable](r chunkReader, identity func(T) K, appendText func([]byte, T) []byte) (*table.Column, error) {
	values, err := read[T](r)
	if err != nil {
		return nil, err
	}
	c, codes := &table.Column{Codes: make([]uint32, len(r.levels))}, map[K]uint32{}
	c.Add(nil)
	var (
		last K
		code uint32
	)
	for row, level := range r.levels {
		if level == 0 {
			continue
		}
		if id := identity(values[0]); id != last || code == 0 {
			if last, code = id, codes[id]; code == 0 {
				from := len(c.Data)
				code, c.Data = uint32(len(c.Texts)), appendText(c.Data, values[0])
				codes[id], c.Texts = code, append(c.Texts, table.Extent{From: uint32(from), To: uint32(len(c.Data))})
			}
		}
		c.Codes[row], values = code, values[1:]
	}
	return c.Tallied(), nil
}

func (r chunkReader) texts() (*table.Column, error) {
	values, err := read[parquet.ByteArray](r)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, v := range values {
		size += len(v)
	}
	c := &table.Column{Texts: make([]table.Extent, 0, len(r.levels)), Data: make([]byte, 0, size)}
	for _, level := range r.levels {
		text := table.Null()
		if level != 0 {
			text = table.Extent{From: uint32(len(c.Data)), To: uint32(len(c.Data) + len(values[0]))}
			c.Data, values = append(c.Data, values[0]...), values[1:]
		}
		c.Texts = append(c.Texts, text)
	}
	return c, nil
}
