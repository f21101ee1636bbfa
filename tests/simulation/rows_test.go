package simulation

import (
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"maps"
	"path"
	"slices"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// The engine stops early and cuts its output, as a real one does when its memory is full.
const (
	foldRows    = 100
	foldDays    = 3
	segmentRows = 150
)

type row struct{ id, time int64 }

// rows is a decoded batch.
type rows []row

func (r rows) Size() int { return 16 * len(r) }

func (r rows) span() layout.Span {
	span := layout.Never()
	for _, x := range r {
		span = span.With(x.time)
	}
	return span
}

func (r rows) encode() (data []byte) {
	for _, x := range r {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(x.id)), uint64(x.time))
	}
	return data
}

func decodeRows(_ string, parts [][]byte) (r rows, err error) {
	for _, part := range parts {
		c := frame.NewCursor(part)
		for len(c.Rest()) > 0 {
			r = append(r, row{int64(c.Uvarint()), int64(c.Uvarint())})
		}
		err = cmp.Or(err, c.Err())
	}
	return r, err
}

// engine stores rows and never merges equal ones, so a row that the protocol doubles
// stays doubled.
type engine struct{ store objstore.Store }

func segmentFormat() frame.Format { return frame.Format{Kind: [2]byte{'X', 'S'}, Version: 1} }

func (engine) Version() int { return 1 }

func (engine) Fold(_ context.Context, batches iter.Seq[*inbox.Batch], sink catalog.Sink) error {
	var (
		all    rows
		inputs []string
	)
	for b := range batches {
		var r rows
		if r, b.Err = decodeRows(b.Key, b.Parts); b.Err != nil {
			continue
		}
		if all, inputs = append(all, r...), append(inputs, path.Base(b.Key)); len(all) >= foldRows {
			break
		}
	}
	return write(all, inputs, foldDays, sink)
}

func (e engine) Merge(ctx context.Context, unit layout.Unit, runs [][]catalog.Segment, sink catalog.Sink) error {
	var (
		all    rows
		inputs []string
	)
	for _, s := range slices.Concat(runs...) {
		r, err := e.read(ctx, unit, s)
		if err != nil {
			return err
		}
		all, inputs = append(all, r...), append(inputs, s.Name)
	}
	return write(all, inputs, 1000, sink)
}

// write makes a run of each day. The oldest days share one if there are more than most.
func write(all rows, inputs []string, most int, sink catalog.Sink) error {
	byDay := map[int64]rows{}
	for _, r := range all {
		byDay[r.time/layout.Day] = append(byDay[r.time/layout.Day], r)
	}
	days := slices.Sorted(maps.Keys(byDay))
	for ; len(days) > most; days = days[1:] {
		byDay[days[1]] = append(byDay[days[1]], byDay[days[0]]...)
	}
	for run, day := range days {
		slices.SortStableFunc(byDay[day], func(a, b row) int { return cmp.Compare(a.time, b.time) })
		for part := range slices.Chunk(byDay[day], segmentRows) {
			payload := frame.AppendBytes(nil, part.encode())
			for _, input := range inputs {
				payload = frame.AppendBytes(payload, []byte(input))
			}
			data := segmentFormat().Append(nil, payload)
			if err := sink(run, data, entryOf(part, data)); err != nil {
				return err
			}
		}
	}
	return nil
}

// padding makes entries so large that a few dozen overflow into pages.
var padding = string(slices.Repeat([]byte{'.'}, 300))

func entryOf(r rows, data []byte) catalog.Segment {
	return catalog.Segment{Size: int64(len(data)), Format: 1, Events: r.span(), Rows: int64(len(r)), Detail: padding}
}

func decodeSegment(key string, data []byte) (r rows, rest []byte, err error) {
	payload, err := segmentFormat().Open(key, data)
	if err != nil {
		return nil, nil, err
	}
	c := frame.NewCursor(payload)
	r, err = decodeRows(key, [][]byte{c.Bytes()})
	return r, c.Rest(), err
}

func (e engine) read(ctx context.Context, unit layout.Unit, s catalog.Segment) (rows, error) {
	o, err := e.store.Get(ctx, unit.Data(s.Name))
	if err != nil {
		return nil, err
	}
	r, _, err := decodeSegment(unit.Data(s.Name), o.Data)
	return r, err
}

func (engine) Check(key string, data []byte) (entry catalog.Segment, inputs []string, err error) {
	r, rest, err := decodeSegment(key, data)
	for c := frame.NewCursor(rest); len(c.Rest()) > 0; {
		inputs = append(inputs, string(c.Bytes()))
	}
	return entryOf(r, data), inputs, err
}

func (engine) CheckBatch(key string, parts [][]byte) error {
	_, err := decodeRows(key, parts)
	return err
}
