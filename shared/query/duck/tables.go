package duck

/*
#include <stdint.h>
#include <stdlib.h>
void siltReplace(void *info, char *name, void *data);
void siltBind(void *info);
void siltInit(void *info);
void siltInitWorker(void *info);
void siltFill(void *info, void *chunk);
void siltPredicate(void *info, void *input, void *output);
void siltForget(void *cell);
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime/cgo"
	"runtime/debug"
	"strings"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// ScanFunction is what DuckDB calls for any table that it does not know.
const ScanFunction = "silt_scan"

// Tables is the data of one statement. It is called from DuckDB's threads.
type Tables interface {
	// Describe takes a name in lower case. rows is an estimate.
	Describe(table string) (fields []Field, rows int64, err error)
	// Scan starts a pass over the table, for those fields. A field of -1 is one whose
	// values do not matter, and is a BigInt.
	Scan(table string, fields []int) (Scan, error)
}

// Scan is a pass over a table.
type Scan struct {
	// Workers is the most that NewFiller is worth calling.
	Workers   int
	NewFiller func() Filler
}

// Filler writes the next rows, at most ChunkRows, and returns how many: 0 at the end.
// Each is called by one thread at a time.
type Filler func(vectors []Vector) (int, error)

// Field is a column of a table.
type Field struct {
	Name string
	Kind Kind
	// Keys names the members of a Struct.
	Keys []string
}

// Kind is the type of a Field.
type Kind byte

// The kinds. A Time is in microseconds, a Map is from text to text, and the members
// of a Struct are texts.
const (
	BigInt Kind = iota
	Integer
	Double
	Time
	Text
	JSON
	Map
	Struct
)

func (f Field) logical() mapping.LogicalType {
	if f.Kind < Map {
		t := mapping.CreateLogicalType([...]mapping.Type{
			mapping.TypeBigInt, mapping.TypeInteger, mapping.TypeDouble, mapping.TypeTimestampTZ, mapping.TypeVarchar, mapping.TypeVarchar,
		}[f.Kind])
		if f.Kind == JSON {
			mapping.LogicalTypeSetAlias(t, "JSON")
		}
		return t
	}
	text := mapping.CreateLogicalType(mapping.TypeVarchar)
	defer mapping.DestroyLogicalType(&text)
	if f.Kind == Map {
		return mapping.CreateMapType(text, text)
	}
	members := make([]mapping.LogicalType, len(f.Keys))
	for i := range members {
		members[i] = text
	}
	return mapping.CreateStructType(members, f.Keys)
}

// remember returns a pointer that C may keep, and that stands for v until siltForget.
func remember(v any) unsafe.Pointer {
	cell := C.malloc(C.sizeof_uintptr_t)
	*(*cgo.Handle)(cell) = cgo.NewHandle(v)
	return cell
}

func recall[T any](cell unsafe.Pointer) T { return (*cgo.Handle)(cell).Value().(T) }

//export siltForget
func siltForget(cell unsafe.Pointer) {
	(*cgo.Handle)(cell).Delete()
	C.free(cell)
}

func (db *DB) registerTables(conn mapping.Connection) error {
	f, text := mapping.CreateTableFunction(), mapping.CreateLogicalType(mapping.TypeVarchar)
	defer mapping.DestroyTableFunction(&f)
	defer mapping.DestroyLogicalType(&text)
	mapping.TableFunctionSetName(f, ScanFunction)
	mapping.TableFunctionAddParameter(f, text)
	mapping.TableFunctionSetExtraInfo(f, remember(db), C.siltForget)
	mapping.TableFunctionSetBind(f, C.siltBind)
	mapping.TableFunctionSetInit(f, C.siltInit)
	mapping.TableFunctionSetLocalInit(f, C.siltInitWorker)
	mapping.TableFunctionSetFunction(f, C.siltFill)
	mapping.TableFunctionSupportsProjectionPushdown(f, true)
	if mapping.RegisterTableFunction(conn, f) == mapping.StateError {
		return errors.New("cannot register " + ScanFunction)
	}
	mapping.AddReplacementScan(db.handle, C.siltReplace, nil, nil)
	return nil
}

//export siltReplace
func siltReplace(info unsafe.Pointer, name *C.char, _ unsafe.Pointer) {
	scan, table := mapping.ReplacementScanInfo{Ptr: info}, mapping.CreateVarchar(strings.ToLower(C.GoString(name)))
	defer mapping.DestroyValue(&table)
	mapping.ReplacementScanSetFunctionName(scan, ScanFunction)
	mapping.ReplacementScanAddParameter(scan, table)
}

// call runs a callback for the connection's statement, and reports whether it failed.
// A panic must not unwind through DuckDB's frames.
func (c *Conn) call(callback func(Tables) error) (failed bool) {
	err := errors.New("the statement has no tables")
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		if failed = err != nil; failed {
			c.failure.CompareAndSwap(nil, new(err))
		}
	}()
	if c.tables != nil {
		err = callback(c.tables)
	}
	return false
}

// scanFailed stands in DuckDB for the error that Query returns.
const scanFailed = "the scan failed"

// binding is a table in a plan, which belongs to one connection.
type binding struct {
	conn   *Conn
	table  string
	fields int
}

//export siltBind
func siltBind(pointer unsafe.Pointer) {
	info := mapping.BindInfo{Ptr: pointer}
	var client mapping.ClientContext
	mapping.TableFunctionGetClientContext(info, &client)
	defer mapping.DestroyClientContext(&client)
	conn, ok := recall[*DB](mapping.BindGetExtraInfo(info)).conns.Load(mapping.ClientContextGetConnectionId(client))
	if !ok || conn.(*Conn).call(func(tables Tables) error {
		name := mapping.BindGetParameter(info, 0)
		defer mapping.DestroyValue(&name)
		table := mapping.GetVarchar(name)
		fields, rows, err := tables.Describe(table)
		for _, f := range fields {
			logical := f.logical()
			mapping.BindAddResultColumn(info, f.Name, logical)
			mapping.DestroyLogicalType(&logical)
		}
		mapping.BindSetCardinality(info, mapping.IdxT(rows), false)
		mapping.BindSetBindData(info, remember(&binding{conn.(*Conn), table, len(fields)}), C.siltForget)
		return err
	}) {
		mapping.BindSetError(info, scanFailed)
	}
}

//export siltInit
func siltInit(pointer unsafe.Pointer) {
	info := mapping.InitInfo{Ptr: pointer}
	b := recall[*binding](mapping.InitGetBindData(info))
	if b.conn.call(func(tables Tables) error {
		fields := make([]int, mapping.InitGetColumnCount(info))
		for i := range fields {
			if fields[i] = int(mapping.InitGetColumnIndex(info, mapping.IdxT(i))); fields[i] < 0 || fields[i] >= b.fields {
				fields[i] = -1
			}
		}
		scan, err := tables.Scan(b.table, fields)
		mapping.InitSetMaxThreads(info, mapping.IdxT(max(1, scan.Workers)))
		mapping.InitSetInitData(info, remember(scan), C.siltForget)
		return err
	}) {
		mapping.InitSetError(info, scanFailed)
	}
}

// worker is one thread's share of a scan.
type worker struct {
	fill    Filler
	vectors []Vector
}

//export siltInitWorker
func siltInitWorker(pointer unsafe.Pointer) {
	mapping.InitSetInitData(mapping.InitInfo{Ptr: pointer}, remember(&worker{}), C.siltForget)
}

//export siltFill
func siltFill(pointer, output unsafe.Pointer) {
	info, chunk := mapping.FunctionInfo{Ptr: pointer}, mapping.DataChunk{Ptr: output}
	if recall[*binding](mapping.FunctionGetBindData(info)).conn.call(func(Tables) error {
		w := recall[*worker](mapping.FunctionGetLocalInitData(info))
		if w.fill == nil {
			w.fill, w.vectors = recall[Scan](mapping.FunctionGetInitData(info)).NewFiller(), make([]Vector, mapping.DataChunkGetColumnCount(chunk))
		}
		for i := range w.vectors {
			w.vectors[i] = Vector{handle: mapping.DataChunkGetVector(chunk, mapping.IdxT(i))}
		}
		rows, err := w.fill(w.vectors)
		mapping.DataChunkSetSize(chunk, mapping.IdxT(rows))
		return err
	}) {
		mapping.FunctionSetError(info, scanFailed)
	}
}

func registerPredicate(conn mapping.Connection, name string, predicate func(a, b []byte) bool) error {
	f, text, boolean := mapping.CreateScalarFunction(), mapping.CreateLogicalType(mapping.TypeVarchar), mapping.CreateLogicalType(mapping.TypeBoolean)
	defer mapping.DestroyScalarFunction(&f)
	defer mapping.DestroyLogicalType(&text)
	defer mapping.DestroyLogicalType(&boolean)
	mapping.ScalarFunctionSetName(f, name)
	mapping.ScalarFunctionAddParameter(f, text)
	mapping.ScalarFunctionAddParameter(f, text)
	mapping.ScalarFunctionSetReturnType(f, boolean)
	mapping.ScalarFunctionSetExtraInfo(f, remember(predicate), C.siltForget)
	mapping.ScalarFunctionSetFunction(f, C.siltPredicate)
	if mapping.RegisterScalarFunction(conn, f) == mapping.StateError {
		return errors.New("cannot register " + name)
	}
	return nil
}

//export siltPredicate
func siltPredicate(info, input, output unsafe.Pointer) {
	predicate := recall[func(a, b []byte) bool](mapping.ScalarFunctionGetExtraInfo(mapping.FunctionInfo{Ptr: info}))
	chunk, result := mapping.DataChunk{Ptr: input}, Vector{handle: mapping.Vector{Ptr: output}}
	rows := int(mapping.DataChunkGetSize(chunk))
	a, b := readTexts(mapping.DataChunkGetVector(chunk, 0), rows), readTexts(mapping.DataChunkGetVector(chunk, 1), rows)
	verdicts := Values[bool](&result, rows)
	for row := range verdicts {
		if x, y := a(row), b(row); x == nil || y == nil {
			result.SetNull(row)
		} else {
			verdicts[row] = predicate(x, y)
		}
	}
}
