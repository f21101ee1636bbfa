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

// Sorted returns the descriptions in order.
func (s MetadataSet) Sorted() []Metadata {
	return slices.SortedFunc(maps.Keys(s), func(a, b Metadata) int {
		if a.Family != b.Family {
			return cmp.Compare(a.Family, b.Family)
		}
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Help, b.Help))
	})
}

// AppendMetadata appends m, and the time at which it was seen.
func AppendMetadata(dst []byte, m Metadata, t int64) []byte {
	for _, field := range [...]string{m.Family, m.Type, m.Unit, m.Help} {
		dst = frame.AppendBytes(dst, field)
	}
	return binary.AppendVarint(dst, t)
}

// Read adds all that a sequence of AppendMetadata calls wrote.
func (s MetadataSet) Read(data []byte) error {
	c, text := frame.NewCursor(data), string(data)
	field := func() string {
		n := len(c.Bytes())
		end := len(text) - len(c.Rest())
		return text[end-n : end]
	}
	for len(c.Rest()) > 0 {
		m := Metadata{field(), field(), field(), field()}
		if t := c.Varint(); c.Err() == nil {
			s.Add(m, t)
		}
	}
	return c.Err()
}
