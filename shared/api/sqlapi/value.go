package sqlapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/query/duck"
)

// appender appends one value of an array as JSON.
type appender func(dst []byte, i int) []byte

// lacksJSON is true of the types that reach Arrow as DuckDB's own bytes.
func lacksJSON(t duck.Type) bool {
	switch t.Name {
	case "BIT", "BIGNUM", "VARIANT", "GEOMETRY", "UNKNOWN":
		return true
	}
	return false
}

// appenderOf returns an array's appender, which calls fail for a value that it cannot
// write exactly.
func appenderOf(a arrow.Array, t duck.Type, fail func(error)) appender {
	value := scalarAppender(a, t, fail)
	if value == nil {
		value = nestedAppender(a, t, fail)
	}
	return func(dst []byte, i int) []byte {
		if a.DataType().ID() == arrow.NULL || a.IsNull(i) {
			return append(dst, attr.Null...)
		}
		return value(dst, i)
	}
}

func signed[T int8 | int16 | int32 | int64](value func(int) T) appender {
	return func(dst []byte, i int) []byte { return strconv.AppendInt(dst, int64(value(i)), 10) }
}

func unsigned[T uint8 | uint16 | uint32 | uint64](value func(int) T) appender {
	return func(dst []byte, i int) []byte { return strconv.AppendUint(dst, uint64(value(i)), 10) }
}

// quoted is for text that needs no escapes.
func quoted(text appender) appender {
	return func(dst []byte, i int) []byte { return append(text(append(dst, '"'), i), '"') }
}

func scalarAppender(a arrow.Array, t duck.Type, fail func(error)) appender {
	switch a := a.(type) {
	case *array.String:
		if t.Name != "JSON" {
			return func(dst []byte, i int) []byte { return attr.AppendString(dst, a.Value(i)) }
		}
		return func(dst []byte, i int) []byte {
			out := bytes.NewBuffer(dst)
			if err := json.Compact(out, []byte(a.Value(i))); err != nil { // DuckDB allows NaN and trailing commas.
				fail(fmt.Errorf("%.40q is not standard JSON", a.Value(i)))
				return append(dst, attr.Null...)
			}
			return out.Bytes()
		}
	case *array.Boolean:
		return func(dst []byte, i int) []byte { return strconv.AppendBool(dst, a.Value(i)) }
	case *array.Int64:
		return signed(a.Value)
	case *array.Int32:
		return signed(a.Value)
	case *array.Int16:
		return signed(a.Value)
	case *array.Int8:
		return signed(a.Value)
	case *array.Uint64:
		return unsigned(a.Value)
	case *array.Uint32:
		return unsigned(a.Value)
	case *array.Uint16:
		return unsigned(a.Value)
	case *array.Uint8:
		return unsigned(a.Value)
	case *array.Float64:
		return func(dst []byte, i int) []byte { return appendFloat(dst, a.Value(i)) }
	case *array.Float32:
		return func(dst []byte, i int) []byte {
			shortest, _ := strconv.ParseFloat(strconv.FormatFloat(float64(a.Value(i)), 'g', -1, 32), 64) // It was just formatted.
			return appendFloat(dst, shortest)
		}
	case *array.Decimal128:
		scale := int(a.DataType().(*arrow.Decimal128Type).Scale)
		return func(dst []byte, i int) []byte { return appendDecimal(dst, a.Value(i).BigInt().String(), scale) }
	case *array.Binary:
		return quoted(func(dst []byte, i int) []byte { return base64.StdEncoding.AppendEncode(dst, a.Value(i)) })
	}
	return timeAppender(a)
}

// appendFloat writes what is not finite as a string.
func appendFloat(dst []byte, f float64) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(attr.AppendDoubleText(append(dst, '"'), f), '"')
	}
	return attr.AppendDoubleText(dst, f)
}

func appendDecimal(dst []byte, unscaled string, scale int) []byte {
	digits, negative := strings.CutPrefix(unscaled, "-")
	if digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits; negative {
		dst = append(dst, '-')
	}
	if dst = append(dst, digits[:len(digits)-scale]...); scale > 0 {
		dst = append(append(dst, '.'), digits[len(digits)-scale:]...)
	}
	return dst
}

