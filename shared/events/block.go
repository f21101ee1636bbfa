package events

import (
	"slices"

	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/sieve"
	"github.com/siltdb/silt/shared/events/table"
)

// Ref names a field, or with Keyed the text of one attribute in a field that is an
// object. An attribute of table.Attrs is the record's, or else its scope's, or else
// its resource's.
type Ref struct {
	Field int
	Keyed bool
	Key   string
}

// Block is a row group, or an unfolded request. It decodes a column when it is first
// asked for, and has only those that its scan named. It is for one goroutine.
type Block struct {
	rows table.Rows
	// Place is empty for rows that were in memory already.
	place segment.Place
	cache *cache.Cache
	// stored has the fetched chunks that are not decoded yet, by column.
	stored     map[int]*segment.Read
	attributes map[Ref]*table.Column
}

// NewBlock returns the block of rows that are in memory.
func NewBlock(rows table.Rows) *Block { return &Block{rows: rows} }

// Len returns the number of rows.
func (b *Block) Len() int { return b.rows.Len }

// ID tells the blocks of a snapshot apart.
func (b *Block) ID() any {
	if b.place.Group != nil {
		return [2]any{b.place.Key, b.place.Sieve.Offset}
	}
	return b.rows.Columns[table.EventTime]
}

// needs returns the columns of a group that a reference reads.
func needs(dst []int, g *segment.Group, ref Ref) []int {
	if ref.Field != table.Attrs {
		return append(dst, ref.Field)
	}
	dst = append(dst, table.Scope, table.Resource)
	if !ref.Keyed {
		for i := range g.Keys {
			dst = append(dst, len(g.Chunks)-1-i)
		}
	} else if column, ok := g.Find(ref.Key); ok {
		return append(dst, column)
	}
	return append(dst, table.Attrs)
}

// gather takes the columns that are at hand, and returns the reads of the rest.
func (b *Block) gather(reads []*segment.Read, refs []Ref) []*segment.Read {
	var columns []int
	for _, ref := range refs {
		if ref.Keyed {
			if c, ok := cache.Get[*table.Column](b.cache, b.attributeKey(ref)); ok {
				b.keep(ref, c)
				continue
			}
		}
		columns = needs(columns, b.place.Group, ref)
	}
	for _, i := range columns {
		chunk := &b.place.Chunks[i]
		if b.rows.Columns[i] != nil || b.stored[i] != nil {
			continue
		} else if b.rows.Columns[i] = chunk.Constant; chunk.Constant != nil {
			continue
		}
		if c, ok := cache.Get[*table.Column](b.cache, cache.Key{Object: b.place.Key, Offset: chunk.Offset}); ok {
			b.rows.Columns[i] = c
			continue
		}
		if b.stored == nil {
			b.stored = map[int]*segment.Read{}
		}
		b.stored[i] = &segment.Read{Key: b.place.Key, Extent: chunk.Extent}
		reads = append(reads, b.stored[i])
	}
	return reads
}

func (b *Block) column(i int) (*table.Column, error) {
	if r := b.stored[i]; r != nil {
		c, err := b.place.Decode(b.place.Group, i, r.Data)
		if err != nil {
			return nil, err
		}
		b.cache.Put(cache.Key{Object: r.Key, Offset: r.Offset}, c)
		b.rows.Columns[i], b.stored[i] = c, nil
	}
	return b.rows.Columns[i], nil
}

// Whole returns the rows, with all that their attributes take decoded.
func (b *Block) Whole() (*table.Rows, error) {
	if b.place.Group != nil {
		for _, i := range needs(nil, b.place.Group, Ref{Field: table.Attrs}) {
			if _, err := b.column(i); err != nil {
				return nil, err
			}
		}
	}
	return &b.rows, nil
}

// Column returns a field or an attribute. For all of table.Attrs, use Whole.
func (b *Block) Column(ref Ref) (*table.Column, error) {
	if !ref.Keyed {
		return b.column(ref.Field)
	}
	if c := b.attributes[ref]; c != nil {
		return c, nil
	}
	fields := []int{ref.Field}
	if ref.Field == table.Attrs {
		fields = []int{table.Attrs, table.Scope, table.Resource}
	}
	var layers []*table.Column
	for _, field := range fields {
		layer, err := b.layer(field, ref.Key)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(layer.Texts, func(e table.Extent) bool { return !e.IsNull() }) {
			layers = append(layers, layer)
		}
	}
	c := overlay(layers, b.Len())
	if b.keep(ref, c); b.place.Group != nil {
		b.cache.Put(b.attributeKey(ref), c)
	}
	return c, nil
}

func (b *Block) keep(ref Ref, c *table.Column) {
	if b.attributes == nil {
		b.attributes = map[Ref]*table.Column{}
	}
	b.attributes[ref] = c
}

// attributeKey is negative, and so no place in the object.
func (b *Block) attributeKey(ref Ref) cache.Key {
	hash := sieve.Value(uint64(b.place.Sieve.Offset)<<8|uint64(ref.Field), []byte(ref.Key))
	return cache.Key{Object: b.place.Key, Offset: ^int64(hash >> 1)}
}

// layer returns an attribute's text in one field.
func (b *Block) layer(field int, key string) (*table.Column, error) {
	text := func(object []byte) []byte { return attr.Text(attr.Find(object, key)) }
	if field == table.Attrs && b.place.Group != nil {
		if column, ok := b.place.Find(key); ok {
			if field, text = column, attr.Text; b.rows.Keys[column-len(b.place.Schema)].Kind != table.Mixed {
				return b.column(column)
			}
		}
	}
	c, err := b.column(field)
	if err != nil {
		return nil, err
	}
	layer := &table.Column{Codes: c.Codes, Tallies: c.Tallies, Texts: make([]table.Extent, 0, len(c.Texts))}
	for code := range uint32(len(c.Texts)) {
		layer.Add(text(c.Entry(code)))
	}
	return layer, nil
}

// overlay returns each row's first text among the layers.
func overlay(layers []*table.Column, rows int) *table.Column {
	c := &table.Column{}
	if len(layers) == 1 && (layers[0].Codes != nil || layers[0].Entries() == 1) {
		return layers[0]
	} else if c.Add(nil); len(layers) == 0 {
		return c
	}
	codes := map[string]uint32{}
	c.Codes = make([]uint32, rows)
	for row := range uint32(rows) {
		for _, layer := range layers {
			if text := layer.Text(row); text != nil {
				if c.Codes[row] = codes[string(text)]; c.Codes[row] == 0 {
					c.Codes[row] = c.Add(text)
					codes[string(text)] = c.Codes[row]
				}
				break
			}
		}
	}
	return c.Tallied()
}
