package events

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/table"
)

const (
	// A scan works in waves of at most this many bytes, row groups and directories,
	// so its memory does not grow with the data.
	waveBytes    = 64 << 20
	waveGroups   = 512
	waveSegments = 32
	// maxTraceLookups is the most trace IDs for which the indexes beat the sieves.
	maxTraceLookups = 64
)

// Query says what a scan is for.
type Query struct {
	Filter Filter
	// Refs is what will be read of the rows that pass.
	Refs []Ref
	// Workers is how many blocks are in use at once.
	Workers int
	// Hesitant starts with small waves, for a reader that may soon have enough.
	Hesitant bool
	// Oldest reverses the order.
	Oldest bool
	// Skip holds the IDs of blocks that are known to have no such rows.
	Skip map[any]bool
}

// Stats counts what a scan has read, and what there was.
type Stats struct {
	Segments     int `json:"segments"`
	SegmentsRead int `json:"segmentsRead"`
	// Groups counts the row groups of the segments that were read.
	Groups     int `json:"rowGroups"`
	GroupsRead int `json:"rowGroupsRead"`
	Batches    int `json:"unfoldedBatches"`
}

// Add returns the counts of two scans together.
func (s Stats) Add(o Stats) Stats {
	return Stats{s.Segments + o.Segments, s.SegmentsRead + o.SegmentsRead, s.Groups + o.Groups, s.GroupsRead + o.GroupsRead, s.Batches + o.Batches}
}

// Scan yields the blocks that may have rows that pass a filter, roughly newest
// first. It is safe for concurrent use.
type Scan struct {
	Query
	*View
	pruner pruner
	refs   []Ref
	bytes  int64

	mu sync.Mutex
	// A row group goes through these queues in turn, unless it is passed over.
	segments       []segment.Found
	opened, sifted []segment.Place
	ready          []*Block
	// pace is how many groups the next wave may take, and held the memory charged.
	pace, held int
	unsealed   int
	stats      Stats
	err        error
}

// Scan starts a scan, which must be closed. It is the scan's own Filter that picks
// among the blocks' rows.
func (v *View) Scan(ctx context.Context, q Query) (*Scan, error) {
	q.Filter = And(v.unexpired(), q.Filter)
	s := &Scan{Query: q, View: v, refs: q.Filter.appendRefs(slices.Clone(q.Refs)), bytes: waveBytes, pace: waveGroups}
	s.pruner = newPruner(&s.Filter, v.source.Schema)
	if limit := budget.From(ctx).Limits().Memory; limit > 0 {
		s.bytes = min(waveBytes, limit/32)
	}
	if q.Hesitant {
		s.pace = 1
	}
	s.stats.Segments, s.stats.Batches = len(v.snap.Segments), len(v.snap.Batches)+v.snap.Sealed()
	for _, b := range v.snap.Batches {
		s.take(b)
	}
	if !q.Oldest {
		slices.Reverse(s.ready)
	}
	s.ready = slices.DeleteFunc(s.ready, func(b *Block) bool { return q.Skip[b.ID()] })
	return s, s.plan(ctx)
}

func (s *Scan) take(b *batch.Batch) {
	for _, part := range b.Parts {
		s.ready = append(s.ready, NewBlock(part))
	}
}

// unseal decodes the next of the batches for which the snapshot had no room.
func (s *Scan) unseal(ctx context.Context) error {
	size := 0
	s.unsealed++
	err := s.snap.VisitSealed(ctx, s.unsealed-1, func(b *batch.Batch) error {
		size = b.Size()
		s.take(b)
		return nil
	})
	return cmp.Or(err, s.reserve(ctx, size*s.Workers))
}

// plan queues the segments that neither their times nor a trace index rule out.
func (s *Scan) plan(ctx context.Context) (err error) {
	if ids, ok := s.Filter.traces(); ok && len(ids) <= maxTraceLookups {
		var hashes []uint64
		for _, id := range ids {
			hashes = append(hashes, segment.TraceHash(s.source.Schema, id))
		}
		s.segments, err = s.source.FindTraces(ctx, s.snap.Unit, s.snap.Segments, hashes)
	} else {
		for _, entry := range s.snap.Segments {
			s.segments = append(s.segments, segment.Found{Segment: entry})
		}
	}
	least, most := s.Filter.Times()
	s.segments = slices.DeleteFunc(s.segments, func(f segment.Found) bool {
		return f.Events.Max < table.Millis(least) || f.Events.Min > table.Millis(most)
	})
	slices.SortFunc(s.segments, func(a, b segment.Found) int {
		if s.Oldest {
			return cmp.Compare(a.Events.Min, b.Events.Min)
		}
		return cmp.Compare(b.Events.Max, a.Events.Max)
	})
	return err
}

