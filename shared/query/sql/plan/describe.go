package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/query/duck"
)

// Describe returns a filter in words, for EXPLAIN.
func (t *Table) Describe(f *events.Filter) string {
	if f.Op == events.All || f.Op == events.Any {
		var parts []string
		for i := range f.Children {
			parts = append(parts, t.Describe(&f.Children[i]))
		}
		if f.Op == events.Any {
			return "(" + strings.Join(parts, " or ") + ")"
		} else if len(parts) == 0 {
			return "none"
		}
		return strings.Join(parts, " and ")
	}
	c := t.Columns[slices.IndexFunc(t.Columns, func(c Column) bool { return c.Field == f.Ref.Field && c.Form != End })]
	name := c.Name
	if f.Ref.Keyed {
		name += fmt.Sprintf("[%q]", f.Ref.Key)
	}
	if f.Not {
		name += " not"
	}
	if f.Op == events.Between {
		return fmt.Sprintf("%s from %s to %s", name, bound(c, f.Min), bound(c, f.Max))
	}
	verb := map[events.Op]string{
		events.Among: "among", events.Like: "like the pieces", events.Word: "with the word", events.AnyCase: "with, in any case,",
	}[f.Op]
	if verb == "" {
		return name + " present"
	}
	return fmt.Sprintf("%s %s %.80q", name, verb, f.Texts[:min(len(f.Texts), 10)])
}

func bound(c Column, n int64) string {
	switch {
	case n == math.MinInt64 || n == math.MaxInt64:
		return "any"
	case c.Kind == duck.Time:
		return time.Unix(0, n).UTC().Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(n)
	}
}
