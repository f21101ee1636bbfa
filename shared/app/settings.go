package app

import (
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/alecthomas/units"
	"github.com/spf13/pflag"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
)

// minMemory is what the smallest Lambda function has.
const minMemory = 128 << 20

// Settings is what an operator can set. Each is a flag, and SILT_<FLAG>.
type Settings struct {
	Store        string
	GCDelay      time.Duration
	QueryTimeout time.Duration
	Features     []string
	// Memory is what the process may use, in bytes.
	Memory int64
	// Spill is the bytes of disk that SQL may use.
	Spill int64
	// Token is the operator's. It has no flag, which other users could see.
	Token string

	memory, spill string
}

// Flags declares the settings, with their defaults.
func (s *Settings) Flags(flags *pflag.FlagSet) {
	s.StoreFlag(flags)
	flags.DurationVar(&s.GCDelay, "gc-delay", time.Hour, "how long replaced objects stay for running queries")
	flags.DurationVar(&s.QueryTimeout, "query-timeout", 2*time.Minute, "the longest that a query may run")
	flags.StringVar(&s.memory, "memory", "", "memory to stay within, such as 2GiB (default: Lambda's size, the cgroup's limit or what is available)")
	flags.StringVar(&s.spill, "spill", "", "disk in TMPDIR for SQL's sorts, joins and aggregations, such as 10GiB (default: half of what is free)")
	flags.StringSliceVar(&s.Features, "enable-feature", nil, "experimental PromQL features, named as in Prometheus")
}

// StoreFlag declares the one setting that every command has.
func (s *Settings) StoreFlag(flags *pflag.FlagSet) {
	flags.StringVar(&s.Store, "store", "./data", "a folder, or s3://bucket/prefix")
}

// FromEnvironment sets each flag that the command line left out from its variable,
// and returns where each flag's value came from.
func FromEnvironment(flags *pflag.FlagSet, getenv func(string) string) (sources map[string]string, err error) {
	sources = map[string]string{}
	flags.VisitAll(func(f *pflag.Flag) {
		variable := "SILT_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		switch text := getenv(variable); {
		case f.Name == "help":
		case f.Changed:
			sources[f.Name] = "--" + f.Name
		case text == "":
			sources[f.Name] = "default"
		default:
			if setErr := f.Value.Set(text); setErr != nil {
				err = fault.Invalid.Errorf("%s=%q: %w", variable, text, setErr)
			}
			sources[f.Name] = variable
		}
	})
	return sources, err
}

// Resolve completes parsed flags from the environment and the machine, checks
// them, and logs each with its source.
func (s *Settings) Resolve(flags *pflag.FlagSet, getenv func(string) string, log *slog.Logger) error {
	sources, err := FromEnvironment(flags, getenv)
	if err != nil {
		return err
	}
	s.Token = strings.TrimSpace(getenv("SILT_TOKEN"))
	if s.memory == "" {
		s.Memory, sources["memory"] = host.Memory(os.DirFS("/"), getenv)
	} else if s.Memory, err = units.ParseStrictBytes(s.memory); err != nil || s.Memory < minMemory {
		return fault.Invalid.Errorf("%s is %q; give a size of at least 128MiB, such as 2GiB", sources["memory"], s.memory)
	}
	if s.spill == "" {
		s.Spill, sources["spill"] = host.FreeSpace(os.TempDir())/2, "half of the free space in "+os.TempDir()
	} else if s.Spill, err = units.ParseStrictBytes(s.spill); err != nil || s.Spill < 0 {
		return fault.Invalid.Errorf("%s is %q; give a size, such as 10GiB or 0", sources["spill"], s.spill)
	}
	s.memory, s.spill = Bytes(s.Memory), Bytes(s.Spill)
	if s.GCDelay < 0 {
		return fault.Invalid.Errorf("%s must not be negative", sources["gc-delay"])
	}
	if s.QueryTimeout <= 0 {
		return fault.Invalid.Errorf("%s must be positive", sources["query-timeout"])
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if source, ok := sources[f.Name]; ok {
			log.Info("setting", "name", f.Name, "value", f.Value.String(), "source", source)
		}
	})
	return nil
}

// Bytes formats a size for the log.
func Bytes(n int64) string { return units.Base2Bytes(n &^ (1<<20 - 1)).String() }
