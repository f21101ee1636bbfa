package plan

import (
	"slices"
	"strings"

	"github.com/siltdb/silt/shared/query/duck"
)

// A statement that takes only some keys of a map gets only those. Where it spells
// them out, the column is a struct, which DuckDB subscripts many times faster.

// maxSearch bounds the size of a statement times its references, since each has it
// searched. A larger one gets whole maps.
const maxSearch = 128 << 20

type mapColumn struct{ table, column string }

// mapUse is what a statement takes of a map.
type mapUse struct {
	whole bool
	// keys are literals and parameters.
	keys []node
}

func (s *Statement) findMapUses() {
	s.maps = map[mapColumn]*mapUse{}
	for _, ref := range s.references {
		// A star, a number or a natural join reaches columns without naming them.
		unnamed := ref.renamed || len(s.references)*s.size > maxSearch
		walk(ref.query, func(n node) bool {
			unnamed = unnamed || n.text("class") == "STAR" || n.text("class") == "POSITIONAL_REFERENCE" || n.text("ref_type") == "NATURAL" ||
				n.text("type") == "JOIN" && n["alias"] != nil
			return !unnamed
		})
		for _, c := range ref.Columns {
			if c.Kind != duck.Map {
				continue
			}
			use := s.maps[mapColumn{ref.Name, c.Name}]
			if use == nil {
				use = &mapUse{}
				s.maps[mapColumn{ref.Name, c.Name}] = use
			}
			if use.whole = use.whole || unnamed; !use.whole {
				use.find(ref, c.Name)
			}
		}
	}
}

func (use *mapUse) find(ref *reference, column string) {
	walk(ref.query, func(n node) bool {
		if of, key, ok := n.subscript(); ok {
			if path := of.names("column_names"); slices.Equal(path, []string{column}) || slices.Equal(path, []string{ref.alias, column}) {
				use.keys = append(use.keys, key)
				return false
			} else if len(path) == 2 && path[0] != column && path[0] != ref.alias {
				return false
			}
		}
		// A path may be the column, or the whole row, or either before a method call.
		path := n.names("column_names")
		if call := n.child("qualified_name").names("path"); n.text("class") != "" && len(call) > 1 {
			path = call[:len(call)-1]
		}
		isRow := len(path) > 0 && path[len(path)-1] == ref.alias
		use.whole = use.whole || isRow || slices.Contains(path, column) || slices.Contains(n.names("using_columns"), column)
		return !use.whole
	})
}

// Output is a column as one statement sees it.
type Output struct {
	Column
	// Keys is all that a Struct has, and if Narrow all that a Map need have.
	Keys   []string
	Narrow bool
}

// outputs returns the columns of a table. Their kinds follow from the text alone.
func (s *Statement) outputs(t *Table, params map[string]any) (outputs []Output) {
	for _, c := range t.Columns {
		out := Output{Column: c}
		if use := s.maps[mapColumn{t.Name, c.Name}]; use != nil && !use.whole && len(use.keys) > 0 {
			use.narrow(&out, params)
		}
		outputs = append(outputs, out)
	}
	return outputs
}

func (use *mapUse) narrow(out *Output, params map[string]any) {
	out.Kind, out.Narrow = duck.Struct, true
	folded := map[string]string{}
	for _, n := range use.keys {
		key, ok := textOf(n, params)
		// The members of a struct have names, in which case does not count.
		if other, met := folded[strings.ToLower(key)]; n.text("class") == "PARAMETER" || key == "" || met && other != key {
			out.Kind = duck.Map
		}
		folded[strings.ToLower(key)], out.Keys, out.Narrow = key, append(out.Keys, key), out.Narrow && ok
	}
	slices.Sort(out.Keys)
	out.Keys = slices.Compact(out.Keys)
}
