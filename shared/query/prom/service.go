// Package prom answers PromQL and the lookups that go with it, each from one
// snapshot of a tenant's metrics.
package prom

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/segment"
	"github.com/siltdb/silt/shared/query/tuned"
	"github.com/siltdb/silt/shared/snapshot"
)

// Config is what a Service depends on.
type Config struct {
	Snapshots *snapshot.Reader[*batch.Batch]
	Features  Features
	// Limits is what the budget of each query allows.
	Limits  budget.Limits
	Workers int
}

// Service is safe for concurrent use.
type Service struct {
	snapshots *snapshot.Reader[*batch.Batch]
	source    segment.Source
	parser    parser.Parser
	engine    *promql.Engine
	tuned     *tuned.Evaluator
	answered  map[Path]prometheus.Counter
}

// New returns a Service.
func New(c Config, reg prometheus.Registerer) *Service {
	s := &Service{
		snapshots: c.Snapshots,
		source:    segment.Source{Store: c.Snapshots.Store, Cache: c.Snapshots.Cache, Host: c.Snapshots.Host},
		parser:    parser.NewParser(c.Features.Parser),
		tuned:     &tuned.Evaluator{Host: c.Snapshots.Host, Workers: c.Workers, DelayedNameRemoval: c.Features.DelayedNameRemoval},
		answered:  map[Path]prometheus.Counter{},
	}
	s.engine = promql.NewEngine(promql.EngineOpts{
		Parser:                   s.parser,
		MaxSamples:               int(c.Limits.Memory / 32), // 16 bytes each, in slices that double.
		Timeout:                  c.Limits.Time,
		NoStepSubqueryIntervalFn: func(int64) int64 { return tuned.SubqueryStep.Milliseconds() },
		EnableAtModifier:         true,
		EnableNegativeOffset:     true,
		EnableDelayedNameRemoval: c.Features.DelayedNameRemoval,
		UseStartTimestamps:       true,
	})
	answered := promauto.With(reg).NewCounterVec(prometheus.CounterOpts{
		Name: "silt_promql_queries_total", Help: "PromQL queries answered, by how much of each the tuned path evaluated.",
	}, []string{"path"})
	for _, path := range []Path{Tuned, Mixed, Engine} {
		s.answered[path] = answered.WithLabelValues(string(path))
	}
	return s
}

// Parse parses an expression.
func (s *Service) Parse(query string) (parser.Expr, error) {
	if err := checkLength(query); err != nil {
		return nil, err
	}
	expr, err := s.parser.ParseExpr(query)
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	return expr, nil
}

// Parser returns the parser, with the features that are on.
func (s *Service) Parser() parser.Parser { return s.parser }

// View calls use with a view of the request's snapshot. use may be called again,
// as in snapshot.Reader.Read.
func (s *Service) View(ctx context.Context, req snapshot.Request[*batch.Batch], use func(*metrics.View) error) error {
	req.Seal = true
	return s.snapshots.Read(ctx, req, func(snap *metrics.Snapshot) error {
		budget.From(ctx).Enter("evaluate")
		return use(metrics.NewView(s.source, snap))
	})
}
