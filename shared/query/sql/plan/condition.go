package plan

import (
	"bytes"
	"context"
	"math"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/query/duck"
)

// HasWord is the name of sieve.HasWord in SQL.
const HasWord = "has_word"

// translation is a filter that passes every row for which a condition is true. If it
// is exact it passes no others. The zero translation passes all rows.
type translation struct {
	events.Filter
	exact bool
}

// operand is a column of the table, or one key of a map.
type operand struct {
	Column
	ref events.Ref
}

// resolve returns the column of the reference that an expression names.
func (ref *reference) resolve(n node) (Column, bool) {
	switch path := n.names("column_names"); {
	case len(path) == 1 && !ref.qualified:
		return ref.column(path[0])
	case len(path) == 2 && (path[0] == ref.alias || path[0] == ref.sameTrace && path[1] == "trace_id"):
		return ref.column(path[1])
	}
	return Column{}, false
}

// operand returns what an expression reads, if that is simply one field or attribute.
func (b *binder) operand(ref *reference, n node) (operand, bool) {
	if of, keyNode, ok := n.subscript(); ok {
		c, known := ref.resolve(of)
		key, isText := textOf(keyNode, b.params)
		return operand{Column{Kind: duck.Text}, events.Ref{Field: c.Field, Keyed: true, Key: key}}, known && isText && c.Kind == duck.Map
	}
	c, ok := ref.resolve(n)
	return operand{c, events.Ref{Field: c.Field}}, ok && (c.Form == Stored || c.Form == Millis) && c.Kind <= duck.Text && c.Kind != duck.Double
}

func (b *binder) condition(ctx context.Context, ref *reference, n node) translation {
	parts := n.list("children")
	switch kind := n.text("type"); kind {
	case "CONJUNCTION_AND":
		return b.all(ctx, ref, parts)
	case "CONJUNCTION_OR":
		either := translation{events.Filter{Op: events.Any}, true}
		for _, part := range parts {
			t := b.condition(ctx, ref, part)
			if t.Op == events.All && len(t.Children) == 0 {
				return translation{}
			}
			either.Children, either.exact = append(either.Children, t.Filter), either.exact && t.exact
		}
		return either
	case "OPERATOR_NOT":
		return invert(b.condition(ctx, ref, parts[0]))
	case "OPERATOR_IS_NOT_NULL":
		if o, ok := b.operand(ref, parts[0]); ok && o.Kind == duck.Text {
			return translation{events.Filter{Op: events.Present, Ref: o.ref}, true}
		}
	case "COMPARE_IN":
		return b.among(ctx, ref, parts[0], parts[1:])
	case "COMPARE_NOT_IN":
		return invert(b.among(ctx, ref, parts[0], parts[1:]))
	case "COMPARE_BETWEEN":
		t, upper := b.compare(ctx, ref, n.child("input"), ">=", n.child("lower")), b.compare(ctx, ref, n.child("input"), "<=", n.child("upper"))
		if t.Op == events.Between && upper.Op == events.Between {
			t.Max, t.exact = upper.Max, t.exact && upper.exact
			return t
		}
	case "FUNCTION":
		return b.function(ref, n)
	default:
		return b.comparison(ctx, ref, n)
	}
	return translation{}
}

func (b *binder) all(ctx context.Context, ref *reference, conditions []node) translation {
	var filters []events.Filter
	exact := true
	for _, c := range conditions {
		t := b.condition(ctx, ref, c)
		if filters, exact = append(filters, t.Filter), exact && t.exact; t.exact {
			b.settled[c[numberKey]] = true
		}
	}
	return translation{events.And(filters...), exact}
}

func invert(t translation) translation {
	if !t.exact || t.Op < events.Between || t.Op > events.Word {
		return translation{}
	}
	t.Not = !t.Not
	return t
}

func (b *binder) comparison(ctx context.Context, ref *reference, n node) translation {
	var op, mirrored string
	switch n.text("type") {
	case "COMPARE_EQUAL", "COMPARE_NOTEQUAL":
		op, mirrored = "=", "="
	case "COMPARE_LESSTHAN":
		op, mirrored = "<", ">"
	case "COMPARE_LESSTHANOREQUALTO":
		op, mirrored = "<=", ">="
	case "COMPARE_GREATERTHAN":
		op, mirrored = ">", "<"
	case "COMPARE_GREATERTHANOREQUALTO":
		op, mirrored = ">=", "<="
	default:
		return translation{}
	}
	left, right := n.child("left"), n.child("right")
	if _, ok := b.operand(ref, left); !ok {
		left, op, right = right, mirrored, left
	}
	t := b.compare(ctx, ref, left, op, right)
	if n.text("type") == "COMPARE_NOTEQUAL" && t.Op != events.Present {
		return invert(t)
	}
	return t
}

func (b *binder) compare(ctx context.Context, ref *reference, left node, op string, right node) translation {
	o, ok := b.operand(ref, left)
	if !ok && left.text("class") == "CAST" { // No cast makes a value of NULL.
		if o, ok = b.operand(ref, left.child("child")); ok && o.ref.Keyed {
			return translation{Filter: events.Filter{Op: events.Present, Ref: o.ref}}
		}
		return translation{}
	} else if !ok {
		return translation{}
	}
	if o.Kind == duck.Text {
		if text, ok := textOf(right, b.params); ok && op == "=" {
			return translation{events.Filter{Op: events.Among, Ref: o.ref, Texts: [][]byte{[]byte(text)}}, true}
		}
		return translation{Filter: events.Filter{Op: events.Present, Ref: o.ref}}
	}
	least, most, exact, ok := b.equals(ctx, o, right)
	if !ok {
		return translation{}
	}
	t := translation{events.Filter{Op: events.Between, Ref: o.ref, Min: math.MinInt64, Max: math.MaxInt64}, exact}
	switch {
	case op == "=":
		t.Min, t.Max = least, most
	case op == "<" && exact:
		t.Max = least - 1
	case op == ">" && exact:
		t.Min = most + 1
	case op[0] == '<':
		t.Max = most
	default:
		t.Min = least
	}
	return t
}

