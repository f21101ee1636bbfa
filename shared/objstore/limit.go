package objstore

import "context"

// Limit returns a view of s that has at most n requests in flight. Background work
// goes through one, so that it leaves connections for requests.
func Limit(s Store, n int) Store { return limited{s, make(chan struct{}, n)} }

type limited struct {
	store Store
	slots chan struct{}
}

func (l limited) do(ctx context.Context, request func() error) error {
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
		return request()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l limited) Get(ctx context.Context, key string) (o Object, err error) {
	err = l.do(ctx, func() error { o, err = l.store.Get(ctx, key); return err })
	return o, err
}

func (l limited) GetRange(ctx context.Context, key string, offset, length int64) (data []byte, err error) {
	err = l.do(ctx, func() error { data, err = l.store.GetRange(ctx, key, offset, length); return err })
	return data, err
}

func (l limited) Create(ctx context.Context, key string, data []byte) error {
	return l.do(ctx, func() error { return l.store.Create(ctx, key, data) })
}

func (l limited) Swap(ctx context.Context, key string, data []byte, etag string) error {
	return l.do(ctx, func() error { return l.store.Swap(ctx, key, data, etag) })
}

func (l limited) List(ctx context.Context, prefix, after string) (page []Entry, more bool, err error) {
	err = l.do(ctx, func() error { page, more, err = l.store.List(ctx, prefix, after); return err })
	return page, more, err
}

func (l limited) Delete(ctx context.Context, keys []string) error {
	return l.do(ctx, func() error { return l.store.Delete(ctx, keys) })
}
