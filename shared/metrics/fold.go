package metrics

import (
	"cmp"
	"context"
	"iter"
	"path"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// foldDays is the most days that get segments of their own in one fold.
const foldDays = 8

// Fold turns batches into segments. It stops taking batches when its memory is
// full, after at least one. It sets Err on a batch that it cannot decode.
func (e *Engine) Fold(ctx context.Context, batches iter.Seq[*inbox.Batch], sink catalog.Sink) error {
	var (
		parts  []*batch.Part
		inputs []string
	)
	table, metadata := memtable{spare: &e.slabs}, sample.MetadataSet{}
	defer table.release()
	for b := range batches {
		// Decode all before taking any, so that a batch is folded whole or not at all.
		described := sample.MetadataSet{}
		for i := 0; i < len(b.Parts) && b.Err == nil; i++ {
			if i == len(parts) {
				parts = append(parts, new(batch.Part))
			}
			b.Err = readPart(parts[i], b.Key, b.Parts[i], described)
		}
		if b.Err != nil {
			continue
		}
		for _, p := range parts[:len(b.Parts)] {
			table.add(p)
		}
		for m, seen := range described {
			if _, known := metadata[m]; !known {
				table.size += 2 * m.Size()
			}
			metadata.Add(m, seen)
		}
		if inputs = append(inputs, path.Base(b.Key)); table.size >= e.memory/2 {
			break
		}
	}
	for _, seen := range metadata {
		table.census.count(seen)
	}
	out := e.newPeriods(table.census.plans(foldDays, int64(len(table.series))), inputs, sink)
	var samples sample.Samples
	for _, s := range table.sorted() {
		table.read(s, &samples)
		e.conflicts.Add(float64(samples.Normalize()))
		if err := cmp.Or(out.add(s.labels, samples, sample.NormalizeExemplars(s.exemplars())), ctx.Err()); err != nil {
			return err
		}
	}
	for _, m := range metadata.Sorted() {
		if err := out.describe(sample.Sighting{Metadata: m, Seen: metadata[m]}); err != nil {
			return err
		}
	}
	return out.close()
}
