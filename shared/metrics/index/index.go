package index

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/frame"
)

// ID identifies a series across indexes: the sum of the 128-bit hashes of its
// labels. Two series share one with a chance of about 2^-128, so IDs are compared
// in place of labels. They are never stored.
type ID struct{ Lo, Hi uint64 }

// labelRun is how many series get their labels built at once.
const labelRun = 16

// Index is a decoded index. Once read it is safe for concurrent use.
type Index struct {
	// text is the encoded symbols, and values holds where each value is in it.
	// Pairs are numbered by name: those of names[i] start at firstPair[i].
	text      string
	names     []string
	firstPair []uint32
	values    []extent
	// refs holds the pairs of all series, and ends where each series' pairs end.
	refs, ends []uint32
	ids        []ID
	// labelBytes is the memory of all the labels, if they are to be kept once built.
	labelBytes int

	// Decoding scratch.
	hashes     []ID
	last, used []uint32

	postingsOnce        sync.Once
	postings, postingAt []uint32
	labelsOnce          sync.Once
	labels              []atomic.Pointer[[labelRun]labels.Labels]
}

type extent struct{ start, end, name uint32 }

// Read decodes what a Writer appended. It reuses x's memory, which is safe only
// if x has not been searched.
func (x *Index) Read(c *frame.Cursor) {
	x.readSymbols(c)
	n := c.Count()
	x.refs, x.ends, x.ids, x.labelBytes = x.refs[:0], slices.Grow(x.ends[:0], n), slices.Grow(x.ids[:0], n), 0
	x.last = append(x.last[:0], make([]uint32, len(x.names))...)
	x.used = append(x.used[:0], make([]uint32, len(x.names))...)
	var (
		shape, current []uint32
		id             ID
	)
	for i := 0; i < n && c.Err() == nil; i++ {
		reshaped := c.Below(len(x.names) + 2)
		if reshaped > 0 {
			shape = x.readShape(c, shape[:0], reshaped-1)
			current = slices.Grow(current[:0], len(shape))[:len(shape)]
		}
		for base := 0; base < len(shape); base += 8 {
			for at, mask := base, c.Byte(); mask != 0 && at < len(shape); at, mask = at+1, mask>>1 {
				if mask&1 == 0 {
					continue
				}
				ref, ok := x.readValue(c, shape[at])
				if !ok {
					return
				}
				if reshaped == 0 {
					was, is := x.hashes[current[at]], x.hashes[ref]
					id, current[at] = ID{id.Lo + is.Lo - was.Lo, id.Hi + is.Hi - was.Hi}, ref
				}
			}
		}
		if reshaped > 0 {
			id = x.resolve(c, shape, current)
		}
		if len(x.refs)+len(current) > cap(x.refs) {
			x.refs = slices.Grow(x.refs, max(len(current), min(len(current), 16)*(n-i)))
		}
		x.refs = append(x.refs, current...)
		x.ends, x.ids = append(x.ends, uint32(len(x.refs))), append(x.ids, id)
	}
}

func (x *Index) readSymbols(c *frame.Cursor) {
	encoded := c.Rest()
	var names []extent
	x.firstPair, x.values, x.hashes = x.firstPair[:0], x.values[:0], x.hashes[:0]
	read := func(name int) ([]byte, extent) {
		b := c.Bytes()
		end := uint32(len(encoded) - len(c.Rest()))
		return b, extent{end - uint32(len(b)), end, uint32(name)}
	}
	for i := range c.Count() {
		name, at := read(i)
		names, x.firstPair = append(names, at), append(x.firstPair, uint32(len(x.values)))
		seed := xxh3.Hash(name)
		for range c.Count() {
			value, at := read(i)
			h := xxh3.Hash128Seed(value, seed)
			x.values, x.hashes = append(x.values, at), append(x.hashes, ID{h.Lo, h.Hi})
		}
	}
	x.firstPair = append(x.firstPair, uint32(len(x.values)))
	x.text, x.names = string(encoded[:len(encoded)-len(c.Rest())]), x.names[:0]
	for _, at := range names {
		x.names = append(x.names, x.text[at.start:at.end])
	}
}

