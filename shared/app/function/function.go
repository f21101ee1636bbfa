// Package function runs a process as a Lambda bootstrap.
package function

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"strings"

	runtime "github.com/aws/aws-lambda-go/lambda"
	"github.com/spf13/pflag"

	"github.com/siltdb/silt/shared/api/lambda"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
)

// Job is what a schedule runs.
type Job = func(context.Context) error

// Start reads the settings from the environment, lets wire add the function's
// routes and return its job, if it has one, and serves events for ever.
func Start(wire func(*app.App) (Job, error)) {
	log := app.NewLogger()
	f, err := build(context.Background(), log, wire)
	if err != nil {
		log.Error("cannot start", "cause", err)
		os.Exit(1)
	}
	runtime.Start(numbered{f})
}

// numbered passes on the number in a schedule's event, such as {"worker": 2}.
type numbered struct{ lambda.Function }

type workerKey struct{}

func (n numbered) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	var event struct{ Worker int }
	// A request's event can be megabytes, and is not worth a second parse.
	if n.Run != nil && len(payload) < 4<<10 && json.Unmarshal(payload, &event) == nil {
		ctx = context.WithValue(ctx, workerKey{}, event.Worker)
	}
	return n.Function.Invoke(ctx, payload)
}

// Worker returns the number of the worker that a job was invoked as.
func Worker(ctx context.Context) int {
	number, _ := ctx.Value(workerKey{}).(int)
	return number
}

func build(ctx context.Context, log *slog.Logger, wire func(*app.App) (Job, error)) (f lambda.Function, err error) {
	var settings app.Settings
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.Flags(flags)
	if err := settings.Resolve(flags, os.Getenv, log); err != nil {
		return f, err
	}
	if settings.Token == "" {
		return f, fault.Invalid.Errorf("set SILT_TOKEN to the operator's token")
	}
	// A function's own disk goes with it, and acknowledged writes would go too.
	if !strings.HasPrefix(settings.Store, "s3://") {
		return f, fault.Invalid.Errorf("set SILT_STORE to s3://bucket/prefix")
	}
	app.LimitHeap(settings.Memory)
	backend, err := app.OpenStore(ctx, settings.Store)
	if err != nil {
		return f, err
	}
	a, err := app.New(ctx, settings, backend, host.Real{}, log)
	if err != nil {
		return f, err
	}
	run, err := wire(a)
	return lambda.Function{Handler: a.Gate, Run: run}, err
}
