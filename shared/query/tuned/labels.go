package tuned

import (
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/schema"
)

// loseName marks o as no longer the metric that it was. Unless the engine delays
// it, the name goes now. It returns nil if two series then clash, since what the
// engine makes of that depends on their samples.
func (e *evaluation) loseName(o operand) *operand {
	if o.dropName = !o.scalar; e.DelayedNameRemoval {
		return &o
	}
	return e.withoutName(&o)
}

// withoutName returns o with a pending removal done, or nil if two series clash.
func (*evaluation) withoutName(o *operand) *operand {
	if !o.dropName {
		return o
	}
	out := *o
	out.labels, out.dropName = make([]labels.Labels, len(o.labels)), false
	// Distinct series that all lose one and the same name stay distinct.
	safe := true
	var name string
	for i, series := range o.labels {
		out.labels[i] = series.DropReserved(func(label string) bool {
			safe = safe && label != model.MetricTypeLabel && label != model.MetricUnitLabel
			return schema.IsMetadataLabel(label)
		})
		own := series.Get(model.MetricNameLabel)
		safe, name = safe && (i == 0 || own == name), own
	}
	if !safe && !distinct(out.labels) {
		return nil
	}
	return &out
}

// distinct may err on the side of no.
func distinct(series []labels.Labels) bool {
	if len(series) < 2 {
		return true
	}
	seen := make(map[uint64]struct{}, len(series))
	for _, s := range series {
		seen[s.Hash()] = struct{}{}
	}
	return len(seen) == len(series)
}

// signature is the labels by which series are grouped or matched.
type signature struct {
	// names is sorted.
	names  []string
	except bool

	buffer  []byte
	numbers map[string]int
}

// newSignature is the given labels or, with except, all the others but the name.
func newSignature(names []string, except bool) *signature {
	if names = slices.Clone(names); except {
		names = append(names, model.MetricNameLabel, model.MetricTypeLabel, model.MetricUnitLabel)
	}
	slices.Sort(names)
	return &signature{names: names, except: except}
}

// number returns the number of a series' signature. New ones count up from 0.
func (s *signature) number(series labels.Labels) int {
	if s.except {
		s.buffer = series.BytesWithoutLabels(s.buffer, s.names...)
	} else {
		s.buffer = series.BytesWithLabels(s.buffer, s.names...)
	}
	n, ok := s.numbers[string(s.buffer)]
	if !ok {
		if s.numbers == nil {
			s.numbers = map[string]int{}
		}
		n = len(s.numbers)
		s.numbers[string(s.buffer)] = n
	}
	return n
}

// group returns the positions of the series, by signature in order of appearance.
func (s *signature) group(series []labels.Labels) [][]int {
	var groups [][]int
	for i, one := range series {
		n := s.number(one)
		if n == len(groups) {
			groups = append(groups, nil)
		}
		groups[n] = append(groups[n], i)
	}
	return groups
}

// labelsOf returns, for each group, the labels that its series share.
func (s *signature) labelsOf(series []labels.Labels, groups [][]int) []labels.Labels {
	shared, b := make([]labels.Labels, len(groups)), labels.NewBuilder(labels.EmptyLabels())
	for g, members := range groups {
		if b.Reset(series[members[0]]); s.except {
			shared[g] = b.Del(s.names...).Labels()
		} else {
			shared[g] = b.Keep(s.names...).Labels()
		}
	}
	return shared
}
