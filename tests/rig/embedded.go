package rig

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"time"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/server"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

// Embedded is a silt in this process. It runs no maintenance unless asked.
type Embedded struct {
	Client
	*server.Server
	// Unit is the default tenant's metrics.
	Unit layout.Unit

	front *httptest.Server
}

// Embed starts a silt on a back end, with no GC delay. adjust may change settings.
func Embed(backend objstore.Store, h host.Host, adjust ...func(*app.Settings)) (*Embedded, error) {
	ctx := context.Background()
	settings := app.Settings{Store: "embedded", Token: Token, Memory: 1 << 30, QueryTimeout: time.Minute}
	for _, f := range adjust {
		f(&settings)
	}
	a, err := app.New(ctx, settings, backend, h, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	s, err := server.New(a)
	if err != nil {
		return nil, err
	}
	record, err := a.Tenants.Get(ctx, tenant.Default)
	if err != nil {
		return nil, err
	}
	front := httptest.NewServer(a.Gate)
	return &Embedded{NewClient(front.URL), s, record.Unit(layout.Metrics), front}, nil
}

// Close stops the server.
func (e *Embedded) Close() {
	e.front.Close()
	e.SQL.Close()
}
