package sql

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/query/duck"
	"github.com/siltdb/silt/shared/query/sql/plan"
)

// assumedSamples guides the order of joins. Counting would take a read of the index.
const assumedSamples = 1_000_000

// tables is one execution's duck.Tables.
type tables struct {
	*run
	ctx context.Context //nolint:containedctx // DuckDB's callbacks carry none.

	mu     sync.Mutex
	passes []*pass
}

func newTables(ctx context.Context, r *run) *tables { return &tables{run: r, ctx: ctx} }

// blocks is a table's rows. It is safe for concurrent use.
type blocks interface {
	// Next returns nil at the end.
	Next(ctx context.Context) (*events.Block, error)
	Close(ctx context.Context) events.Stats
}

// pass is one pass over a table.
type pass struct {
	*source
	// filter picks among the blocks' rows.
	filter  events.Filter
	outputs []plan.Output
	next    func() (*events.Block, error)
	fail    func(error) error
	close   func()
}

func (t *tables) find(name string) (*source, error) {
	i := slices.IndexFunc(t.sources, func(s *source) bool { return s.Name == name })
	if i < 0 {
		return nil, plan.Located("", -1, fmt.Sprintf("there is no table %s here", duck.Quote(name)))
	}
	return t.sources[i], nil
}

// Describe implements duck.Tables.
func (t *tables) Describe(name string) (fields []duck.Field, rows int64, err error) {
	s, err := t.find(name)
	if err != nil {
		return nil, 0, err
	}
	for _, out := range s.Outputs {
		fields = append(fields, duck.Field{Name: out.Name, Kind: out.Kind, Keys: out.Keys})
	}
	if s.events == nil {
		return fields, assumedSamples, nil
	}
	return fields, s.events.Rows(), nil
}

// Scan implements duck.Tables.
func (t *tables) Scan(name string, fields []int) (duck.Scan, error) {
	s, err := t.find(name)
	if err != nil {
		return duck.Scan{}, err
	}
	p := &pass{source: s, fail: func(err error) error { return t.note(s, err) }}
	for _, i := range fields {
		out := plan.Output{Column: plan.Column{Form: plan.Weight}}
		if i >= 0 {
			out = s.Outputs[i]
		}
		p.outputs = append(p.outputs, out)
	}
	from, workers, err := t.start(p)
	if err != nil {
		return duck.Scan{}, p.fail(err)
	}
	p.close = sync.OnceFunc(func() { t.count(s, from.Close(t.ctx)) })
	p.next = func() (*events.Block, error) {
		b, err := from.Next(t.ctx)
		if b == nil && err == nil {
			p.close()
		}
		return b, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.passes = append(t.passes, p)
	return duck.Scan{Workers: workers, NewFiller: func() duck.Filler { return newFiller(p).fill }}, nil
}

func (t *tables) start(p *pass) (_ blocks, workers int, err error) {
	if p.samples != nil {
		return newSampleScan(p.samples, p.source.filter()), t.Workers, nil
	}
	q := events.Query{Filter: p.source.filter(), Workers: t.Workers, Hesitant: p.Limited, Skip: p.skip}
	for _, a := range p.Aspects {
		q.Refs = append(q.Refs, a.Ref)
	}
	for _, out := range p.outputs {
		q.Refs = appendRefs(q.Refs, out)
	}
	scan, err := p.events.Scan(t.ctx, q)
	if err != nil {
		return nil, 0, err
	}
	if p.filter = scan.Filter; scan.Few() {
		return scan, 1, nil
	}
	return scan, t.Workers, nil
}

func (t *tables) close() {
	for _, p := range t.passes {
		p.close()
	}
}
