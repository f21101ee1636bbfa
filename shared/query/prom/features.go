package prom

import (
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/siltdb/silt/shared/fault"
)

// Features is the experimental parts of PromQL that are turned on.
type Features struct {
	Parser             parser.Options
	DelayedNameRemoval bool
}

func (f *Features) switches() map[string]*bool {
	return map[string]*bool{
		"promql-experimental-functions": &f.Parser.EnableExperimentalFunctions,
		"promql-binop-fill-modifiers":   &f.Parser.EnableBinopFillModifiers,
		"promql-unquoted-utf8-names":    &f.Parser.EnableUnquotedUTF8Names,
		"promql-delayed-name-removal":   &f.DelayedNameRemoval,
	}
}

// FeatureNames returns the names that ParseFeatures takes.
func FeatureNames() []string { return slices.Sorted(maps.Keys(new(Features).switches())) }

// ParseFeatures reads names as Prometheus's --enable-feature does.
func ParseFeatures(names []string) (Features, error) {
	var f Features
	for _, name := range names {
		on, ok := f.switches()[strings.TrimSpace(name)]
		if !ok {
			return f, fault.Invalid.Errorf("unknown feature %q; the features are %s", name, strings.Join(FeatureNames(), ", "))
		}
		*on = true
	}
	return f, nil
}
