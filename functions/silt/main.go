// Command silt is the server and the command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/fault"
)

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	running := false
	root := &cobra.Command{
		Use: "silt", Short: "A telemetry database that keeps everything in one bucket",
		Version: app.Version(), SilenceUsage: true, SilenceErrors: true,
		PersistentPreRun: func(*cobra.Command, []string) { running = true },
	}
	root.AddCommand(serveCommand(), storeCommand(), tokenCommand())
	root.AddCommand(statusCommand(), foldCommand(), compactCommand(), scrubCommand(), retentionCommand(), gcCommand())
	root.AddCommand(inspectCommand(), verifyCommand(), repairCommand(), backupCommand(), restoreCommand())
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "silt:", err)
		if !running || errors.Is(err, fault.Invalid) {
			os.Exit(exitUsage)
		}
		os.Exit(exitFailure)
	}
}
