package objstore

import (
	"context"
	"errors"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
)

// updateAttempts is far more than contention among a few processes takes.
const updateAttempts = 30

// Find is Get, but an absent key gives the zero Object.
func Find(ctx context.Context, s Store, key string) (Object, error) {
	o, err := s.Get(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return Object{}, nil
	}
	return o, err
}

// Replace writes data in the place of old, which Find returned, or else returns
// ErrPrecondition.
func Replace(ctx context.Context, s Store, key string, old Object, data []byte) error {
	if old.ETag == "" {
		return s.Create(ctx, key, data)
	}
	return s.Swap(ctx, key, data, old.ETag)
}

// Update replaces an object by what change makes of it. change runs again whenever
// another write gets in first, and that may be its own, if an answer was lost.
func Update(ctx context.Context, s Store, h host.Host, key string, change func(old Object) ([]byte, error)) error {
	for attempt := range updateAttempts {
		old, err := Find(ctx, s, key)
		if err != nil {
			return err
		}
		data, err := change(old)
		if err != nil {
			return err
		}
		if err := Replace(ctx, s, key, old, data); !errors.Is(err, ErrPrecondition) {
			return err
		}
		if err := host.Backoff(ctx, h, attempt); err != nil {
			return err
		}
	}
	return fault.Unavailable.Errorf("%s changed under %d attempts to write it", key, updateAttempts)
}

// Put writes an object, whatever was there.
func Put(ctx context.Context, s Store, h host.Host, key string, data []byte) error {
	return Update(ctx, s, h, key, func(Object) ([]byte, error) { return data, nil })
}