func timeAppender(a arrow.Array) appender {
	// DuckDB's infinities are the largest number of the type, and its negative.
	instant := func(dst []byte, n, largest int64, t time.Time, layout string) []byte {
		switch n {
		case largest:
			return append(dst, "infinity"...)
		case -largest:
			return append(dst, "-infinity"...)
		}
		return t.UTC().AppendFormat(dst, layout)
	}
	switch a := a.(type) {
	case *array.Timestamp:
		t, layout := a.DataType().(*arrow.TimestampType), time.RFC3339Nano
		if t.TimeZone == "" {
			layout = "2006-01-02T15:04:05.999999999"
		}
		return quoted(func(dst []byte, i int) []byte {
			return instant(dst, int64(a.Value(i)), math.MaxInt64, a.Value(i).ToTime(t.Unit), layout)
		})
	case *array.Date32:
		return quoted(func(dst []byte, i int) []byte {
			return instant(dst, int64(a.Value(i)), math.MaxInt32, a.Value(i).ToTime(), time.DateOnly)
		})
	case *array.Time64:
		unit := a.DataType().(*arrow.Time64Type).Unit.Multiplier()
		return quoted(func(dst []byte, i int) []byte {
			since := time.Duration(a.Value(i)) * unit // Up to and with 24 hours.
			return time.Time{}.Add(since).AppendFormat(fmt.Appendf(dst, "%02d", since/time.Hour), ":04:05.999999999")
		})
	case *array.MonthDayNanoInterval:
		return quoted(func(dst []byte, i int) []byte {
			v := a.Value(i)
			seconds := bytes.TrimSuffix(bytes.TrimRight(appendDecimal(nil, strconv.FormatInt(v.Nanoseconds, 10), 9), "0"), []byte{'.'})
			return fmt.Appendf(dst, "P%dM%dDT%sS", v.Months, v.Days, seconds)
		})
	}
	return nil
}

func nestedAppender(a arrow.Array, t duck.Type, fail func(error)) appender {
	switch a := a.(type) {
	case *array.Dictionary:
		value := appenderOf(a.Dictionary(), t, fail)
		return func(dst []byte, i int) []byte { return value(dst, a.GetValueIndex(i)) }
	case *array.Map:
		key, value := appenderOf(a.Keys(), t.Members[0].Type, fail), appenderOf(a.Items(), t.Members[1].Type, fail)
		if t.Members[0].Type.Name == "VARCHAR" {
			return listAppender(a, '{', '}', func(dst []byte, i int) []byte { return value(append(key(dst, i), ':'), i) })
		}
		return listAppender(a, '[', ']', func(dst []byte, i int) []byte {
			return append(value(append(key(append(dst, `{"key":`...), i), `,"value":`...), i), '}')
		})
	case array.ListLike:
		return listAppender(a, '[', ']', appenderOf(a.ListValues(), t.Members[0].Type, fail))
	case *array.Struct:
		return structAppender(a.Field, t, fail, func(int, int) bool { return true })
	case *array.SparseUnion:
		value := structAppender(a.Field, t, fail, func(i, member int) bool { return a.ChildID(i) == member })
		return func(dst []byte, i int) []byte {
			// A union of Arrow's cannot be null. DuckDB gives a null first member instead.
			if a.ChildID(i) == 0 && a.Field(0).IsNull(i) {
				return append(dst, attr.Null...)
			}
			return value(dst, i)
		}
	}
	return func(dst []byte, _ int) []byte {
		fail(errNoSuchType)
		return append(dst, attr.Null...)
	}
}

func listAppender(a array.ListLike, opening, closing byte, item appender) appender {
	return func(dst []byte, i int) []byte {
		dst = append(dst, opening)
		for j, end := a.ValueOffsets(i); j < end; j++ {
			dst = item(attr.Separate(dst), int(j))
		}
		return append(dst, closing)
	}
}

// structAppender writes an object, or an array if the members have no names.
func structAppender(field func(int) arrow.Array, t duck.Type, fail func(error), has func(i, member int) bool) appender {
	var members []appender
	for m, member := range t.Members {
		members = append(members, appenderOf(field(m), member.Type, fail))
	}
	brackets := "{}"
	if len(t.Members) > 0 && t.Members[0].Name == "" {
		brackets = "[]"
	}
	return func(dst []byte, i int) []byte {
		dst = append(dst, brackets[0])
		for m, member := range members {
			if brackets == "[]" {
				dst = member(attr.Separate(dst), i)
			} else if has(i, m) {
				dst = member(attr.AppendKey(dst, t.Members[m].Name), i)
			}
		}
		return append(dst, brackets[1])
	}
}
