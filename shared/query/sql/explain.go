package sql

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/siltdb/silt/shared/query/duck"
)

// explainPlan adds, to DuckDB's rows, one for each table that says what is read of it.
func (r *run) explainPlan(ctx context.Context) error {
	sink := &schemaKeeper{Sink: r.sink}
	if err := r.execute(ctx, sink); err != nil || len(r.sources) == 0 {
		return err
	}
	rows := array.NewRecordBuilder(memory.DefaultAllocator, sink.schema)
	defer rows.Release()
	for _, s := range r.sources {
		rows.Field(0).(*array.StringBuilder).Append("scan of " + s.Name)
		rows.Field(1).(*array.StringBuilder).Append(r.describe(s))
	}
	record := rows.NewRecord()
	defer record.Release()
	return r.sink.Write(record)
}

func (r *run) describe(s *source) string {
	filter := s.filter()
	lines := []string{"filter: " + s.Describe(&filter)}
	if s.events != nil {
		lines = append(lines, fmt.Sprintf("in range: about %d rows", s.events.Rows()))
	}
	if stats, ran := r.stats[s.Name]; ran && s.events != nil {
		lines = append(lines, fmt.Sprintf("read: %d of %d segments, %d of their %d row groups, and %d unfolded batches",
			stats.SegmentsRead, stats.Segments, stats.GroupsRead, stats.Groups, stats.Batches))
	}
	return strings.Join(lines, "\n")
}

type schemaKeeper struct {
	duck.Sink
	schema *arrow.Schema
}

func (k *schemaKeeper) Start(columns []duck.Column, schema *arrow.Schema) error {
	k.schema = schema
	return k.Sink.Start(columns, schema)
}
