package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain/repair"
)

// repairRounds is more than records, copies, HEAD and then pages and segments take.
const repairRounds = 8

func repairCommand() *cobra.Command {
	d, from, rebuild := &direct{}, "", ""
	cmd := &cobra.Command{
		Use: "repair", Short: "Set damaged objects aside, and rebuild a lost HEAD",
		Long: "Read every object, show a plan and what cannot be recovered, and ask before\n" +
			"changing anything. Servers may keep running.",
		Example: "  silt repair\n  silt repair --from s3://backups/silt",
	}
	cmd.Flags().StringVar(&d.tenant, "tenant", "", "only this tenant (default: all)")
	cmd.Flags().StringVar(&from, "from", "", "a backup to take sound copies from")
	cmd.Flags().StringVar(&rebuild, "rebuild", "", "rebuild this signal's HEAD from its segments, even if it is sound; needs --tenant")
	d.yesFlag(cmd)
	return d.command(cmd, liveStore, func(ctx context.Context, _ []string) error {
		r := &repair.Repairer{Maintainer: d.Maintainer}
		if from != "" {
			backup, err := d.open(ctx, from, anyStore)
			if err != nil {
				return err
			}
			r.Backup = backup.Store
		}
		if d.signal = rebuild; rebuild != "" && d.tenant == "" {
			return fault.Invalid.Errorf("--rebuild needs --tenant")
		} else if d.tenant != "" {
			tenants, err := d.tenants(ctx)
			if errors.Is(err, fault.Invalid) || err != nil && rebuild != "" {
				return err
			} else if rebuild != "" {
				r.Rebuild = tenants[0].Unit(layout.Signal(rebuild))
			}
		}
		return d.repair(ctx, r)
	})
}

func (d *direct) repair(ctx context.Context, r *repair.Repairer) error {
	for round := range repairRounds {
		plan, err := r.Plan(ctx, d.tenant)
		if err != nil {
			return err
		}
		printList("Plan:", plan.Steps)
		printList("Cannot be recovered:", plan.Losses)
		printList("Cannot be repaired:", plan.Left)
		switch {
		case len(plan.Steps) > 0 && len(plan.Losses) == 0:
			fmt.Println("These steps lose nothing.")
		case len(plan.Steps) > 0:
		case len(plan.Left) > 0:
			return fmt.Errorf("%d objects are left as they were", len(plan.Left))
		case round == 0:
			fmt.Println("Nothing needs repair.")
			return nil
		default:
			fmt.Println("Every object is sound now. Check the data, then run `silt gc --resume`.")
			return nil
		}
		if err := d.confirm("Apply this plan?"); err != nil {
			return err
		}
		if err := plan.Apply(ctx); err != nil {
			return err
		}
		r.Rebuild = layout.Unit{}
	}
	return errors.New("damage keeps appearing; check the disk, and what else writes to the store")
}

func printList(heading string, lines []string) {
	if len(lines) > 0 {
		fmt.Println(heading)
	}
	for _, line := range lines {
		fmt.Println("  -", line)
	}
}
