package duck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// Column is a column of a result, or a member of a type.
type Column struct {
	Name string
	Type Type
}

// Type is a type in a result.
type Type struct {
	// Name is as SQL writes it.
	Name string
	// Members has a list's element, a map's key and value, or the fields of a struct
	// or a union.
	Members []Column
}

// Has reports whether the type, or any within it, is one of those.
func (t Type) Has(those func(Type) bool) bool {
	return those(t) || slices.ContainsFunc(t.Members, func(m Column) bool { return m.Type.Has(those) })
}

// Quote returns a name as an SQL identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func typeOf(logical mapping.LogicalType) (t Type) {
	member := func(name string, of mapping.LogicalType) string {
		defer mapping.DestroyLogicalType(&of)
		t.Members = append(t.Members, Column{name, typeOf(of)})
		return t.Members[len(t.Members)-1].Type.Name
	}
	var parts []string
	switch id := mapping.GetTypeId(logical); id {
	case mapping.TypeDecimal:
		t.Name = fmt.Sprintf("DECIMAL(%d,%d)", mapping.DecimalWidth(logical), mapping.DecimalScale(logical))
	case mapping.TypeList:
		t.Name = member("", mapping.ListTypeChildType(logical)) + "[]"
	case mapping.TypeArray:
		t.Name = fmt.Sprintf("%s[%d]", member("", mapping.ArrayTypeChildType(logical)), mapping.ArrayTypeArraySize(logical))
	case mapping.TypeMap:
		t.Name = fmt.Sprintf("MAP(%s, %s)", member("key", mapping.MapTypeKeyType(logical)), member("value", mapping.MapTypeValueType(logical)))
	case mapping.TypeStruct:
		for i := range mapping.StructTypeChildCount(logical) {
			name := mapping.StructTypeChildName(logical, i)
			parts = append(parts, Quote(name)+" "+member(name, mapping.StructTypeChildType(logical, i)))
		}
		t.Name = "STRUCT(" + strings.Join(parts, ", ") + ")"
	case mapping.TypeUnion:
		for i := range mapping.UnionTypeMemberCount(logical) {
			name := mapping.UnionTypeMemberName(logical, i)
			parts = append(parts, Quote(name)+" "+member(name, mapping.UnionTypeMemberType(logical, i)))
		}
		t.Name = "UNION(" + strings.Join(parts, ", ") + ")"
	default:
		t.Name = cmp.Or(mapping.LogicalTypeGetAlias(logical), simpleName(id))
	}
	return t
}

// timestampTZNS is DUCKDB_TYPE_TIMESTAMP_TZ_NS, which package mapping lacks.
const timestampTZNS mapping.Type = 42

func simpleName(id mapping.Type) string {
	for _, t := range [...]struct {
		id   mapping.Type
		name string
	}{
		{mapping.TypeVarchar, "VARCHAR"}, {mapping.TypeTimestampTZ, "TIMESTAMP WITH TIME ZONE"}, {mapping.TypeBoolean, "BOOLEAN"},
		{mapping.TypeBigInt, "BIGINT"}, {mapping.TypeInteger, "INTEGER"}, {mapping.TypeSmallInt, "SMALLINT"}, {mapping.TypeTinyInt, "TINYINT"},
		{mapping.TypeUBigInt, "UBIGINT"}, {mapping.TypeUInteger, "UINTEGER"}, {mapping.TypeUSmallInt, "USMALLINT"}, {mapping.TypeUTinyInt, "UTINYINT"},
		{mapping.TypeHugeInt, "HUGEINT"}, {mapping.TypeUHugeInt, "UHUGEINT"}, {mapping.TypeBigNum, "BIGNUM"},
		{mapping.TypeDouble, "DOUBLE"}, {mapping.TypeFloat, "FLOAT"}, {mapping.TypeDate, "DATE"}, {mapping.TypeInterval, "INTERVAL"},
		{mapping.TypeTime, "TIME"}, {mapping.TypeTimeNS, "TIME_NS"}, {mapping.TypeTimeTZ, "TIME WITH TIME ZONE"},
		{mapping.TypeTimestamp, "TIMESTAMP"}, {mapping.TypeTimestampS, "TIMESTAMP_S"}, {mapping.TypeTimestampMS, "TIMESTAMP_MS"},
		{mapping.TypeTimestampNS, "TIMESTAMP_NS"}, {timestampTZNS, "TIMESTAMPTZ_NS"},
		{mapping.TypeBlob, "BLOB"}, {mapping.TypeBit, "BIT"}, {mapping.TypeUUID, "UUID"}, {mapping.TypeEnum, "ENUM"},
		{mapping.TypeSQLNull, "NULL"}, {mapping.TypeVariant, "VARIANT"}, {mapping.TypeGeometry, "GEOMETRY"},
	} {
		if t.id == id {
			return t.name
		}
	}
	return "UNKNOWN"
}
