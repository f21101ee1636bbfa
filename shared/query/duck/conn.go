package duck

/*
#include <stdint.h>
// Of DuckDB's C API, what package mapping leaves out.
extern int duckdb_execute_prepared_streaming(void *statement, void *result);
*/
import "C"

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/duckdb/duckdb-go/v2/mapping"

	"github.com/siltdb/silt/shared/fault"
)

// A connection keeps this many prepared statements, of at most this length.
const (
	keptStatements = 64
	keptLength     = 16 << 10
)

// Conn runs one statement at a time.
type Conn struct {
	db            *DB
	handle        mapping.Connection
	id            mapping.IdxT
	prepared      map[string]*prepared
	uses          int
	inTransaction bool

	// tables is that of the running statement, and failure the first error that it gave.
	tables  Tables
	failure atomic.Pointer[error]
}

type prepared struct {
	handle mapping.PreparedStatement
	used   int
}

func (c *Conn) close() {
	for _, p := range c.prepared {
		mapping.DestroyPrepare(&p.handle)
	}
	c.db.conns.Delete(c.id)
	mapping.Disconnect(&c.handle)
}

// StopClock gives now() one value in all statements until StartClock or Release.
func (c *Conn) StopClock() error {
	if c.inTransaction {
		return nil
	}
	c.inTransaction = true
	return run(c.handle, "BEGIN")
}

// StartClock undoes StopClock. A statement that failed after that leaves the
// connection unusable until this is called.
func (c *Conn) StartClock() error {
	if !c.inTransaction {
		return nil
	}
	c.inTransaction = false
	return run(c.handle, "ROLLBACK")
}

// Statement is one SQL statement, with all that it needs.
type Statement struct {
	Text string
	// Params is by name, or by number from "1". A value is nil, a bool, an int64, a
	// float64, a string, or a slice of one of those types.
	Params map[string]any
	// Tables may be nil. Its descriptions must follow from Text alone if Reusable is
	// set, which keeps the plan.
	Tables   Tables
	Reusable bool
}

// Sink takes a result.
type Sink interface {
	// Start comes once, before any rows.
	Start(columns []Column, schema *arrow.Schema) error
	// Write must retain the rows to keep them.
	Write(rows arrow.Record) error
}

// Query runs a statement. When it returns, DuckDB has freed all that it used, and
// makes no more calls to the statement's tables.
func (c *Conn) Query(ctx context.Context, s Statement, sink Sink) (err error) {
	c.tables = s.Tables
	c.failure.Store(nil)
	stop := c.interruptWith(ctx)
	err = c.query(s, sink)
	stop()
	c.tables = nil
	if failure := c.failure.Load(); err != nil && failure != nil {
		err = *failure
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// interruptWith interrupts the connection from when ctx ends until stop is called.
// Once would not do, since each step of a statement clears the flag.
func (c *Conn) interruptWith(ctx context.Context) (stop func()) {
	var wg sync.WaitGroup
	stopped := make(chan struct{})
	wg.Add(1)
	cancel := context.AfterFunc(ctx, func() {
		defer wg.Done()
		for {
			mapping.Interrupt(c.handle)
			select {
			case <-stopped:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
	return func() {
		if !cancel() {
			close(stopped)
			wg.Wait()
		}
	}
}

func (c *Conn) query(s Statement, sink Sink) error {
	p := c.prepared[s.Text]
	if p == nil || !s.Reusable {
		p = &prepared{}
		if mapping.Prepare(c.handle, s.Text, &p.handle) == mapping.StateError {
			defer mapping.DestroyPrepare(&p.handle)
			return parseError(mapping.PrepareError(p.handle))
		}
		if s.Reusable && len(s.Text) <= keptLength {
			c.keep(s.Text, p)
		} else {
			defer mapping.DestroyPrepare(&p.handle)
		}
	}
	c.uses++
	p.used = c.uses
	defer mapping.ClearBindings(p.handle)
	if err := bind(p.handle, s.Params); err != nil {
		return err
	}
	var result mapping.Result
	failed := C.duckdb_execute_prepared_streaming(p.handle.Ptr, unsafe.Pointer(&result)) != 0
	var err error
	if failed {
		err = parseError(mapping.ResultError(&result))
	} else {
		err = c.stream(&result, sink)
	}
	mapping.DestroyResult(&result)
	if err != nil && !failed {
		// A statement that was left unfinished lasts until the next one begins.
		_ = run(c.handle, "SELECT 1")
	}
	return err
}

func (c *Conn) keep(text string, p *prepared) {
	if len(c.prepared) == keptStatements {
		var oldest string
		for other, q := range c.prepared {
			if oldest == "" || q.used < c.prepared[oldest].used {
				oldest = other
			}
		}
		mapping.DestroyPrepare(&c.prepared[oldest].handle)
		delete(c.prepared, oldest)
	}
	c.prepared[text] = p
}

func bind(statement mapping.PreparedStatement, params map[string]any) error {
	for i := mapping.IdxT(1); i <= mapping.NParams(statement); i++ {
		name := mapping.ParameterName(statement, i)
		param, ok := params[name]
		if !ok {
			return fault.Invalid.Errorf("the statement has the parameter $%s, and \"params\" gives it no value", name)
		}
		value := toValue(param)
		state := mapping.BindValue(statement, i, value)
		if mapping.DestroyValue(&value); state == mapping.StateError {
			return fmt.Errorf("bind parameter $%s: %w", name, parseError(mapping.PrepareError(statement)))
		}
	}
	return nil
}

func toValue(param any) mapping.Value {
	switch v := param.(type) {
	case bool:
		return mapping.CreateBool(v)
	case int64:
		return mapping.CreateInt64(v)
	case float64:
		return mapping.CreateDouble(v)
	case string:
		return mapping.CreateVarcharLength(v, mapping.IdxT(len(v)))
	case []bool:
		return toList(mapping.TypeBoolean, v)
	case []int64:
		return toList(mapping.TypeBigInt, v)
	case []float64:
		return toList(mapping.TypeDouble, v)
	case []string:
		return toList(mapping.TypeVarchar, v)
	default:
		return mapping.CreateNullValue()
	}
}

func toList[T any](of mapping.Type, items []T) mapping.Value {
	values, element := make([]mapping.Value, len(items)), mapping.CreateLogicalType(of)
	defer mapping.DestroyLogicalType(&element)
	for i, item := range items {
		values[i] = toValue(item)
		defer mapping.DestroyValue(&values[i])
	}
	return mapping.CreateListValue(element, values)
}

// Texts runs a statement of our own whose columns are all VARCHAR, and returns its
// values, row after row. NULL is the empty string.
func (c *Conn) Texts(ctx context.Context, text string, params map[string]any) ([]string, error) {
	var values texts
	err := c.Query(ctx, Statement{Text: text, Params: params, Reusable: true}, &values)
	return values, err
}

type texts []string

func (*texts) Start([]Column, *arrow.Schema) error { return nil }

func (t *texts) Write(rows arrow.Record) error {
	for row := range int(rows.NumRows()) {
		for _, column := range rows.Columns() {
			*t = append(*t, strings.Clone(column.(*array.String).Value(row))) // A copy: the memory is DuckDB's.
		}
	}
	return nil
}
