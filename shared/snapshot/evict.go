package snapshot

import (
	"sync"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
)

// residents is the batches of a unit that may be in the cache.
type residents struct {
	mu      sync.Mutex
	version uint64
	batches []inbox.Entry
}

// evict frees the cache of folded batches and replaced segments after each
// commit. Left there, they would look popular and crowd out live pages.
func (r *Reader[B]) evict(unit layout.Unit, head *catalog.Head, listed []inbox.Entry) {
	entry, ok := r.seen.Load(unit)
	if !ok {
		entry, _ = r.seen.LoadOrStore(unit, &residents{})
	}
	seen := entry.(*residents)
	seen.mu.Lock()
	defer seen.mu.Unlock()
	// A fold deletes its batches after its commit, so the listing shrinks later
	// than HEAD changes.
	if head.Version > seen.version || len(listed) < len(seen.batches) {
		dead := map[string]bool{}
		for _, b := range seen.batches {
			dead[b.Key] = true
		}
		for _, b := range listed {
			delete(dead, b.Key)
		}
		for _, t := range head.Trash.Items {
			for _, key := range t.Keys(unit) {
				dead[key] = true
			}
		}
		r.Cache.Drop(dead)
	}
	seen.version, seen.batches = max(seen.version, head.Version), listed
}
