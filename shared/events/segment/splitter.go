package segment

import (
	"cmp"
	"slices"
	"strings"

	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/sieve"
	"github.com/siltdb/silt/shared/events/table"
)

const (
	// An attribute gets a column if at least minRows rows have it, and one row in
	// rarest, and it is among a group's maxKeys most frequent.
	minRows = 16
	rarest  = 128
	maxKeys = 100
	// maxKeyBytes keeps the names of columns short.
	maxKeyBytes = 128
)

// attribute is one key's values in a group.
type attribute struct {
	table.Key
	hash   uint64
	rows   []uint32
	values [][]byte
	// after is the attribute that came after this one last time.
	after    *attribute
	frequent bool
}

func (a *attribute) add(row int, value []byte, b *sieve.Builder) {
	if n := len(a.values); n == 0 || string(a.values[n-1]) != string(value) {
		kind := attr.KindOf(value)
		if kind > attr.Bool || n > 0 && kind != a.Kind {
			kind = table.Mixed
		}
		a.Kind = kind
		b.Add(sieve.Value(a.hash, attr.Text(value)))
	}
	a.rows, a.values = append(a.rows, uint32(row)), append(a.values, value)
}

// next returns a row's entry in the attribute's column. Ask for each row in turn.
func (a *attribute) next(row int) []byte {
	if len(a.rows) == 0 || a.rows[0] != uint32(row) {
		return nil
	}
	value := a.values[0]
	if a.rows, a.values = a.rows[1:], a.values[1:]; a.Kind == table.Mixed {
		return value
	}
	return attr.Text(value)
}

// splitter takes the frequent attributes out of rows' objects.
type splitter struct {
	objects []byte
	rest    [][]byte
}

// split returns the frequent attributes, sorted, and what is left of each row's
// object. It adds all attributes to the sieve.
func (s *splitter) split(picks []Pick, b *sieve.Builder) (frequent []*attribute, rest [][]byte) {
	all, first := map[string]*attribute{}, &attribute{}
	for row, p := range picks {
		last := first
		for key, value := range attr.All(p.text(table.Attrs)) {
			if last.after == nil || last.after.Name != string(key) {
				if last.after = all[string(key)]; last.after == nil {
					last.after = &attribute{Key: table.Key{Name: string(key)}, hash: sieve.Key(key)}
					all[last.after.Name] = last.after
					b.Add(last.after.hash)
				}
			}
			last = last.after
			last.add(row, value, b)
		}
	}
	for _, a := range all {
		if len(a.rows) >= max(minRows, len(picks)/rarest) && len(a.Name) <= maxKeyBytes {
			frequent = append(frequent, a)
		}
	}
	byName := func(a, b *attribute) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(frequent, func(a, b *attribute) int { return cmp.Or(len(b.rows)-len(a.rows), byName(a, b)) })
	frequent = frequent[:min(len(frequent), maxKeys)]
	slices.SortFunc(frequent, byName)
	for _, a := range frequent {
		a.frequent = true
	}
	return frequent, s.leftOver(picks, all)
}

func (s *splitter) leftOver(picks []Pick, all map[string]*attribute) [][]byte {
	s.rest, s.objects = s.rest[:0], s.objects[:0]
	for none := []byte(attr.None); len(s.rest) < len(picks); {
		s.rest = append(s.rest, none)
	}
	for _, a := range all {
		for i := 0; i < len(a.rows) && !a.frequent; i++ {
			s.rest[a.rows[i]] = nil
		}
	}
	for row, p := range picks {
		if s.rest[row] != nil {
			continue
		}
		from := len(s.objects)
		s.objects = append(s.objects, '{')
		for key, value := range attr.All(p.text(table.Attrs)) {
			if !all[string(key)].frequent {
				s.objects = append(attr.AppendKey(s.objects, key), value...)
			}
		}
		s.objects = append(s.objects, '}')
		s.rest[row] = s.objects[from:]
	}
	return s.rest
}
