package batch

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/common/model"

	"github.com/siltdb/silt/shared/metrics/index"
)

// Limits on a series, far above what senders bring.
const (
	MaxLabels = 256
	// MaxLabelBytes bounds one label's name and value together.
	MaxLabelBytes = 64 << 10
)

// noLabel is a label with an empty value, which Prometheus treats as absent.
const noLabel = index.Ref(math.MaxUint32)

// Label interns a label for use in Series. It keeps neither slice.
func (b *Builder) Label(name, value []byte) index.Ref {
	if len(value) == 0 {
		return noLabel
	}
	var problem string
	if size := len(name) + len(value); size > MaxLabelBytes {
		problem = fmt.Sprintf("label %.40q has %d bytes and the limit is %d", name, size, MaxLabelBytes)
		name, value = name[:min(len(name), 40)], fmt.Appendf(nil, "\xff%d bytes", size)
	}
	ref := b.index.Intern(b.index.Name(name), value)
	if b.hashed += len(name) + len(value); int(ref) < len(b.sizes) {
		return ref
	}
	b.sizes = append(b.sizes, int32(len(name)+len(value)+6))
	switch {
	case problem != "":
	case len(name) == 0:
		problem = "a label has no name"
	case !utf8.Valid(name) || !utf8.Valid(value):
		problem = fmt.Sprintf("label %.40q is not valid UTF-8", name)
	default:
		return ref
	}
	if b.labelErrors == nil {
		b.labelErrors = map[index.Ref]string{}
	}
	b.labelErrors[ref] = problem
	return ref
}

// Series starts a series. Its labels may come in any order.
func (b *Builder) Series(refs []index.Ref) {
	b.refs, b.problem, b.indexed = append(b.refs[:0], refs...), "", false
	// Most series have the names of the one before, which have been checked.
	if b.sameShape = b.index.SameShape(refs); !b.sameShape {
		b.problem = b.checkShape()
		b.sameShape = b.index.SameShape(b.refs)
	}
	b.labelBytes = 0
	for _, ref := range b.refs {
		b.labelBytes += int(b.sizes[ref])
	}
	for i := 0; i < len(b.refs) && len(b.labelErrors) > 0; i++ {
		if problem, ok := b.labelErrors[b.refs[i]]; ok {
			b.problem = problem
		}
	}
}

// checkShape sorts the current labels, and returns what is wrong with their names.
func (b *Builder) checkShape() string {
	given := len(b.refs) // Before empty ones go, since a decoder stops reading at some point.
	b.refs = slices.DeleteFunc(b.refs, func(ref index.Ref) bool { return ref == noLabel })
	if given > MaxLabels {
		return fmt.Sprintf("it has more than %d labels", MaxLabels)
	}
	name := func(ref index.Ref) string {
		text, _ := b.index.Label(ref)
		return text
	}
	named, previous := false, ""
	for i := 0; i < len(b.refs); i++ {
		switch current := name(b.refs[i]); {
		case i == 0 || previous < current:
			named, previous = named || current == model.MetricNameLabel, current
		case previous == current:
			return fmt.Sprintf("label %.40q is given twice", current)
		default:
			slices.SortFunc(b.refs, func(x, y index.Ref) int { return strings.Compare(name(x), name(y)) })
			i = -1
		}
	}
	if !named {
		return "it has no metric name"
	}
	return ""
}

// describeSeries returns the current series for a message, cut to a fair length.
func (b *Builder) describeSeries() string {
	var pairs []string
	for _, ref := range b.refs[:min(len(b.refs), 12)] {
		name, value := b.index.Label(ref)
		pairs = append(pairs, fmt.Sprintf("%s=%.80q", strings.ToValidUTF8(fmt.Sprintf("%.80s", name), "?"), value))
	}
	if len(b.refs) > len(pairs) {
		pairs = append(pairs, "…")
	}
	return "series {" + strings.Join(pairs, ", ") + "}"
}
