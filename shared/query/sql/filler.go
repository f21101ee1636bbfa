package sql

import (
	"math"

	"github.com/prometheus/prometheus/model/value"

	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/query/duck"
	"github.com/siltdb/silt/shared/query/sql/plan"
)

const (
	// chunkBytes ends a chunk of large rows early.
	chunkBytes = 2 << 20
	// A column with at most smallData bytes of text cannot make a chunk large.
	smallData = 1 << 10
)

// filler writes the rows of a pass into DuckDB's vectors. It is for one thread.
type filler struct {
	*pass
	selector events.Selector
	refs     []events.Ref

	block *events.Block
	// rows is what is left of the block, and weights is nil if each stands for itself.
	rows    []uint32
	weights []int64
	large   []*table.Column

	texts   table.Column
	keys    []table.Extent
	sizes   []int
	extents []table.Extent
	object  []byte
	pairs   [4][]attr.Pair
}

func newFiller(p *pass) *filler {
	f := &filler{pass: p}
	for _, out := range p.outputs {
		f.refs = appendRefs(f.refs, out)
	}
	return f
}

// appendRefs appends what an output is made from.
func appendRefs(refs []events.Ref, out plan.Output) []events.Ref {
	switch {
	case out.Form == plan.Weight:
		return refs
	case out.Narrow:
		for _, key := range out.Keys {
			refs = append(refs, events.Ref{Field: out.Field, Keyed: true, Key: key})
		}
		return refs
	case out.Form == plan.End:
		refs = append(refs, events.Ref{Field: table.EventTime})
	case out.Form == plan.Merged:
		refs = append(refs, events.Ref{Field: table.Scope}, events.Ref{Field: table.Resource})
	}
	return append(refs, events.Ref{Field: out.Field})
}

func (f *filler) fill(vectors []duck.Vector) (n int, err error) {
	for size := 0; n < duck.ChunkRows && size < chunkBytes; {
		if len(f.rows) == 0 {
			if n > 0 && f.Limited {
				break
			}
			if err := f.advance(); err != nil || f.block == nil {
				return n, f.fail(err)
			}
			continue
		}
		take := min(len(f.rows), duck.ChunkRows-n)
		for i := 0; i < take && len(f.large) > 0; i++ {
			for _, c := range f.large {
				size += len(c.Text(f.rows[i]))
			}
			if size >= chunkBytes {
				take = i + 1
			}
		}
		for i, out := range f.outputs {
			if err := f.write(&vectors[i], n, out, f.rows[:take]); err != nil {
				return 0, f.fail(err)
			}
		}
		if n, f.rows = n+take, f.rows[take:]; f.weights != nil {
			f.weights = f.weights[take:]
		}
	}
	return n, nil
}

// advance moves to the next block, and decodes what is needed of it.
func (f *filler) advance() (err error) {
	if f.block, err = f.next(); f.block == nil {
		return err
	}
	f.weights, f.large = nil, f.large[:0]
	if f.Collapse {
		f.rows, f.weights, err = f.selector.Collapse(f.block, &f.filter, f.Aspects)
	} else {
		f.rows, err = f.selector.Select(f.block, &f.filter)
	}
	for i := 0; i < len(f.refs) && len(f.rows) > 0 && err == nil; i++ {
		var c *table.Column
		if c, err = f.block.Column(f.refs[i]); err == nil && len(c.Texts) > 0 && len(c.Data) > smallData {
			f.large = append(f.large, c)
		}
	}
	return err
}

// column returns one that advance has decoded.
func (f *filler) column(ref events.Ref) *table.Column {
	c, _ := f.block.Column(ref)
	return c
}

func (f *filler) write(v *duck.Vector, at int, out plan.Output, rows []uint32) error {
	f.texts.Data, f.texts.Texts = f.texts.Data[:0], f.texts.Texts[:0]
	switch {
	case out.Kind <= duck.Time:
		f.writeNumbers(v, at, out, rows)
	case out.Kind == duck.Struct:
		for i, key := range out.Keys {
			f.writeTexts(v.Member(i), at, f.column(events.Ref{Field: out.Field, Keyed: true, Key: key}), rows)
		}
	case out.Kind == duck.Map:
		return f.writeMaps(v, at, out, rows)
	case out.Form == plan.Own:
		whole, err := f.block.Whole()
		if err != nil {
			return err
		}
		for _, row := range rows {
			f.object = whole.AppendAttrs(f.object[:0], row)
			f.texts.Add(f.object)
		}
		v.SetTexts(at, f.texts.Data, f.texts.Texts)
	default:
		f.writeTexts(v, at, f.column(events.Ref{Field: out.Field}), rows)
	}
	return nil
}

