package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
)

func storeCommand() *cobra.Command {
	var settings app.Settings
	qualify := &cobra.Command{
		Use: "qualify", Short: "Test that a store's conditional writes are atomic", Args: cobra.NoArgs,
		Long: "Test that a store's conditional writes are atomic, and record that it passed.\n\n" +
			"silt runs the same test when it first meets a store, and refuses one that fails.",
		Example: "  silt store qualify --store s3://bucket/prefix",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := app.FromEnvironment(cmd.Flags(), os.Getenv); err != nil {
				return err
			}
			backend, err := app.OpenStore(cmd.Context(), settings.Store)
			if err != nil {
				return err
			}
			err = app.Qualify(cmd.Context(), objstore.NewClient(backend, host.Real{}, nil), host.Real{}, func(property string) {
				fmt.Println("ok ", property)
			})
			if err != nil {
				return fmt.Errorf("store %s: %w", settings.Store, err)
			}
			fmt.Println(settings.Store, "qualifies")
			return nil
		},
	}
	settings.StoreFlag(qualify.Flags())
	store := &cobra.Command{
		Use: "store", Short: "Work on a store directly", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	store.AddCommand(qualify)
	return store
}
