// Package ingestapp wires the ingest function.
package ingestapp

import (
	"time"

	"github.com/siltdb/silt/shared/api/gate"
	"github.com/siltdb/silt/shared/api/jsonlines"
	"github.com/siltdb/silt/shared/api/otlp"
	"github.com/siltdb/silt/shared/api/remotewrite"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/ingest"
)

// timeout covers a slow upload and then a slow store.
const timeout = time.Minute

// Mount adds the write routes. written is called after each new batch.
func Mount(a *app.App, written func()) {
	service := ingest.New(inbox.NewWriter(a.Store, a.Host, written), a.Host, a.Metrics)
	bodies := gate.NewBodies(a.Share("memory for writes", 8))
	a.Gate.Add(remotewrite.Routes(service, bodies, timeout)...)
	a.Gate.Add(otlp.Routes(service, bodies, timeout)...)
	a.Gate.Add(jsonlines.Route(service, bodies, timeout))
}
