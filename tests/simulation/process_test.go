package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/cache"
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/snapshot"
	"github.com/siltdb/silt/shared/tenant"
)

var (
	errDead = errors.New("the process has died")
	errDisk = errors.New("input/output error")
)

// process is one silt. It is also its own connection to the store, where it is paused
// and killed.
type process struct {
	world   *world
	machine *Machine
	config  maintain.Config
	reader  *snapshot.Reader[rows]
	server  *maintain.Worker

	// mortal is set if the process meets any of the hazards.
	mortal, dead bool
	// badPrefix is where some of its reads meet a lasting error.
	badPrefix string
}

func (w *world) newProcess(name string, mortal bool) *process {
	p := &process{world: w, machine: &Machine{Scheduler: w.Scheduler}, mortal: mortal}
	var pages *cache.Cache
	if mortal && w.hazards.skew > 0 && w.IntN(2) == 0 {
		p.machine.Skew = time.Duration(w.Int64N(int64(2*w.hazards.skew))) - w.hazards.skew
	}
	if mortal && w.IntN(6) == 0 {
		p.badPrefix = []string{layout.InboxRoot, layout.CatalogRoot}[w.IntN(2)]
	} else if !mortal || w.IntN(2) == 0 {
		pages = cache.New(1 << 30)
	}
	p.connect(p, pages)
	p.server = p.jobs().Server(name)
	return p
}

func (p *process) connect(backend objstore.Store, pages *cache.Cache) {
	store := objstore.NewClient(backend, p.machine, nil)
	c := catalog.New(store, p.machine, pages)
	p.config = maintain.Config{
		Store: store, Catalog: c, Tenants: tenant.NewRegistry(store, c, p.machine), Host: p.machine, Log: slog.New(slog.DiscardHandler),
		Engines: map[layout.Signal]maintain.Engine{signal: engine{store}}, GCDelay: p.world.gcDelay, Timing: p.world.timing,
	}
	p.reader = &snapshot.Reader[rows]{Store: store, Catalog: c, Cache: pages, Host: p.machine, Decode: decodeRows}
}

// jobs returns a Maintainer that has no job running, so that none waits for its turn.
func (p *process) jobs() *maintain.Maintainer { return maintain.New(p.config, nil) }

// send makes a request. A pause strikes after the deadline was checked, and a crash
// before the request or before its answer.
func (p *process) send(ctx context.Context, op, key string, request func(context.Context) error) error {
	w := p.world
	hazard := func(chance float64) bool { return p.mortal && w.Float64() < chance }
	if hazard(w.hazards.pause) || op == "swap" && hazard(3*w.hazards.pause) {
		w.count["pauses"]++
		w.Wait([]time.Duration{time.Second, 10 * time.Second, 5 * time.Minute, 3 * time.Hour}[w.IntN(4)])
		ctx = context.WithoutCancel(ctx)
	}
	if p.dead = p.dead || hazard(w.hazards.crash); p.dead {
		return errDead
	}
	if op == "get" && p.badPrefix != "" && strings.HasPrefix(key, p.badPrefix) && !strings.Contains(key, catalog.HeadName) && hazard(0.5) {
		return errDisk
	}
	w.Wait(time.Duration(w.Int64N(int64(20 * time.Millisecond))))
	fmt.Fprint(w.trace, op, key)
	w.observe()
	err := request(ctx)
	w.observe()
	if p.dead = p.dead || hazard(w.hazards.crash); p.dead {
		return errDead
	}
	return err
}

func (p *process) Get(ctx context.Context, key string) (o objstore.Object, err error) {
	err = p.send(ctx, "get", key, func(ctx context.Context) error { o, err = p.world.store.Get(ctx, key); return err })
	return o, err
}

func (p *process) GetRange(ctx context.Context, key string, offset, length int64) (data []byte, err error) {
	err = p.send(ctx, "get", key, func(ctx context.Context) error {
		data, err = p.world.store.GetRange(ctx, key, offset, length)
		return err
	})
	return data, err
}

func (p *process) Create(ctx context.Context, key string, data []byte) error {
	return p.send(ctx, "create", key, func(ctx context.Context) error { return p.world.store.Create(ctx, key, data) })
}

func (p *process) Swap(ctx context.Context, key string, data []byte, etag string) error {
	return p.send(ctx, "swap", key, func(ctx context.Context) error { return p.world.store.Swap(ctx, key, data, etag) })
}

func (p *process) List(ctx context.Context, prefix, after string) (page []objstore.Entry, more bool, err error) {
	err = p.send(ctx, "list", prefix, func(ctx context.Context) error { page, more, err = p.world.store.List(ctx, prefix, after); return err })
	// Short pages, so that a listing is no snapshot.
	if n := 25; len(page) > n {
		page, more = page[:n], true
	}
	return page, more, err
}

func (p *process) Delete(ctx context.Context, keys []string) error {
	return p.send(ctx, "delete", keys[0], func(ctx context.Context) error {
		p.world.checkDelete(keys)
		return p.world.store.Delete(ctx, keys)
	})
}
