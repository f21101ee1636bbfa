package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/siltdb/silt/shared/query/duck"
)

// maxRelations bounds DuckDB's work of planning, some of which cannot be interrupted.
// Each SELECT has at least one.
const maxRelations = 256

// reference is one place where a statement reads a table.
type reference struct {
	*Table
	alias string
	// query is the SELECT in whose FROM it stands.
	query node
	// conditions must all hold for a row to have any bearing on the answer.
	conditions []node
	// renamed is set if its columns go by other names, and qualified if a name
	// without a table's may be another relation's column.
	renamed, qualified bool
	// sameTrace is the alias of a table that it is joined to by trace ID.
	sameTrace string
}

// admission checks a statement, and finds its references. It is the second of two
// walls: DuckDB itself is set to refuse files, the network and settings.
type admission struct {
	*Statement
	tables []*Table
	err    error
	// relations counts those met so far.
	relations int
	// inlined has the relations of each CTE that DuckDB plans anew wherever it is read.
	inlined map[string]int
}

func (a *admission) refuse(n node, format string, args ...any) {
	a.err = cmp.Or(a.err, Located(a.Text, n.position(), fmt.Sprintf(format, args...)))
}

// tree checks anything. ctes names those that are in scope.
func (a *admission) tree(tree any, ctes []string) {
	walk(tree, func(n node) bool {
		switch kind := n.text("type"); {
		case n.text("class") != "":
			a.expression(n)
		case strings.HasSuffix(kind, "_NODE"):
			a.query(n, ctes)
			return false
		}
		return a.err == nil
	})
}

func (a *admission) expression(n node) {
	switch name := n.name("function_name"); name {
	case "current_setting", "get_block_size", "getenv", "index_key", "json_serialize_plan", "pg_get_constraintdef", "pg_get_viewdef",
		"pg_sleep", "setseed", "sleep_ms", "write_log":
		a.refuse(n, "the function %s is not available", name)
	default:
		if strings.HasPrefix(name, "__") {
			a.refuse(n, "the function %s is not available", name)
		}
	}
	if slices.Contains(n.names("column_names"), weightName) {
		a.refuse(n, "the name %s is reserved", weightName)
	}
}

func (a *admission) query(q node, ctes []string) {
	for _, cte := range q.child("cte_map").list("map") {
		before := a.relations
		if a.tree(cte.child("value"), ctes); cte.child("value").text("materialized") == "CTE_MATERIALIZE_NEVER" {
			a.inlined[cte.name("key")] = max(a.inlined[cte.name("key")], a.relations-before)
		}
		ctes = append(slices.Clip(ctes), cte.name("key"))
	}
	switch kind := q.text("type"); kind {
	case "SELECT_NODE":
		f := from{admission: a, query: q, ctes: ctes}
		f.relation(q.child("from_table"), q.child("where_clause").conjuncts(), q["sample"] == nil)
		f.finish()
	case "RECURSIVE_CTE_NODE":
		a.tree(q["right"], append(slices.Clip(ctes), q.name("cte_name")))
	case "SET_OPERATION_NODE":
	default:
		a.refuse(q, "only SELECT and EXPLAIN are allowed, and this has a %s", strings.TrimSuffix(kind, "_QUERY_NODE"))
	}
	for key, part := range q {
		if done := key == "cte_map" || key == "from_table" || key == "right" && q["cte_name"] != nil; !done {
			a.tree(part, ctes)
		}
	}
}

// from is the FROM of one SELECT.
type from struct {
	*admission
	query node
	ctes  []string
	// own is its references. merges is whether a join makes two columns one, and
	// foreign whether it has other relations than tables.
	own             []*reference
	merges, foreign bool
	joins           []node
}

