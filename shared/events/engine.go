// Package events is the storage engine for rows: logs and spans. It folds batches
// into Parquet segments, merges segments, and scans both.
//
// Equal rows are all kept, so it is the protocol alone that stores each row once.
package events

import (
	"context"
	"iter"
	"path"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	// maxSegment is the size at which a job starts another segment. A segment is
	// built in memory and stored with one PUT.
	maxSegment = 48 << 20
	// maxTraces bounds a trace index, at about 16 MB.
	maxTraces = 4 << 20
	// foldBytes bounds a fold. More would fill row groups no better.
	foldBytes = 64 << 20
	// foldDays is the most days that get segments of their own in one fold.
	foldDays = 8
)

// Engine does the part of maintenance that knows what a row is, for one signal.
type Engine struct {
	// source has no cache: a merge reads each chunk once.
	source segment.Source
	memory int
}

// NewEngine returns an engine whose jobs each take about memory bytes.
func NewEngine(schema table.Schema, store objstore.Store, h host.Host, memory int64) *Engine {
	return &Engine{segment.Source{Schema: schema, Store: store, Host: h}, int(memory)}
}

func (e *Engine) newWriter(run int, inputs []string, sink catalog.Sink) *segment.Writer {
	return segment.NewWriter(segment.Plan{
		Schema: e.source.Schema, Inputs: inputs, Run: run,
		MaxSize: min(maxSegment, e.memory/8), MaxTraces: min(maxTraces, e.memory/128),
	}, func(data []byte, entry catalog.Segment) error { return sink(run, data, entry) })
}

// Fold turns batches into segments. It stops taking batches when its memory is
// full, after at least one. It sets Err on a batch that it cannot decode.
func (e *Engine) Fold(ctx context.Context, batches iter.Seq[*inbox.Batch], sink catalog.Sink) error {
	var inputs []string
	p, held := e.newPacker(), 0
	for b := range batches {
		decoded, err := batch.Decode(e.source.Schema, b.Key, b.Parts)
		if b.Err = err; err != nil {
			continue
		}
		for i := range decoded.Parts {
			p.add(&decoded.Parts[i], layout.Always())
		}
		inputs, held = append(inputs, path.Base(b.Key)), held+decoded.Size()
		if max(held, p.bytes) >= min(foldBytes, e.memory/2) {
			break
		}
	}
	for run, rows := range p.takeDays(foldDays) {
		w := e.newWriter(run, inputs, sink)
		if err := p.pack(ctx, rows, w); err != nil {
			return err
		}
		if err := w.Close(); err != nil {
			return err
		}
	}
	return nil
}

// Check verifies and decodes a whole segment. It returns its entry, as the engine
// gave it to the sink, and the names of the batches or segments that it is from.
func (e *Engine) Check(key string, data []byte) (entry catalog.Segment, inputs []string, err error) {
	return segment.Check(e.source.Schema, key, data)
}

// CheckBatch decodes a batch.
func (e *Engine) CheckBatch(key string, parts [][]byte) error {
	_, err := batch.Decode(e.source.Schema, key, parts)
	return err
}
