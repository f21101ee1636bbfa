package segment

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/sieve"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	// Ranges are read as one, up to maxRequest bytes, if what lies between them comes
	// in less time than a request takes to start, at about bytesPerMicro.
	bytesPerMicro = 50
	minGap        = 16 << 10
	maxGap        = 512 << 10
	maxRequest    = 4 << 20
	requests      = 32
)

// Source reads segments. It is safe for concurrent use.
type Source struct {
	Schema table.Schema
	Store  objstore.Store
	Host   host.Host
	// Cache may be nil.
	Cache *cache.Cache
	// Latency, if it is set, keeps how long the latest read of directories took.
	Latency *atomic.Int64
}

// Read is a range of an object, and once it has been fetched its bytes.
type Read struct {
	Key string
	Extent
	Data []byte
}

func (r *Read) cacheKey() cache.Key { return cache.Key{Object: r.Key, Offset: r.Offset} }

// Fetch sets the data of each read, with few requests. It reorders reads.
func (s Source) Fetch(ctx context.Context, reads []*Read) error {
	slices.SortFunc(reads, func(a, b *Read) int { return cmp.Or(strings.Compare(a.Key, b.Key), cmp.Compare(a.Offset, b.Offset)) })
	type request struct {
		reads []*Read
		end   int64
	}
	var all []request
	gap := int64(maxGap)
	if s.Latency != nil && s.Latency.Load() > 0 {
		gap = min(max(time.Duration(s.Latency.Load()).Microseconds()*bytesPerMicro, minGap), maxGap)
	}
	for i, r := range reads {
		end := r.Offset + r.Length
		if n := len(all) - 1; n >= 0 && r.Key == all[n].reads[0].Key && r.Offset-all[n].end <= gap && end-all[n].reads[0].Offset <= maxRequest {
			all[n] = request{all[n].reads[:len(all[n].reads)+1], max(all[n].end, end)}
		} else {
			all = append(all, request{reads[i : i+1], end})
		}
	}
	return s.Host.Each(len(all), requests, func(_, i int) error {
		first := all[i].reads[0]
		data, err := s.Store.GetRange(ctx, first.Key, first.Offset, max(1, all[i].end-first.Offset))
		if err != nil {
			return err
		} else if int64(len(data)) < all[i].end-first.Offset {
			return frame.Damaged(first.Key, io.ErrUnexpectedEOF)
		}
		for _, r := range all[i].reads {
			r.Data = data[r.Offset-first.Offset:][:r.Length:r.Length]
		}
		return nil
	})
}

// Open returns the directories of segments.
func (s Source) Open(ctx context.Context, unit layout.Unit, entries []catalog.Segment) ([]*Segment, error) {
	segments, reads := make([]*Segment, len(entries)), make([]*Read, len(entries))
	var missing []*Read
	for i, entry := range entries {
		r := Read{Key: unit.Data(entry.Name), Extent: Extent{Offset: entry.Size - entry.Footer}}
		if entry.Format != Version {
			return nil, fault.Newer.Errorf("object %s has format version %d and this build reads version %d; upgrade silt", r.Key, entry.Format, Version)
		}
		var cached bool
		if segments[i], cached = cache.Get[*Segment](s.Cache, r.cacheKey()); cached {
			continue
		}
		d, err := parseDetail(r.Key, entry.Detail)
		if err != nil {
			return nil, err
		}
		r.Length = d.directory
		reads[i] = new(r)
		missing = append(missing, reads[i])
	}
	began := s.Host.Now()
	err := s.Fetch(ctx, missing)
	if s.Latency != nil && len(missing) > 0 {
		s.Latency.Store(int64(s.Host.Now().Sub(began)))
	}
	for i := 0; i < len(reads) && err == nil; i++ {
		if r := reads[i]; r != nil {
			if segments[i], err = readDirectory(s.Schema, r.Key, r.Data); err == nil {
				s.Cache.Put(r.cacheKey(), segments[i])
			}
		}
	}
	return segments, err
}

// Place is a row group of a segment.
type Place struct {
	*Segment
	*Group
}

// Sieves returns those of the groups.
func (s Source) Sieves(ctx context.Context, groups []Place) ([]sieve.Sieve, error) {
	sieves, reads := make([]sieve.Sieve, len(groups)), map[int]*Read{}
	var missing []*Read
	for i, g := range groups {
		var cached bool
		if sieves[i], cached = cache.Get[sieve.Sieve](s.Cache, cache.Key{Object: g.Key, Offset: g.Sieve.Offset}); !cached {
			reads[i] = &Read{Key: g.Key, Extent: g.Sieve}
			missing = append(missing, reads[i])
		}
	}
	if err := s.Fetch(ctx, missing); err != nil {
		return nil, err
	}
	for i, r := range reads {
		payload, err := sieveFormat().Open(r.Key, r.Data)
		if err != nil {
			return nil, err
		}
		sieves[i] = slices.Clone(payload) // The cache must not hold on to the whole reply.
		s.Cache.Put(r.cacheKey(), sieves[i])
	}
	return sieves, nil
}

// Take reads whole groups as they are stored, and verifies them.
func (s Source) Take(ctx context.Context, groups []Place) ([]*Encoded, error) {
	var reads []*Read
	for _, g := range groups {
		for _, c := range g.Chunks {
			reads = append(reads, &Read{Key: g.Key, Extent: c.Extent})
		}
		reads = append(reads, &Read{Key: g.Key, Extent: g.Sieve})
	}
	if err := s.Fetch(ctx, slices.Clone(reads)); err != nil {
		return nil, err
	}
	var taken []*Encoded
	for _, g := range groups {
		e := &Encoded{Group: *g.Group, Framed: reads[len(g.Chunks)].Data}
		for i := range g.Chunks {
			if err := g.Verify(&g.Chunks[i], reads[i].Data); err != nil {
				return nil, err
			}
			e.Data = append(e.Data, reads[i].Data)
		}
		if _, err := sieveFormat().Open(g.Key, e.Framed); err != nil {
			return nil, err
		}
		ids, err := g.Decode(g.Group, table.TraceID, e.Data[table.TraceID])
		if err != nil {
			return nil, err
		}
		var traces sieve.Set
		for code := range ids.Texts {
			if id := ids.Entry(uint32(code)); id != nil {
				traces.Add(TraceHash(s.Schema, id))
			}
		}
		e.Traces, taken, reads = traces.All(), append(taken, e), reads[len(g.Chunks)+1:]
	}
	return taken, nil
}

// Unpack decodes a whole group, with each row's attributes in one object again.
func (s *Segment) Unpack(e *Encoded) (*table.Rows, error) {
	rows := &table.Rows{Len: e.Rows, Keys: e.Keys}
	for i, chunk := range e.Chunks {
		c := chunk.Constant
		if c == nil {
			var err error
			if c, err = s.Decode(&e.Group, i, e.Data[i]); err != nil {
				return nil, err
			}
		}
		rows.Columns = append(rows.Columns, c)
	}
	if len(rows.Keys) > 0 {
		var (
			objects table.Column
			object  []byte
		)
		for row := range uint32(rows.Len) {
			object = rows.AppendAttrs(object[:0], row)
			objects.Add(object)
		}
		rows.Columns[table.Attrs], rows.Columns, rows.Keys = &objects, rows.Columns[:len(s.Schema)], nil
	}
	return rows, nil
}
