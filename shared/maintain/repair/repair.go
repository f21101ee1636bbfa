// Package repair mends a store that has damaged or missing objects. It makes a plan,
// which changes nothing, and applies it only when told to. Nothing is destroyed: a
// damaged object is set aside, and garbage collection halts.
package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
)

// Repairer plans repairs. Its catalog must have no cache, which would hide damage.
type Repairer struct {
	*maintain.Maintainer
	// Backup, if set, is where sound copies are looked for first.
	Backup objstore.Store
	// Rebuild, if set, is a unit whose HEAD is rebuilt from its segments, even if it is
	// sound.
	Rebuild layout.Unit
}

// Plan is one round of repairs. Some repairs uncover others, as a rebuilt HEAD may name
// a damaged segment, so plan again after applying one.
type Plan struct {
	// Steps is what will be done, and Losses what cannot be recovered.
	Steps, Losses []string
	// Left is what repair cannot mend.
	Left    []string
	actions []func(context.Context) error
}

func (p *Plan) step(format string, args ...any) {
	p.Steps = append(p.Steps, fmt.Sprintf(format, args...))
}
func (p *Plan) loss(format string, args ...any) {
	p.Losses = append(p.Losses, fmt.Sprintf(format, args...))
}

func (p *Plan) then(action func(context.Context) error) { p.actions = append(p.actions, action) }

// Apply carries the plan out. If it is cut short, a new plan takes up the rest.
func (p *Plan) Apply(ctx context.Context) error {
	for _, action := range p.actions {
		if err := action(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Plan reads every object of the store, or with a name those of one tenant.
func (r *Repairer) Plan(ctx context.Context, name string) (*Plan, error) {
	p := &Plan{}
	if err := r.planStoreWide(ctx, p); err != nil || len(p.Steps) > 0 {
		return p, err
	}
	tenants, err := r.Tenants.All(ctx)
	if err != nil && len(p.Left) == 0 {
		return nil, err
	}
	for _, t := range tenants {
		for _, signal := range layout.Signals() {
			if name != "" && t.Name != name {
				continue
			}
			if err := r.planUnit(ctx, p, t, signal); err != nil {
				return nil, fmt.Errorf("%s of %s: %w", signal, t.Name, err)
			}
		}
	}
	return p, nil
}

// broken returns the findings that repair can act on, and notes the others in the plan.
func (p *Plan) broken(findings []maintain.Finding) (broken []maintain.Finding, err error) {
	for _, f := range findings {
		switch f.Kind {
		case maintain.Passing:
			return nil, fmt.Errorf("%s; try again", f.Cause)
		case maintain.Unreadable:
			p.Left = append(p.Left, f.Cause+"; mend the permission or the disk, or delete the object and repair again")
		case maintain.Newer:
			p.Left = append(p.Left, f.Cause)
		default:
			broken = append(broken, f)
		}
	}
	return broken, nil
}

// keepAside copies a damaged object to where nothing reads or deletes it.
func (r *Repairer) keepAside(p *Plan, f maintain.Finding) {
	if f.Kind != maintain.Damaged {
		return
	}
	p.step("set %s aside, under %s", f.Key, layout.AsideRoot)
	p.then(func(ctx context.Context) error {
		o, err := r.Store.Get(ctx, f.Key)
		if errors.Is(err, objstore.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return objstore.Put(ctx, r.Store, r.Host, layout.AsideRoot+f.Key, o.Data)
	})
}

// fromBackup returns the backup's copy of an object, if it has a sound one.
func (r *Repairer) fromBackup(ctx context.Context, key string) (o maintain.Object, data []byte, err error) {
	if r.Backup == nil {
		return o, nil, nil
	}
	stored, err := objstore.Find(ctx, r.Backup, key)
	if err != nil {
		return o, nil, fmt.Errorf("the backup: %w", err)
	}
	if o, unsound := r.Decode(key, stored.Data); unsound == nil {
		return o, stored.Data, nil
	}
	return o, nil, nil
}

func between(s layout.Span) string {
	return time.UnixMilli(s.Min).UTC().Format(time.RFC3339) + " to " + time.UnixMilli(s.Max).UTC().Format(time.RFC3339)
}
