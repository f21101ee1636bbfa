package batch

import (
	"bytes"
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

// Oversized starts the stand-in for a value that is too large. It is not UTF-8, so
// no valid value starts with it.
const Oversized = "\xffoversized "

// noLabel is a label with an empty value, which Prometheus treats as absent.
const noLabel = index.Ref(math.MaxUint32)

type labelFacts struct {
	name uint32
	// size is negative for an invalid label.
	size int32
}

type nameFacts struct {
	// follows holds the numbers, plus one, of names known to sort before this one.
	follows [4]uint32
	metric  bool
}

// Label interns a label for use in Series. It keeps neither slice.
func (b *Builder) Label(name, value []byte) index.Ref {
	if len(value) == 0 {
		return noLabel
	}
	var problem string
	if size := len(name) + len(value); size > MaxLabelBytes {
		problem = fmt.Sprintf("label %.40q has %d bytes and the limit is %d", name, size, MaxLabelBytes)
		name, value = name[:min(len(name), 40)], fmt.Append(nil, Oversized, size)
	}
	nameID := b.index.Name(name)
	ref := b.index.Intern(nameID, value)
	if b.hashed += len(name) + len(value); int(ref) < len(b.labels) {
		return ref
	}
	if int(nameID) == len(b.names) {
		b.names = append(b.names, nameFacts{metric: string(name) == model.MetricNameLabel})
	}
	b.labels = append(b.labels, labelFacts{nameID, int32(len(name) + len(value) + 6)})
	switch {
	case problem != "":
	case bytes.HasPrefix(value, []byte(Oversized)):
		problem = fmt.Sprintf("label %.40q is too large; the limit is %d bytes", name, MaxLabelBytes)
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
	b.labelErrors[ref], b.labels[ref].size = problem, -1
	return ref
}

// Series starts a series. Its labels may come in any order.
func (b *Builder) Series(refs []index.Ref) {
	b.refs, b.problem, b.indexed = append(b.refs[:0], refs...), "", false
	if !b.plainlyValid() {
		b.problem = b.check()
	}
}

// plainlyValid reports whether the current labels are valid and already known to
// be in order, as nearly all are. If so it sets labelBytes.
func (b *Builder) plainlyValid() bool {
	var previous uint32
	size, named := 0, false
	for _, ref := range b.refs {
		if uint(ref) >= uint(len(b.labels)) || b.labels[ref].size < 0 {
			return false
		}
		l := b.labels[ref]
		name := &b.names[l.name]
		if previous != 0 && !slices.Contains(name.follows[:], previous) {
			return false
		}
		size, named, previous = size+int(l.size), named || name.metric, l.name+1
	}
	b.labelBytes = size
	return named && len(b.refs) <= MaxLabels
}

// check sorts the current labels, and returns what is wrong with them.
func (b *Builder) check() string {
	given := len(b.refs) // Before empty ones go, since a decoder stops reading at some point.
	b.refs = slices.DeleteFunc(b.refs, func(ref index.Ref) bool { return ref == noLabel })
	if given > MaxLabels {
		return fmt.Sprintf("it has more than %d labels", MaxLabels)
	}
	name := func(ref index.Ref) string {
		text, _ := b.index.Label(ref)
		return text
	}
	slices.SortFunc(b.refs, func(x, y index.Ref) int { return strings.Compare(name(x), name(y)) })
	var previous uint32
	for _, ref := range b.refs {
		l := b.labels[ref]
		switch facts := &b.names[l.name]; {
		case l.size < 0:
			return b.labelErrors[ref]
		case previous == l.name+1:
			return fmt.Sprintf("label %.40q is given twice", name(ref))
		case previous != 0 && !slices.Contains(facts.follows[:], previous):
			facts.follows = [4]uint32{previous, facts.follows[0], facts.follows[1], facts.follows[2]}
		}
		previous = l.name + 1
	}
	if !b.plainlyValid() {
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