// equals returns the stored numbers that are equal to a constant. If not exact, they
// are among those. Exact ones are not at the ends of int64.
func (b *binder) equals(ctx context.Context, o operand, n node) (least, most int64, exact, ok bool) {
	around := func(f float64) (int64, int64, bool, bool) {
		slack := math.Abs(f)*1e-9 + 1
		return saturate(f - slack), saturate(f + slack), false, true
	}
	if o.Kind == duck.Time {
		micros, ok := b.micros(ctx, n, asTime)
		if ok && (micros <= math.MinInt64/1000 || micros >= math.MaxInt64/1000) {
			return around(float64(micros) * 1000)
		}
		return micros * 1000, micros*1000 + 999, true, ok
	}
	switch v := numberOf(n, b.params).(type) {
	case int64:
		return v, v, v != math.MinInt64 && v != math.MaxInt64, true
	case float64:
		return around(v)
	}
	return 0, 0, false, false
}

func saturate(f float64) int64 {
	if f >= math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(max(f, math.MinInt64))
}

func (b *binder) among(ctx context.Context, ref *reference, left node, values []node) translation {
	o, ok := b.operand(ref, left)
	if !ok {
		return translation{}
	}
	either := translation{events.Filter{Op: events.Any}, true}
	var texts []string
	for _, value := range values {
		t := b.compare(ctx, ref, left, "=", value)
		switch t.Op {
		case events.Among:
			texts = append(texts, string(t.Texts[0]))
		case events.Between:
			// A list is cast to one type, which another of its values may make coarser.
			if !t.exact || o.Kind == duck.Time {
				return translation{}
			}
			either.Children = append(either.Children, t.Filter)
		default:
			return translation{}
		}
	}
	if o.Kind == duck.Text {
		return amongTexts(o, texts)
	}
	return either
}

func amongTexts(o operand, texts []string) translation {
	t := translation{events.Filter{Op: events.Among, Ref: o.ref}, true}
	for _, text := range texts {
		t.Texts = append(t.Texts, []byte(text))
	}
	slices.SortFunc(t.Texts, bytes.Compare)
	return t
}

func (b *binder) function(ref *reference, n node) translation {
	name, args := n.call()
	if len(args) != 2 {
		return translation{}
	}
	if list, ok := b.params[args[0].text("identifier")].([]string); ok && (name == "contains" || name == "list_contains") {
		if o, ok := b.operand(ref, args[1]); ok && o.Kind == duck.Text {
			return amongTexts(o, list)
		}
	}
	o, known := b.operand(ref, args[0])
	text, isText := textOf(args[1], b.params)
	if !known || !isText || o.Kind != duck.Text {
		return translation{}
	}
	filter := func(op events.Op, exact bool, texts ...string) translation {
		t := translation{events.Filter{Op: op, Ref: o.ref}, exact}
		for _, text := range texts {
			t.Texts = append(t.Texts, []byte(text))
		}
		return t
	}
	pieces := strings.Split(strings.ReplaceAll(text, "_", "%"), "%")
	like := filter(events.Like, !strings.Contains(text, "_"), pieces...)
	if len(pieces) == 1 {
		like.Op = events.Among
	}
	switch name {
	case "~~":
		return like
	case "!~~":
		return invert(like)
	case "~~*":
		// Go and DuckDB may differ on the case of a letter outside ASCII.
		return filter(events.AnyCase, false, strings.FieldsFunc(text, func(r rune) bool { return r == '%' || r == '_' || r >= utf8.RuneSelf })...)
	case "contains":
		return filter(events.Like, true, "", text, "")
	case "starts_with", "prefix", "^@":
		return filter(events.Like, true, text, "")
	case "ends_with", "suffix":
		return filter(events.Like, true, "", text)
	case HasWord:
		return filter(events.Word, true, text)
	case "regexp_matches", "regexp_full_match":
		return filter(events.Like, false, slices.Concat([]string{""}, literalsOf(text), []string{""})...)
	}
	return translation{}
}

// literalsOf returns texts that every match of a regular expression holds, in order.
// Go's syntax is that of RE2, which DuckDB uses.
func literalsOf(expression string) (literals []string) {
	var visit func(*syntax.Regexp)
	visit = func(r *syntax.Regexp) {
		if r.Op == syntax.OpLiteral && r.Flags&syntax.FoldCase == 0 {
			literals = append(literals, string(r.Rune))
		} else if r.Op == syntax.OpConcat || r.Op == syntax.OpCapture || r.Op == syntax.OpPlus {
			for _, part := range r.Sub {
				visit(part)
			}
		}
	}
	if r, err := syntax.Parse(expression, syntax.Perl); err == nil {
		visit(r)
	}
	return literals
}

// isEventTime reports whether a column is the table's time, in either form.
func (c Column) isEventTime() bool { return c.Field == table.EventTime && c.Form == Stored }
