package inbox

import (
	"context"
	"sync"
	"time"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	// worthWaiting is the longest that a request should wait in order to share a
	// PUT. A disk answers sooner, so requests gather behind one PUT and share an
	// fsync. S3 does not, so each has its own until maxPuts are in flight.
	worthWaiting = 5 * time.Millisecond
	maxPuts      = 64
	// These keep a shared batch small enough to fold and to query.
	maxShared        = 4 << 20
	maxSharedDecoded = 32 << 20
	// putTimeout ends a shared PUT, which no caller's context does.
	putTimeout = 25 * time.Second
)

// Part is one request's events, encoded by their engine.
type Part struct {
	Data   []byte
	Events layout.Span
	// Decoded is about the memory that reading the part takes.
	Decoded int
}

// Writer puts batches in the inbox. It is safe for concurrent use, and it starts
// no goroutine: each PUT is made by one of the callers that wait for it.
type Writer struct {
	store   objstore.Store
	host    host.Host
	written func()
	buffers sync.Pool

	mu    sync.Mutex
	lanes map[layout.Unit]*lane
	// latency is a moving average of recent PUTs.
	latency time.Duration
}

// lane is a unit with PUTs in flight.
type lane struct {
	flying    int
	lastStart time.Time
	waiting   *group
}

// group is the requests that share a batch.
type group struct {
	*buffers
	events  layout.Span
	decoded int
	// start and done are closed when the PUT may begin, and when it has ended.
	start, done chan struct{}
	name        Name
	err         error
}

type buffers struct{ payload, object []byte }

// NewWriter returns a Writer that calls written after each new batch.
func NewWriter(store objstore.Store, h host.Host, written func()) *Writer {
	return &Writer{
		store: store, host: h, written: written, lanes: map[layout.Unit]*lane{}, latency: worthWaiting,
		buffers: sync.Pool{New: func() any { return new(buffers) }},
	}
}

// Write returns once the store has the part. If ctx ends first, the part may be
// stored all the same. Write keeps no reference to the part.
func (w *Writer) Write(ctx context.Context, unit layout.Unit, part Part) (Name, error) {
	g, leads := w.join(unit, part)
	if !leads {
		select {
		case <-g.done:
			return g.name, g.err
		case <-ctx.Done():
			return Name{}, ctx.Err()
		}
	}
	<-g.start
	// Others depend on this PUT, so this caller's cancellation must not end it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), putTimeout)
	defer cancel()
	began := w.host.Now()
	g.name = Name{ID{began.UnixMilli(), w.host.Uint64()}, g.events}
	g.err = w.put(ctx, unit, g.name, g.buffers)
	w.land(unit, w.host.Now().Sub(began))
	close(g.done)
	return g.name, g.err
}

// join adds the part to the unit's waiting group. The first to join one leads it.
func (w *Writer) join(unit layout.Unit, part Part) (g *group, leads bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.lanes[unit]
	if l == nil {
		l = &lane{}
		w.lanes[unit] = l
	}
	now := w.host.Now()
	if g = l.waiting; g != nil && (len(g.payload)+len(part.Data) > maxShared || g.decoded+part.Decoded > maxSharedDecoded) {
		l.launch(now)
	}
	if leads = l.waiting == nil; leads {
		l.waiting = &group{buffers: w.getBuffers(), events: layout.Never(), start: make(chan struct{}), done: make(chan struct{})}
	}
	g = l.waiting
	g.payload, g.events = frame.AppendBytes(g.payload, part.Data), g.events.Union(part.Events)
	g.decoded += part.Decoded
	soonFree := w.latency < worthWaiting && now.Sub(l.lastStart) < worthWaiting
	if l.flying == 0 || !soonFree && l.flying < maxPuts {
		l.launch(now)
	}
	return g, leads
}

func (l *lane) launch(now time.Time) {
	close(l.waiting.start)
	l.waiting, l.lastStart = nil, now
	l.flying++
}

// land ends a PUT, and lets the group that waited for it go.
func (w *Writer) land(unit layout.Unit, took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latency += (took - w.latency) / 8
	l := w.lanes[unit]
	l.flying--
	if l.waiting != nil {
		l.launch(w.host.Now())
	} else if l.flying == 0 {
		delete(w.lanes, unit)
	}
}

func (w *Writer) getBuffers() *buffers {
	b := w.buffers.Get().(*buffers)
	b.payload = b.payload[:0]
	return b
}

// put stores a batch and releases its buffers. The name was chosen once, so if a
// retry finds the key taken, the first attempt landed.
func (w *Writer) put(ctx context.Context, unit layout.Unit, name Name, b *buffers) error {
	b.object = batchFormat().Append(b.object[:0], b.payload)
	if err := objstore.CreateUnique(ctx, w.store, unit.Inbox(name.String()), b.object); err != nil {
		return err // An HTTP transport may still be reading the buffer.
	}
	w.written()
	if cap(b.payload) <= maxShared {
		w.buffers.Put(b)
	}
	return nil
}
