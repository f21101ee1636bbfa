// Package ingest stores decoded requests in the inbox. When it returns without an
// error, the bucket has what was accepted and every later query sees it.
package ingest

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	maxKeyBytes = 256
	// maxPooled keeps one huge request from holding its memory for good.
	maxPooled = 8 << 20
)

// Request is one write, which B encodes.
type Request[B any] struct {
	Tenant *tenant.Record
	// Key is the idempotency key, if there is one.
	Key string
	// Format names the protocol. With the body it identifies a keyed request.
	Format string
	Body   []byte
	// Decode must depend on nothing but its arguments. It may be called twice.
	Decode func(body []byte, b *B) error
}

// Service is safe for concurrent use.
type Service struct {
	writer                        *inbox.Writer
	host                          host.Host
	metricBuilders, eventBuilders sync.Pool
	stored, rejected              prometheus.Counter
	records                       *prometheus.CounterVec
}

// New returns a Service.
func New(writer *inbox.Writer, h host.Host, reg prometheus.Registerer) *Service {
	samples := promauto.With(reg).NewCounterVec(prometheus.CounterOpts{
		Name: "silt_ingest_samples_total", Help: "Samples and exemplars in acknowledged requests.",
	}, []string{"outcome"})
	return &Service{
		writer: writer, host: h, stored: samples.WithLabelValues("stored"), rejected: samples.WithLabelValues("rejected"),
		records: promauto.With(reg).NewCounterVec(prometheus.CounterOpts{
			Name: "silt_ingest_records_total", Help: "Logs and spans in acknowledged requests.",
		}, []string{"signal", "outcome"}),
	}
}

// builder encodes a request.
type builder[B any] interface {
	*B
	Size() int
}

// borrow returns a builder, and the function that gives it back.
func borrow[B any, P builder[B]](pool *sync.Pool) (_ *B, giveBack func()) {
	b, ok := pool.Get().(*B)
	if !ok {
		b = new(B)
	}
	return b, func() {
		if P(b).Size() <= maxPooled {
			pool.Put(b)
		}
	}
}

// write returns the batch's name, which is empty if there was nothing to store.
func write[B any](ctx context.Context, s *Service, signal layout.Signal, req Request[B], encode func(inbox.Terms) (inbox.Part, error)) (token string, err error) {
	unit, now := req.Tenant.Unit(signal), s.host.Now().UnixMilli()
	terms := inbox.Terms{Arrival: now, Oldest: req.Tenant.Oldest(unit.Signal, now)}
	if len(req.Key) > maxKeyBytes {
		return "", fault.Invalid.Errorf("Idempotency-Key has %d bytes and the limit is %d", len(req.Key), maxKeyBytes)
	}
	var name inbox.Name
	if req.Key != "" {
		digest := sha256.New()
		digest.Write([]byte(req.Format + "\n"))
		digest.Write(req.Body)
		name, err = s.writer.WriteKeyed(ctx, unit, inbox.Keyed{Key: req.Key, Digest: digest.Sum(nil), Terms: terms, Encode: encode})
	} else {
		var part inbox.Part
		if part, err = encode(terms); err == nil && len(part.Data) > 0 {
			name, err = s.writer.Write(ctx, unit, part)
		}
	}
	if err != nil || name == (inbox.Name{}) {
		return "", err
	}
	return name.String(), nil
}
