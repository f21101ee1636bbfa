package duck

import (
	"math"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"github.com/siltdb/silt/shared/fault"
)

// checkIntervals refuses an interval whose hours do not fit Arrow's nanoseconds.
// DuckDB would let it overflow.
func checkIntervals(chunk mapping.DataChunk, columns []Column) error {
	for i, c := range columns {
		if overflows(mapping.DataChunkGetVector(chunk, mapping.IdxT(i)), c.Type, int(mapping.DataChunkGetSize(chunk))) {
			return fault.Invalid.Errorf("column %q has an interval of over 292 years in hours, which no result can hold; cast it to VARCHAR", c.Name)
		}
	}
	return nil
}

func overflows(vector mapping.Vector, t Type, rows int) bool {
	if !t.Has(func(t Type) bool { return t.Name == "INTERVAL" }) {
		return false
	}
	logical := mapping.VectorGetColumnType(vector)
	defer mapping.DestroyLogicalType(&logical)
	first := 0
	switch mapping.GetTypeId(logical) {
	case mapping.TypeInterval:
		type interval struct{ monthsAndDays, micros int64 }
		isNull := nullsOf(vector)
		for row, v := range unsafe.Slice((*interval)(mapping.VectorGetData(vector)), rows) {
			if !isNull(row) && (v.micros > math.MaxInt64/1000 || v.micros < math.MinInt64/1000) {
				return true
			}
		}
		return false
	case mapping.TypeList:
		return overflows(mapping.ListVectorGetChild(vector), t.Members[0].Type, int(mapping.ListVectorGetSize(vector)))
	case mapping.TypeArray:
		return overflows(mapping.ArrayVectorGetChild(vector), t.Members[0].Type, rows*int(mapping.ArrayTypeArraySize(logical)))
	case mapping.TypeMap:
		vector, rows = mapping.ListVectorGetChild(vector), int(mapping.ListVectorGetSize(vector))
	case mapping.TypeUnion:
		first = 1 // After the tag.
	}
	for i, member := range t.Members {
		if overflows(mapping.StructVectorGetChild(vector, mapping.IdxT(first+i)), member.Type, rows) {
			return true
		}
	}
	return false
}
