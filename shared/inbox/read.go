package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// batchFormat is a sequence of parts, each after its length. A part is one
// request, in its engine's own encoding.
func batchFormat() frame.Format {
	return frame.Format{Kind: [2]byte{'I', 'B'}, Version: 1, Codec: frame.S2}
}

// Entry is a listed batch.
type Entry struct {
	Name
	Key  string
	Size int64
}

// Batch is a fetched batch on its way into a fold.
type Batch struct {
	Entry
	Parts [][]byte
	// Err is why the batch cannot be folded. An engine sets it for a batch that it
	// cannot decode, and takes nothing from that batch.
	Err error
}

// Listing is what an inbox held.
type Listing struct {
	Batches []Entry
	// More is set if the listing stopped at its limit.
	More bool
	// Newer is the error for a name of a version that this build does not know.
	// A reader must fail with it, and maintenance goes on without that batch.
	Newer error
}

// List returns all of a unit's batches, or at least limit of them. Keys that are
// no batches, such as the folder markers that S3's console makes, are left out.
func List(ctx context.Context, store objstore.Store, unit layout.Unit, limit int) (Listing, error) {
	prefix := unit.Inbox("")
	objects, more, err := objstore.ListAll(ctx, store, prefix, limit)
	listing := Listing{Batches: make([]Entry, 0, len(objects)), More: more}
	for _, o := range objects {
		if name, err := ParseName(o.Key[len(prefix):]); err == nil {
			listing.Batches = append(listing.Batches, Entry{name, o.Key, o.Size})
		} else if errors.Is(err, fault.Newer) {
			listing.Newer = err
		}
	}
	return listing, err
}

// Waiting is a unit whose inbox holds batches.
type Waiting struct {
	layout.Unit
	// Since is when the oldest batch that was seen landed, by the store's clock. Of a
	// backlog only the first shards are seen, and they are a fair sample.
	Since time.Time
	// Batches is about how many there are, going by the shards that were seen.
	Batches int
	seen    int
}

// Units returns the units whose inbox holds batches. It skips the rest of a unit's
// keys once a page ends inside it, so a backlog costs one request.
func Units(ctx context.Context, store objstore.Store) ([]Waiting, error) {
	var units []Waiting
	for after, more := "", true; more; {
		page, truncated, err := store.List(ctx, layout.InboxRoot, after)
		if err != nil {
			return nil, err
		}
		for _, o := range page {
			after = o.Key
			_, unit, text, _ := layout.Split(o.Key)
			name, err := ParseName(text)
			if errors.Is(err, fault.Invalid) {
				continue
			}
			if n := len(units); n == 0 || units[n-1].Unit != unit {
				units = append(units, Waiting{Unit: unit, Since: o.Modified})
			}
			w := &units[len(units)-1]
			if w.seen++; o.Modified.Before(w.Since) {
				w.Since = o.Modified
			}
			if err == nil {
				w.Batches = w.seen * Shards / int(name.Random>>randomBits+1)
			}
			after = max(after, unit.Inbox("~"))
		}
		more = truncated
	}
	return units, nil
}

// Sealed is a batch as it is stored. A few kilobytes of it can inflate to many
// megabytes, so callers with a memory limit ask its Size before they Open it.
type Sealed struct {
	Key  string
	Data []byte
}

// Fetch gets a batch without inflating it.
func Fetch(ctx context.Context, store objstore.Store, key string) (Sealed, error) {
	object, err := store.Get(ctx, key)
	return Sealed{key, object.Data}, err
}

// Size returns the bytes that Open allocates.
func (s Sealed) Size() int { return frame.PayloadSize(s.Data) }

// Open checks and inflates the batch, and returns its parts.
func (s Sealed) Open() ([][]byte, error) {
	payload, err := batchFormat().Open(s.Key, s.Data)
	if err != nil {
		return nil, err
	}
	var parts [][]byte
	c := frame.NewCursor(payload)
	for len(c.Rest()) > 0 {
		parts = append(parts, c.Bytes())
	}
	if c.Err() != nil {
		return nil, frame.Damaged(s.Key, c.Err())
	}
	return parts, nil
}

// Read fetches and opens a batch.
func Read(ctx context.Context, store objstore.Store, key string) ([][]byte, error) {
	sealed, err := Fetch(ctx, store, key)
	if err != nil {
		return nil, err
	}
	return sealed.Open()
}
