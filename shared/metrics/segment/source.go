package segment

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	// tailBytes is how much of an object's end is read with its directory.
	tailBytes = 64 << 10
	// Frames less than maxGap apart share a request, of up to maxRequest bytes.
	maxGap     = 256 << 10
	maxRequest = 8 << 20
	// parallelReads is how many requests one step of a query has in flight.
	parallelReads = 32
)

var (
	errShort   = errors.New("it is shorter than the catalog says")
	errTrailer = errors.New("its last bytes do not lead to its directory")
)

// Source reads segments. Each method reads what it needs of all its segments in
// one round of requests, and charges it to the budget in the context.
type Source struct {
	Store objstore.Store
	// Cache may be nil.
	Cache *cache.Cache
	Host  host.Host
}

// Segment is an opened segment. It is safe for concurrent use.
type Segment struct {
	key   string
	entry catalog.Segment
	directory
	// tail is the end of the object.
	tail []byte
	// directorySize is about the memory of the directory.
	directorySize int
}

// Size implements cache.Value.
func (s *Segment) Size() int { return len(s.tail) + s.directorySize + 512 }

// Open reads the directories of segments.
func (src Source) Open(ctx context.Context, unit layout.Unit, entries []catalog.Segment) ([]*Segment, error) {
	segments := make([]*Segment, len(entries))
	var missing []int
	size := 0
	for i, e := range entries {
		var ok bool
		if segments[i], ok = cache.Get[*Segment](src.Cache, cache.Key{Object: unit.Data(e.Name), Offset: e.Size}); ok {
			size += segments[i].Size()
		} else {
			missing = append(missing, i)
		}
	}
	account := budget.From(ctx)
	if err := account.Hold(size); err != nil || len(missing) == 0 {
		return segments, err
	}
	return segments, src.Host.Each(len(missing), parallelReads, func(_, m int) error {
		e := entries[missing[m]]
		s, err := src.open(ctx, unit.Data(e.Name), e)
		if err != nil {
			return err
		}
		segments[missing[m]] = s
		src.Cache.Put(cache.Key{Object: s.key, Offset: e.Size}, s)
		return account.Hold(s.Size())
	})
}

func (src Source) open(ctx context.Context, key string, e catalog.Segment) (*Segment, error) {
	if e.Format != Version {
		return nil, fault.Newer.Errorf("object %s has format version %d and this build reads version %d; upgrade silt", key, e.Format, Version)
	}
	length := min(e.Size, max(e.Footer, tailBytes))
	tail, err := src.get(ctx, key, e.Size-length, length)
	if err != nil {
		return nil, err
	}
	return newSegment(key, e, tail)
}

// newSegment reads the directory in an object's tail.
func newSegment(key string, e catalog.Segment, tail []byte) (*Segment, error) {
	if e.Footer < trailerSize || e.Footer > int64(len(tail)) || e.Footer != footerOf(tail) {
		return nil, frame.Damaged(key, errTrailer)
	}
	payload, err := format(directoryKind).Open(key, tail[len(tail)-int(e.Footer):len(tail)-trailerSize])
	if err != nil {
		return nil, err
	}
	s := &Segment{key: key, entry: e, tail: tail, directorySize: 10 * len(payload)}
	if err := s.read(payload, e.Size); err != nil {
		return nil, frame.Damaged(key, err)
	}
	return s, nil
}

func (src Source) get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	data, err := src.Store.GetRange(ctx, key, offset, length)
	if err == nil && int64(len(data)) != length {
		err = frame.Damaged(key, errShort)
	}
	return data, err
}

// part is one frame of a segment.
type part struct {
	segment *Segment
	extent
}

// load returns the decoded parts, which are frames of one kind.
func load[V cache.Value](ctx context.Context, src Source, kind byte, parts []part, decode func(i int, payload []byte) (V, error)) ([]V, error) {
	values := make([]V, len(parts))
	var missing []int
	size := 0
	for i, p := range parts {
		var ok bool
		if values[i], ok = cache.Get[V](src.Cache, cache.Key{Object: p.segment.key, Offset: p.offset}); ok {
			size += values[i].Size()
		} else {
			missing, size = append(missing, i), size+p.size
		}
	}
	account := budget.From(ctx)
	if err := account.Hold(size); err != nil || len(missing) == 0 {
		return values, err
	}
	requests := coalesce(parts, missing)
	return values, src.Host.Each(len(requests), readsAtOnce(account, parts, requests), func(_, r int) (err error) {
		s, first, last := parts[requests[r][0]].segment, parts[requests[r][0]], parts[requests[r][len(requests[r])-1]]
		data, base := s.tail, s.entry.Size-int64(len(s.tail))
		if first.offset < base {
			base = first.offset
			if data, err = src.get(ctx, s.key, base, last.end()-base); err != nil {
				return err
			}
		}
		for _, i := range requests[r] {
			payload, err := format(kind).Open(s.key, data[parts[i].offset-base:parts[i].end()-base])
			if err != nil {
				return err
			}
			if len(payload) != parts[i].size {
				return frame.Damaged(s.key, frame.ErrMalformed)
			}
			if values[i], err = decode(i, payload); err != nil {
				return frame.Damaged(s.key, err)
			}
			src.Cache.Put(cache.Key{Object: s.key, Offset: parts[i].offset}, values[i])
			if err := account.Hold(max(values[i].Size()-len(payload), 0)); err != nil {
				return err
			}
		}
		return nil
	})
}

// readsAtOnce keeps the replies in flight, which are not charged, to a quarter of a
// query's memory.
func readsAtOnce(account *budget.Account, parts []part, requests [][]int) int {
	if account == nil {
		return parallelReads
	}
	largest := int64(1)
	for _, r := range requests {
		largest = max(largest, parts[r[len(r)-1]].end()-parts[r[0]].offset)
	}
	return int(min(max(account.Limits().Memory/4/largest, 1), parallelReads))
}

// coalesce groups the wanted parts into requests, each in order of offset.
func coalesce(parts []part, wanted []int) (requests [][]int) {
	slices.SortFunc(wanted, func(a, b int) int {
		return cmp.Or(cmp.Compare(parts[a].segment.key, parts[b].segment.key), cmp.Compare(parts[a].offset, parts[b].offset))
	})
	start := 0
	for i := 1; i <= len(wanted); i++ {
		if i < len(wanted) {
			first, previous, p := parts[wanted[start]], parts[wanted[i-1]], parts[wanted[i]]
			gap := p.offset - previous.end()
			if p.segment == first.segment && gap >= 0 && gap <= maxGap && p.end()-first.offset <= maxRequest {
				continue
			}
		}
		requests, start = append(requests, wanted[start:i]), i
	}
	return requests
}
