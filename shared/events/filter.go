package events

import (
	"bytes"
	"math"
	"slices"

	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/events/sieve"
	"github.com/siltdb/silt/shared/events/table"
)

// Op is what a Filter tests.
type Op byte

// The tests. No row passes one on a value that it lacks, even with Not.
const (
	// All and Any combine the filter's children.
	All Op = iota
	Any
	// Between is a number from Min to Max.
	Between
	// Among is a text equal to one of Texts, which are sorted.
	Among
	// Like is a text that begins with the first of Texts, ends with the last, and has
	// the others in between, in order. There are at least two.
	Like
	// Word is a text for which sieve.HasWord holds with the one of Texts.
	Word
	// Present is any text.
	Present
	// AnyCase stands for a text that holds each of Texts in any case. It only passes
	// over row groups, and lets every text of the others through.
	AnyCase
)

// Filter is a condition on rows. The zero Filter passes all.
type Filter struct {
	Op       Op
	Children []Filter
	Ref      Ref
	// Not inverts Between, Among, Like or Word.
	Not      bool
	Min, Max int64
	Texts    [][]byte
}

// And returns the filter that passes what all of them pass.
func And(filters ...Filter) (all Filter) {
	for _, f := range filters {
		if f.Op == All {
			all.Children = append(all.Children, f.Children...)
		} else {
			all.Children = append(all.Children, f)
		}
	}
	// Numbers and dictionaries are the cheapest to test.
	slices.SortStableFunc(all.Children, func(a, b Filter) int { return int(a.Op-Between) - int(b.Op-Between) })
	return all
}

// During returns the filter of a range of event times.
func During(least, most int64) Filter {
	return Filter{Op: Between, Ref: Ref{Field: table.EventTime}, Min: least, Max: most}
}

// Times returns bounds on the event times that can pass.
func (f *Filter) Times() (least, most int64) {
	least, most = math.MinInt64, math.MaxInt64
	if f.Op == Between && f.Ref.Field == table.EventTime && !f.Not {
		return f.Min, f.Max
	} else if f.Op == Any {
		least, most = most, least
	}
	for i := range f.Children {
		if from, to := f.Children[i].Times(); f.Op == All {
			least, most = max(least, from), min(most, to)
		} else {
			least, most = min(least, from), max(most, to)
		}
	}
	return least, most
}

// traces returns IDs, one of which every row that passes has.
func (f *Filter) traces() (ids [][]byte, ok bool) {
	if f.Op == Among && f.Ref.Field == table.TraceID && !f.Not {
		return f.Texts, true
	}
	for i := range f.Children {
		more, bounded := f.Children[i].traces()
		if bounded == (f.Op == All) {
			return more, bounded
		}
		ids = append(ids, more...)
	}
	return ids, f.Op == Any
}

func (f *Filter) appendRefs(refs []Ref) []Ref {
	for i := range f.Children {
		refs = f.Children[i].appendRefs(refs)
	}
	if f.Op > Any && !slices.Contains(refs, f.Ref) {
		refs = append(refs, f.Ref)
	}
	return refs
}

// pruner is a filter as it applies to whole row groups.
type pruner struct {
	*Filter
	children []pruner
	// probes are alternatives. With none, the sieve cannot help.
	probes []sieve.Probe
	sieved bool
}

func newPruner(f *Filter, schema table.Schema) pruner {
	p := pruner{Filter: f}
	for i := range f.Children {
		p.children = append(p.children, newPruner(&f.Children[i], schema))
		p.sieved = p.sieved || p.children[i].sieved
	}
	if f.Op > Between {
		p.probes = f.probes(schema[f.Ref.Field])
		p.sieved = len(p.probes) > 0
	}
	return p
}

func (f *Filter) probes(field table.Field) (probes []sieve.Probe) {
	of := sieve.Field(field.Name)
	if f.Ref.Keyed {
		of = sieve.Key([]byte(f.Ref.Key))
	}
	switch {
	case f.Op == Among && !f.Not && field.Index != table.Unindexed:
		for _, text := range f.Texts {
			probe := sieve.Probe{sieve.Value(of, text)}
			if field.Index == table.Words {
				probe = sieve.Text{Starts: true, Ends: true}.Append(nil, text)
			}
			probes = append(probes, probe)
		}
	case f.Ref.Keyed:
		probes = []sieve.Probe{{of}}
	case field.Index == table.Words && !f.Not:
		var probe sieve.Probe
		for i, text := range f.Texts {
			probe = sieve.Text{
				Starts: f.Op == Word || f.Op == Like && i == 0, Ends: f.Op == Word || f.Op == Like && i == len(f.Texts)-1, AnyCase: f.Op == AnyCase,
			}.Append(probe, text)
		}
		if len(probe) > 0 {
			probes = []sieve.Probe{probe}
		}
	}
	return probes
}

// passes reports whether a group may have a row that passes. s may be nil.
func (p *pruner) passes(g *segment.Group, s *sieve.Sieve) bool {
	switch {
	case p.Op == All || p.Op == Any:
		for i := range p.children {
			if p.children[i].passes(g, s) == (p.Op == Any) {
				return p.Op == Any
			}
		}
		return p.Op == All
	case p.Op == Between:
		c := &g.Chunks[p.Ref.Field]
		return p.Not || c.Min <= p.Max && p.Min <= c.Max
	case !p.Ref.Keyed && g.Chunks[p.Ref.Field].Constant != nil:
		return p.matches(g.Chunks[p.Ref.Field].Constant.Entry(0))
	default:
		return s == nil || len(p.probes) == 0 || slices.ContainsFunc(p.probes, s.Passes)
	}
}

// matches tests one text.
func (f *Filter) matches(text []byte) bool {
	var passes bool
	switch {
	case text == nil:
		return false
	case f.Op == Among:
		_, passes = slices.BinarySearchFunc(f.Texts, text, bytes.Compare)
	case f.Op == Like:
		passes = like(text, f.Texts)
	case f.Op == Word:
		passes = sieve.HasWord(text, f.Texts[0])
	default:
		return true
	}
	return passes != f.Not
}

func like(text []byte, pieces [][]byte) bool {
	text, ok := bytes.CutPrefix(text, pieces[0])
	for i := 1; ok && i < len(pieces)-1; i++ {
		_, text, ok = bytes.Cut(text, pieces[i])
	}
	return ok && bytes.HasSuffix(text, pieces[len(pieces)-1])
}
