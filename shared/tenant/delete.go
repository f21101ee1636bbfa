package tenant

import (
	"context"
	"errors"
	"strings"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Delete ends a tenant for good, and frees its name. Garbage collection removes its
// objects. The grave comes first, so that if Delete is cut short, garbage collection
// finishes it.
func (r *Registry) Delete(ctx context.Context, t *Record) error {
	if t.Name == Default {
		return fault.Refused.Errorf("the tenant %s cannot be deleted", Default)
	}
	grave, err := (&Record{Name: t.Name, ID: t.ID, Created: t.Created, Deleted: true}).Encode()
	if err == nil {
		err = objstore.CreateUnique(ctx, r.store, layout.GraveRoot+t.ID, grave)
	}
	if err != nil {
		return err
	}
	return r.Bury(ctx, t.ID)
}

// Grave is a deleted tenant.
type Grave struct {
	ID string
	objstore.Entry
}

// Graves returns the deleted tenants.
func (r *Registry) Graves(ctx context.Context) ([]Grave, error) {
	entries, _, err := objstore.ListAll(ctx, r.store, layout.GraveRoot, 1<<30)
	var graves []Grave
	for _, e := range entries {
		if id := strings.TrimPrefix(e.Key, layout.GraveRoot); id != "" {
			graves = append(graves, Grave{id, e})
		}
	}
	return graves, err
}

// Bury makes tombstones of the HEADs and the record of a tenant that has a grave.
func (r *Registry) Bury(ctx context.Context, id string) error {
	t, err := r.read(ctx, layout.GraveRoot+id)
	if err != nil {
		return err
	}
	for _, signal := range layout.Signals() {
		if err := r.catalog.Bury(ctx, t.Unit(signal)); err != nil {
			return err
		}
	}
	if err := r.update(ctx, t, func(record *Record) { *record = *t }); !errors.Is(err, objstore.ErrNotFound) {
		return err
	}
	return nil
}
