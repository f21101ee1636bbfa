// Package qualify tests a store for the properties that silt's protocol rests
// on. A store that accepts a condition and ignores it would lose data silently.
package qualify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	racers = 8
	rounds = 8
	// objectSize keeps a write in flight for long enough that racers overlap.
	objectSize = 16 << 10
)

// ErrUnfit is a store that gave a wrong answer, as opposed to no answer.
var ErrUnfit = errors.New("the store is unfit for silt")

type trial struct {
	store  objstore.Store
	host   host.Host
	prefix string
	keys   []string
}

// Run tests the store under a prefix of its own, and removes what it wrote. It
// calls passed with the name of each property that holds.
func Run(ctx context.Context, store objstore.Store, h host.Host, passed func(property string)) (err error) {
	t := &trial{store: store, host: h, prefix: fmt.Sprintf("qualify/%016x/", h.Uint64())}
	for i := range rounds {
		t.keys = append(t.keys, fmt.Sprintf("%s%02d", t.prefix, i))
	}
	defer func() {
		if err != nil {
			_ = store.Delete(ctx, t.keys) // err says more than a second failure would.
		}
	}()
	for _, check := range []struct {
		property string
		test     func(context.Context) error
	}{
		{"of racing creates, exactly one wins", t.creates},
		{"of racing swaps, exactly one wins", t.swaps},
		{"a ranged read returns its range", t.ranges},
		{"a listing is complete and ordered", t.listing},
		{"a delete shows at once", t.deletes},
	} {
		if err := check.test(ctx); err != nil {
			return fmt.Errorf("checking that %s: %w", check.property, err)
		}
		passed(check.property)
	}
	return nil
}

func unfit(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnfit, fmt.Sprintf(format, args...))
}

func (t *trial) creates(ctx context.Context) error {
	for _, key := range slices.Backward(t.keys) {
		if err := t.race(ctx, key, 'a', func(data []byte) error { return t.store.Create(ctx, key, data) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) swaps(ctx context.Context) error {
	for _, key := range t.keys {
		before, err := t.store.Get(ctx, key)
		if err != nil {
			return err
		}
		if err := t.race(ctx, key, 'A', func(data []byte) error { return t.store.Swap(ctx, key, data, before.ETag) }); err != nil {
			return err
		}
	}
	return nil
}

// race makes the same conditional write from several goroutines, each with its
// own contents, and once more after they have ended.
func (t *trial) race(ctx context.Context, key string, letter byte, write func(data []byte) error) error {
	contents := func(racer int) []byte { return bytes.Repeat([]byte{letter + byte(racer)}, objectSize) }
	var won [racers + 1]bool
	attempt := func(_, racer int) error {
		err := write(contents(racer))
		if won[racer] = err == nil; errors.Is(err, objstore.ErrPrecondition) {
			return nil
		}
		return err
	}
	if err := errors.Join(t.host.Each(racers, racers, attempt), attempt(0, racers)); err != nil {
		return err
	}
	stored, err := t.store.Get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		return unfit("an object was absent right after it was written")
	} else if err != nil {
		return err
	}
	// A winner whose answer was lost hears "no" on its retry, so the stored
	// contents say who won, and nobody else may have heard "yes".
	winner := -1
	for racer := range won {
		if bytes.Equal(stored.Data, contents(racer)) {
			winner = racer
		} else if won[racer] {
			return unfit("it accepted a write whose condition was false")
		}
	}
	if winner < 0 || winner == racers {
		return unfit("the object holds what none of the racing writers sent")
	}
	return nil
}

func (t *trial) ranges(ctx context.Context) error {
	key := t.prefix + "range"
	t.keys = append(t.keys, key)
	if err := objstore.CreateUnique(ctx, t.store, key, []byte("0123456789")); err != nil {
		return err
	}
	got, err := t.store.GetRange(ctx, key, 3, 4)
	if err == nil && string(got) != "3456" {
		return unfit("bytes 3 to 6 of 0123456789 came back as %q", got)
	}
	return err
}

func (t *trial) listing(ctx context.Context) error {
	return errors.Join(t.expect(ctx, "", t.keys), t.expect(ctx, t.keys[2], t.keys[3:]))
}

func (t *trial) deletes(ctx context.Context) error {
	if err := t.store.Delete(ctx, t.keys); err != nil {
		return err
	}
	switch _, err := t.store.Get(ctx, t.keys[0]); {
	case err == nil:
		return unfit("a deleted object can still be read")
	case !errors.Is(err, objstore.ErrNotFound):
		return fmt.Errorf("an absent key must read as absent, which on S3 takes s3:ListBucket: %w", err)
	}
	return t.expect(ctx, "", nil)
}

func (t *trial) expect(ctx context.Context, after string, want []string) error {
	page, _, err := t.store.List(ctx, t.prefix, after)
	if err == nil && !slices.EqualFunc(page, want, func(e objstore.Entry, key string) bool { return e.Key == key }) {
		return unfit("it listed %d keys, where the %d keys %v belong, in that order", len(page), len(want), want)
	}
	return err
}
