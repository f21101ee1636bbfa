// Package sql answers SQL over a tenant's logs, spans and samples, from one snapshot
// of each.
//
// DuckDB evaluates the statement, and pulls its rows from Go, which does all reading
// of the store. So the size of a table costs time but no memory, and only sorts, joins
// and aggregations spill.
package sql

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/events/sieve"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/query/duck"
	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/shared/query/sql/plan"
	"github.com/siltdb/silt/shared/tenant"
)

// statementsPerCore run at once, and more wait their turn. Most of the time a
// statement waits for the store.
const statementsPerCore = 4

// Config is what a Service depends on.
type Config struct {
	Events  map[layout.Signal]*events.Reader
	Metrics *prom.Service
	Cache   *cache.Cache
	// Memory is DuckDB's. It is taken from Pool for as long as any statement runs.
	Memory int64
	Pool   *budget.Pool
	// Spill bounds the folder that is made within TempDir.
	Spill   int64
	TempDir string
	Workers int
}

// Service is safe for concurrent use.
type Service struct {
	Config
	tables   []*plan.Table
	turns    chan struct{}
	answered prometheus.Counter

	mu      sync.Mutex
	db      *duck.DB
	folder  *spillFolder
	running int
}

// New returns a Service. DuckDB starts with the first statement.
func New(c Config, reg prometheus.Registerer) *Service {
	sweepSpill(c.TempDir)
	return &Service{
		Config: c, tables: plan.Tables(), turns: make(chan struct{}, statementsPerCore*c.Workers),
		answered: promauto.With(reg).NewCounter(prometheus.CounterOpts{Name: "silt_sql_statements_total", Help: "SQL statements answered."}),
	}
}

// Close stops DuckDB and deletes its folder, unless a statement is running.
func (s *Service) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil && s.running == 0 {
		s.db.Close()
		s.folder.remove()
		s.db = nil
	}
}

// Request is one statement.
type Request struct {
	Tenant *tenant.Record
	Text   string
	// Params is as in duck.Statement.
	Params map[string]any
	// Window limits every table, by events.During. The zero Window does not.
	Window events.Filter
	// Plain gives DuckDB every row, which is what all other plans are tested against.
	Plain bool
}

// Sink takes a result.
type Sink interface {
	duck.Sink
	// Reset forgets all that the sink has taken, and reports whether it could.
	Reset() bool
	// Hold makes sure, while it is on, that Reset can.
	Hold(on bool)
}

// Stats says, by table, what a statement read.
type Stats map[string]events.Stats

// Query runs a statement.
func (s *Service) Query(ctx context.Context, req Request, sink Sink) (Stats, error) {
	conn, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer s.end(conn)
	statement, err := s.parse(ctx, conn, req.Text)
	if err != nil {
		return nil, s.explain(err, "")
	}
	r := &run{Service: s, Request: req, conn: conn, statement: statement, sink: sink}
	if err := r.answer(ctx); err != nil {
		return nil, s.explain(err, r.plan.Text)
	}
	s.answered.Inc()
	return r.stats, nil
}

func (s *Service) parse(ctx context.Context, conn *duck.Conn, text string) (*plan.Statement, error) {
	key := cache.Key{Object: "sql:" + text}
	if statement, ok := cache.Get[*plan.Statement](s.Cache, key); ok {
		return statement, nil
	}
	statement, err := plan.Parse(ctx, conn, s.tables, text)
	if err == nil {
		s.Cache.Put(key, statement)
	}
	return statement, err
}

// begin waits for a turn, and returns a connection.
func (s *Service) begin(ctx context.Context) (conn *duck.Conn, err error) {
	select {
	case s.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err = s.open(); err == nil {
		conn, err = s.db.Conn()
	}
	if err == nil && s.running == 0 {
		if err = s.Pool.Take(s.Memory); err != nil {
			conn.Release()
		}
	}
	if err != nil {
		<-s.turns
		return nil, err
	}
	s.running++
	return conn, nil
}

func (s *Service) open() (err error) {
	if s.db != nil {
		return nil
	}
	if s.folder, err = newSpillFolder(s.TempDir, s.Spill); err != nil {
		return err
	}
	s.db, err = duck.Open(duck.Config{
		Memory: s.Memory, Spill: s.Spill, SpillDir: s.folder.path, Threads: s.Workers,
		Predicates: map[string]func(a, b []byte) bool{plan.HasWord: sieve.HasWord},
	})
	if err != nil {
		s.folder.remove()
	}
	return err
}

func (s *Service) end(conn *duck.Conn) {
	conn.Release()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running--; s.running == 0 {
		s.Pool.Give(s.Memory)
	}
	<-s.turns
}

// explain gives an error of DuckDB's its kind, and its place in the text.
func (s *Service) explain(err error, text string) error {
	e, ok := errors.AsType[*duck.Error](err)
	if !ok {
		return err
	}
	// What follows the first line is advice on settings, or a stack.
	cause, _, _ := strings.Cut(e.Message, "\n")
	switch strings.ToLower(e.Class) {
	case "out of memory":
		if len(s.turns) > 1 {
			return fault.Unavailable.Errorf("other statements are using the %d MiB that SQL shares; retry shortly", s.Memory>>20)
		}
		return fault.Refused.Errorf("the statement needs more than %d MiB of memory and %d MiB of disk (%s); "+
			"select fewer rows or columns, or raise --memory or --spill", s.Memory>>20, s.Spill>>20, cause)
	case "io":
		return fault.Unavailable.Errorf("the statement could not spill to disk: %s", cause)
	case "internal", "fatal":
		return fault.Refused.Errorf("DuckDB failed on this statement: %s", cause)
	default:
		return plan.Located(text, e.Position, e.Error())
	}
}
