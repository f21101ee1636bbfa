package otlp

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
)

// resourceLabel tells apart resources that claim the same job and instance.
const resourceLabel = "otel_resource_id"

// knownNames bounds each cache of translated names.
const knownNames = 1 << 12

type attribute struct{ key, name, value string }

// label is an interned label. Lists of them are sorted by name.
type label struct {
	name, value string
	ref         index.Ref
}

// maxSpelled bounds the lists, maps and bytes among one set of attributes, whose
// JSON can be six times their size.
const maxSpelled = 4 * batch.MaxLabelBytes

// spell returns a value as text, and takes its size from room. Once that has run
// out, such a value stands as one that is too large for a label.
func spell(v pcommon.Value, room *int) string {
	if kind := v.Type(); kind == pcommon.ValueTypeMap || kind == pcommon.ValueTypeSlice || kind == pcommon.ValueTypeBytes {
		size := sizeOf(v)
		if *room -= size; *room < 0 {
			return fmt.Sprint(batch.Oversized, size)
		}
	}
	return v.AsString()
}

func sizeOf(v pcommon.Value) (size int) {
	switch v.Type() {
	case pcommon.ValueTypeMap:
		for key, member := range v.Map().All() {
			size += len(key) + sizeOf(member)
		}
	case pcommon.ValueTypeSlice:
		for _, member := range v.Slice().All() {
			size += sizeOf(member)
		}
	case pcommon.ValueTypeBytes:
		size = v.Bytes().Len()
	default:
		size = len(v.Str())
	}
	return size + 4
}

// labelName returns an attribute's key in Prometheus's spelling.
func (t *Translator) labelName(key string) string {
	name, ok := t.labelNames[key]
	if !ok {
		namer := otlptranslator.LabelNamer{UnderscoreLabelSanitization: true, PreserveMultipleUnderscores: true}
		var err error
		if name, err = namer.Build(key); err != nil {
			name = cmp.Or(key, "key") // It has no letter or digit. PromQL can quote it.
		}
		remember(&t.labelNames, key, name, len(key))
	}
	return name
}

func remember[K comparable, V any](cache *map[K]V, key K, value V, size int) {
	if *cache == nil || len(*cache) == knownNames {
		*cache = map[K]V{}
	}
	if size <= 512 {
		(*cache)[key] = value
	}
}

func (t *Translator) intern(name, value string) label {
	t.text = append(append(t.text[:0], name...), value...)
	return label{name, value, t.b.Label(t.text[:len(name)], t.text[len(name):])}
}

// translate returns attributes as label names and values, sorted, valid until the
// next call. Keys that come to one name have their values joined in order of key,
// as in Prometheus. rename may give a name another.
func (t *Translator) translate(attributes pcommon.Map, prefix string, rename func(name, value string) string) []attribute {
	list, room := t.attributes[:0], maxSpelled
	for key, v := range attributes.All() {
		a := attribute{key, t.labelName(prefix + key), spell(v, &room)}
		if a.name = rename(a.name, a.value); a.name != "" && a.value != "" {
			list = append(list, a)
		}
	}
	slices.SortFunc(list, func(a, b attribute) int {
		if c := strings.Compare(a.name, b.name); c != 0 {
			return c
		}
		return strings.Compare(a.key, b.key)
	})
	t.attributes = list
	joined := list[:0]
	for from, to := 0, 1; from < len(list); from, to = to, to+1 {
		a := list[from]
		for to < len(list) && list[to].name == a.name {
			to++
		}
		if to-from > 1 {
			var values []string
			for _, same := range list[from:to] {
				values = append(values, same.value)
			}
			a.value = strings.Join(values, ";")
		}
		joined = append(joined, a)
	}
	return joined
}

// withAttributes sets dst to the fixed labels and the attributes. An attribute that
// would be overwritten by a fixed label, or by the label called own, is kept as
// exported_<name>, or two series could become one.
func (t *Translator) withAttributes(dst, fixed []label, attributes pcommon.Map, prefix, own string) []label {
	list := t.translate(attributes, prefix, func(name, value string) string {
		i := slices.IndexFunc(fixed, func(l label) bool { return l.name == name })
		switch {
		case i >= 0 && fixed[i].value == value:
			return ""
		case i >= 0, name == own, name == model.MetricNameLabel:
			return model.ExportedLabelPrefix + name
		}
		return name
	})
	dst = dst[:0]
	for _, a := range list {
		for len(fixed) > 0 && fixed[0].name < a.name {
			dst, fixed = append(dst, fixed[0]), fixed[1:]
		}
		dst = append(dst, t.intern(a.name, a.value))
	}
	return append(dst, fixed...)
}

func (t *Translator) fixedLabels(base []label, namesAndValues ...string) []label {
	fixed := slices.Clone(base)
	for pair := range slices.Chunk(namesAndValues, 2) {
		if pair[1] != "" {
			fixed = append(fixed, t.intern(pair[0], pair[1]))
		}
	}
	slices.SortFunc(fixed, func(a, b label) int { return strings.Compare(a.name, b.name) })
	return fixed
}

// identify returns the labels that every series of a resource has, and the
// resource's other attributes.
func (t *Translator) identify(attributes pcommon.Map) (identity []label, others pcommon.Map) {
	var job, namespace, instance string
	others, room := pcommon.NewMap(), maxSpelled
	attributes.MoveTo(others)
	others.RemoveIf(func(key string, v pcommon.Value) bool {
		switch key {
		case "service.name":
			job = spell(v, &room)
		case "service.namespace":
			namespace = spell(v, &room) + "/"
		case "service.instance.id":
			instance = spell(v, &room)
		default:
			return false
		}
		return true
	})
	if strings.Contains(job, "/") { // Or the name a/b would pass for b in the namespace a.
		others.PutStr("service.name", job)
	}
	id := t.fingerprint(others)
	if instance == "" {
		instance, id = id, ""
	}
	return t.fixedLabels(nil, model.JobLabel, namespace+job, model.InstanceLabel, instance, resourceLabel, id), others
}

// fingerprint returns 16 hex digits that depend on all the attributes and not on
// their order, or "" if there are none. It ends up in stored labels, so it must
// never change.
func (t *Translator) fingerprint(attributes pcommon.Map) string {
	if attributes.Len() == 0 {
		return ""
	}
	list, room := t.attributes[:0], maxSpelled
	for key, v := range attributes.All() {
		list = append(list, attribute{key, v.Type().String(), spell(v, &room)})
	}
	slices.SortFunc(list, func(a, b attribute) int { return strings.Compare(a.key, b.key) })
	t.attributes, t.text = list, t.text[:0]
	for _, a := range list {
		t.text = frame.AppendBytes(frame.AppendBytes(frame.AppendBytes(t.text, a.key), a.name), a.value)
	}
	sum := sha256.Sum256(t.text)
	return hex.EncodeToString(sum[:8])
}

// series starts the series that has the point's labels, and up to two more.
func (t *Translator) series(more ...label) {
	t.refs = t.refs[:0]
	for _, l := range t.point {
		for len(more) > 0 && more[0].name < l.name {
			t.refs, more = append(t.refs, more[0].ref), more[1:]
		}
		t.refs = append(t.refs, l.ref)
	}
	for _, l := range more {
		t.refs = append(t.refs, l.ref)
	}
	t.b.Series(t.refs)
}
