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
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/tenant"
)

const (
	maxKeyBytes = 256
	// maxPooled keeps one huge request from holding its memory for good.
	maxPooled = 8 << 20
)

// Request is one write of metrics.
type Request struct {
	Tenant *tenant.Record
	// Key is the idempotency key, if there is one.
	Key string
	// Format names the protocol. With the body it identifies a keyed request.
	Format string
	Body   []byte
	// Decode must depend on nothing but its arguments. It may be called twice.
	Decode func(body []byte, b *batch.Builder) error
}

// Result is what became of a request.
type Result struct {
	batch.Counts
	// Token is the batch's name, or empty if there was nothing to store.
	Token string
}

// Service is safe for concurrent use.
type Service struct {
	writer           *inbox.Writer
	host             host.Host
	builders         sync.Pool
	stored, rejected prometheus.Counter
}

// New returns a Service.
func New(writer *inbox.Writer, h host.Host, reg prometheus.Registerer) *Service {
	samples := promauto.With(reg).NewCounterVec(prometheus.CounterOpts{
		Name: "silt_ingest_samples_total", Help: "Samples and exemplars in acknowledged requests.",
	}, []string{"outcome"})
	return &Service{
		writer: writer, host: h, builders: sync.Pool{New: func() any { return new(batch.Builder) }},
		stored: samples.WithLabelValues("stored"), rejected: samples.WithLabelValues("rejected"),
	}
}

// Metrics stores what is valid of a request. After an error of the request's own
// making, nothing is stored.
func (s *Service) Metrics(ctx context.Context, req Request) (Result, error) {
	b := s.builders.Get().(*batch.Builder)
	defer func() {
		if b.Size() <= maxPooled {
			s.builders.Put(b)
		}
	}()
	name, err := s.write(ctx, req, func(terms inbox.Terms) (inbox.Part, error) {
		b.Reset(terms)
		if err := req.Decode(req.Body, b); err != nil {
			return inbox.Part{}, err
		}
		return b.Finish()
	})
	if err != nil {
		return Result{}, err
	}
	s.stored.Add(float64(b.Floats + b.Histograms + b.Exemplars))
	s.rejected.Add(float64(b.Rejected))
	result := Result{Counts: b.Counts}
	if name != (inbox.Name{}) {
		result.Token = name.String()
	}
	return result, nil
}

func (s *Service) write(ctx context.Context, req Request, encode func(inbox.Terms) (inbox.Part, error)) (inbox.Name, error) {
	unit, now := req.Tenant.Unit(layout.Metrics), s.host.Now().UnixMilli()
	terms := inbox.Terms{Arrival: now, Oldest: req.Tenant.Oldest(unit.Signal, now)}
	if len(req.Key) > maxKeyBytes {
		return inbox.Name{}, fault.Invalid.Errorf("Idempotency-Key has %d bytes and the limit is %d", len(req.Key), maxKeyBytes)
	}
	if req.Key != "" {
		digest := sha256.New()
		digest.Write([]byte(req.Format + "\n"))
		digest.Write(req.Body)
		return s.writer.WriteKeyed(ctx, unit, inbox.Keyed{Key: req.Key, Digest: digest.Sum(nil), Terms: terms, Encode: encode})
	}
	part, err := encode(terms)
	if err != nil || len(part.Data) == 0 {
		return inbox.Name{}, err
	}
	return s.writer.Write(ctx, unit, part)
}