func (f *filler) writeNumbers(v *duck.Vector, at int, out plan.Output, rows []uint32) {
	if out.Kind == duck.Integer {
		c, values := f.column(events.Ref{Field: out.Field}), duck.Values[int32](v, at+len(rows))[at:]
		for i, row := range rows {
			values[i] = int32(c.Int(row))
		}
		return
	}
	values := duck.Values[int64](v, at+len(rows))[at:]
	if out.Form == plan.Weight {
		for i := copy(values, f.weights); i < len(values); i++ {
			values[i] = 1
		}
		return
	}
	c := f.column(events.Ref{Field: out.Field})
	for i, row := range rows {
		values[i] = c.Int(row)
	}
	if out.Form == plan.End {
		starts := f.column(events.Ref{Field: table.EventTime})
		for i, row := range rows {
			values[i] += starts.Int(row)
		}
	}
	for i := 0; i < len(values) && out.Kind != duck.BigInt; i++ {
		switch {
		case out.Form == plan.Millis:
			values[i] *= 1000
		case out.Kind == duck.Time:
			values[i] = table.Floor(values[i], 1000)
		case value.IsStaleNaN(math.Float64frombits(uint64(values[i]))):
			v.SetNull(at + i)
		}
	}
}

// writeTexts copies each entry once.
func (f *filler) writeTexts(v *duck.Vector, at int, c *table.Column, rows []uint32) {
	f.texts.Data, f.texts.Texts, f.keys = f.texts.Data[:0], f.texts.Texts[:0], f.keys[:0]
	if c.Entries() > len(rows) || c.Entries() == len(rows) && c.Codes == nil {
		for _, row := range rows {
			f.texts.Add(c.Text(row))
		}
		v.SetTexts(at, f.texts.Data, f.texts.Texts)
		return
	}
	unmet := table.Extent{From: math.MaxUint32}
	for f.extents = f.extents[:0]; len(f.extents) < c.Entries(); {
		f.extents = append(f.extents, unmet)
	}
	for _, row := range rows {
		code := c.Code(row)
		if f.extents[code] == unmet {
			added := f.texts.Add(c.Entry(code))
			f.extents[code] = f.texts.Texts[added]
		}
		f.keys = append(f.keys, f.extents[code])
	}
	v.SetTexts(at, f.texts.Data, f.keys)
}

func (f *filler) writeMaps(v *duck.Vector, at int, out plan.Output, rows []uint32) error {
	pairsOf, err := f.pairsOf(out)
	if err != nil {
		return err
	}
	f.keys, f.extents, f.sizes = f.keys[:0], f.extents[:0], f.sizes[:0]
	for _, row := range rows {
		pairs := pairsOf(row)
		for _, p := range pairs {
			f.texts.Texts = f.texts.Texts[:0]
			f.texts.Add(p.Key)
			f.texts.Add(p.Value)
			f.keys, f.extents = append(f.keys, f.texts.Texts[0]), append(f.extents, f.texts.Texts[1])
		}
		f.sizes = append(f.sizes, len(pairs))
	}
	return v.SetMaps(at, f.sizes, f.texts.Data, f.keys, f.extents)
}

// pairsOf returns the function that gives a row's map, until it is next called.
func (f *filler) pairsOf(out plan.Output) (func(row uint32) []attr.Pair, error) {
	merged, own, under, spare := &f.pairs[0], &f.pairs[1], &f.pairs[2], &f.pairs[3]
	if out.Narrow {
		var columns []*table.Column
		var keys [][]byte
		for _, ref := range appendRefs(nil, out) {
			columns, keys = append(columns, f.column(ref)), append(keys, []byte(ref.Key))
		}
		return func(row uint32) []attr.Pair {
			*merged = (*merged)[:0]
			for i, c := range columns {
				if text := c.Text(row); text != nil {
					*merged = append(*merged, attr.Pair{Key: keys[i], Value: text})
				}
			}
			return *merged
		}, nil
	}
	last := [2]uint32{math.MaxUint32}
	if out.Form != plan.Merged {
		c := f.column(events.Ref{Field: out.Field})
		return func(row uint32) []attr.Pair {
			if code := c.Code(row); code != last[0] {
				*merged, last[0] = attr.AppendTexts((*merged)[:0], c.Entry(code)), code
			}
			return *merged
		}, nil
	}
	whole, err := f.block.Whole()
	scopes, resources := f.column(events.Ref{Field: table.Scope}), f.column(events.Ref{Field: table.Resource})
	return func(row uint32) []attr.Pair {
		if codes := [2]uint32{scopes.Code(row), resources.Code(row)}; codes != last {
			*own, *spare = attr.AppendTexts((*own)[:0], scopes.Text(row)), attr.AppendTexts((*spare)[:0], resources.Text(row))
			*under, last = attr.Overlay((*under)[:0], *own, *spare), codes
		}
		f.object = whole.AppendAttrs(f.object[:0], row)
		*own = attr.AppendTexts((*own)[:0], f.object)
		*merged = attr.Overlay((*merged)[:0], *own, *under)
		return *merged
	}, err
}
