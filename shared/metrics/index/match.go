package index

import (
	"slices"

	"github.com/prometheus/prometheus/model/labels"
)

// Match appends, in order, the series that satisfy all the matchers.
func (x *Index) Match(dst []uint32, matchers []*labels.Matcher) []uint32 {
	var (
		buffer  [8]filter
		filters = buffer[:0]
		// driver is the filter whose postings are the candidates.
		driver = -1
	)
	for _, m := range matchers {
		f := filter{Matcher: m}
		if name := slices.Index(x.names, m.Name); name >= 0 {
			f.first, f.end = x.firstPair[name], x.firstPair[name+1]
		}
		if m.Type == labels.MatchEqual && m.Value != "" {
			for f.first < f.end && x.value(f.first) != m.Value {
				f.first++
			}
			f.end, f.exact = min(f.end, f.first+1), true
		} else {
			f.absent = m.Matches("")
		}
		if f.first == f.end && !f.absent {
			return dst
		}
		filters = append(filters, f)
	}
	if slices.ContainsFunc(filters, func(f filter) bool { return !f.absent }) {
		x.postingsOnce.Do(x.invert)
	}
	for i, f := range filters {
		if !f.absent && (driver < 0 || len(x.having(f.first, f.end)) < len(x.having(filters[driver].first, filters[driver].end))) {
			driver = i
		}
	}
	start := len(dst)
	if driver < 0 {
		for i := range x.Len() {
			dst = append(dst, uint32(i))
		}
	} else {
		f := &filters[driver]
		for ref := f.first; ref < f.end; ref++ {
			if f.exact || f.Matches(x.value(ref)) {
				dst = append(dst, x.having(ref, ref+1)...)
			}
		}
		if !f.exact {
			slices.Sort(dst[start:])
		}
	}
	for i := range filters {
		if i != driver {
			dst = dst[:start+len(x.keep(dst[start:], &filters[i]))]
		}
	}
	return dst
}

// filter is a matcher, resolved against the pairs [first, end) of an index.
type filter struct {
	*labels.Matcher
	first, end uint32
	// exact means that the range is the one pair that matches.
	exact bool
	// absent is whether a series with no pair in the range matches.
	absent bool
}

// keep filters series in place.
func (x *Index) keep(series []uint32, f *filter) []uint32 {
	const unknown, yes, no = 0, 1, 2
	verdicts := make([]byte, f.end-f.first)
	kept := series[:0]
	for _, i := range series {
		matches := f.absent
		for _, ref := range x.pairs(int(i)) {
			if at := ref - f.first; at < uint32(len(verdicts)) {
				if verdicts[at] == unknown {
					if verdicts[at] = no; f.Matches(x.value(ref)) {
						verdicts[at] = yes
					}
				}
				matches = verdicts[at] == yes
				break
			}
		}
		if matches {
			kept = append(kept, i)
		}
	}
	return kept
}

// having returns the postings of the pairs [first, end), one after another.
func (x *Index) having(first, end uint32) []uint32 {
	return x.postings[x.postingAt[first]:x.postingAt[end]]
}

// invert builds the postings. That takes less time than fetching them would, and
// stored postings would outweigh the rest of the index.
func (x *Index) invert() {
	at := make([]uint32, len(x.values)+2)
	for _, ref := range x.refs {
		at[ref+2]++
	}
	for ref := 2; ref < len(at); ref++ {
		at[ref] += at[ref-1]
	}
	x.postings = make([]uint32, len(x.refs))
	for i := range x.Len() {
		for _, ref := range x.pairs(i) {
			x.postings[at[ref+1]] = uint32(i)
			at[ref+1]++
		}
	}
	x.postingAt = at
}
