// Package objstore is the bucket: the few operations that silt needs of S3, with
// S3's semantics. The back ends are in the packages below it, and one contract
// test holds them all to the comments on Store.
package objstore

import (
	"context"
	"errors"
	"time"
)

// Store holds objects under keys of slash-separated names. It is safe for
// concurrent use, and every operation sees all that completed before it began.
//
// An error of kind fault.Unavailable says nothing about the outcome: the write
// may have landed, or may land later. A store keeps no reference to data, and
// the caller owns what a store returns.
type Store interface {
	// Get returns a whole object, or ErrNotFound.
	Get(ctx context.Context, key string) (Object, error)
	// GetRange returns length bytes from offset, or fewer if the object ends
	// first. length is positive.
	GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error)
	// Create durably writes an object if the key is free, and else returns
	// ErrPrecondition.
	Create(ctx context.Context, key string, data []byte) error
	// Swap durably replaces an object if it has that ETag, and else returns
	// ErrPrecondition. For an absent key it returns ErrPrecondition too, except
	// on MinIO, which creates the object: never delete a key that is swapped.
	Swap(ctx context.Context, key string, data []byte, etag string) error
	// List returns, in byte order, the first keys with that prefix that sort
	// after the key after, and whether more remain. Pages are not a snapshot.
	List(ctx context.Context, prefix, after string) (page []Entry, more bool, err error)
	// Delete removes at most PageSize objects. An absent key is no error.
	Delete(ctx context.Context, keys []string) error
}

// PageSize is the most keys that S3 lists or deletes in one request.
const PageSize = 1000

// Object is the result of a Get.
type Object struct {
	Data []byte
	// ETag identifies the contents: equal bytes have equal ETags.
	ETag string
	// Modified is by the store's clock.
	Modified time.Time
}

// Entry is one key of a listing.
type Entry struct {
	Key      string
	Size     int64
	Modified time.Time
}

var (
	// ErrNotFound is a read of an absent key.
	ErrNotFound = errors.New("no such object")
	// ErrPrecondition is a conditional write whose condition was false. After a
	// retry, the write that made it false may be the caller's own.
	ErrPrecondition = errors.New("precondition failed")
)

// ListAll lists page after page, until it has them all or at least limit keys.
func ListAll(ctx context.Context, s Store, prefix string, limit int) (all []Entry, more bool, err error) {
	return ListAfter(ctx, s, prefix, "", limit)
}

// ListAfter is ListAll of the keys that sort after the key after.
func ListAfter(ctx context.Context, s Store, prefix, after string, limit int) (all []Entry, more bool, err error) {
	all, more, err = s.List(ctx, prefix, after)
	for err == nil && more && len(all) < limit {
		var page []Entry
		page, more, err = s.List(ctx, prefix, all[len(all)-1].Key)
		all = append(all, page...)
	}
	return all, more, err
}

// KeysOf returns the keys of a listing.
func KeysOf(entries []Entry) []string {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = e.Key
	}
	return keys
}

// DeleteAll deletes any number of objects.
func DeleteAll(ctx context.Context, s Store, keys []string) error {
	for ; len(keys) > 0; keys = keys[min(len(keys), PageSize):] {
		if err := s.Delete(ctx, keys[:min(len(keys), PageSize)]); err != nil {
			return err
		}
	}
	return nil
}

// CreateUnique writes an object under a name that only the caller can have
// chosen. If the key is taken, an earlier attempt of the same write landed.
func CreateUnique(ctx context.Context, s Store, key string, data []byte) error {
	if err := s.Create(ctx, key, data); !errors.Is(err, ErrPrecondition) {
		return err
	}
	return nil
}
