package segment

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/layout"
)

const (
	// A row group has a chunk for every column of its file, so a file is cut short
	// once its groups differ this much, or have this many chunks in all.
	maxFileKeys = 256
	maxChunks   = 50_000
)

// Plan says what a Writer is to make.
type Plan struct {
	Schema table.Schema
	// Inputs names the batches or segments that the rows are from.
	Inputs []string
	// Run tells this writer from the job's others.
	Run int
	// MaxSize is where it starts another segment, and MaxTraces another trace index.
	MaxSize, MaxTraces int
}

// Writer packs row groups into one run of segments.
type Writer struct {
	plan Plan
	emit func(data []byte, entry catalog.Segment) error

	groups []*Encoded
	keys   map[table.Key]bool
	size   int
	// traces is the index under way, which the groups of earlier segments are in too.
	traces  traceIndex
	indexes int
}

// NewWriter returns a Writer that gives each segment to emit.
func NewWriter(plan Plan, emit func(data []byte, entry catalog.Segment) error) *Writer {
	return &Writer{plan: plan, emit: emit, keys: map[table.Key]bool{}}
}

// Add appends a row group, and keeps it until its segment is done.
func (w *Writer) Add(g *Encoded) error {
	keys := len(w.keys)
	for _, k := range g.Keys {
		if !w.keys[k] {
			keys++
		}
	}
	indexFull := len(w.traces.entries) >= w.plan.MaxTraces || w.traces.groups == maxIndexGroups
	if indexFull || w.size >= w.plan.MaxSize || keys > maxFileKeys || len(w.groups)*(keys+len(w.plan.Schema)) > maxChunks {
		if err := w.flush(indexFull); err != nil {
			return err
		}
	}
	for _, k := range g.Keys {
		w.keys[k] = true
	}
	w.traces.add(g.Traces)
	w.groups, w.size = append(w.groups, g), w.size+int(g.Stored())+len(g.Framed)
	return nil
}

// Close writes the last segment.
func (w *Writer) Close() error { return w.flush(true) }

func (w *Writer) flush(withIndex bool) error {
	if len(w.groups) == 0 {
		return nil
	}
	inputs := strings.Join(w.plan.Inputs, "\n")
	s := &Segment{Schema: w.plan.Schema, index: indexPlace{
		id:    int64(xxh3.HashStringSeed(inputs, uint64(w.plan.Run)<<32|uint64(w.indexes)) >> 16),
		first: int64(w.traces.groups - len(w.groups)),
	}}
	data, end, err := w.appendGroups(append(make([]byte, 0, w.size+w.size/16+4*len(w.traces.entries)), magic...), s)
	if err != nil {
		return err
	}
	for i, g := range w.groups {
		s.Groups[i].Sieve, data = Extent{int64(len(data)), int64(len(g.Framed))}, append(data, g.Framed...)
	}
	if withIndex {
		data = w.traces.append(data, &s.index)
		w.traces, w.indexes = traceIndex{entries: w.traces.entries[:0]}, w.indexes+1
	}
	s.inputs.Offset = int64(len(data))
	data = inputsFormat().Append(data, []byte(inputs))
	s.inputs.Length = int64(len(data)) - s.inputs.Offset
	start := len(data)
	data = directoryFormat().Append(data, s.appendDirectory(nil))
	t := trailer{uint32(len(data) - start), checksum(data), checksum(end)}
	data = append(trailerFormat().Append(data, t.encode()), end...)
	w.groups, w.keys, w.size = nil, map[table.Key]bool{}, 0
	return w.emit(data, s.entry(len(data), start, int(t.directory)))
}

// appendGroups appends the chunks, with one of nulls wherever a group lacks a
// column. It notes their places in s, and also returns the Parquet footer.
func (w *Writer) appendGroups(data []byte, s *Segment) (_, end []byte, err error) {
	var (
		columns []column
		file    []Group
		chunks  chunkWriter
	)
	keys := slices.SortedFunc(maps.Keys(w.keys), func(a, b table.Key) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	for _, f := range s.Schema {
		columns = append(columns, fieldColumn(f))
	}
	for _, k := range keys {
		columns = append(columns, keyColumn(k))
	}
	for _, g := range w.groups {
		own, padded := g.Group, Group{Rows: g.Rows}
		own.Chunks = nil
		var (
			nulls     Chunk
			nullsData []byte
		)
		for _, c := range columns {
			next := len(own.Chunks)
			chunk, stored := nulls, nullsData
			if next < len(g.Chunks) && columnOf(s.Schema, &g.Group, next) == c {
				chunk, stored = g.Chunks[next], g.Data[next]
				chunk.Offset = int64(len(data))
				own.Chunks = append(own.Chunks, chunk)
			} else if nullsData == nil { // A page of nulls is the same for every type.
				if nulls, nullsData, err = chunks.write(c, plain, &cells{present: make([]uint32, g.Rows)}); err != nil {
					return nil, nil, err
				}
				chunk, stored = nulls, nullsData
			}
			chunk.Offset = int64(len(data))
			padded.Chunks, data = append(padded.Chunks, chunk), append(data, stored...)
		}
		s.Groups, file = append(s.Groups, own), append(file, padded)
	}
	end, err = footer(columns, file)
	return data, end, err
}

// entry returns what the catalog is told of a segment whose directory is at start.
func (s *Segment) entry(size, start, length int) catalog.Segment {
	entry := catalog.Segment{
		Size: int64(size), Format: Version, Footer: int64(size - start), Events: layout.Never(),
		Detail: detail{int64(length), s.index}.String(),
	}
	for i := range s.Groups {
		entry.Events, entry.Rows = entry.Events.Union(s.Groups[i].Events()), entry.Rows+int64(s.Groups[i].Rows)
	}
	return entry
}

// trailer stands between the directory and the Parquet footer. With it, an object
// can be read and checked without the catalog.
type trailer struct {
	// directory is a length. before and after are the checksums of the rest.
	directory, before, after uint32
}

func (t trailer) encode() (data []byte) {
	for _, n := range []uint32{t.directory, t.before, t.after} {
		data = binary.LittleEndian.AppendUint32(data, n)
	}
	return data
}
