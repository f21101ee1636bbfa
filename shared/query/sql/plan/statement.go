// Package plan reads DuckDB's parse of a statement. It admits the statement, and
// works out how little of its tables DuckDB needs to see.
//
// DuckDB evaluates the whole statement on whatever it is given. So anything that
// this package does not understand costs time, and never changes an answer.
package plan

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/query/duck"
)

const (
	// MaxLength bounds a statement. A long list belongs in a parameter.
	MaxLength = 256 << 10
	// treeGrowth is about how much larger a parse is as maps than as JSON.
	treeGrowth = 6
)

// Statement is an admitted statement. It is safe for concurrent use.
type Statement struct {
	Text    string
	Explain bool

	root node
	// references has each place where the statement reads a table.
	references []*reference
	maps       map[mapColumn]*mapUse
	size       int
	// constants holds, by their number, the expressions that DuckDB has been asked to
	// write out or evaluate, and tuned the statement that counts by weights.
	constants sync.Map
	tuned     atomic.Pointer[string]
	// defined holds, for the words that read the clock, whether one is an alias here.
	defined sync.Map
}

// Size implements cache.Value.
func (s *Statement) Size() int { return s.size }

// blank is white space and comments. DuckDB's comments nest, so one that might is none.
const blank = `(?:\s|--[^\n\r]*[\n\r]|/\*[^*/]*\*/)*`

var (
	explainForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?is)^` + blank + `explain\b` + blank + `(?:analy[sz]e\b|\(\s*(?:analy[sz]e|format)\b[\w\s,]*\))?`)
	})
	showTablesForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^\s*show\s+tables[\s;]*$`) })
)

// Parse admits one SELECT, alone or after EXPLAIN, that reads nothing but the tables.
func Parse(ctx context.Context, conn *duck.Conn, tables []*Table, text string) (*Statement, error) {
	if len(text) > MaxLength {
		return nil, fault.TooLarge.Errorf("the statement has %d bytes and the limit is %d; pass long lists as parameters", len(text), MaxLength)
	} else if at := strings.IndexByte(text, 0); at >= 0 {
		return nil, Located(text, at, "the statement holds a NUL character")
	} else if err := checkNesting(text); err != nil {
		return nil, err
	}
	if showTablesForm().MatchString(text) {
		text = "SELECT unnest(['" + strings.Join(names(tables), "', '") + "']) AS name"
	}
	prefix := len(explainForm().FindString(text))
	s := &Statement{Text: text, Explain: prefix > 0}
	// Spaces in place of EXPLAIN keep each position as it is.
	parsed, size, err := parse(ctx, conn, strings.Repeat(" ", prefix)+text[prefix:])
	statements := parsed.list("statements")
	switch {
	case err != nil:
		return nil, err
	case parsed.text("error_type") == "not implemented":
		return nil, fault.Invalid.Errorf("only SELECT and EXPLAIN are allowed, and a PIVOT must list its values with IN")
	case parsed.is("error"):
		at, err := strconv.Atoi(parsed.text("position"))
		if err != nil {
			at = -1
		}
		return nil, Located(text, at, "Parser error: "+parsed.text("error_message"))
	case len(statements) != 1:
		return nil, fault.Invalid.Errorf("send one statement; this has %d", len(statements))
	}
	s.root, s.size = statements[0].child("node"), size
	a := admission{Statement: s, tables: tables, inlined: map[string]int{}}
	if a.tree(s.root, nil); a.err != nil {
		return nil, a.err
	}
	s.findMapUses()
	s.numberExpressions()
	return s, nil
}

func parse(ctx context.Context, conn *duck.Conn, text string) (parsed node, size int, err error) {
	out, err := conn.Texts(ctx, "SELECT json_serialize_sql($1::VARCHAR)::VARCHAR", map[string]any{"1": text})
	if err != nil {
		return nil, 0, err
	}
	size = len(text) + treeGrowth*len(out[0])
	if err := budget.From(ctx).Hold(size); err != nil {
		return nil, 0, err
	}
	d := json.NewDecoder(strings.NewReader(out[0]))
	d.UseNumber()
	if err := d.Decode(&parsed); err != nil {
		return nil, 0, fault.Invalid.Errorf("the statement nests too deeply: %w", err)
	}
	// skip_empty would do this, but it also drops the empty set of a ROLLUP.
	walk(parsed, func(n node) bool {
		maps.DeleteFunc(n, func(key string, v any) bool {
			items, isList := v.([]any)
			return v == nil || v == "" && key != "text" || isList && len(items) == 0
		})
		return true
	})
	return parsed, size, nil
}

// write returns a query as SQL.
func write(ctx context.Context, conn *duck.Conn, query any) (string, error) {
	tree, err := json.Marshal(node{"error": false, "statements": []any{node{"node": query}}})
	if err != nil {
		return "", err
	}
	out, err := conn.Texts(ctx, "SELECT json_deserialize_sql($1::JSON)", map[string]any{"1": string(tree)})
	if err != nil {
		return "", err
	}
	return out[0], nil
}

// writeExpression returns an expression as SQL, which is also how DuckDB names it.
func writeExpression(ctx context.Context, conn *duck.Conn, expression any) (string, error) {
	text, err := write(ctx, conn, node{
		"type": "SELECT_NODE", "cte_map": node{}, "select_list": []any{expression},
		"from_table": node{"type": "EMPTY"}, "aggregate_handling": "STANDARD_HANDLING",
	})
	return strings.TrimPrefix(text, "SELECT "), err
}

// Located returns the error of a problem at a byte of a statement, or at -1.
func Located(text string, at int, problem string) error {
	if at < 0 || at > len(text) {
		return fault.Invalid.Errorf("%s", problem)
	}
	before := text[:at]
	line, column := 1+strings.Count(before, "\n"), 1+utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
	return fault.Invalid.Errorf("line %d, column %d: %s", line, column, problem)
}

func names(tables []*Table) (names []string) {
	for _, t := range tables {
		names = append(names, t.Name)
	}
	return names
}
