package plan

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/query/duck"
)

// Most of a dashboard's statements count rows by a few things. For those, a scan
// gives DuckDB one row for all that the statement cannot tell apart, with their
// number, and count(*) becomes the sum of those numbers.

var (
	// Repeats of a row make no difference to these aggregates, unless, as in
	// max(x, 3), they are asked for several.
	idempotent = regexpOf(`min|max|bool_and|bool_or|approx_count_distinct`)
	// These are no aggregates, and depend on nothing but their arguments.
	scalar = regexpOf(`[-+*/%]|//|\|\||!?~~\*?|lower|upper|length|left|right|substr|substring|concat|replace|trim|split_part|round|floor|ceil|abs|` +
		`contains|starts_with|ends_with|regexp_matches|regexp_extract|regexp_replace|strftime|nullif|ifnull|` + HasWord)
)

const day = int64(24 * time.Hour)

// collapser finds what a statement tells rows apart by.
type collapser struct {
	*binder
	ref     *reference
	aspects []events.Aspect
	// aliases has those of the select list.
	aliases map[string]bool
	// counts and aggregates are whether it has count(*), and any aggregate.
	counts, aggregates, hopeless bool
}

func (b *binder) collapse(ctx context.Context, ref *reference, p *Plan) {
	c := &collapser{binder: b, ref: ref, aliases: map[string]bool{}}
	for _, item := range b.root.list("select_list") {
		c.aliases[item.name("alias")] = true
	}
	for key, part := range b.root {
		if key != "from_table" && key != "where_clause" {
			c.visit(ctx, part)
		}
	}
	for _, condition := range ref.conditions {
		// A row that the scan gives passes a settled one, as do all that it stands for.
		if !b.settled[condition[numberKey]] {
			c.visit(ctx, condition)
		}
	}
	if c.hopeless || !c.aggregates && !groups(b.root) {
		return
	}
	scan := p.Scans[0]
	if c.counts {
		text, err := b.countByWeight(ctx)
		if b.failed = b.failed || err != nil; b.failed {
			return
		}
		p.Text, scan.Outputs = text, append(scan.Outputs, Output{Column: Column{Name: weightName, Kind: duck.BigInt, Form: Weight}})
	}
	scan.Collapse, scan.Aspects, scan.Limited = true, c.aspects, false
}

func (c *collapser) visit(ctx context.Context, tree any) {
	walk(tree, func(n node) bool {
		if o, ok := c.operand(c.ref, n); ok {
			c.add(events.Aspect{Ref: o.ref})
			return false
		}
		if a, ok := c.period(ctx, n); ok {
			c.add(a)
			return false
		}
		switch n.text("class") {
		case "", "CONSTANT", "PARAMETER", "CAST", "TYPE", "COMPARISON", "CONJUNCTION", "OPERATOR", "BETWEEN", "CASE":
		case "COLUMN_REF":
			c.hopeless = c.hopeless || !c.isAlias(n)
		case "STAR": // ORDER BY ALL.
			all := modifier(c.root, "ORDER_MODIFIER").list("orders")
			c.hopeless = c.hopeless || len(all) != 1 || all[0].child("expression")[numberKey] != n[numberKey] || n["expr"] != nil
		default:
			c.function(n)
		}
		return !c.hopeless
	})
}

func (c *collapser) function(n node) {
	switch name, args := n.call(); {
	case n.is("export_state"):
		c.hopeless = true
	case name == "count_star":
		c.counts, c.aggregates = true, true
	case idempotent(name) && len(args) == 1, name == "count" && n.is("distinct"):
		c.aggregates = true
	case !scalar(name) && !constantFunctions(name) && !clockNames(name):
		c.hopeless = true
	}
}

// isAlias reports whether a name that is no simple column is one of the select list's.
func (c *collapser) isAlias(n node) bool {
	path := n.names("column_names")
	if _, isColumn := c.ref.column(path[0]); len(path) != 1 || isColumn || path[0] == c.ref.alias {
		return false
	}
	return clockNames(path[0]) || c.aliases[path[0]]
}

func (c *collapser) add(a events.Aspect) {
	if !slices.Contains(c.aspects, a) {
		c.aspects = append(c.aspects, a)
	}
}

// period recognizes an expression that depends only on which period a time is in.
func (c *collapser) period(ctx context.Context, n node) (events.Aspect, bool) {
	name, args := n.call()
	if n.text("class") == "CAST" && n.child("type_expr").name("type_name") == "date" {
		name, args = "date", []node{nil, n.child("child")}
	}
	if len(args) != 2 {
		return events.Aspect{}, false
	}
	o, ok := c.operand(c.ref, args[1])
	if !ok || o.Kind != duck.Time {
		return events.Aspect{}, false
	}
	a := events.Aspect{Ref: o.ref}
	switch name {
	case "date":
		a.Period = day
	case "date_trunc":
		unit, _ := textOf(args[0], c.params)
		a.Period = map[string]int64{
			"second": int64(time.Second), "minute": int64(time.Minute), "hour": int64(time.Hour), "day": day, "week": day, "month": day, "year": day,
		}[strings.ToLower(unit)]
	case "time_bucket":
		// Buckets are counted from a midnight, so their edges are at multiples of this.
		if micros, ok := c.micros(ctx, args[0], asInterval); ok && micros > 0 {
			for a.Period = day / 1000; micros != 0; {
				a.Period, micros = micros, a.Period%micros
			}
			a.Period *= 1000
		}
	}
	return a, a.Period > 0
}

// countByWeight returns the statement with a sum in place of each count(*).
func (b *binder) countByWeight(ctx context.Context) (string, error) {
	if text := b.tuned.Load(); text != nil {
		return *text, nil
	}
	call := func(name string, arg node) node {
		return node{
			"class": "FUNCTION", "type": "FUNCTION", "function_name": name, "qualified_name": node{"path": []any{name}},
			"order_bys": node{"type": "ORDER_MODIFIER"}, "arguments": []any{node{"expression": arg}},
		}
	}
	query := node(rewrite(b.root, func(n node) node {
		if name, _ := n.call(); name != "count_star" {
			return forDuckDB(n)
		}
		sum := call("sum", node{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": []any{weightName}})
		sum["filter"] = n["filter"]
		zero := node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": node{"kind": "INTEGER", "text": "0"}}
		return node{
			"class": "CAST", "type": "OPERATOR_CAST", "alias": n.text("alias"), "try_cast": false,
			"type_expr": node{"class": "TYPE", "type": "TYPE", "type_name": "BIGINT", "qualified_name": node{"path": []any{"BIGINT"}}},
			"child":     node{"class": "OPERATOR", "type": "OPERATOR_COALESCE", "children": []any{sum, zero}},
		}
	}).(map[string]any))
	// The result's columns keep their names.
	for i, item := range b.root.list("select_list") {
		counts := false
		walk(item, func(n node) bool {
			counts = counts || n.name("function_name") == "count_star"
			return !counts
		})
		if counts && item["alias"] == nil {
			name, err := writeExpression(ctx, b.conn, rewrite(item, forDuckDB))
			if err != nil {
				return "", err
			}
			query.list("select_list")[i]["alias"] = name
		}
	}
	text, err := write(ctx, b.conn, query)
	if err == nil {
		b.tuned.Store(&text)
	}
	return text, err
}
