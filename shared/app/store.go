package app

import (
	"context"
	"errors"
	"strings"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/folder"
	"github.com/siltdb/silt/shared/objstore/identity"
	"github.com/siltdb/silt/shared/objstore/qualify"
	"github.com/siltdb/silt/shared/objstore/s3store"
	"github.com/siltdb/silt/shared/tenant"
)

// OpenStore returns the back end that a --store setting names.
func OpenStore(ctx context.Context, location string) (objstore.Store, error) {
	switch {
	case strings.HasPrefix(location, "s3://"):
		return s3store.Open(ctx, location)
	case location == "" || strings.Contains(location, "://"):
		return nil, fault.Invalid.Errorf("store %q is neither a folder nor s3://bucket/prefix", location)
	default:
		return folder.Open(location)
	}
}

// Qualify tests a store, and records in it that it passed.
func Qualify(ctx context.Context, store objstore.Store, h host.Host, passed func(property string)) error {
	if backup, err := identity.ReadBackup(ctx, store); backup.Restoring {
		return fault.Invalid.Errorf("a restore into it has not finished; run `silt restore` again")
	} else if err == nil {
		return fault.Invalid.Errorf("it is a backup; copy it to a new store with `silt restore`")
	} else if errors.Is(err, fault.Corrupt) || errors.Is(err, fault.Newer) || errors.Is(err, fault.Unavailable) {
		return err
	}
	if err := qualify.Run(ctx, store, h, passed); err != nil {
		return err
	}
	return identity.Qualified(ctx, store, h)
}

// setUp qualifies a new store and creates the default tenant. On a store that is
// set up it takes one round of requests.
func (a *App) setUp(ctx context.Context) error {
	var errs [2]error
	_ = a.Host.Each(2, 2, func(_, i int) error {
		if i == 0 {
			_, errs[i] = a.Tenants.Get(ctx, tenant.Default)
		} else {
			_, errs[i] = identity.ReadStore(ctx, a.Store)
		}
		return nil
	})
	noTenant, noRecord := errs[0], errs[1]
	if errors.Is(noRecord, objstore.ErrNotFound) {
		if noRecord = Qualify(ctx, a.Store, a.Host, func(string) {}); noRecord == nil {
			a.Log.Info("the store is new, and has qualified")
		}
	}
	if noRecord != nil {
		return noRecord
	}
	if errors.Is(noTenant, objstore.ErrNotFound) {
		return a.createDefault(ctx)
	}
	return noTenant
}

// createDefault refuses a store that has data and no tenant: a new tenant would
// make it look empty.
func (a *App) createDefault(ctx context.Context) error {
	for _, prefix := range []string{layout.InboxRoot, layout.DataRoot} {
		page, _, err := a.Store.List(ctx, prefix, "")
		if err != nil {
			return err
		}
		if len(page) == 0 {
			continue
		}
		// Another process may have set the store up, and taken writes, since we looked.
		if _, err = a.Tenants.Get(ctx, tenant.Default); errors.Is(err, objstore.ErrNotFound) {
			err = fault.Corrupt.Errorf("it holds %s but no %s; run `silt repair`, or give silt an empty folder or prefix",
				page[0].Key, layout.TenantRoot+tenant.Default)
		}
		return err
	}
	_, err := a.Tenants.Create(ctx, tenant.Default)
	return err
}
