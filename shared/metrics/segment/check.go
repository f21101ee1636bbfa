package segment

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// checkAhead is how much Check decodes at a time.
const checkAhead = 1 << 20

var errGap = errors.New("its frames do not fill it")

// Check decodes a whole object, and returns the entry that its Writer gave and the
// names of its inputs. It makes no request.
func (src Source) Check(key string, data []byte) (catalog.Segment, []string, error) {
	ctx := context.Background()
	src.Cache = nil
	s, err := newSegment(key, catalog.Segment{Format: Version, Size: int64(len(data)), Footer: footerOf(data)}, data)
	if err != nil {
		return catalog.Segment{}, nil, err
	}
	if !s.filled() {
		return catalog.Segment{}, nil, frame.Damaged(key, errGap)
	}
	entry, err := src.describe(ctx, s)
	if err != nil {
		return catalog.Segment{}, nil, err
	}
	names, err := format(inputsKind).Open(key, data[s.inputs.offset:s.inputs.end()])
	if err != nil {
		return catalog.Segment{}, nil, err
	}
	return entry, strings.Fields(string(names)), nil
}

// frames returns where all the frames but the directory are, in order.
func (s *Segment) frames() []extent {
	frames := append([]extent{s.inputs}, s.metadata...)
	add := func(pages []pageEntry) {
		for _, p := range pages {
			frames = append(frames, p.extent)
		}
	}
	for _, pages := range s.shared {
		add(pages)
	}
	for _, b := range s.blocks {
		frames = append(frames, b.index)
		for _, stripe := range b.stripes {
			frames = append(frames, stripe.exemplars)
			add(stripe.pages)
		}
	}
	frames = slices.DeleteFunc(frames, func(e extent) bool { return e.length == 0 })
	slices.SortFunc(frames, func(a, b extent) int { return cmp.Compare(a.offset, b.offset) })
	return frames
}

// filled reports whether each byte of the object is in exactly one frame.
func (s *Segment) filled() bool {
	var end int64
	for _, e := range s.frames() {
		if e.offset != end {
			return false
		}
		end = e.end()
	}
	return end == s.entry.Size-s.entry.Footer
}

// describe works a segment's entry out from its contents.
func (src Source) describe(ctx context.Context, s *Segment) (catalog.Segment, error) {
	entry := s.entry
	entry.Events = layout.Never()
	if n := len(s.blocks); n > 0 {
		entry.FirstKey, entry.LastKey = s.blocks[0].firstKey, s.blocks[n-1].lastKey
	}
	var (
		decoder Decoder
		samples sample.Samples
		last    index.ID
	)
	sc := src.Scan(layout.Unit{}, nil, checkAhead)
	for sc.enter(s); ; {
		if more, err := sc.Next(ctx); err != nil {
			return entry, err
		} else if !more {
			break
		}
		samples.Reset()
		if err := sc.Append(&decoder, &samples); err != nil {
			return entry, err
		}
		if sc.ID() != last {
			entry.Streams, last = entry.Streams+1, sc.ID()
		}
		entry.Rows += int64(len(samples.T))
		for _, t := range samples.T {
			entry.Events = entry.Events.With(t)
		}
		for _, e := range sc.Exemplars() {
			entry.Events = entry.Events.With(e.T)
		}
	}
	for {
		next, more, err := sc.NextMetadata(ctx)
		if !more {
			return entry, err
		}
		entry.Events = entry.Events.With(next.Seen)
	}
}
