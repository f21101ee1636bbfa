package segment

import (
	"bytes"
	"slices"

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
	splitter splitter
	// cells is the column in hand, and codes has its entries by their hashes.
	cells cells
	codes map[uint64]uint32
	ints  []int64
}

// Encode makes a group of the rows, which it reorders. There are at most GroupRows.
// The caller sets the group's Bytes.
func (e *Encoder) Encode(picks []Pick) (*Encoded, error) {
	cluster(picks)
	g := &Encoded{Group: Group{Rows: len(picks)}}
	add := func(c Chunk, data []byte, err error) error {
		g.Chunks, g.Data = append(g.Chunks, c), append(g.Data, data)
		return err
	}
	frequent, rest := e.splitter.split(picks, &e.sieve)
	for i, field := range e.Schema {
		text, index := func(row int) []byte { return picks[row].text(i) }, e.indexer(i)
		switch i {
		case table.Attrs:
			text = func(row int) []byte { return rest[row] }
		case table.TraceID:
			index = func(_ []byte, hash uint64) {
				e.sieve.Add(hash)
				g.Traces = append(g.Traces, hash)
			}
		}
		var err error
		if field.Type.IsNumber() {
			err = add(e.numbers(picks, i))
		} else {
			err = add(e.column(fieldColumn(field), len(picks), text, index))
		}
		if err != nil {
			return nil, err
		}
	}
	for _, a := range frequent {
		g.Keys = append(g.Keys, a.Key)
		if err := add(e.column(keyColumn(a.Key), len(picks), a.next, nil)); err != nil {
			return nil, err
		}
	}
	clear(e.cells.entries[:cap(e.cells.entries)])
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

func (e *Encoder) reset() *cells {
	if clear(e.codes); e.codes == nil {
		e.codes = map[uint64]uint32{}
	}
	e.cells = cells{present: e.cells.present[:0], codes: e.cells.codes[:0], entries: e.cells.entries[:0]}
	return &e.cells
}

// column encodes each row's text, and calls index, if it is set, with each distinct one.
func (e *Encoder) column(c column, rows int, textOf func(row int) []byte, index func([]byte, uint64)) (Chunk, []byte, error) {
	cells, of := e.reset(), sieve.Field(c.name)
	var (
		code               uint32
		size, distinctSize int
	)
	for row := range rows {
		text := textOf(row)
		if text == nil {
			cells.present = append(cells.present, 0)
			continue
		}
		if size += len(text) + 1; len(cells.entries) == 0 || !bytes.Equal(text, cells.entries[code]) {
			hash, known := sieve.Value(of, text), false
			if code, known = e.codes[hash]; !known || !bytes.Equal(text, cells.entries[code]) {
				code, distinctSize = uint32(len(cells.entries)), distinctSize+len(text)+1
				if e.codes[hash], cells.entries = code, append(cells.entries, text); index != nil {
					index(text, hash)
				}
			}
		}
		cells.present, cells.codes = append(cells.present, 1), append(cells.codes, code)
	}
	distinct, how := len(cells.entries), plain
	if distinct > 0 && c.kind != attr.Bool && (distinct <= len(cells.codes)/2 || distinctSize <= size/2) {
		how = dictionary
	}
	chunk, data, err := e.chunks.write(c, how, cells)
	if distinct == 0 {
		chunk.Constant = constant(nil)
	} else if distinct == 1 && len(cells.codes) == rows && len(cells.entries[0]) <= maxConstant {
		chunk.Constant = constant(cells.entries[0])
	}
	return chunk, data, err
}

func (e *Encoder) numbers(picks []Pick, field int) (chunk Chunk, data []byte, err error) {
	cells, few := e.reset(), len(picks)/8
	e.ints = e.ints[:0]
	var code uint32
	for i, p := range picks {
		v := p.Rows.Columns[field].Int(p.Row)
		if e.ints = append(e.ints, v); len(cells.numbers) > few {
			continue
		} else if i == 0 || v != e.ints[i-1] {
			var known bool
			if code, known = e.codes[uint64(v)]; !known {
				code, e.codes[uint64(v)], cells.numbers = uint32(len(cells.numbers)), uint32(len(cells.numbers)), append(cells.numbers, v)
			}
		}
		cells.codes = append(cells.codes, code)
	}
	c, least, most := fieldColumn(e.Schema[field]), slices.Min(e.ints), slices.Max(e.ints)
	switch {
	case len(cells.numbers) <= few:
		chunk, data, err = e.chunks.write(c, dictionary, cells)
	case uint64(most-least) < 1<<54: // The library mishandles deltas that come near 64 bits.
		chunk, data, err = e.chunks.writeNumbers(c, deltas, e.ints)
	default:
		chunk, data, err = e.chunks.writeNumbers(c, plain, e.ints)
	}
	chunk.Min, chunk.Max = least, most
	return chunk, data, err
}

// cluster orders rows by stream, and keeps their order within one. Like rows compress
// better side by side.
func cluster(picks []Pick) {
	var (
		streams, of = map[uint64]int{}, make([]int, len(picks))
		ends        []int
	)
	for i, p := range picks {
		id := sieve.Value(sieve.Value(0, p.text(table.Resource)), p.text(table.ScopeName))
		stream, known := streams[id]
		if !known {
			stream, streams[id], ends = len(ends), len(ends), append(ends, 0)
		}
		of[i] = stream
		ends[stream]++
	}
	for i := 1; i < len(ends); i++ {
		ends[i] += ends[i-1]
	}
	for i, p := range slices.Backward(slices.Clone(picks)) {
		ends[of[i]]--
		picks[ends[of[i]]] = p
	}
}
