package objstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
)

// attempts rides out a burst of throttling in about a second. Past that, the
// sender's own retry is the better one.
const attempts = 7

// Client is the Store that the rest of silt uses. Around a back end it retries
// passing failures, names the key in errors, keeps metrics, and charges each
// attempt to the budget in the context.
type Client struct {
	backend                Store
	host                   host.Host
	get, put, list, remove operation
}

type operation struct {
	name            string
	seconds         prometheus.Observer
	failures, bytes prometheus.Counter
}

// NewClient wraps a back end.
func NewClient(backend Store, h host.Host, reg prometheus.Registerer) *Client {
	with, by := promauto.With(reg), []string{"op"}
	seconds := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "silt_store_request_seconds", Help: "Duration of requests to the store.",
		Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
	}, by)
	failures := with.NewCounterVec(prometheus.CounterOpts{
		Name: "silt_store_failures_total", Help: "Store requests that failed. An absent key or a false condition is no failure.",
	}, by)
	bytes := with.NewCounterVec(prometheus.CounterOpts{
		Name: "silt_store_bytes_total", Help: "Object bytes sent to or read from the store.",
	}, by)
	op := func(name string) operation {
		return operation{name, seconds.WithLabelValues(name), failures.WithLabelValues(name), bytes.WithLabelValues(name)}
	}
	return &Client{backend, h, op("get"), op("put"), op("list"), op("delete")}
}

func (c *Client) do(ctx context.Context, op *operation, key string, request func() (bytes int, err error)) error {
	account := budget.From(ctx)
	for attempt := 0; ; attempt++ {
		if err := errors.Join(ctx.Err(), account.Request()); err != nil {
			return err
		}
		start := c.host.Now()
		n, err := request()
		op.seconds.Observe(c.host.Now().Sub(start).Seconds())
		op.bytes.Add(float64(n))
		account.Transfer(n)
		if err == nil {
			return nil
		}
		if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrPrecondition) {
			op.failures.Inc()
		}
		if !errors.Is(err, fault.Unavailable) || attempt == attempts-1 || host.Backoff(ctx, c.host, attempt) != nil {
			return fmt.Errorf("%s %s: %w", op.name, key, err)
		}
	}
}

// Get implements Store.
func (c *Client) Get(ctx context.Context, key string) (o Object, err error) {
	err = c.do(ctx, &c.get, key, func() (int, error) {
		o, err = c.backend.Get(ctx, key)
		return len(o.Data), err
	})
	return o, err
}

// GetRange implements Store.
func (c *Client) GetRange(ctx context.Context, key string, offset, length int64) (data []byte, err error) {
	err = c.do(ctx, &c.get, key, func() (int, error) {
		data, err = c.backend.GetRange(ctx, key, offset, length)
		return len(data), err
	})
	return data, err
}

// Create implements Store.
func (c *Client) Create(ctx context.Context, key string, data []byte) error {
	return c.do(ctx, &c.put, key, func() (int, error) { return len(data), c.backend.Create(ctx, key, data) })
}

// Swap implements Store.
func (c *Client) Swap(ctx context.Context, key string, data []byte, etag string) error {
	return c.do(ctx, &c.put, key, func() (int, error) { return len(data), c.backend.Swap(ctx, key, data, etag) })
}

// List implements Store.
func (c *Client) List(ctx context.Context, prefix, after string) (page []Entry, more bool, err error) {
	err = c.do(ctx, &c.list, prefix, func() (int, error) {
		page, more, err = c.backend.List(ctx, prefix, after)
		return 0, err
	})
	return page, more, err
}

// Delete implements Store.
func (c *Client) Delete(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return c.do(ctx, &c.remove, keys[0], func() (int, error) { return 0, c.backend.Delete(ctx, keys) })
}