// Next returns the next block, or nil at the end.
func (s *Scan) Next(ctx context.Context) (*Block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err = cmp.Or(s.err, ctx.Err()); len(s.ready) == 0 && s.err == nil; {
		switch {
		case s.unsealed < s.snap.Sealed():
			s.err = s.unseal(ctx)
		case len(s.sifted) > 0:
			s.err = s.fetch(ctx)
		case len(s.opened) > 0:
			s.err = s.sift(ctx)
		case len(s.segments) > 0:
			s.err = s.open(ctx)
		default:
			return nil, nil
		}
	}
	if s.err != nil {
		return nil, s.err
	}
	b := s.ready[0]
	s.ready[0], s.ready = nil, s.ready[1:]
	return b, nil
}

// Few reports whether the scan is too short to be worth sharing out.
func (s *Scan) Few() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var rows int64
	for _, f := range s.segments {
		if f.Groups == nil {
			rows += f.Rows
		}
	}
	for _, b := range s.ready {
		rows += int64(b.Len())
	}
	return rows < segment.GroupRows
}

// Close returns the scan's memory, and says what it read.
func (s *Scan) Close(ctx context.Context) Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	budget.From(ctx).Release(s.held)
	s.held, s.segments, s.opened, s.sifted, s.ready, s.unsealed = 0, nil, nil, nil, nil, s.snap.Sealed()
	return s.stats
}

// reserve charges for the most that the scan has needed at once.
func (s *Scan) reserve(ctx context.Context, bytes int) error {
	if bytes <= s.held {
		return nil
	}
	err := budget.From(ctx).Hold(bytes - s.held)
	if err == nil {
		s.held = bytes
	}
	return err
}

// quicken returns how many items the next wave may take, of n.
func (s *Scan) quicken(n int) int {
	n, s.pace = min(n, s.pace), min(2*s.pace, waveGroups)
	return n
}

func (s *Scan) open(ctx context.Context) error {
	wave := s.segments[:min(s.quicken(len(s.segments)), waveSegments)]
	wave = wave[:prefix(wave, s.bytes, func(f segment.Found) int64 { return 4 * f.Footer })]
	entries := make([]catalog.Segment, len(wave))
	for i := range wave {
		entries[i] = wave[i].Segment
	}
	segments, err := s.source.Open(ctx, s.snap.Unit, entries)
	if err != nil {
		return err
	}
	for i, seg := range segments {
		s.stats.SegmentsRead, s.stats.Groups = s.stats.SegmentsRead+1, s.stats.Groups+len(seg.Groups)
		for number := range seg.Groups {
			place := segment.Place{Segment: seg, Group: &seg.Groups[number]}
			switch indexed := wave[i].Groups != nil; {
			case indexed && !slices.Contains(wave[i].Groups, number), !s.pruner.passes(place.Group, nil):
			case len(s.Skip) > 0 && s.Skip[(&Block{place: place}).ID()]:
			case indexed || !s.pruner.sieved:
				s.sifted = append(s.sifted, place)
			default:
				s.opened = append(s.opened, place)
			}
		}
	}
	s.segments = s.segments[len(wave):]
	for _, queue := range [][]segment.Place{s.opened, s.sifted} {
		slices.SortFunc(queue, func(a, b segment.Place) int {
			if s.Oldest {
				return cmp.Compare(a.Chunks[table.EventTime].Min, b.Chunks[table.EventTime].Min)
			}
			return cmp.Compare(b.Chunks[table.EventTime].Max, a.Chunks[table.EventTime].Max)
		})
	}
	return nil
}

func (s *Scan) sift(ctx context.Context) error {
	wave := s.opened[:s.quicken(len(s.opened))]
	wave = wave[:prefix(wave, s.bytes/2, func(g segment.Place) int64 { return g.Sieve.Length })]
	sieves, err := s.source.Sieves(ctx, wave)
	if err != nil {
		return err
	}
	for i, g := range wave {
		if s.pruner.passes(g.Group, &sieves[i]) {
			s.sifted = append(s.sifted, g)
		}
	}
	s.opened = s.opened[len(wave):]
	return nil
}

func (s *Scan) fetch(ctx context.Context) error {
	var (
		reads           []*segment.Read
		fetched, widest int64
	)
	for n := s.quicken(len(s.sifted)); len(s.ready) < n && fetched < s.bytes; s.sifted = s.sifted[1:] {
		g, before := s.sifted[0], len(reads)
		b := &Block{place: g, cache: s.source.Cache, rows: table.Rows{Len: g.Rows, Keys: g.Keys, Columns: make([]*table.Column, len(g.Chunks))}}
		if reads = b.gather(reads, s.refs); len(reads) > before {
			// What lies between two chunks may be read with them.
			fetched, widest = fetched+g.Stored(), max(widest, int64(g.Bytes))
		}
		s.ready = append(s.ready, b)
	}
	s.stats.GroupsRead += len(s.ready)
	// Decoding a chunk takes twice its size for a moment.
	if err := s.reserve(ctx, int(fetched+2*widest*int64(min(s.Workers, len(s.ready))))); err != nil {
		return err
	}
	return s.source.Fetch(ctx, reads)
}
