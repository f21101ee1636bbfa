package server

import (
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/siltdb/silt/shared/fault"
)

const (
	modeAll         = "all"
	modeIngest      = "ingest"
	modeQuery       = "query"
	modeMaintenance = "maintenance"
)

// Options is the settings that only a server has.
type Options struct {
	Modes []string
	Tick  time.Duration
}

// Flags declares the options, with their defaults.
func (o *Options) Flags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.Modes, "mode", []string{modeAll}, "what this process does: all, or any of ingest, query and maintenance")
	flags.DurationVar(&o.Tick, "tick", time.Minute, "the period of maintenance; give all servers of a store the same")
}

// Check refuses options that make no sense.
func (o Options) Check() error {
	known := []string{modeAll, modeIngest, modeQuery, modeMaintenance}
	if len(o.Modes) == 0 || slices.ContainsFunc(o.Modes, func(mode string) bool { return !slices.Contains(known, mode) }) {
		return fault.Invalid.Errorf("--mode is %q; give all, or any of ingest, query and maintenance", o.Modes)
	}
	if o.Tick < 100*time.Millisecond || o.Tick > 10*time.Minute {
		return fault.Invalid.Errorf("--tick is %s; give from 100ms to 10m", o.Tick)
	}
	return nil
}

func (o Options) has(mode string) bool {
	return slices.Contains(o.Modes, mode) || slices.Contains(o.Modes, modeAll)
}