// relation checks a part of the FROM. conditions hold for all rows that count, and
// are of use if transparent: if leaving out the other rows changes nothing else.
func (f *from) relation(r node, conditions []node, transparent bool) {
	if f.relations += 1 + f.inlined[r.name("table_name")]; f.relations > maxRelations {
		f.refuse(r, "the statement has more than %d SELECTs, tables and joins; pass long lists as parameters", maxRelations)
		return
	}
	transparent = transparent && r["sample"] == nil
	var inner []string
	switch kind := r.text("type"); kind {
	case "BASE_TABLE":
		f.table(r, conditions, transparent)
	case "JOIN":
		f.join(r, conditions, transparent)
		inner = []string{"left", "right"}
	case "PIVOT":
		f.relation(r.child("source"), nil, false)
		f.foreign, inner = true, []string{"source"}
		for _, ref := range f.own {
			ref.renamed = true
		}
	case "TABLE_FUNCTION":
		switch name := r.child("function").name("function_name"); name {
		case "range", "generate_series", "unnest", "json_each", "json_tree", "repeat":
		default:
			f.refuse(r, "the table function %s is not available; a statement reads only the tables %s", name, strings.Join(names(f.tables), ", "))
		}
		f.foreign = true
	case "SHOW_REF":
		if how := r.text("show_type"); r["query"] == nil || how != "DESCRIBE" && how != "SUMMARY" {
			f.refuse(r, "of SHOW, there are only SHOW TABLES, DESCRIBE and SUMMARIZE")
		}
		f.foreign = true
	case "SUBQUERY", "EXPRESSION_LIST", "EMPTY":
		f.foreign = true
	default:
		f.refuse(r, "a relation of kind %s is not available", kind)
	}
	for key, part := range r {
		if !slices.Contains(inner, key) {
			f.tree(part, f.ctes)
		}
	}
}

func (f *from) table(r node, conditions []node, transparent bool) {
	name, path := r.name("table_name"), r.child("qualified_name").names("path")
	if len(path) == 1 && slices.Contains(f.ctes, name) {
		f.foreign = true
		return
	}
	i := slices.IndexFunc(f.tables, func(t *Table) bool { return t.Name == name })
	if i < 0 || len(path) != 1 {
		f.refuse(r, "there is no table %s; the tables are %s", duck.Quote(strings.Join(path, ".")), strings.Join(names(f.tables), ", "))
		return
	}
	ref := &reference{Table: f.tables[i], alias: cmp.Or(r.name("alias"), name), query: f.query, renamed: r["column_name_alias"] != nil}
	if f.foreign = f.foreign || ref.renamed; transparent && !ref.renamed {
		ref.conditions = conditions
	}
	f.own, f.references = append(f.own, ref), append(f.references, ref)
}

// join passes conditions on to both sides. That holds for an outer join as well,
// because no condition that is of use passes a row of NULLs.
func (f *from) join(r node, conditions []node, transparent bool) {
	how, kind := r.text("ref_type"), r.text("join_type")
	transparent = transparent && r["alias"] == nil && (how == "REGULAR" || how == "CROSS" || how == "NATURAL")
	f.merges = f.merges || how == "NATURAL" || r["using_columns"] != nil
	on := r.child("condition").conjuncts()
	left, right := conditions, conditions
	switch kind {
	case "INNER":
		left, right = slices.Concat(left, on), slices.Concat(right, on)
	case "LEFT":
		right = slices.Concat(right, on)
	case "RIGHT":
		left = slices.Concat(left, on)
	case "FULL", "OUTER":
	case "SEMI", "ANTI":
		right, on, f.foreign = nil, nil, true
	default:
		transparent = false
	}
	if transparent {
		f.joins = append(f.joins, on...)
	} else {
		f.foreign = true
	}
	f.relation(r.child("left"), left, transparent)
	f.relation(r.child("right"), right, transparent)
}

func (f *from) finish() {
	for _, ref := range f.own {
		ref.qualified = f.merges && f.foreign
	}
	if len(f.own) != 2 || f.foreign || f.own[0].alias == f.own[1].alias {
		return
	}
	// Between two tables, what holds of one's trace ID holds of the other's.
	isTrace := func(n node, ref *reference) bool {
		return slices.Equal(n.names("column_names"), []string{ref.alias, "trace_id"})
	}
	for _, c := range slices.Concat(f.joins, f.query.child("where_clause").conjuncts()) {
		for i, ref := range f.own {
			if other := f.own[1-i]; c.text("type") == "COMPARE_EQUAL" && isTrace(c.child("left"), ref) && isTrace(c.child("right"), other) {
				ref.sameTrace, other.sameTrace = other.alias, ref.alias
			}
		}
	}
}
