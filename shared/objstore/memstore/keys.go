package memstore

import (
	"iter"
	"slices"
	"sort"
)

// chunkKeys keeps an insertion cheap when there are millions of keys.
const chunkKeys = 512

// keySet is a sorted set, in chunks that are never empty.
type keySet [][]string

// locate returns where key is, or where the first key after it is.
func (s keySet) locate(key string) (chunk, i int, found bool) {
	chunk = max(0, sort.Search(len(s), func(c int) bool { return s[c][0] > key })-1)
	if chunk < len(s) {
		i, found = slices.BinarySearch(s[chunk], key)
	}
	return chunk, i, found
}

func (s *keySet) add(key string) {
	c, i, found := s.locate(key)
	if len(*s) == 0 {
		*s = keySet{{key}}
	} else if !found {
		chunk := slices.Insert((*s)[c], i, key)
		if (*s)[c] = chunk; len(chunk) == 2*chunkKeys {
			*s = slices.Replace(*s, c, c+1, chunk[:chunkKeys], slices.Clone(chunk[chunkKeys:]))
		}
	}
}

func (s *keySet) remove(key string) {
	if c, i, found := s.locate(key); found {
		if (*s)[c] = slices.Delete((*s)[c], i, i+1); len((*s)[c]) == 0 {
			*s = slices.Delete(*s, c, c+1)
		}
	}
}

// from yields the keys that are first or sort after it.
func (s keySet) from(first string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for c, i, _ := s.locate(first); c < len(s); c, i = c+1, 0 {
			for _, key := range s[c][i:] {
				if !yield(key) {
					return
				}
			}
		}
	}
}
