package segment

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/sieve"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
)

// A trace index maps the hash of a trace ID to the row groups that hold it. Its
// pages are of one size, and the hash says which to read, so a lookup is one GET.
//
// An entry is 64 bits: from the top, those that choose the page, those that tell
// the traces of a page apart, and the group's number.
const (
	pageBits  = 20
	printBits = 24
	groupBits = 20

	maxIndexGroups = 1 << groupBits
	pageEntries    = 2048
)

type traceIndex struct {
	entries []uint64
	groups  int
}

func (x *traceIndex) add(hashes []uint64) {
	for _, hash := range hashes {
		x.entries = append(x.entries, hash>>groupBits<<groupBits|uint64(x.groups))
	}
	x.groups++
}

// locate splits a hash or an entry into its page and the rest.
func locate(hash uint64, pages int64) (page, rest uint64) {
	return hash >> (64 - pageBits) * uint64(pages) >> pageBits, hash << pageBits >> pageBits
}

// append appends the pages, and notes their place.
func (x *traceIndex) append(data []byte, place *indexPlace) []byte {
	pages := make([][]byte, (len(x.entries)+pageEntries-1)/pageEntries)
	for i, entry := range x.entries {
		page, rest := locate(entry, int64(len(pages)))
		x.entries[i] = page<<(64-pageBits) | rest
	}
	slices.Sort(x.entries)
	var last uint64
	longest := 0
	for _, entry := range x.entries {
		page, mark := &pages[entry>>(64-pageBits)], entry>>groupBits%(1<<printBits)
		if len(*page) == 0 {
			last = 0
		}
		*page = binary.AppendUvarint(binary.AppendUvarint(*page, entry%maxIndexGroups+1), mark-last)
		last, longest = mark, max(longest, len(*page))
	}
	place.offset, place.pages = int64(len(data)), int64(len(pages))
	for _, page := range pages {
		before := len(data)
		data = indexFormat().Append(data, page, make([]byte, longest-len(page)))
		place.pageSize = int64(len(data) - before)
	}
	return data
}

// indexPage is sorted entries, without the bits that chose the page.
type indexPage []uint64

func (p indexPage) Size() int { return 8 * cap(p) }

func readIndexPage(key string, data []byte) (indexPage, error) {
	payload, err := indexFormat().Open(key, data)
	if err != nil {
		return nil, err
	}
	var (
		page indexPage
		mark uint64
	)
	c := frame.NewCursor(payload)
	for len(c.Rest()) > 0 && c.Rest()[0] != 0 {
		group := uint64(c.Below(maxIndexGroups+1) - 1)
		mark += c.Uvarint()
		page = append(page, mark<<groupBits|group)
	}
	if c.Err() != nil {
		return nil, frame.Damaged(key, c.Err())
	}
	return page, nil
}

// TraceHash returns what the index and the sieve hold for a trace ID.
func TraceHash(schema table.Schema, id []byte) uint64 {
	return sieve.Value(sieve.Field(schema[table.TraceID].Name), id)
}

// Found is a segment that may hold a trace.
type Found struct {
	catalog.Segment
	// Groups numbers the row groups that may hold it, in order. It is nil if the
	// segment's index is not among those searched.
	Groups []int
}

// FindTraces leaves out the segments that, by their indexes, hold none of the traces.
func (s Source) FindTraces(ctx context.Context, unit layout.Unit, entries []catalog.Segment, hashes []uint64) ([]Found, error) {
	places := make([]indexPlace, len(entries))
	// hits has the groups of each index that is here, and starts those of its segments.
	hits, starts := map[int64][]int64{}, map[int64][]int64{}
	var (
		reads   []*Read
		lookups []func() error
	)
	for i, entry := range entries {
		key := unit.Data(entry.Name)
		d, err := parseDetail(key, entry.Detail)
		if err != nil {
			return nil, err
		}
		place := d.index
		if places[i], starts[place.id] = place, append(starts[place.id], place.first); place.offset == 0 {
			continue
		}
		if hits[place.id] = []int64{}; place.pages == 0 {
			continue
		}
		for _, hash := range hashes {
			number, rest := locate(hash, place.pages)
			r := &Read{Key: key, Extent: Extent{place.offset + int64(number)*place.pageSize, place.pageSize}}
			page, cached := cache.Get[indexPage](s.Cache, r.cacheKey())
			if !cached {
				reads = append(reads, r)
			}
			lookups = append(lookups, func() (err error) {
				if !cached {
					if page, err = readIndexPage(key, r.Data); err != nil {
						return err
					}
					s.Cache.Put(r.cacheKey(), page)
				}
				at, _ := slices.BinarySearch(page, rest>>groupBits<<groupBits)
				for ; at < len(page) && page[at]>>groupBits == rest>>groupBits; at++ {
					hits[place.id] = append(hits[place.id], int64(page[at]%maxIndexGroups))
				}
				return nil
			})
		}
	}
	if err := s.Fetch(ctx, reads); err != nil {
		return nil, err
	}
	for _, lookup := range lookups {
		if err := lookup(); err != nil {
			return nil, err
		}
	}
	var found []Found
	for i, place := range places {
		groups, indexed := hits[place.id]
		f := Found{Segment: entries[i]}
		for _, g := range groups {
			later := func(start int64) bool { return start > place.first && start <= g }
			if g >= place.first && !slices.ContainsFunc(starts[place.id], later) {
				f.Groups = append(f.Groups, int(g-place.first))
			}
		}
		if slices.Sort(f.Groups); !indexed || f.Groups != nil {
			found = append(found, f)
		}
	}
	return found, nil
}
