package segment_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

var (
	unit   = layout.Unit{Tenant: "t", Signal: layout.Logs}
	schema = table.Of(layout.Logs)
)

// row has a log's fields that are not 0 or absent: an int64 or a string each.
type row map[int]any

func columnsOf(rows []row) *table.Rows {
	out := &table.Rows{Len: len(rows)}
	for i, field := range schema {
		c := &table.Column{}
		for _, r := range rows {
			if n, _ := r[i].(int64); field.Type.IsNumber() {
				c.Ints = append(c.Ints, n)
			} else if text, ok := r[i].(string); ok {
				c.Add([]byte(text))
			} else if field.Type == table.Object {
				c.Add([]byte("{}"))
			} else {
				c.Add(nil)
			}
		}
		out.Columns = append(out.Columns, c)
	}
	return out
}

// shelf is a run of segments in a store.
type shelf struct {
	segment.Source
	entries []catalog.Segment
	objects [][]byte
}

// write stores each list of rows as a group.
func write(t testing.TB, plan segment.Plan, groups ...[]row) *shelf {
	s := &shelf{Source: segment.Source{Schema: schema, Store: memstore.New(host.Real{}), Host: host.Real{}}}
	plan.Schema, plan.Inputs = schema, []string{"a", "b"}
	w := segment.NewWriter(plan, func(data []byte, entry catalog.Segment) error {
		entry.Name = fmt.Sprint(len(s.entries))
		s.entries, s.objects = append(s.entries, entry), append(s.objects, data)
		return s.Store.Create(t.Context(), unit.Data(entry.Name), data)
	})
	encoder := segment.Encoder{Schema: schema}
	for _, rows := range groups {
		columns, picks := columnsOf(rows), make([]segment.Pick, len(rows))
		for i := range picks {
			picks[i] = segment.Pick{Rows: columns, Row: uint32(i)}
		}
		g, err := encoder.Encode(picks)
		require.NoError(t, err)
		require.NoError(t, w.Add(g))
	}
	require.NoError(t, w.Close())
	return s
}

var oneSegment = segment.Plan{MaxSize: 1 << 30, MaxTraces: 1 << 30}

// read returns every group.
func (s *shelf) read(t testing.TB) (groups []*table.Rows, err error) {
	segments, err := s.Open(t.Context(), unit, s.entries)
	if err != nil {
		return nil, err
	}
	for _, seg := range segments {
		for i := range seg.Groups {
			taken, err := s.Take(t.Context(), []segment.Place{{Segment: seg, Group: &seg.Groups[i]}})
			if err != nil {
				return nil, err
			}
			rows, err := seg.Unpack(taken[0])
			if err != nil {
				return nil, err
			}
			groups = append(groups, rows)
		}
	}
	return groups, nil
}

func requireRows(t testing.TB, want [][]row, got []*table.Rows) {
	require.Len(t, got, len(want))
	for g, rows := range want {
		require.Equal(t, len(rows), got[g].Len)
		for i, c := range columnsOf(rows).Columns {
			other := got[g].Columns[i]
			for r := range uint32(len(rows)) {
				if schema[i].Type.IsNumber() {
					if c.Int(r) != other.Int(r) {
						t.Fatalf("%s in row %d of %d is %d, not %d", schema[i].Name, r, len(rows), other.Int(r), c.Int(r))
					}
				} else if a, b := c.Text(r), other.Text(r); string(a) != string(b) || (a == nil) != (b == nil) {
					t.Fatalf("%s in row %d of %d is %#v, not %#v", schema[i].Name, r, len(rows), b, a)
				}
			}
		}
	}
}
