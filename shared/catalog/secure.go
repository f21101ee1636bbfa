package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Secure brings HEAD's copy up to head, or past it. Whoever deletes an object on
// the strength of a HEAD calls it first, so the copy and the inbox together always
// hold every acknowledged write, and a lost HEAD can be rebuilt exactly.
//
// It always writes. In a folder that syncs the directory, and with it a HEAD whose
// writer died before syncing.
func (c *Catalog) Secure(ctx context.Context, unit layout.Unit, head *Head) error {
	key := unit.Catalog(CopyName)
	mine, err := headFormat().Marshal(head)
	if err != nil {
		return err
	}
	for attempt := range commitAttempts {
		err := objstore.Replace(ctx, c.store, key, func(old objstore.Object) ([]byte, error) {
			var saved Head
			switch err := headFormat().Unmarshal(key, old.Data, &saved); {
			case errors.Is(err, fault.Newer):
				return nil, err
			case err == nil && saved.Generation > head.Generation:
				return nil, fmt.Errorf("%w: HEAD has been rebuilt", ErrOvertaken)
			case err == nil && saved.Generation == head.Generation && saved.Version > head.Version:
				return old.Data, nil
			}
			return mine, nil
		})
		if !errors.Is(err, objstore.ErrPrecondition) {
			return err
		}
		if err := host.Backoff(ctx, c.host, attempt); err != nil {
			return err
		}
	}
	return contended(key)
}
