package main

import (
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/server"
	"github.com/siltdb/silt/shared/host"
)

func serveCommand() *cobra.Command {
	var (
		settings app.Settings
		options  server.Options
		listen   string
	)
	cmd := &cobra.Command{
		Use: "serve", Short: "Run ingest, queries and maintenance in one process", Args: cobra.NoArgs,
		Long: "Run ingest, queries and maintenance in one process.\n\n" +
			"Each flag is also an environment variable: --gc-delay is SILT_GC_DELAY.\n" +
			"SILT_TOKEN sets the operator's token. Without it, silt makes one, which\n" +
			"`silt token` prints.",
		Example: "  silt serve\n  silt serve --store s3://bucket/prefix --listen :4318",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, log := cmd.Context(), app.NewLogger()
			if err := settings.Resolve(cmd.Flags(), os.Getenv, log); err != nil {
				return err
			}
			if err := options.Check(); err != nil {
				return err
			}
			app.LimitHeap(settings.Memory)
			source := "SILT_TOKEN"
			if settings.Token == "" {
				var err error
				if settings.Token, source, err = savedToken(true); err != nil {
					return err
				}
			}
			log.Info("setting", "name", "token", "value", "run `silt token` to see it", "source", source)
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			defer listener.Close()
			backend, err := app.OpenStore(ctx, settings.Store)
			if err != nil {
				return err
			}
			a, err := app.New(ctx, settings, backend, host.Real{}, log)
			if err != nil {
				return err
			}
			s, err := server.NewWith(a, options)
			if err != nil {
				return err
			}
			return s.Serve(ctx, listener)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:4318", "the address to serve HTTP on")
	settings.Flags(cmd.Flags())
	options.Flags(cmd.Flags())
	return cmd
}
