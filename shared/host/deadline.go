package host

import (
	"context"
	"math"
	"time"
)

// timed is a context that also ends at a time on a host's clock.
type timed struct {
	context.Context //nolint:containedctx // It is a context.
	host            Host
	deadline        time.Time
}

type timedKey struct{}

// WithTimeout is context.WithTimeout by the clock of h, which a simulation moves
// faster than the real one.
func WithTimeout(ctx context.Context, h Host, d time.Duration) (context.Context, context.CancelFunc) {
	deadline := h.Now().Add(min(d, Left(ctx)))
	ctx, cancel := context.WithTimeout(ctx, d)
	return &timed{ctx, h, deadline}, cancel
}

func (t *timed) Err() error {
	if err := t.Context.Err(); err != nil || t.host.Now().Before(t.deadline) {
		return err
	}
	return context.DeadlineExceeded
}

func (t *timed) Value(key any) any {
	if key == (timedKey{}) {
		return t
	}
	return t.Context.Value(key)
}

// Left returns the time until the deadline of ctx, or centuries if it has none.
func Left(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return math.MaxInt64 / 2
	}
	if t, ok := ctx.Value(timedKey{}).(*timed); ok {
		return t.deadline.Sub(t.host.Now())
	}
	return time.Until(deadline)
}
