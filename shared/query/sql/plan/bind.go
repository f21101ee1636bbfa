package plan

import (
	"context"
	"slices"

	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/query/duck"
)

// Plan is a statement with its parameters.
type Plan struct {
	// Text is what DuckDB is to run.
	Text  string
	Scans []*Scan
	// Top is set if the answer is the first rows of its only table in order of time.
	Top *Top
}

// Scan is what a plan needs of one table.
type Scan struct {
	*Table
	Outputs []Output
	// Filter passes every row that has a bearing on the answer.
	Filter events.Filter
	// If Collapse is set, one row may stand for all that pass and are alike in Aspects.
	Collapse bool
	Aspects  []events.Aspect
	// Limited is set if the statement may stop before the table's end.
	Limited bool
}

// Plain returns the plan that gives DuckDB all of each table. It is what every other
// plan must agree with.
func (s *Statement) Plain() *Plan {
	p := &Plan{Text: s.Text}
	for _, ref := range s.references {
		if !slices.ContainsFunc(p.Scans, func(scan *Scan) bool { return scan.Table == ref.Table }) {
			scan := &Scan{Table: ref.Table}
			for _, c := range ref.Columns {
				scan.Outputs = append(scan.Outputs, Output{Column: c})
			}
			p.Scans = append(p.Scans, scan)
		}
	}
	return p
}

// binder makes one plan.
type binder struct {
	*Statement
	params map[string]any
	// conn evaluates constants, unless it is nil or one has failed.
	conn   *duck.Conn
	failed bool
	// settled has the numbers of the conditions that filters test exactly.
	settled map[any]bool
}

// Bind returns the plan for those parameters. It must run on conn, whose clock it may
// have stopped. With tune, its text may differ from the statement's.
func (s *Statement) Bind(ctx context.Context, conn *duck.Conn, params map[string]any, tune bool) (*Plan, error) {
	b := &binder{Statement: s, params: params, conn: conn, settled: map[any]bool{}}
	p := b.plan(ctx, tune)
	if !b.failed {
		return p, nil
	}
	// The statement itself will most likely meet the same error, and say where.
	b = &binder{Statement: s, params: params, settled: map[any]bool{}}
	return b.plan(ctx, false), conn.StartClock()
}

func (b *binder) plan(ctx context.Context, tune bool) *Plan {
	p := b.Plain()
	for _, scan := range p.Scans {
		// DuckDB does not say which reference a pass over the table is for.
		either := events.Filter{Op: events.Any}
		for _, ref := range b.references {
			if ref.Table == scan.Table {
				either.Children = append(either.Children, b.all(ctx, ref, ref.conditions).Filter)
				scan.Limited = scan.Limited || modifier(ref.query, "LIMIT_MODIFIER") != nil && modifier(ref.query, "ORDER_MODIFIER") == nil
			}
		}
		if scan.Filter, scan.Outputs = either, b.outputs(scan.Table, b.params); len(either.Children) == 1 {
			scan.Filter = either.Children[0]
		}
	}
	if ref := b.sole(); ref != nil && !b.Explain {
		if p.Top = b.top(ref); p.Top == nil && tune {
			b.collapse(ctx, ref, p)
		}
	}
	return p
}

// sole returns the reference of a statement that is one SELECT of one table of
// events, with no subquery, window or sample.
func (b *binder) sole() *reference {
	if len(b.references) != 1 || b.root.child("from_table").text("type") != "BASE_TABLE" {
		return nil
	}
	ref, simple := b.references[0], b.root.child("cte_map")["map"] == nil
	walk(b.root, func(n node) bool {
		simple = simple && n.text("class") != "SUBQUERY" && n.text("class") != "WINDOW" && n["sample"] == nil
		return simple
	})
	if _, isEvents := ref.column("trace_id"); !simple || ref.renamed || !isEvents {
		return nil
	}
	return ref
}

func modifier(query node, kind string) node {
	for _, m := range query.list("modifiers") {
		if m.text("type") == kind {
			return m
		}
	}
	return nil
}

func groups(query node) bool {
	return query["group_expressions"] != nil || query["group_sets"] != nil || query["having"] != nil ||
		query.text("aggregate_handling") != "STANDARD_HANDLING" || modifier(query, "DISTINCT_MODIFIER") != nil
}
