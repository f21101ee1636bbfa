package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/tenant"
)

// shownOrphans bounds the keys that are printed for a unit.
const shownOrphans = 20

func gcCommand() *cobra.Command {
	d, resume := &direct{}, false
	cmd := &cobra.Command{
		Use: "gc", Short: "Show why garbage collection has halted, or resume it",
		Long: "Show where garbage collection has halted, why, and what it would delete.\nWith --resume, confirm that those objects are garbage.",
	}
	d.scopeFlags(cmd)
	d.yesFlag(cmd)
	cmd.Flags().BoolVar(&resume, "resume", false, "let garbage collection go on")
	return d.command(cmd, liveStore, func(ctx context.Context, _ []string) error {
		var halted []layout.Unit
		err := d.each(ctx, layout.Signals(), func(t *tenant.Record, signal layout.Signal, title string) error {
			if head, err := d.Catalog.Head(ctx, t.Unit(signal)); err != nil || head.GC.Halt == "" {
				return err
			}
			orphans, head, err := d.Orphans(ctx, t.Unit(signal), 0)
			if err != nil {
				return err
			}
			halted = append(halted, t.Unit(signal))
			fmt.Printf("%s: halted, because %s; %d objects are not in the catalog\n", title, head.GC.Halt, len(orphans))
			for _, o := range orphans[:min(len(orphans), shownOrphans)] {
				fmt.Printf("  %s (%d bytes, %s)\n", o.Key, o.Size, formatTime(o.Modified.UnixMilli()))
			}
			return nil
		})
		if len(halted) == 0 && err == nil {
			fmt.Println("Garbage collection is not halted.")
		}
		if len(halted) == 0 || !resume {
			return err
		}
		if refused := d.confirm("Resume, and delete what is not in the catalog?"); refused != nil {
			return refused
		}
		for _, unit := range halted {
			err = errors.Join(err, d.Resume(ctx, unit))
		}
		if err == nil {
			fmt.Println("Garbage collection has resumed.")
		}
		return err
	})
}
