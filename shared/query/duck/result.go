package duck

/*
#include <stdint.h>
#include <stdlib.h>
extern void duckdb_connection_get_arrow_options(void *connection, void **options);
extern void duckdb_destroy_arrow_options(void **options);
extern void *duckdb_to_arrow_schema(void *options, void *types, char **names, uint64_t columns, void *schema);
extern void *duckdb_data_chunk_to_arrow(void *options, void *chunk, void *array);
*/
import "C"

import (
	"errors"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/cdata"
	"github.com/duckdb/duckdb-go/v2/mapping"

	"github.com/siltdb/silt/shared/fault"
)

// stream gives a result to the sink, as Arrow records.
func (c *Conn) stream(result *mapping.Result, sink Sink) error {
	var options unsafe.Pointer
	C.duckdb_connection_get_arrow_options(c.handle.Ptr, &options)
	defer C.duckdb_destroy_arrow_options(&options)
	columns, schema, err := describe(result, options)
	if err == nil {
		err = sink.Start(columns, schema)
	}
	for err == nil {
		chunk := mapping.FetchChunk(*result)
		if chunk.Ptr == nil {
			if problem := mapping.ResultError(result); problem != "" {
				return parseError(problem)
			}
			break
		}
		var rows arrow.Record
		if err = checkIntervals(chunk, columns); err == nil {
			rows, err = toRecord(chunk, options, schema)
		}
		if mapping.DestroyDataChunk(&chunk); err == nil {
			err = sink.Write(rows)
			rows.Release()
		}
	}
	return err
}

func describe(result *mapping.Result, options unsafe.Pointer) ([]Column, *arrow.Schema, error) {
	columns := make([]Column, mapping.ColumnCount(result))
	fields := make([]arrow.Field, len(columns))
	for i := range columns {
		logical := mapping.ColumnLogicalType(result, mapping.IdxT(i))
		columns[i] = Column{mapping.ColumnName(result, mapping.IdxT(i)), typeOf(logical)}
		var err error
		fields[i], err = toField(columns[i], logical, options)
		if mapping.DestroyLogicalType(&logical); err != nil {
			return nil, nil, fault.Invalid.Errorf("column %q is of type %s, which no result can hold exactly (%w); cast it to VARCHAR",
				columns[i].Name, columns[i].Type.Name, err)
		}
	}
	return columns, arrow.NewSchema(fields, nil), nil
}

func toField(c Column, logical mapping.LogicalType, options unsafe.Pointer) (arrow.Field, error) {
	if c.Type.Has(func(t Type) bool { return t.Name == "TIME WITH TIME ZONE" || t.Name == "UHUGEINT" }) {
		return arrow.Field{}, errors.New("there is no such type in Arrow")
	}
	name := C.CString(c.Name)
	defer C.free(unsafe.Pointer(name))
	var exported cdata.CArrowSchema
	if err := takeError(C.duckdb_to_arrow_schema(options, unsafe.Pointer(&logical.Ptr), &name, 1, unsafe.Pointer(&exported))); err != nil {
		return arrow.Field{}, err
	}
	schema, err := cdata.ImportCArrowSchema(&exported)
	if err != nil {
		return arrow.Field{}, err
	}
	return schema.Field(0), nil
}

func toRecord(chunk mapping.DataChunk, options unsafe.Pointer, schema *arrow.Schema) (arrow.Record, error) {
	var exported cdata.CArrowArray
	if err := takeError(C.duckdb_data_chunk_to_arrow(options, chunk.Ptr, unsafe.Pointer(&exported))); err != nil {
		return nil, fault.Refused.Errorf("convert the result: %w", err)
	}
	return cdata.ImportCRecordBatchWithSchema(&exported, schema)
}

func takeError(data unsafe.Pointer) error {
	if data == nil {
		return nil
	}
	problem := mapping.ErrorData{Ptr: data}
	defer mapping.DestroyErrorData(&problem)
	return errors.New(mapping.ErrorDataMessage(problem))
}
