// Package memstore is a store in memory that is no kinder than S3. It injects
// S3's faults and latency, and keeps the bill at S3's prices.
package memstore

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
)

// Store implements objstore.Store.
type Store struct {
	host host.Host

	mu       sync.Mutex
	objects  map[string]objstore.Object
	keys     keySet
	behavior Behavior
	late     []lateWrite
	usage    Usage
}

// New returns an empty store with no faults and no latency.
func New(h host.Host) *Store {
	return &Store{host: h, objects: map[string]objstore.Object{}}
}

// Get implements objstore.Store.
func (s *Store) Get(ctx context.Context, key string) (objstore.Object, error) {
	return s.read(ctx, key, 0, 1<<62)
}

// GetRange implements objstore.Store.
func (s *Store) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	o, err := s.read(ctx, key, offset, length)
	return o.Data, err
}

func (s *Store) read(ctx context.Context, key string, offset, length int64) (result objstore.Object, err error) {
	err = s.request(ctx, Get, key, func() (int, error) {
		o, ok := s.objects[key]
		if !ok {
			return 0, s.absent()
		}
		size := int64(len(o.Data))
		o.Data = bytes.Clone(o.Data[min(offset, size):min(offset+length, size)])
		result = o
		return len(o.Data), nil
	})
	return result, err
}

// Create implements objstore.Store.
func (s *Store) Create(ctx context.Context, key string, data []byte) error {
	return s.write(ctx, key, data, func(_ objstore.Object, exists bool) bool { return !exists })
}

// Swap implements objstore.Store.
func (s *Store) Swap(ctx context.Context, key string, data []byte, etag string) error {
	return s.write(ctx, key, data, func(o objstore.Object, exists bool) bool { return exists && o.ETag == etag })
}

func (s *Store) write(ctx context.Context, key string, data []byte, holds func(objstore.Object, bool) bool) error {
	data = bytes.Clone(data)
	return s.request(ctx, Put, key, func() (int, error) {
		old, exists := s.objects[key]
		if !holds(old, exists) {
			return len(data), objstore.ErrPrecondition
		}
		s.keys.add(key)
		s.objects[key] = objstore.Object{Data: data, ETag: fmt.Sprintf("%x", xxh3.Hash(data)), Modified: s.host.Now()}
		s.usage.Stored += int64(len(data) - len(old.Data))
		return len(data), nil
	})
}

// List implements objstore.Store.
func (s *Store) List(ctx context.Context, prefix, after string) (page []objstore.Entry, more bool, err error) {
	err = s.request(ctx, List, prefix, func() (int, error) {
		for key := range s.keys.from(max(prefix, after+"\x00")) {
			if !strings.HasPrefix(key, prefix) {
				break
			}
			if more = len(page) == objstore.PageSize; more {
				break
			}
			o := s.objects[key]
			page = append(page, objstore.Entry{Key: key, Size: int64(len(o.Data)), Modified: o.Modified})
		}
		return 0, nil
	})
	return page, more, err
}

// Delete implements objstore.Store.
func (s *Store) Delete(ctx context.Context, keys []string) error {
	if len(keys) == 0 || len(keys) > objstore.PageSize {
		return fmt.Errorf("S3 deletes 1 to %d keys in a request, not %d", objstore.PageSize, len(keys))
	}
	keys = slices.Clone(keys)
	return s.request(ctx, Delete, keys[0], func() (int, error) {
		var err error
		for _, key := range keys {
			if s.chance(s.behavior.Faults.PartialDelete / float64(len(keys))) {
				err = injected("InternalError for one key")
			} else {
				s.usage.Stored -= int64(len(s.objects[key].Data))
				s.keys.remove(key)
				delete(s.objects, key)
			}
		}
		return 0, err
	})
}

// Peek returns an object's bytes, which must not be changed. It is no request: it
// meets no fault, takes no time and costs nothing.
func (s *Store) Peek(key string) (data []byte, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.land(s.host.Now())
	o, ok := s.objects[key]
	return o.Data, ok
}
