package segment

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// exemplarPage is a stripe's exemplars, by slot.
type exemplarPage struct {
	slots map[uint32][]sample.Exemplar
	size  int
}

// Size implements cache.Value.
func (p *exemplarPage) Size() int { return p.size }

func readExemplars(origin int64, payload []byte) (*exemplarPage, error) {
	p, c := &exemplarPage{slots: map[uint32][]sample.Exemplar{}}, frame.NewCursor(payload)
	var scratch labels.ScratchBuilder
	for len(c.Rest()) > 0 {
		slot, previous := uint32(c.Below(stripeSeries)), origin
		for range c.Count() {
			e := sample.ReadExemplar(&c, previous, &scratch)
			p.slots[slot], previous = append(p.slots[slot], e), e.T
			p.size += e.Size()
		}
	}
	return p, c.Err()
}

// Exemplars calls visit for each series of the hits that may have exemplars within
// span. They are shared, and must not be changed.
func (src Source) Exemplars(ctx context.Context, hits []Hit, span layout.Span, visit func(hit int, series uint32, list []sample.Exemplar)) error {
	return src.exemplars(ctx, stripes(hits), span, visit)
}

func (src Source) exemplars(ctx context.Context, all []Stripe, span layout.Span, visit func(hit int, series uint32, list []sample.Exemplar)) error {
	var (
		having []Stripe
		parts  []part
	)
	for _, s := range all {
		if s.entry.exemplars.length > 0 && s.entry.exemplarTimes.Overlaps(span) {
			having, parts = append(having, s), append(parts, part{s.segment, s.entry.exemplars})
		}
	}
	pages, err := load(ctx, src, exemplarKind, parts, func(i int, payload []byte) (*exemplarPage, error) {
		return readExemplars(parts[i].segment.origin, payload)
	})
	if err != nil {
		return err
	}
	for i, s := range having {
		for _, series := range s.Series {
			if list := pages[i].slots[series-s.first]; len(list) > 0 {
				visit(s.Hit, series, list)
			}
		}
	}
	return nil
}

type rawPayload []byte

// Size implements cache.Value.
func (p rawPayload) Size() int { return len(p) }

func (s *Segment) metadataParts(dst []part) []part {
	for _, e := range s.metadata {
		dst = append(dst, part{s, e})
	}
	return dst
}

func (src Source) loadMetadata(ctx context.Context, parts []part) ([]rawPayload, error) {
	return load(ctx, src, metadataKind, parts, func(_ int, payload []byte) (rawPayload, error) { return payload, nil })
}

// Metadata adds the segments' metadata to a set.
func (src Source) Metadata(ctx context.Context, segments []*Segment, into sample.MetadataSet) error {
	var parts []part
	for _, s := range segments {
		parts = s.metadataParts(parts)
	}
	payloads, err := src.loadMetadata(ctx, parts)
	if err != nil {
		return err
	}
	for i, payload := range payloads {
		if err := into.Read(payload); err != nil {
			return frame.Damaged(parts[i].segment.key, err)
		}
	}
	return nil
}
