// Package duck is DuckDB, and the only package that needs cgo.
//
// DuckDB holds no data and can reach none: files, the network, extensions and
// settings are all closed to it. A statement's tables are a function that Go fills,
// with what the caller of that one statement supplies.
package duck

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

const (
	// idleConns is how many connections stay open, with their prepared statements.
	idleConns = 16
	// threadMemory is about the least with which a thread can sort.
	threadMemory = 32 << 20
)

// Config bounds a database.
type Config struct {
	// Memory is shared by all statements that run at once, and so is Spill, the size
	// of the folder SpillDir.
	Memory, Spill int64
	SpillDir      string
	Threads       int
	// Predicates are functions of two texts that statements may call, by name.
	Predicates map[string]func(a, b []byte) bool
}

// DB is safe for concurrent use.
type DB struct {
	handle mapping.Database
	// conns maps the ID of each connection to its *Conn.
	conns sync.Map

	mu   sync.Mutex
	idle []*Conn
}

// Open starts a database in memory.
func Open(c Config) (*DB, error) {
	var config mapping.Config
	defer mapping.DestroyConfig(&config)
	if mapping.CreateConfig(&config) == mapping.StateError {
		return nil, errors.New("configure DuckDB: out of memory")
	}
	for _, setting := range [][2]string{
		{"memory_limit", fmt.Sprintf("%dB", c.Memory)}, {"threads", strconv.Itoa(min(c.Threads, max(1, int(c.Memory/threadMemory))))},
		{"temp_directory", c.SpillDir},
		{"autoinstall_known_extensions", "false"}, {"autoload_known_extensions", "false"}, {"allow_persistent_secrets", "false"},
		// Without an ORDER BY, a table's rows are in no order anyway.
		{"preserve_insertion_order", "false"},
		// There is no stored state that an internal error could have left inconsistent.
		{"disable_database_invalidation", "true"},
	} {
		if mapping.SetConfig(config, setting[0], setting[1]) == mapping.StateError {
			return nil, fmt.Errorf("DuckDB does not take %s = %q", setting[0], setting[1])
		}
	}
	db := &DB{}
	var problem string
	if mapping.OpenExt(":memory:", &db.handle, config, &problem) == mapping.StateError {
		return nil, fmt.Errorf("open DuckDB: %s", problem)
	}
	if err := db.setUp(c); err != nil {
		db.Close()
		return nil, fmt.Errorf("set DuckDB up: %w", err)
	}
	return db, nil
}

func (db *DB) setUp(c Config) error {
	var conn mapping.Connection
	if mapping.Connect(db.handle, &conn) == mapping.StateError {
		return errConnect
	}
	defer mapping.Disconnect(&conn)
	if err := db.registerTables(conn); err != nil {
		return err
	}
	for name, predicate := range c.Predicates {
		if err := registerPredicate(conn, name, predicate); err != nil {
			return err
		}
	}
	// DuckDB ignores this limit if it is given at the start.
	return run(conn, fmt.Sprintf("SET max_temp_directory_size = '%dB'; ", c.Spill)+guards(c.Memory)+`;
		SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET enable_external_access = false;
		SET allowed_configs = ['errors_as_json']; SET lock_configuration = true`)
}

var errConnect = errors.New("cannot connect to DuckDB")

// run runs statements of our own, which return nothing.
func run(conn mapping.Connection, text string) error {
	var result mapping.Result
	defer mapping.DestroyResult(&result)
	if mapping.Query(conn, text, &result) == mapping.StateError {
		return parseError(mapping.ResultError(&result))
	}
	return nil
}

// Conn returns a connection for the caller alone, who must release it.
func (db *DB) Conn() (*Conn, error) {
	db.mu.Lock()
	if n := len(db.idle); n > 0 {
		defer db.mu.Unlock()
		c := db.idle[n-1]
		db.idle = db.idle[:n-1]
		return c, nil
	}
	db.mu.Unlock()
	c := &Conn{db: db, prepared: map[string]*prepared{}}
	if mapping.Connect(db.handle, &c.handle) == mapping.StateError {
		return nil, errConnect
	}
	var client mapping.ClientContext
	mapping.ConnectionGetClientContext(c.handle, &client)
	defer mapping.DestroyClientContext(&client)
	c.id = mapping.ClientContextGetConnectionId(client)
	db.conns.Store(c.id, c)
	if err := run(c.handle, "SET errors_as_json = true"); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// Release gives a connection back.
func (c *Conn) Release() {
	reusable := c.StartClock() == nil
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	if reusable && len(c.db.idle) < idleConns {
		c.db.idle = append(c.db.idle, c)
	} else {
		c.close()
	}
}

// Close ends the database. All connections must have been released.
func (db *DB) Close() {
	for _, c := range db.idle {
		c.close()
	}
	db.idle = nil
	mapping.Close(&db.handle)
}