func (x *Index) readShape(c *frame.Cursor, shape []uint32, n int) []uint32 {
	for range n {
		name := uint32(c.Below(len(x.names)))
		if c.Err() != nil || x.names[name] == "" || len(shape) > 0 && x.names[shape[len(shape)-1]] >= x.names[name] {
			c.Fail()
			return nil
		}
		shape = append(shape, name)
	}
	return shape
}

// readValue reads the next value of a name, and returns its pair.
func (x *Index) readValue(c *frame.Cursor, name uint32) (ref uint32, ok bool) {
	ordinal := x.used[name] + 1
	if delta := c.Varint(); delta != 0 {
		ordinal = x.last[name] + uint32(delta)
	}
	if ordinal == 0 || ordinal > x.firstPair[name+1]-x.firstPair[name] {
		c.Fail()
		return 0, false
	}
	x.last[name], x.used[name] = ordinal, max(x.used[name], ordinal)
	return x.firstPair[name] + ordinal - 1, true
}

// resolve sets current to the latest pair of each name, and returns their ID.
func (x *Index) resolve(c *frame.Cursor, shape, current []uint32) (id ID) {
	for at, name := range shape {
		if x.last[name] == 0 {
			c.Fail()
			break
		}
		current[at] = x.firstPair[name] + x.last[name] - 1
		id = ID{id.Lo + x.hashes[current[at]].Lo, id.Hi + x.hashes[current[at]].Hi}
	}
	return id
}

// Keep readies an index for the cache: it drops the decoding scratch.
func (x *Index) Keep() { x.hashes, x.last, x.used = nil, nil, nil }

// KeepLabels makes Labels keep what it builds, for the next query. That more than
// doubles Size, and pays only for an index that lives long.
func (x *Index) KeepLabels() {
	x.labelBytes = 16 * len(x.ids)
	for _, ref := range x.refs {
		v := x.values[ref]
		x.labelBytes += 2 + len(x.names[v.name]) + int(v.end-v.start)
	}
}

// Size returns the memory that a kept index holds once all of it has been used.
func (x *Index) Size() int {
	return len(x.text) + 16*len(x.values) + 4*(cap(x.refs)+len(x.refs)) + 24*len(x.ids) + x.labelBytes
}

// Len returns the number of series.
func (x *Index) Len() int { return len(x.ids) }

// ID returns the identity of series i.
func (x *Index) ID(i int) ID { return x.ids[i] }

func (x *Index) pairs(i int) []uint32 {
	if i == 0 {
		return x.refs[:x.ends[0]]
	}
	return x.refs[x.ends[i-1]:x.ends[i]]
}

func (x *Index) value(ref uint32) string { return x.text[x.values[ref].start:x.values[ref].end] }

// Build returns a new copy of the labels of series i.
func (x *Index) Build(i int, scratch *labels.ScratchBuilder) labels.Labels {
	scratch.Reset()
	for _, ref := range x.pairs(i) {
		scratch.Add(x.names[x.values[ref].name], x.value(ref))
	}
	return scratch.Labels()
}

// Labels returns the labels of series i.
func (x *Index) Labels(i int) labels.Labels {
	if x.labelBytes == 0 {
		return x.Build(i, new(labels.NewScratchBuilder(len(x.pairs(i)))))
	}
	x.labelsOnce.Do(func() { x.labels = make([]atomic.Pointer[[labelRun]labels.Labels], x.Len()/labelRun+1) })
	run := x.labels[i/labelRun].Load()
	if run == nil {
		run = new([labelRun]labels.Labels)
		scratch := labels.NewScratchBuilder(len(x.pairs(i)))
		for first, at := i-i%labelRun, 0; at < labelRun && first+at < x.Len(); at++ {
			run[at] = x.Build(first+at, &scratch)
		}
		x.labels[i/labelRun].Store(run)
	}
	return run[i%labelRun]
}

// Unkept returns the memory of a result of Labels that Size does not count.
func (x *Index) Unkept(l labels.Labels) int {
	if x.labelBytes > 0 {
		return 0
	}
	return int(l.ByteSize())
}

// EachLabel calls visit once with each distinct label of the given series.
func (x *Index) EachLabel(series []uint32, visit func(name, value string)) {
	seen := make([]bool, len(x.values))
	for _, i := range series {
		for _, ref := range x.pairs(int(i)) {
			if !seen[ref] {
				seen[ref] = true
				visit(x.names[x.values[ref].name], x.value(ref))
			}
		}
	}
}
