// Package cache keeps decoded parts of immutable objects in a bounded amount of
// memory. Entries never expire, so nothing mutable may be put here.
package cache

import (
	"math"

	"github.com/maypok86/otter/v2"
)

// Key names a part of an object by where it starts.
type Key struct {
	Object string
	Offset int64
}

// Value is shared between requests, and must not be changed.
type Value interface {
	// Size is the memory that the value holds, in bytes.
	Size() int
}

// Cache is safe for concurrent use. A nil Cache keeps nothing.
type Cache struct {
	entries *otter.Cache[Key, Value]
}

// entryOverhead is the cache's own memory per entry, with the key.
const entryOverhead = 256

// New returns a cache of size bytes.
func New(size int64) *Cache {
	return &Cache{otter.Must(&otter.Options[Key, Value]{
		MaximumWeight: uint64(size),
		Weigher:       func(_ Key, v Value) uint32 { return uint32(min(v.Size()+entryOverhead, math.MaxInt32)) },
		// Lambda freezes after the response, so eviction runs in the caller.
		Executor: func(fn func()) { fn() },
	})}
}

// Get returns the value of k, if it is there and is a V.
func Get[V Value](c *Cache, k Key) (v V, ok bool) {
	if c != nil {
		found, _ := c.entries.GetIfPresent(k)
		v, ok = found.(V)
	}
	return v, ok
}

// Put offers a value to the cache.
func (c *Cache) Put(k Key, v Value) {
	if c != nil {
		c.entries.Set(k, v)
	}
}

// Drop forgets every part of the objects, which no query will need again.
func (c *Cache) Drop(objects map[string]bool) {
	if c == nil || len(objects) == 0 {
		return
	}
	for k := range c.entries.Keys() {
		if objects[k.Object] {
			c.entries.Invalidate(k)
		}
	}
}

// Size returns the bytes in use.
func (c *Cache) Size() int64 { return int64(c.entries.WeightedSize()) }
