package segment

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/parquet"
	"github.com/apache/arrow/go/v17/parquet/compress"
	"github.com/apache/arrow/go/v17/parquet/metadata"
	"github.com/apache/arrow/go/v17/parquet/schema"
	"github.com/klauspost/compress/zstd"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/table"
)

const magic = "PAR1"

// encoding is how a chunk's values are laid out before compression.
type encoding byte

const (
	plain encoding = iota
	dictionary
	deltas
	encodings
)

// properties returns those of a chunk that is one page, after its dictionary.
func (e encoding) properties() *parquet.WriterProperties { return allProperties()[e] }

var allProperties = sync.OnceValue(func() (all [encodings]*parquet.WriterProperties) {
	const unbounded = 1 << 40
	for e := range encodings {
		values := parquet.Encodings.Plain
		if e == deltas {
			values = parquet.Encodings.DeltaBinaryPacked
		}
		all[e] = parquet.NewWriterProperties(
			parquet.WithCreatedBy("silt"), parquet.WithCompression(Zstd()), parquet.WithStats(false),
			parquet.WithDictionaryDefault(e == dictionary), parquet.WithEncoding(values),
			parquet.WithDataPageSize(unbounded), parquet.WithDictionaryPageSizeLimit(unbounded), parquet.WithBatchSize(GroupRows))
	}
	return all
})

// Zstd returns the compression of Parquet pages, once it has registered a codec
// that keeps its encoder. The library's own builds one for every page.
var Zstd = sync.OnceValue(func() compress.Compression {
	// These fail only for an unknown codec or option.
	stock, _ := compress.GetCodec(compress.Codecs.Zstd)
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
		zstd.WithZeroFrames(true), zstd.WithWindowSize(GroupBytes), zstd.WithAllLitEntropyCompression(true))
	compress.RegisterCodec(compress.Codecs.Zstd, keptEncoder{stock, encoder})
	return compress.Codecs.Zstd
})

type keptEncoder struct {
	compress.Codec
	encoder *zstd.Encoder
}

func (c keptEncoder) EncodeLevel(dst, src []byte, _ int) []byte {
	return c.encoder.EncodeAll(src, dst[:0])
}

// column is a column of a Parquet file: a field, or an attribute.
type column struct {
	name  string
	field table.Type
	// kind is the type of the values. It is table.Mixed for JSON.
	kind     attr.Kind
	required bool
}

func fieldColumn(f table.Field) column {
	switch {
	case f.Type.IsNumber():
		return column{f.Name, f.Type, attr.Int, true}
	case f.Type == table.Text:
		return column{name: f.Name, kind: attr.String}
	default:
		return column{name: f.Name, kind: table.Mixed}
	}
}

func keyColumn(k table.Key) column {
	if k.Kind == table.Mixed {
		return column{name: "json:" + k.Name, kind: k.Kind}
	}
	return column{name: k.Kind.String() + ":" + k.Name, kind: k.Kind}
}

func columnOf(fields table.Schema, g *Group, i int) column {
	if i < len(fields) {
		return fieldColumn(fields[i])
	}
	return keyColumn(g.Keys[i-len(fields)])
}

func (c column) node() *schema.PrimitiveNode {
	repetition := parquet.Repetitions.Optional
	if c.required {
		repetition = parquet.Repetitions.Required
	}
	var logical schema.LogicalType = schema.NoLogicalType{}
	physical := parquet.Types.ByteArray
	switch c.kind {
	case attr.Int:
		if physical = parquet.Types.Int64; c.field == table.Time {
			logical = schema.NewTimestampLogicalType(true, schema.TimeUnitNanos)
		}
	case attr.Double:
		physical = parquet.Types.Double
	case attr.Bool:
		physical = parquet.Types.Boolean
	case attr.String:
		logical = schema.StringLogicalType{}
	default:
		logical = schema.JSONLogicalType{}
	}
	return schema.MustPrimitive(schema.NewPrimitiveNodeLogical(c.name, repetition, logical, physical, -1, -1))
}

func (c column) describe() *schema.Column {
	if c.required {
		return schema.NewColumn(c.node(), 0, 0)
	}
	return schema.NewColumn(c.node(), 1, 0)
}

// footer returns the end of a Parquet file whose row groups have those chunks.
func footer(columns []column, groups []Group) ([]byte, error) {
	var nodes schema.FieldList
	for _, c := range columns {
		nodes = append(nodes, c.node())
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return nil, err
	}
	props := *plain.properties() // The builder looks here for each chunk's encoding.
	file := metadata.NewFileMetadataBuilder(schema.NewSchema(root), &props, nil)
	for ordinal, g := range groups {
		group, inflated := file.AppendRowGroup(), int64(0)
		group.SetNumRows(g.Rows)
		for i, c := range g.Chunks {
			props, inflated = *c.encoding.properties(), inflated+c.inflated
			if err := describeChunk(group.NextColumnChunk(), c, g.Rows, columns[i].required); err != nil {
				return nil, err
			}
		}
		if err := group.Finish(inflated, int16(ordinal)); err != nil {
			return nil, err
		}
	}
	described, err := file.Finish()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	_, err = described.WriteTo(&out, nil)
	return slices.Concat(out.Bytes(), binary.LittleEndian.AppendUint32(nil, uint32(out.Len())), []byte(magic)), err
}

func describeChunk(b *metadata.ColumnChunkMetaDataBuilder, c Chunk, rows int, bounded bool) error {
	info := metadata.ChunkMetaInfo{
		NumValues: int64(rows), IndexPageOffset: -1, DataPageOffset: c.Offset + c.dictionary,
		CompressedSize: c.Length, UncompressedSize: c.inflated,
	}
	props := c.encoding.properties()
	pages := metadata.EncodingStats{DataEncodingStats: map[parquet.Encoding]int32{props.Encoding(): 1}}
	if c.encoding == dictionary {
		info.DictPageOffset = c.Offset
		pages.DictEncodingStats = map[parquet.Encoding]int32{props.DictionaryPageEncoding(): 1}
		pages.DataEncodingStats = map[parquet.Encoding]int32{props.DictionaryIndexEncoding(): 1}
	}
	if bounded {
		stats := metadata.EncodedStatistics{Signed: true}
		stats.SetMin(binary.LittleEndian.AppendUint64(nil, uint64(c.Min))).SetMax(binary.LittleEndian.AppendUint64(nil, uint64(c.Max))).SetNullCount(0)
		b.SetStats(stats)
	}
	return b.Finish(info, c.encoding == dictionary, false, pages, nil)
}
