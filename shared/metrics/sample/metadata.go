package sample

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/siltdb/silt/shared/frame"
)

// Metadata describes a metric family.
type Metadata struct {
	Family, Type, Unit, Help string
}

// MetadataSet maps each description to the latest time at which it was seen.
type MetadataSet map[Metadata]int64

// Add records that m was seen at t.
func (s MetadataSet) Add(m Metadata, t int64) {
	if seen, ok := s[m]; !ok || t > seen {
		s[m] = t
	}
}

// Sighting is a description, and a time at which it was seen.
type Sighting struct {
	Metadata
	Seen int64
}

// Size returns about the memory that m holds.
func (m Metadata) Size() int { return 80 + len(m.Family) + len(m.Type) + len(m.Unit) + len(m.Help) }

// Compare orders descriptions.
func (m Metadata) Compare(o Metadata) int {
	if m.Family != o.Family {
		return cmp.Compare(m.Family, o.Family)
	}
	return cmp.Or(cmp.Compare(m.Type, o.Type), cmp.Compare(m.Unit, o.Unit), cmp.Compare(m.Help, o.Help))
}

// Sorted returns the descriptions in order.
func (s MetadataSet) Sorted() []Metadata { return slices.SortedFunc(maps.Keys(s), Metadata.Compare) }

// AppendMetadata appends m, and the time at which it was seen.
func AppendMetadata(dst []byte, m Metadata, t int64) []byte {
	for _, field := range [...]string{m.Family, m.Type, m.Unit, m.Help} {
		dst = frame.AppendBytes(dst, field)
	}
	return binary.AppendVarint(dst, t)
}

// Read adds all that a sequence of AppendMetadata calls wrote.
func (s MetadataSet) Read(data []byte) error {
	return EachMetadata(data, func(m Sighting) { s.Add(m.Metadata, m.Seen) })
}

// EachMetadata calls visit with all that a sequence of AppendMetadata calls wrote.
func EachMetadata(data []byte, visit func(Sighting)) error {
	c, text := frame.NewCursor(data), string(data)
	field := func() string {
		n := len(c.Bytes())
		end := len(text) - len(c.Rest())
		return text[end-n : end]
	}
	for len(c.Rest()) > 0 {
		m := Metadata{field(), field(), field(), field()}
		if t := c.Varint(); c.Err() == nil {
			visit(Sighting{m, t})
		}
	}
	return c.Err()
}
