package plan

import (
	"maps"
	"slices"
	"strings"
)

// node is an object of DuckDB's parse tree, as json_serialize_sql gives it. Whatever
// it lacks reads as empty.
type node map[string]any

func (n node) text(key string) string {
	s, _ := n[key].(string)
	return s
}

// name reads an identifier, in which case does not count.
func (n node) name(key string) string { return fold(n.text(key)) }

// fold returns a name in lower case. To DuckDB, only the letters of ASCII have a case.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name)
}

func (n node) is(key string) bool { return n[key] == true }

func (n node) child(key string) node {
	child, _ := n[key].(map[string]any)
	return child
}

func (n node) items(key string) []any {
	items, _ := n[key].([]any)
	return items
}

func (n node) list(key string) (list []node) {
	for _, item := range n.items(key) {
		child, _ := item.(map[string]any)
		list = append(list, child)
	}
	return list
}

func (n node) names(key string) (names []string) {
	for _, item := range n.items(key) {
		name, _ := item.(string)
		names = append(names, fold(name))
	}
	return names
}

// position returns the node's byte in the statement, or -1.
func (n node) position() int {
	at, ok := n["query_location"].(interface{ Int64() (int64, error) })
	if ok {
		if i, err := at.Int64(); err == nil {
			return int(i)
		}
	}
	return -1
}

// call returns the name and arguments of a plain call of a function or an operator.
func (n node) call() (name string, args []node) {
	if n.text("class") != "FUNCTION" || n.text("schema") != "" {
		return "", nil
	}
	for _, arg := range n.list("arguments") {
		if args = append(args, arg.child("expression")); arg.text("name") != "" {
			return "", nil
		}
	}
	return n.name("function_name"), args
}

// subscript splits x['key'] or x[$1].
func (n node) subscript() (of, key node, ok bool) {
	if parts := n.list("children"); n.text("type") == "ARRAY_EXTRACT" && len(parts) == 2 && parts[0].text("class") == "COLUMN_REF" {
		return parts[0], parts[1], parts[1].child("literal").text("kind") == "STRING" || parts[1].text("class") == "PARAMETER"
	}
	return nil, nil, false
}

// conjuncts splits a condition at its ANDs.
func (n node) conjuncts() (all []node) {
	if n == nil {
		return nil
	} else if n.text("type") != "CONJUNCTION_AND" {
		return []node{n}
	}
	for _, child := range n.list("children") {
		all = append(all, child.conjuncts()...)
	}
	return all
}

// walk calls visit with each object in a tree, and goes into it if visit says so.
func walk(tree any, visit func(node) bool) {
	switch v := tree.(type) {
	case node:
		walk(map[string]any(v), visit)
	case map[string]any:
		if v != nil && visit(v) {
			for _, key := range slices.Sorted(maps.Keys(v)) {
				walk(v[key], visit)
			}
		}
	case []any:
		for _, item := range v {
			walk(item, visit)
		}
	}
}

// rewrite returns a copy of a tree in which change, from the leaves up, has replaced
// each object.
func rewrite(tree any, change func(node) node) any {
	switch v := tree.(type) {
	case node:
		return rewrite(map[string]any(v), change)
	case map[string]any:
		copied := make(node, len(v))
		for key, child := range v {
			copied[key] = rewrite(child, change)
		}
		return map[string]any(change(copied))
	case []any:
		copied := make([]any, len(v))
		for i, item := range v {
			copied[i] = rewrite(item, change)
		}
		return copied
	}
	return tree
}
