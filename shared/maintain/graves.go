package maintain

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

// freshGrave is how long a deleted tenant is swept in every pass. After that it is
// swept every fullSweep for ever, since a delayed write has no deadline.
const freshGrave = 24 * time.Hour

// sweepGraves deletes the objects of the deleted tenants that this worker owns.
func (w *Worker) sweepGraves(ctx context.Context, roster lease.Roster) error {
	graves, failures := w.Tenants.Graves(ctx)
	for _, grave := range graves {
		unit := layout.Unit{Tenant: grave.ID, Signal: "all"}
		if !w.owns(roster, JobCompact, unit) {
			continue
		}
		var note Note
		_, _ = lease.Read(ctx, w.Store, unit.Lease(JobGC), &note) // Without a note it is due.
		if note.Succeeded.Sub(grave.Modified) > w.GCDelay+freshGrave && w.since(note.Succeeded) < fullSweep {
			continue
		}
		failures = errors.Join(failures, unlessHeld(w.leased(ctx, roster, JobGC, unit, func(ctx context.Context, _ *lease.Hold, _ *Note) error {
			return w.sweepGrave(ctx, grave)
		})))
	}
	return failures
}

func (m *Maintainer) sweepGrave(ctx context.Context, grave tenant.Grave) error {
	if err := m.Tenants.Bury(ctx, grave.ID); err != nil || m.since(grave.Modified) < m.GCDelay {
		return err
	}
	c := &collector{Maintainer: m}
	for _, root := range layout.UnitRoots() {
		for _, prefix := range []string{root, layout.AsideRoot + root} {
			for after, more := "", true; more; {
				page, truncated, err := m.Store.List(ctx, prefix+grave.ID+"/", after)
				if more = truncated; more {
					after = page[len(page)-1].Key
				}
				if err == nil {
					err = c.delete(ctx, slices.DeleteFunc(objstore.KeysOf(page), func(key string) bool {
						return prefix == layout.CatalogRoot && path.Base(key) == catalog.HeadName
					}))
				}
				if err != nil {
					return err
				}
			}
		}
	}
	var leases []string
	for _, signal := range layout.Signals() {
		for _, job := range Jobs() {
			leases = append(leases, layout.Unit{Tenant: grave.ID, Signal: signal}.Lease(job))
		}
	}
	return m.Store.Delete(ctx, leases)
}
