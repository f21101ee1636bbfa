package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/maintain/backup"
	"github.com/siltdb/silt/shared/objstore"
)

func backupCommand() *cobra.Command {
	d := &direct{}
	cmd := &cobra.Command{
		Use: "backup TARGET", Short: "Copy the store, while it is in use, to a folder or a bucket", Args: cobra.ExactArgs(1),
		Long: "Copy a consistent snapshot of the store to an empty folder or prefix. Run again with\n" +
			"the same target, it copies only what is new, and the earlier snapshot goes.",
		Example: "  silt backup s3://backups/silt --store s3://bucket/prefix",
	}
	return d.command(cmd, liveStore, func(ctx context.Context, args []string) error {
		return copyStore(ctx, backup.Take, d.Maintainer, args[0])
	})
}

func restoreCommand() *cobra.Command {
	d := &direct{}
	cmd := &cobra.Command{
		Use: "restore BACKUP", Short: "Make a new store from a backup", Args: cobra.ExactArgs(1),
		Long:    "Copy a backup into the empty folder or prefix that --store names. If it is interrupted,\nrun it again.",
		Example: "  silt restore s3://backups/silt --store s3://new-bucket/prefix",
	}
	return d.command(cmd, ownStore, func(ctx context.Context, args []string) error {
		source, err := d.open(ctx, args[0], anyStore)
		if err == nil {
			err = copyStore(ctx, backup.Restore, source, d.settings.Store)
		}
		if err == nil {
			fmt.Println("Garbage collection is halted there. Check the data, then run `silt gc --resume`.")
		}
		return err
	})
}

type copyFunc func(context.Context, *maintain.Maintainer, objstore.Store) (backup.Result, error)

func copyStore(ctx context.Context, run copyFunc, source *maintain.Maintainer, location string) error {
	target, err := app.OpenStore(ctx, location)
	if err != nil {
		return err
	}
	result, err := run(ctx, source, objstore.NewClient(target, host.Real{}, nil))
	if err != nil {
		return fmt.Errorf("copy to %s: %w", location, err)
	}
	fmt.Printf("Copied %d objects (%d bytes). %s has every write acknowledged before %s.\n", result.Objects, result.Bytes, location, result.Taken.Format(time.RFC3339))
	return nil
}
