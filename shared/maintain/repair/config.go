package repair

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/identity"
	"github.com/siltdb/silt/shared/tenant"
)

// planStoreWide mends the objects that belong to no unit.
func (r *Repairer) planStoreWide(ctx context.Context, p *Plan) error {
	claimed, hasDefault := map[string]bool{}, false
	findings, err := r.Verify(ctx, maintain.StoreWide(), func(_ objstore.Entry, o maintain.Object) {
		if t, ok := o.Contents.(*tenant.Record); ok {
			claimed[t.ID], hasDefault = true, hasDefault || t.Name == tenant.Default
		}
	})
	if err != nil {
		return err
	}
	if key := layout.TenantRoot + tenant.Default; !hasDefault && !slices.ContainsFunc(findings, func(f maintain.Finding) bool { return f.Key == key }) {
		findings = append(findings, maintain.Finding{Key: key, Kind: maintain.Missing})
	}
	records := 0
	for _, f := range findings {
		if strings.HasPrefix(f.Key, layout.TenantRoot) {
			records++
		}
	}
	if findings, err = p.broken(findings); err != nil {
		return err
	}
	for _, f := range findings {
		if strings.HasPrefix(f.Key, layout.TenantRoot) {
			if err := r.planTenant(ctx, p, f, claimed, records == 1); err != nil {
				return err
			}
			continue
		}
		r.keepAside(p, f)
		p.then(func(ctx context.Context) error { return r.renew(ctx, f.Key) })
	}
	if len(p.Steps) > 0 {
		p.then(func(ctx context.Context) error { return r.Forget(ctx, maintain.StoreWide()) })
	}
	return nil
}

// renew replaces a small record that holds nothing which cannot be made again.
func (r *Repairer) renew(ctx context.Context, key string) error {
	if err := r.Store.Delete(ctx, []string{key}); err != nil {
		return err
	}
	if key == layout.StoreRecord {
		return identity.Qualified(ctx, r.Store, r.Host)
	}
	if id, ok := strings.CutPrefix(key, layout.GraveRoot); ok {
		if _, err := r.Catalog.Head(ctx, layout.Unit{Tenant: id, Signal: layout.Metrics}); errors.Is(err, catalog.ErrDeleted) {
			return r.Tenants.Delete(ctx, &tenant.Record{Name: id, ID: id})
		}
	}
	return nil
}

// planTenant rebuilds a tenant's record. Without a backup that takes it to be the only
// one that is lost, and one tenant's objects to be without a record.
func (r *Repairer) planTenant(ctx context.Context, p *Plan, f maintain.Finding, claimed map[string]bool, only bool) error {
	saved, data, err := r.fromBackup(ctx, f.Key)
	if err != nil {
		return err
	}
	ids, err := r.tenantIDs(ctx)
	if err != nil {
		return err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return claimed[id] })
	record := &tenant.Record{Name: path.Base(f.Key), Created: r.Host.Now().UTC()}
	switch {
	case data != nil && slices.Contains(ids, saved.Contents.(*tenant.Record).ID):
		record.ID = saved.Contents.(*tenant.Record).ID
	case only && len(ids) == 1:
		record.ID = ids[0]
	default:
		p.Left = append(p.Left, f.Key+" is "+string(f.Kind)+", and the store does not tell which objects were that tenant's; give a backup with --from")
		return nil
	}
	// An older retention could be shorter than the lost one, so none is brought back.
	record.Retention = map[layout.Signal]tenant.Retention{}
	for _, signal := range layout.Signals() {
		if head, err := r.Catalog.Head(ctx, record.Unit(signal)); err == nil && head.Floor > layout.MinTime {
			record.Retention[signal] = tenant.Retention{Floor: head.Floor}
		}
	}
	r.keepAside(p, f)
	p.step("write %s anew, for the objects of %s", f.Key, record.ID)
	p.loss("the retention settings of tenant %s: it keeps everything until they are set again", record.Name)
	p.then(func(ctx context.Context) error {
		data, err := record.Encode()
		if err != nil {
			return err
		}
		return objstore.Put(ctx, r.Store, r.Host, f.Key, data)
	})
	return nil
}

// tenantIDs returns those that have a catalog.
func (r *Repairer) tenantIDs(ctx context.Context) (ids []string, err error) {
	for after, more := "", true; more && err == nil; {
		var page []objstore.Entry
		page, more, err = r.Store.List(ctx, layout.CatalogRoot, after)
		for _, e := range page {
			after = e.Key
			if _, unit, _, ok := layout.Split(e.Key); ok {
				ids, after = append(ids, unit.Tenant), max(after, layout.CatalogRoot+unit.Tenant+"/~")
			}
		}
	}
	return slices.Compact(ids), err
}
