package snapshot

import (
	"context"
	"math"
	"sync"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/inbox"
)

const (
	// batchReads is how many batches are fetched at once, and batchOpeners decoded.
	batchReads   = 32
	batchOpeners = 4
	// With Request.Seal, decoded batches take at most this part of a query's memory.
	decodedShare = 3
	// likelyGrowth is about how much larger a batch is once decoded.
	likelyGrowth = 8
	// sealedOffset tells a sealed batch from a decoded one in the cache.
	sealedOffset = 1
)

// stored is the bytes of a sealed batch.
type stored []byte

// Size implements cache.Value.
func (s stored) Size() int { return len(s) }

// slot is one batch of a read: decoded, sealed, or as yet neither.
type slot[B any] struct {
	inbox.Entry
	batch   B
	decoded bool
	data    stored
}

// tail loads the unfolded batches of one attempt at a snapshot.
type tail[B cache.Value] struct {
	*Reader[B]
	account *budget.Account
	slots   []slot[B]

	mu sync.Mutex
	// used is the memory in use, and held the most that it has been, which is charged.
	used, held int
	// room is what is left for decoded batches.
	room int
}

// newTail takes over what the previous attempt fetched. previous may be nil.
func (r *Reader[B]) newTail(account *budget.Account, needed []inbox.Entry, seal bool, previous *tail[B]) *tail[B] {
	t := &tail[B]{Reader: r, account: account, slots: make([]slot[B], len(needed)), room: math.MaxInt}
	if seal && account != nil {
		t.room = int(account.Limits().Memory / decodedShare)
	}
	kept := map[string]slot[B]{}
	if previous != nil {
		for _, s := range previous.slots {
			kept[s.Key] = s
		}
	}
	for i, e := range needed {
		s := kept[e.Key]
		if s.Entry = e; !s.decoded {
			s.batch, s.decoded = cache.Get[B](r.Cache, cache.Key{Object: e.Key})
		}
		if s.decoded && t.takeRoom(s.batch.Size(), s.batch.Size()) {
			s.data = nil
		} else if s = (slot[B]{Entry: e, data: s.data}); s.data == nil {
			s.data, _ = cache.Get[stored](r.Cache, cache.Key{Object: e.Key, Offset: sealedOffset})
		}
		t.slots[i] = s
	}
	return t
}

// takeRoom takes n bytes of room, if there are that many needed.
func (t *tail[B]) takeRoom(n, needed int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.room < needed {
		return false
	}
	t.room -= n
	return true
}

// use records n more bytes in use, or fewer if n is negative.
func (t *tail[B]) use(n int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.used += n; t.used > t.held {
		if err := t.account.Hold(t.used - t.held); err != nil {
			return err
		}
		t.held = t.used
	}
	return nil
}

// load fills in a snapshot's batches. Each is charged by its listed size before it
// is fetched, and by its header before it is inflated.
func (t *tail[B]) load(ctx context.Context, snap *Snapshot[B]) error {
	var sealed, missing []*slot[B]
	size := 0
	for i := range t.slots {
		s := &t.slots[i]
		if s.decoded {
			size += s.batch.Size()
			continue
		}
		if sealed, size = append(sealed, s), size+int(s.Size); s.data == nil {
			missing = append(missing, s)
		}
	}
	if err := t.use(size); err != nil {
		return err
	}
	err := t.Host.Each(len(missing), batchReads, func(_, i int) error {
		fetched, err := inbox.Fetch(ctx, t.Store, missing[i].Key)
		if err == nil {
			missing[i].data = fetched.Data
		}
		return err
	})
	if err == nil {
		err = t.decode(ctx, sealed)
	}
	if err != nil {
		return err
	}
	snap.Batches = make([]B, 0, len(t.slots))
	for i := range t.slots {
		if s := &t.slots[i]; s.decoded {
			snap.Batches = append(snap.Batches, s.batch)
		} else {
			snap.sealed = append(snap.sealed, func(ctx context.Context, visit func(B) error) error { return t.blame(t.visit(ctx, s, visit)) })
		}
	}
	return nil
}

// decode decodes as many of the sealed batches as there is room for.
func (t *tail[B]) decode(ctx context.Context, sealed []*slot[B]) error {
	sizes, openers := make([]int, len(sealed)), batchOpeners
	for i, s := range sealed {
		if sizes[i] = s.sealed().Size(); t.account != nil && int64(sizes[i])*likelyGrowth*batchOpeners > t.account.Limits().Memory {
			openers = 1
		}
	}
	return t.Host.Each(len(sealed), openers, func(_, i int) error {
		s := sealed[i]
		if t.takeRoom(0, likelyGrowth*sizes[i]) {
			b, err := t.open(ctx, s)
			if err != nil {
				return err
			}
			if t.takeRoom(b.Size(), b.Size()) {
				t.Cache.Put(cache.Key{Object: s.Key}, b)
				s.batch, s.decoded, s.data = b, true, nil
				return t.use(-int(s.Size))
			}
			if err := t.use(-b.Size()); err != nil {
				return err
			}
		}
		t.Cache.Put(cache.Key{Object: s.Key, Offset: sealedOffset}, s.data)
		return nil
	})
}

func (s *slot[B]) sealed() inbox.Sealed { return inbox.Sealed{Key: s.Key, Data: s.data} }

// open decodes a sealed batch, and leaves its size in use.
func (t *tail[B]) open(ctx context.Context, s *slot[B]) (b B, err error) {
	if err := ctx.Err(); err != nil {
		return b, err
	}
	working := 2 * s.sealed().Size() // The payload, and as much again to decode it into.
	if err := t.use(working); err != nil {
		return b, err
	}
	parts, err := s.sealed().Open()
	if err == nil {
		b, err = t.Decode(s.Key, parts)
	}
	if err != nil {
		return b, err
	}
	return b, t.use(b.Size() - working)
}

func (t *tail[B]) visit(ctx context.Context, s *slot[B], visit func(B) error) error {
	b, err := t.open(ctx, s)
	if err == nil {
		err = visit(b)
	}
	if err != nil {
		return err
	}
	return t.use(-b.Size())
}

// blame makes a refusal name the backlog.
func (t *tail[B]) blame(err error) error {
	if fault.KindOf(err) == fault.Refused {
		return fault.Refused.Errorf("the inbox holds a backlog of %d unfolded batches for this time range: %w", len(t.slots), err)
	}
	return err
}
