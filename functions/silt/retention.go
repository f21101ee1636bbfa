package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/tenant"
)

const forever = "forever"

func formatRetention(millis int64) string {
	if millis == 0 {
		return forever
	} else if millis%layout.Day == 0 {
		return fmt.Sprint(millis/layout.Day, "d")
	}
	return model.Duration(time.Duration(millis) * time.Millisecond).String()
}

func parseRetention(text string) (time.Duration, error) {
	if text == forever {
		return 0, nil
	}
	keep, err := model.ParseDuration(text)
	if err != nil || time.Duration(keep) < maintain.ShortestRetention {
		return 0, fault.Invalid.Errorf("%q is no retention; give %s, or at least 1h, such as 36h, 30d or 1y", text, forever)
	}
	return time.Duration(keep), nil
}

func formatTime(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }

func retentionCommand() *cobra.Command {
	d := &direct{}
	cmd := &cobra.Command{
		Use: "retention [DURATION|forever]", Short: "Show or set how long data is kept", Args: cobra.MaximumNArgs(1),
		Long:    "Show or set how long a tenant's data is kept. Before it shortens that, it says what\nwill go, and asks.",
		Example: "  silt retention\n  silt retention 30d --signal logs\n  silt retention forever",
	}
	cmd.Flags().StringVar(&d.tenant, "tenant", tenant.Default, "the tenant")
	cmd.Flags().StringVar(&d.signal, "signal", "", "only this signal: metrics, logs or spans (default: all)")
	d.yesFlag(cmd)
	return d.command(cmd, liveStore, func(ctx context.Context, args []string) error {
		if len(args) == 1 {
			if err := d.setRetention(ctx, args[0]); err != nil {
				return err
			}
		}
		return d.each(ctx, d.Signals(), func(t *tenant.Record, signal layout.Signal, title string) error {
			r := t.RetentionOf(signal)
			if fmt.Printf("%s: kept %s", title, formatRetention(r.Millis)); r.Floor > layout.MinTime {
				fmt.Printf(", and nothing from before %s", formatTime(r.Floor))
			}
			fmt.Println()
			return nil
		})
	})
}

func (d *direct) setRetention(ctx context.Context, text string) error {
	keep, err := parseRetention(text)
	if err != nil {
		return err
	}
	var (
		changes  []func() error
		shortens bool
	)
	err = d.each(ctx, d.Signals(), func(t *tenant.Record, signal layout.Signal, title string) error {
		c, err := d.PlanRetention(ctx, t, signal, keep)
		changes = append(changes, func() error { return d.SetRetention(ctx, t, c) })
		if err != nil || !c.Shortens() {
			return err
		}
		shortens = true
		fmt.Printf("%s: from %s to %s, so all that is dated before %s will go for good\n", title, formatRetention(c.From.Millis), text, formatTime(c.To.Floor))
		if c.Segments > 0 {
			fmt.Printf("  %d rows in %d segments (%d bytes), from %s to %s\n", c.Rows, c.Segments, c.Bytes, formatTime(c.Events.Min), formatTime(c.Events.Max))
		}
		if c.Cut+c.Batches > 0 {
			fmt.Printf("  the older rows of %d segments and %d unfolded writes\n", c.Cut, c.Batches)
		}
		if c.Segments+c.Cut+c.Batches == 0 {
			fmt.Println("  nothing is that old yet")
		}
		return nil
	})
	if err == nil && shortens {
		err = d.confirm("Shorten it?")
	}
	for i := 0; err == nil && i < len(changes); i++ {
		err = changes[i]()
	}
	if err == nil && shortens {
		fmt.Println("Writes keep to it within a minute. Queries do within an hour, or once `silt compact` runs after that minute.")
	}
	return err
}
