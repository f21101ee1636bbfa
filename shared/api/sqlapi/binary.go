package sqlapi

import (
	"io"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/parquet"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"

	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/query/duck"
)

// rowGroupBytes is about the most of a Parquet result that is in memory at once.
const rowGroupBytes = 16 << 20

type arrowEncoder struct{ *ipc.Writer }

func startArrow(w io.Writer, _ []duck.Column, schema *arrow.Schema) (encoder, error) {
	return arrowEncoder{ipc.NewWriter(w, ipc.WithSchema(schema))}, nil
}

func (e arrowEncoder) write(rows arrow.Record) error { return e.Write(rows) }
func (e arrowEncoder) close(stats) error             { return e.Close() }

type parquetEncoder struct {
	*pqarrow.FileWriter
	schema *arrow.Schema
	bytes  uint64
}

func startParquet(w io.Writer, columns []duck.Column, schema *arrow.Schema) (encoder, error) {
	// Statistics would keep pointers into a record, whose memory DuckDB frees after each write.
	props := parquet.NewWriterProperties(parquet.WithCreatedBy("silt"), parquet.WithCompression(segment.Zstd()), parquet.WithStats(false))
	fields := schema.Fields()
	for i, name := range distinctNames(columns) {
		fields[i].Name = name
		err := guard(func() error {
			_, err := pqarrow.ToParquet(arrow.NewSchema(fields[i:i+1], nil), props, pqarrow.DefaultWriterProps())
			return err
		})
		if err != nil || columns[i].Type.Has(lacksParquet) {
			return nil, unfit(columns[i], "Parquet", errNoSuchType)
		}
	}
	e := &parquetEncoder{schema: arrow.NewSchema(fields, nil)}
	var err error
	e.FileWriter, err = pqarrow.NewFileWriter(e.schema, w, props, pqarrow.DefaultWriterProps())
	return e, err
}

// lacksParquet includes arrays of a fixed size, since the writer fails on one that is NULL.
func lacksParquet(t duck.Type) bool {
	return lacksJSON(t) || strings.HasSuffix(t.Name, "]") && !strings.HasSuffix(t.Name, "[]")
}

func (e *parquetEncoder) write(rows arrow.Record) error {
	if e.bytes >= rowGroupBytes {
		e.NewBufferedRowGroup()
		e.bytes = 0
	}
	renamed := array.NewRecord(e.schema, rows.Columns(), rows.NumRows())
	defer renamed.Release()
	for _, column := range rows.Columns() {
		e.bytes += column.Data().SizeInBytes()
	}
	return e.WriteBuffered(renamed)
}

func (e *parquetEncoder) close(stats) error { return e.Close() }
