package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/tenant"
)

// untilDone runs a job again while it has more to do. Each run has a job's time limit,
// since garbage collection fences off one that takes longer.
func untilDone(ctx context.Context, job func(context.Context) (more bool, err error)) error {
	for {
		limited, cancel := host.WithTimeout(ctx, host.Real{}, maintain.LongestJob)
		more, err := job(limited)
		if cancel(); err != nil || !more || ctx.Err() != nil {
			return err
		}
	}
}

func foldCommand() *cobra.Command {
	d := &direct{}
	cmd := &cobra.Command{Use: "fold", Short: "Fold the inbox into segments now"}
	d.scopeFlags(cmd)
	return d.command(cmd, liveStore, func(ctx context.Context, _ []string) error {
		return d.each(ctx, d.Signals(), func(t *tenant.Record, signal layout.Signal, title string) error {
			return untilDone(ctx, func(ctx context.Context) (bool, error) {
				r, err := d.Fold(ctx, t.Unit(signal))
				fmt.Printf("%s: folded %d batches into %d segments\n", title, r.Batches, r.Segments)
				if !r.More {
					for _, cause := range r.Unreadable {
						err = errors.Join(err, fmt.Errorf("passed over a batch: %s", cause))
					}
				}
				return r.More, err
			})
		})
	})
}

func compactCommand() *cobra.Command {
	d, full := &direct{}, false
	cmd := &cobra.Command{Use: "compact", Short: "Apply retention, merge segments and collect garbage now"}
	d.scopeFlags(cmd)
	cmd.Flags().BoolVar(&full, "full", false, "fold, and merge every day to its final shape")
	d.command(cmd, liveStore, func(ctx context.Context, _ []string) error {
		return d.each(ctx, d.Signals(), func(t *tenant.Record, signal layout.Signal, title string) error {
			return untilDone(ctx, func(ctx context.Context) (bool, error) {
				r, err := d.Tend(ctx, t, signal, full)
				fmt.Printf("%s: merged %d segments into %d, expired %d, deleted %d objects\n", title, r.Merged, r.Written, r.Expired, r.Deleted)
				if r.Halted != "" {
					fmt.Printf("%s: garbage collection is halted: %s; see `silt gc`\n", title, r.Halted)
				}
				return r.More, err
			})
		})
	})
	cmd.Flags().Lookup("gc-delay").Hidden = false
	return cmd
}

func scrubCommand() *cobra.Command {
	d := &direct{}
	cmd := &cobra.Command{
		Use: "scrub", Short: "Read every object now, and record what is wrong",
		Long: "Read every object now, and record what is wrong for `silt status` and the alarms.\n" +
			"If it is interrupted, the next run goes on from where it stopped.",
	}
	cmd.Flags().StringVar(&d.tenant, "tenant", "", "only this tenant (default: all)")
	return d.command(cmd, liveStore, func(ctx context.Context, _ []string) error {
		var found report
		wide, failures := d.ScrubStoreWide(ctx)
		found.add("store", wide.Checked, wide.Findings)
		tenants, err := d.tenants(ctx)
		for _, t := range tenants {
			failures = errors.Join(failures, untilDone(ctx, func(ctx context.Context) (more bool, failures error) {
				for _, signal := range d.Signals() {
					r, err := d.Scrub(ctx, t, signal)
					if failures = errors.Join(failures, err); r.More {
						return true, failures
					}
					found.add(t.Name+"/"+string(signal), r.Checked, r.Findings)
				}
				return false, failures
			}))
		}
		return errors.Join(failures, err, found.err())
	})
}
