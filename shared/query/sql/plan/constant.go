package plan

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// textOf returns a literal or a parameter that is a string.
func textOf(n node, params map[string]any) (string, bool) {
	if n.text("class") == "PARAMETER" {
		text, ok := params[n.text("identifier")].(string)
		return text, ok
	}
	return n.child("literal").text("text"), n.child("literal").text("kind") == "STRING"
}

// numberOf returns a literal or a parameter that is an int64 or a float64, or nil.
func numberOf(n node, params map[string]any) any {
	if n.text("class") == "PARAMETER" {
		switch v := params[n.text("identifier")].(type) {
		case int64, float64:
			return v
		}
	}
	if kind := n.child("literal").text("kind"); kind == "INTEGER" || kind == "NUMERIC" {
		text := strings.ReplaceAll(n.child("literal").text("text"), "_", "")
		if i, err := strconv.ParseInt(text, 10, 64); err == nil {
			return i
		} else if f, err := strconv.ParseFloat(text, 64); err == nil {
			return f
		}
	}
	return nil
}

// numberExpressions gives each an identity, which a map lacks.
func (s *Statement) numberExpressions() {
	count := 0
	walk(s.root, func(n node) bool {
		if n.text("class") != "" {
			count++
			n[numberKey] = count
		}
		return true
	})
}

const numberKey = "silt_number"

// forDuckDB removes what numberExpressions added to a node.
func forDuckDB(n node) node {
	delete(n, numberKey)
	return n
}

// constant is an expression that names no column.
type constant struct {
	query string
	// clock is whether it reads the time, and fixed whether micros is known for good.
	clock, fixed bool
	micros       int64
}

var (
	// plainTime is what Go and DuckDB surely read alike.
	plainTime = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[12]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-](0\d|1[0-4]):[0-5]\d)$`)
	})
	clockNames = regexpOf(`now|current_timestamp|get_current_timestamp|transaction_timestamp|today|current_date`)
	// Nothing here makes a time finer than a microsecond, which a cast would round.
	constantFunctions = regexpOf(`[-+*/]|//|trunc|to_(years|months|weeks|days|hours|minutes|seconds|milliseconds|microseconds|timestamp)|` +
		`make_(timestamp|timestamptz|date)|epoch(_ms|_us|_ns)?|date_trunc|time_bucket|timezone`)
	constantTypes = regexpOf(`timestamptz|timestamp with time zone|timestamp|datetime|date|interval|bigint|integer|int|double|varchar`)
)

func regexpOf(names string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + names + `)$`) })
	return func(name string) bool { return compiled().MatchString(name) }
}

// isConstant reports whether DuckDB can evaluate an expression apart from its statement.
func (b *binder) isConstant(expression node) (ok, clock bool) {
	ok = expression != nil
	walk(expression, func(n node) bool {
		switch n.text("class") {
		case "", "CONSTANT", "PARAMETER", "CAST":
		case "TYPE":
			ok = ok && constantTypes(n.name("type_name")) && n["children"] == nil
		case "COLUMN_REF":
			// These words are functions, unless the statement gives something that name.
			name := strings.Join(n.names("column_names"), ".")
			ok, clock = ok && strings.HasPrefix(name, "current_") && clockNames(name) && !b.defines(name), true
		default:
			name, _ := n.call()
			ok, clock = ok && (clockNames(name) || constantFunctions(name)), clock || clockNames(name)
		}
		return ok
	})
	return ok, clock
}

func (b *binder) defines(name string) bool {
	found, known := b.defined.Load(name)
	if !known {
		found = b.hasAlias(name)
		b.defined.Store(name, found)
	}
	return found.(bool)
}

func (b *binder) hasAlias(name string) (found bool) {
	walk(b.root, func(n node) bool {
		found = found || n.name("alias") == name || strings.Contains(strings.Join(append(n.names("column_name_alias"), n.names("aliases")...), " "), name)
		return !found
	})
	return found
}

// The types that a constant is evaluated as.
const (
	asTime     = "epoch_us(%s::TIMESTAMPTZ)"
	asInterval = "epoch_us(%s::INTERVAL)"
)

// micros returns the value of a constant expression.
func (b *binder) micros(ctx context.Context, n node, as string) (int64, bool) {
	literal := n
	if n.text("class") == "CAST" && n.child("type_expr").name("type_name") == "timestamptz" {
		literal = n.child("child")
	}
	if text, ok := textOf(literal, b.params); ok && as == asTime && plainTime().MatchString(text) {
		t, err := time.Parse(time.RFC3339Nano, text)
		return t.UnixMicro(), err == nil
	}
	if b.conn == nil || b.failed {
		return 0, false
	}
	c, ok := b.constant(ctx, n, as)
	if !ok || c.fixed {
		return c.micros, ok
	}
	if c.clock && b.conn.StopClock() != nil {
		b.failed = true
		return 0, false
	}
	params := map[string]any{}
	for name, value := range b.params {
		params["p"+name] = value
	}
	out, err := b.conn.Texts(ctx, c.query, params)
	if b.failed = err != nil; b.failed {
		return 0, false
	}
	if c.micros, err = strconv.ParseInt(out[0], 10, 64); err == nil && !c.clock && !strings.Contains(c.query, "$") {
		c.fixed = true
		b.constants.Store(n[numberKey], c)
	}
	return c.micros, err == nil
}

func (b *binder) constant(ctx context.Context, n node, as string) (constant, bool) {
	if c, ok := b.constants.Load(n[numberKey]); ok {
		return c.(constant), true
	}
	ok, clock := b.isConstant(n)
	if !ok {
		return constant{}, false
	}
	// Numbered parameters must have no gaps, and named ones may.
	text, err := writeExpression(ctx, b.conn, rewrite(n, func(n node) node {
		if n.text("class") == "PARAMETER" {
			n["identifier"] = "p" + n.text("identifier")
		}
		return forDuckDB(n)
	}))
	c := constant{query: "SELECT " + strings.Replace(as, "%s", "("+text+")", 1) + "::VARCHAR", clock: clock}
	if b.failed = err != nil; !b.failed {
		b.constants.Store(n[numberKey], c)
	}
	return c, !b.failed
}
