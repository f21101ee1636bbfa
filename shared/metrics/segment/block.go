package segment

import (
	"context"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/index"
)

// block is a decoded index frame.
type block struct {
	index index.Index
	// ranges bounds each series' samples, to the minute.
	ranges []layout.Span
}

// Size implements cache.Value.
func (b *block) Size() int { return b.index.Size() + 16*len(b.ranges) }

func readBlock(origin int64, entry *blockEntry, payload []byte) (*block, error) {
	b, c := new(block), frame.NewCursor(payload)
	b.index.Read(&c)
	series := 0
	for _, s := range entry.stripes {
		series += s.series
	}
	if c.Err() != nil || series != b.index.Len() {
		return nil, frame.ErrMalformed
	}
	b.index.Keep()
	b.index.KeepLabels()
	b.ranges = make([]layout.Span, series)
	for i := range b.ranges {
		first := origin + int64(c.Uvarint())*minute
		b.ranges[i] = layout.Span{Min: first, Max: first + int64(c.Uvarint())*minute - 1}
	}
	return b, c.Err()
}

// Hit is the series of one block that matched.
type Hit struct {
	Index *index.Index
	// Series is in ascending order. Each piece of a large series has its own number.
	Series []uint32

	segment *Segment
	entry   *blockEntry
	block   *block
}

// Keys is the metric names that a selector can match. Nil is all.
type Keys []string

// KeysOf returns the names that the matchers allow.
func KeysOf(matchers []*labels.Matcher) Keys {
	for _, m := range matchers {
		switch {
		case m.Name != model.MetricNameLabel:
		case m.Type == labels.MatchEqual:
			return Keys{m.Value}
		case m.Type == labels.MatchRegexp && len(m.SetMatches()) > 0:
			return m.SetMatches()
		}
	}
	return nil
}

// Within reports whether a name may lie between two keys.
func (k Keys) Within(first, last string) bool {
	return k == nil || slices.ContainsFunc(k, func(name string) bool {
		key := keyOf(name)
		return first <= key && key <= last
	})
}

// Match returns the series that satisfy the matchers, in the segments' order.
func (src Source) Match(ctx context.Context, segments []*Segment, matchers []*labels.Matcher) ([]Hit, error) {
	keys := KeysOf(matchers)
	var hits []Hit
	for _, s := range segments {
		hits = s.hits(hits, keys)
	}
	if err := src.match(ctx, hits, matchers); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(hits, func(h Hit) bool { return len(h.Series) == 0 }), nil
}

// hits appends the blocks that may hold the keys.
func (s *Segment) hits(dst []Hit, keys Keys) []Hit {
	for i := range s.blocks {
		if b := &s.blocks[i]; keys.Within(b.firstKey, b.lastKey) {
			dst = append(dst, Hit{segment: s, entry: b})
		}
	}
	return dst
}

// match fills in hits that have a segment and an entry.
func (src Source) match(ctx context.Context, hits []Hit, matchers []*labels.Matcher) error {
	parts := make([]part, len(hits))
	for i, h := range hits {
		parts[i] = part{h.segment, h.entry.index}
	}
	blocks, err := load(ctx, src, indexKind, parts, func(i int, payload []byte) (*block, error) {
		return readBlock(hits[i].segment.origin, hits[i].entry, payload)
	})
	if err != nil {
		return err
	}
	for i, b := range blocks {
		hits[i].block, hits[i].Index, hits[i].Series = b, &b.index, b.index.Match(nil, matchers)
	}
	return ctx.Err()
}

// Narrow drops the series that have no sample within span. It judges by their
// first and last, to the minute.
func (h *Hit) Narrow(span layout.Span) {
	h.Series = slices.DeleteFunc(h.Series, func(i uint32) bool { return !span.Overlaps(h.block.ranges[i]) })
}
