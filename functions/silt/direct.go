package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/maintainapp"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/identity"
	"github.com/siltdb/silt/shared/tenant"
)

// direct is a command that works on a store, beside any servers.
type direct struct {
	*maintain.Maintainer
	settings app.Settings
	// tenant and signal narrow the work, if they are set.
	tenant, signal string
	yes            bool
	stdin          *bufio.Reader
}

// access is what a command may be pointed at.
type access int

const (
	// liveStore is a store that silt serves.
	liveStore access = iota
	// anyStore may also be a backup.
	anyStore
	// ownStore is for a command that opens its stores itself.
	ownStore
)

// command makes cmd run on the store that its flags name.
func (d *direct) command(cmd *cobra.Command, may access, run func(ctx context.Context, args []string) error) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	d.settings.Flags(cmd.Flags())
	for _, name := range []string{"gc-delay", "query-timeout", "enable-feature"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		// A forgotten variable must not answer a question.
		yes := d.yes
		if err := d.settings.Resolve(cmd.Flags(), os.Getenv, slog.New(slog.DiscardHandler)); err != nil {
			return err
		}
		d.yes = yes
		app.LimitHeap(d.settings.Memory)
		if may != ownStore {
			if d.Maintainer, err = d.open(cmd.Context(), d.settings.Store, may); err != nil {
				return err
			}
		}
		return run(cmd.Context(), args)
	}
	return cmd
}

// open refuses a place that holds no store, which a mistyped name would otherwise make.
func (d *direct) open(ctx context.Context, location string, may access) (*maintain.Maintainer, error) {
	noStore := fault.Invalid.Errorf("%s holds no store of silt's", location)
	if _, err := os.Stat(location); errors.Is(err, fs.ErrNotExist) && !strings.Contains(location, "://") {
		return nil, noStore
	}
	backend, err := app.OpenStore(ctx, location)
	if err != nil {
		return nil, err
	}
	m := maintainapp.Direct(backend, host.Real{}, d.settings, slog.New(slog.DiscardHandler))
	config, _, err := m.Store.List(ctx, layout.ConfigRoot, "")
	keys := objstore.KeysOf(config)
	switch {
	case err != nil:
		return nil, fmt.Errorf("store %s: %w", location, err)
	case len(keys) == 0:
		return nil, noStore
	case may == liveStore && slices.Contains(keys, layout.BackupRecord) && !slices.Contains(keys, layout.StoreRecord):
		return nil, fault.Invalid.Errorf("%s is a backup, or a restore that has not finished; see `silt restore`", location)
	}
	if _, err := identity.ReadStore(ctx, m.Store); may == liveStore && errors.Is(err, fault.Newer) {
		return nil, err
	}
	return m, nil
}

func (d *direct) scopeFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.tenant, "tenant", "", "only this tenant (default: all)")
	cmd.Flags().StringVar(&d.signal, "signal", "", "only this signal: metrics, logs or spans (default: all)")
}

// tenants returns those that the flags select. With an error it may return some too.
func (d *direct) tenants(ctx context.Context) ([]*tenant.Record, error) {
	if d.signal != "" && !slices.Contains(d.Signals(), layout.Signal(d.signal)) {
		return nil, fault.Invalid.Errorf("there is no signal %q; give one of %v", d.signal, d.Signals())
	}
	if d.tenant == "" {
		return d.Tenants.All(ctx)
	}
	t, err := d.Tenants.Fresh(ctx, d.tenant)
	if errors.Is(err, objstore.ErrNotFound) {
		return nil, fault.Invalid.Errorf("there is no tenant %q", d.tenant)
	} else if err != nil {
		return nil, err
	}
	return []*tenant.Record{t}, nil
}

// each calls do for those of the signals that the flags select, of each tenant. One that
// fails holds up no other.
func (d *direct) each(ctx context.Context, signals []layout.Signal, do func(t *tenant.Record, signal layout.Signal, title string) error) error {
	tenants, failures := d.tenants(ctx)
	for _, t := range tenants {
		for _, signal := range signals {
			if title := t.Name + "/" + string(signal); ctx.Err() == nil && (d.signal == "" || d.signal == string(signal)) {
				if err := do(t, signal, title); err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s: %w", title, err))
				}
			}
		}
	}
	return errors.Join(failures, ctx.Err())
}

func (d *direct) yesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&d.yes, "yes", "y", false, "go ahead without asking")
}

// confirm returns an error unless the operator agrees.
func (d *direct) confirm(question string) error {
	if d.yes {
		return nil
	}
	if d.stdin == nil {
		d.stdin = bufio.NewReader(os.Stdin)
	}
	fmt.Printf("%s [y/N] ", question)
	answer, err := d.stdin.ReadString('\n')
	if err != nil {
		fmt.Println()
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so that was not done; answer y, or give --yes")
	}
	return nil
}

func printJSON(v any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(v)
}
