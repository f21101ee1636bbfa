package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/tenant"
)

// report prints findings, and counts them.
type report struct{ findings int }

func (r *report) add(title string, objects int, findings []maintain.Finding) {
	fmt.Printf("%s: %d objects read, %d findings\n", title, objects, len(findings))
	for _, f := range findings {
		fmt.Printf("  %s %s: %s\n", f.Kind, f.Key, f.Cause)
	}
	r.findings += len(findings)
}

func (r *report) err() error {
	if r.findings > 0 {
		return fmt.Errorf("%d objects could not be verified; `silt repair` shows what can be done", r.findings)
	}
	return nil
}

func verifyCommand() *cobra.Command {
	d := &direct{}
	cmd := &cobra.Command{
		Use: "verify", Short: "Check every object of a store or a backup, and change nothing",
		Long: "Decode every object, and check that the store has all that the catalog names.\nIt writes nothing, and exits with 1 if anything is wrong.",
	}
	d.scopeFlags(cmd)
	return d.command(cmd, anyStore, func(ctx context.Context, _ []string) error {
		var found report
		verify := func(unit layout.Unit, title string) error {
			sound := 0
			findings, err := d.Verify(ctx, unit, func(objstore.Entry, maintain.Object) { sound++ })
			if len(findings) > 0 || d.Engines[unit.Signal] != nil || unit == maintain.StoreWide() {
				found.add(title, sound+len(findings), findings)
			}
			return err
		}
		err := verify(maintain.StoreWide(), "store")
		if _, lost := d.Tenants.Fresh(ctx, tenant.Default); errors.Is(lost, objstore.ErrNotFound) {
			found.add("tenants", 0, []maintain.Finding{{Key: layout.TenantRoot + tenant.Default, Kind: maintain.Missing, Cause: lost.Error()}})
		}
		return errors.Join(err, d.each(ctx, layout.Signals(), func(t *tenant.Record, signal layout.Signal, title string) error {
			return verify(t.Unit(signal), title)
		}), found.err())
	})
}

func inspectCommand() *cobra.Command {
	d := &direct{}
	cmd := &cobra.Command{
		Use: "inspect KEY", Short: "Verify any one object, and print it as JSON", Args: cobra.ExactArgs(1),
		Example: "  silt inspect config/tenants/default\n  silt inspect ./data/catalog/*/metrics/HEAD",
	}
	return d.command(cmd, anyStore, func(ctx context.Context, args []string) error {
		o, err := d.Inspect(ctx, keyIn(d.settings.Store, args[0]))
		if errors.Is(err, objstore.ErrNotFound) {
			// data/ is both a prefix and the default folder, so either reading may be meant.
			if asKey, keyErr := d.Inspect(ctx, args[0]); asKey.Key != "" {
				o, err = asKey, keyErr
			}
		}
		if err != nil {
			return err
		}
		return printJSON(o)
	})
}

// keyIn takes the store's own location off the front of a path or a URL.
func keyIn(store, name string) string {
	path := name
	if !strings.Contains(store, "://") {
		store, _ = filepath.Abs(store) // Without a working folder, nothing matches.
		path, _ = filepath.Abs(name)
	}
	if key, ok := strings.CutPrefix(path, strings.TrimSuffix(store, "/")+"/"); ok {
		return key
	}
	return name
}
