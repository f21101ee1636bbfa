package batch

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/metrics/sample"
)

// Two deltas at one series and millisecond are two amounts, and the rule that the
// greater wins would lose one. Within a request they are added up, which gives the
// same total each time that the request is sent.

// deltaBytes is the memory spent on remembering a delta.
const deltaBytes = 96

type deltaKey struct {
	seriesAndTime xxh3.Uint128
	// origin is 0 in the key of a series and time's first delta.
	origin uint64
}

type deltaRecord struct {
	origin uint64
	// end is where the record, whose last field is its value, ends.
	end int
}

// Collides reports whether the current series has a delta at t from another origin.
// An origin tells a point apart from all but its own repeats.
func (b *Builder) Collides(t int64, origin uint64) bool {
	_, _, collides := b.firstDelta(t, origin)
	return collides
}

// firstDelta returns the first delta of the current series at t, after making this
// one the first if there is none.
func (b *Builder) firstDelta(t int64, origin uint64) (key deltaKey, first deltaRecord, collides bool) {
	b.out = binary.AppendVarint(b.out[:0], t)
	for _, ref := range b.refs {
		b.out = binary.LittleEndian.AppendUint32(b.out, uint32(ref))
	}
	key.seriesAndTime = xxh3.Hash128(b.out)
	first, ok := b.deltas[key]
	if !ok {
		first.origin = origin
		b.remember(key, first)
	}
	return key, first, first.origin != origin
}

func (b *Builder) remember(key deltaKey, r deltaRecord) {
	if b.deltas == nil {
		b.deltas = map[deltaKey]deltaRecord{}
	}
	b.deltas[key] = r
}

// Delta is Float for a sample that counts only what happened since its start.
func (b *Builder) Delta(t int64, start sample.Start, v float64, origin uint64) {
	key, first, collides := b.firstDelta(t, origin)
	if first.end == 0 {
		before := b.Floats
		if b.Float(t, start, v); b.Floats > before {
			b.remember(key, deltaRecord{origin, len(b.records)})
		}
		return
	}
	b.Floats++
	key.origin = origin | 1
	if _, repeat := b.deltas[key]; collides && !repeat {
		b.remember(key, deltaRecord{})
		total := b.records[first.end-8:]
		binary.LittleEndian.PutUint64(total, math.Float64bits(math.Float64frombits(binary.LittleEndian.Uint64(total))+v))
	}
}
