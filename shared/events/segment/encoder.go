package segment

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/apache/arrow/go/v17/parquet"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/sieve"
	"github.com/siltdb/silt/shared/events/table"
)

// Pick is a row on its way into a group. Its rows have no keys.
type Pick struct {
	Rows *table.Rows
	Row  uint32
}

func (p Pick) text(field int) []byte { return p.Rows.Columns[field].Text(p.Row) }

// Encoded is a row group outside any segment.
type Encoded struct {
	Group
	// Data has the stored bytes of each chunk, and Framed those of the sieve.
	Data   [][]byte
	Framed []byte
	// Traces has the hash of each trace ID.
	Traces []uint64
}

// Encoder makes row groups. It is for one goroutine.
type Encoder struct {
	Schema table.Schema

	chunks   chunkWriter
	sieve    sieve.Builder
	distinct sieve.Set
	splitter splitter
	ints     []int64
	texts    []parquet.ByteArray
}

// Encode makes a group of the rows, in that order. There are at most GroupRows.
// The caller sets the group's Bytes.
func (e *Encoder) Encode(picks []Pick) (*Encoded, error) {
	g := &Encoded{Group: Group{Rows: len(picks)}}
	add := func(c Chunk, data []byte, err error) error {
		g.Chunks, g.Data = append(g.Chunks, c), append(g.Data, data)
		return err
	}
	frequent, rest := e.splitter.split(picks, &e.sieve)
	for i, field := range e.Schema {
		if field.Type.IsNumber() {
			if err := add(e.numbers(picks, i)); err != nil {
				return nil, err
			}
			continue
		}
		e.chunks.levels, e.texts = e.chunks.levels[:0], e.texts[:0]
		for row, p := range picks {
			text, level := p.text(i), int16(0)
			if i == table.Attrs {
				text = rest[row]
			}
			if text != nil {
				e.texts, level = append(e.texts, text), 1
			}
			e.chunks.levels = append(e.chunks.levels, level)
		}
		if err := add(e.column(fieldColumn(field), e.texts, e.indexer(i))); err != nil {
			return nil, err
		}
		if i == table.TraceID {
			g.Traces = slices.Clone(e.distinct.All())
		}
	}
	for _, a := range frequent {
		clear(e.chunks.levels)
		for _, row := range a.rows {
			e.chunks.levels[row] = 1
		}
		g.Keys = append(g.Keys, a.Key)
		if err := add(e.column(keyColumn(a.Key), a.texts(), nil)); err != nil {
			return nil, err
		}
	}
	clear(e.texts[:cap(e.texts)])
	g.Framed = sieveFormat().Append(nil, e.sieve.Finish())
	return g, nil
}

// indexer returns what adds a field's text to the sieve, given the text's hash.
func (e *Encoder) indexer(i int) func(text []byte, hash uint64) {
	switch field := e.Schema[i]; {
	case field.Index == table.Unindexed || i == table.Attrs: // The splitter has done those.
		return nil
	case field.Index == table.Words:
		return func(text []byte, _ uint64) { e.sieve.AddText(text) }
	case field.Type != table.Object:
		return func(_ []byte, hash uint64) { e.sieve.Add(hash) }
	}
	return func(object []byte, _ uint64) {
		for key, value := range attr.All(object) {
			e.sieve.Add(sieve.Key(key))
			e.sieve.Add(sieve.Value(sieve.Key(key), attr.Text(value)))
		}
	}
}

// column encodes texts, and calls index, if it is set, with each distinct one.
func (e *Encoder) column(c column, texts []parquet.ByteArray, index func([]byte, uint64)) (Chunk, []byte, error) {
	e.distinct.Reset()
	of, size, distinctSize := sieve.Field(c.name), 0, 0
	for i, text := range texts {
		if size += len(text) + 1; i > 0 && bytes.Equal(text, texts[i-1]) {
			continue
		}
		if hash := sieve.Value(of, text); e.distinct.Add(hash) {
			if distinctSize += len(text) + 1; index != nil {
				index(text, hash)
			}
		}
	}
	distinct, how := len(e.distinct.All()), plain
	if distinct > 0 && (distinct <= len(texts)/2 || distinctSize <= size/2) {
		how = dictionary
	}
	chunk, data, err := e.chunks.writeTexts(c, how, texts)
	if len(texts) == 0 {
		chunk.Constant = constant(nil)
	} else if distinct == 1 && len(texts) == len(e.chunks.levels) && len(texts[0]) <= maxConstant {
		chunk.Constant = constant(texts[0])
	}
	return chunk, data, err
}

func (e *Encoder) numbers(picks []Pick, field int) (Chunk, []byte, error) {
	e.distinct.Reset()
	e.ints = e.ints[:0]
	least, most, few := int64(math.MaxInt64), int64(math.MinInt64), len(picks)/8
	for i, p := range picks {
		v := p.Rows.Columns[field].Int(p.Row)
		if (i == 0 || v != e.ints[i-1]) && len(e.distinct.All()) <= few {
			e.distinct.Add(uint64(v) * 0x9e3779b97f4a7c15)
		}
		e.ints, least, most = append(e.ints, v), min(least, v), max(most, v)
	}
	how := plain
	// The library mishandles deltas that come near 64 bits.
	if len(e.distinct.All()) <= few {
		how = dictionary
	} else if uint64(most-least) < 1<<54 {
		how = deltas
	}
	chunk, data, err := write(&e.chunks, fieldColumn(e.Schema[field]), how, e.ints)
	chunk.Min, chunk.Max = least, most
	return chunk, data, err
}

// Cluster orders rows by stream, and keeps their order within one.
func Cluster(picks []Pick) {
	type ranked struct {
		Pick
		stream int
	}
	streams, all := map[[2]uint64]int{}, make([]ranked, len(picks))
	for i, p := range picks {
		id := [2]uint64{sieve.Value(0, p.text(table.Resource)), sieve.Value(0, p.text(table.Service))}
		if _, ok := streams[id]; !ok {
			streams[id] = len(streams)
		}
		all[i] = ranked{p, streams[id]}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.stream, b.stream) })
	for i := range all {
		picks[i] = all[i].Pick
	}
}
