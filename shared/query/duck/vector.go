package duck

/*
#include <stdint.h>
extern void duckdb_unsafe_vector_assign_string_element_len(void *vector, uint64_t index, const char *text, uint64_t length);
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"github.com/siltdb/silt/shared/events/table"
)

// ChunkRows is DuckDB's vector size.
const ChunkRows = 2048

// Vector is a column of a chunk, in DuckDB's memory. It is valid during one call of
// a Filler.
type Vector struct {
	handle         mapping.Vector
	data, validity unsafe.Pointer
	// entries counts those of a Map's rows so far.
	entries int
}

// Values returns the first n values of a vector of numbers.
func Values[T any](v *Vector, n int) []T {
	if v.data == nil {
		v.data = mapping.VectorGetData(v.handle)
	}
	return unsafe.Slice((*T)(v.data), n)
}

// SetNull makes a row NULL.
func (v *Vector) SetNull(row int) {
	if v.validity == nil {
		mapping.VectorEnsureValidityWritable(v.handle)
		v.validity = mapping.VectorGetValidity(v.handle)
	}
	unsafe.Slice((*uint64)(v.validity), row/64+1)[row/64] &^= 1 << (row % 64)
}

// text is duckdb_string_t: a length, and then either up to inlined bytes, padded with
// zeros, or the first four and the address of all.
type text struct{ head, tail uint64 }

const inlined = 12

// SetTexts sets the rows from at on to parts of data, which must be valid UTF-8.
// DuckDB gets one copy of data, and all the rows point into that.
func (v *Vector) SetTexts(at int, data []byte, parts []table.Extent) {
	out := Values[text](v, at+len(parts))[at:]
	var copied uint64
	for i, part := range parts {
		switch length := uint64(part.To - part.From); {
		case i > 0 && part == parts[i-1] && !part.IsNull():
			out[i] = out[i-1]
		case part.IsNull():
			out[i] = text{}
			v.SetNull(at + i)
		case length <= inlined:
			var padded [inlined]byte
			copy(padded[:], data[part.From:part.To])
			out[i] = text{length | uint64(binary.LittleEndian.Uint32(padded[:]))<<32, binary.LittleEndian.Uint64(padded[4:])}
		default:
			if copied == 0 {
				C.duckdb_unsafe_vector_assign_string_element_len(v.handle.Ptr, C.uint64_t(at+i), (*C.char)(unsafe.Pointer(&data[0])), C.uint64_t(len(data)))
				copied = out[i].tail
			}
			out[i] = text{length | uint64(binary.LittleEndian.Uint32(data[part.From:part.To]))<<32, copied + uint64(part.From)}
		}
	}
}

// Member returns a member of a Struct.
func (v *Vector) Member(i int) *Vector {
	return &Vector{handle: mapping.StructVectorGetChild(v.handle, mapping.IdxT(i))}
}

// SetMaps sets the rows of a Map from at on, each to as many of the keys and values
// as sizes says. Those are parts of data.
func (v *Vector) SetMaps(at int, sizes []int, data []byte, keys, values []table.Extent) error {
	type entry struct{ offset, length uint64 }
	out, first := Values[entry](v, at+len(sizes))[at:], v.entries
	for i, size := range sizes {
		out[i], v.entries = entry{uint64(v.entries), uint64(size)}, v.entries+size
	}
	if mapping.ListVectorReserve(v.handle, mapping.IdxT(v.entries)) == mapping.StateError ||
		mapping.ListVectorSetSize(v.handle, mapping.IdxT(v.entries)) == mapping.StateError {
		return errors.New("no memory for a map")
	}
	pairs := Vector{handle: mapping.ListVectorGetChild(v.handle)}
	pairs.Member(0).SetTexts(first, data, keys)
	pairs.Member(1).SetTexts(first, data, values)
	return nil
}

// nullsOf returns the function that tells whether a row is NULL.
func nullsOf(vector mapping.Vector) func(row int) bool {
	validity := (*uint64)(mapping.VectorGetValidity(vector))
	return func(row int) bool {
		return validity != nil && unsafe.Slice(validity, row/64+1)[row/64]>>(row%64)&1 == 0
	}
}

// readTexts returns the function that gives a row's text, or nil for NULL.
func readTexts(vector mapping.Vector, rows int) func(row int) []byte {
	texts, isNull := unsafe.Slice((*text)(mapping.VectorGetData(vector)), rows), nullsOf(vector)
	return func(row int) []byte {
		if isNull(row) {
			return nil
		}
		t := &texts[row]
		if length := uint32(t.head); length > inlined {
			return unsafe.Slice(*(**byte)(unsafe.Pointer(&t.tail)), length)
		}
		return (*[16]byte)(unsafe.Pointer(t))[4:][:uint32(t.head)]
	}
}
