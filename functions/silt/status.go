package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/maintain"
)

func statusCommand() *cobra.Command {
	d, asJSON := &direct{}, false
	cmd := &cobra.Command{
		Use: "status", Short: "Show backlogs, owners, last successes and findings",
		Long: "Show backlogs, owners, last successes and findings, as the store tells them.\nIt writes nothing, and exits with 1 if there is an alarm.",
	}
	cmd.Flags().StringVar(&d.tenant, "tenant", "", "only this tenant (default: all)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return d.command(cmd, liveStore, func(ctx context.Context, _ []string) error {
		tenants, failures := d.tenants(ctx)
		if len(tenants) == 0 && failures != nil {
			return failures
		}
		status, err := d.Status(ctx, tenants)
		if err != nil {
			return err
		}
		if asJSON {
			err = printJSON(status)
		} else {
			err = printStatus(status)
		}
		if slices.ContainsFunc(status.Units, func(u maintain.UnitStatus) bool { return len(u.Alarms) > 0 }) {
			err = errors.Join(err, errors.New("there are alarms; docs/runbook.md says what to do"))
		}
		return errors.Join(failures, err)
	})
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return max(time.Since(t), 0).Round(time.Second).String() + " ago"
}

func printStatus(status maintain.Status) error {
	if len(status.Members) == 0 {
		fmt.Println("No member is doing maintenance now.")
	}
	for _, m := range status.Members {
		fmt.Printf("Member %s does %s, and was seen %s.\n", m.Name, strings.Join(m.Tasks, ", "), ago(m.Seen))
	}
	var notes []string
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nUNIT\tBACKLOG\tOLDEST\tSEGMENTS\tRETENTION\tOWNER\tFOLDED\tCOMPACTED\tCOLLECTED\tSCRUBBED\tFINDINGS")
	for _, u := range status.Units {
		title := "store"
		if u.Tenant != "" {
			title = u.Tenant + "/" + string(u.Signal)
			backlog, owners := fmt.Sprint(u.Backlog), []string{}
			if u.BacklogMore {
				backlog += "+"
			}
			for _, task := range maintain.Tasks() {
				if owner := u.Jobs[task].Owner; owner != "" {
					owners = append(owners, owner)
				}
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\t%d\n", title, backlog, ago(u.Oldest), u.Segments, formatRetention(u.Retention),
				cmp.Or(strings.Join(slices.Compact(owners), ","), "-"), ago(u.Jobs[maintain.JobFold].Succeeded), ago(u.Jobs[maintain.JobCompact].Succeeded),
				ago(u.Jobs[maintain.JobGC].Succeeded), ago(u.Scrubbed), len(u.Findings))
		}
		for _, alarm := range slices.Sorted(maps.Keys(u.Alarms)) {
			notes = append(notes, fmt.Sprintf("ALARM %s on %s: %s", alarm, title, u.Alarms[alarm]))
		}
		for _, job := range maintain.Jobs() {
			if failure := u.Jobs[job].Failure; failure != "" {
				notes = append(notes, fmt.Sprintf("The last %s of %s failed: %s", job, title, failure))
			}
		}
		for _, f := range u.Findings {
			notes = append(notes, fmt.Sprintf("Finding in %s: %s %s", title, f.Kind, f.Key))
		}
	}
	if len(notes) > 0 {
		fmt.Fprintln(table, "\n"+strings.Join(notes, "\n"))
	}
	return table.Flush()
}
