package table

import "github.com/siltdb/silt/shared/events/attr"

// Column is a field's values in some rows. It has entries, which are integers or
// texts, and says which entry each row has. Two entries may be equal. Once built it
// is shared, and must not be changed.
type Column struct {
	// Codes is the entry of each row. Without it, all rows have the only entry, or
	// each has its own.
	Codes []uint32
	Ints  []int64
	// Texts point into Data.
	Texts []Extent
	Data  []byte
	// Tallies, if it is set, is by entry.
	Tallies []Tally
}

// Tally is how many rows have an entry, and one of them.
type Tally struct{ Rows, Row uint32 }

// Tallied counts the rows of each entry of a column with codes, and returns it.
func (c *Column) Tallied() *Column {
	c.Tallies = make([]Tally, c.Entries())
	for row, code := range c.Codes {
		c.Tallies[code] = Tally{c.Tallies[code].Rows + 1, uint32(row)}
	}
	return c
}

// Extent is a range of bytes, or Null.
type Extent struct{ From, To uint32 }

// Null returns the extent of an absent text.
func Null() Extent { return Extent{From: 1} }

// IsNull reports whether the text is absent.
func (e Extent) IsNull() bool { return e.From > e.To }

// Entries returns the number of entries.
func (c *Column) Entries() int { return len(c.Ints) + len(c.Texts) }

// Code returns the entry of a row.
func (c *Column) Code(row uint32) uint32 {
	if c.Codes != nil {
		return c.Codes[row]
	}
	if c.Entries() == 1 {
		return 0
	}
	return row
}

// Int returns a row's integer.
func (c *Column) Int(row uint32) int64 { return c.Ints[c.Code(row)] }

// Text returns a row's text, which is nil only if it is absent.
func (c *Column) Text(row uint32) []byte { return c.Entry(c.Code(row)) }

// Entry returns the text of an entry, which is nil only if it is absent.
func (c *Column) Entry(code uint32) []byte {
	e := c.Texts[code]
	if e.IsNull() {
		return nil
	} else if c.Data == nil {
		return []byte{}
	}
	return c.Data[e.From:e.To:e.To]
}

// Add appends an entry with a copy of text, which is nil for an absent one, and
// returns its code.
func (c *Column) Add(text []byte) uint32 {
	e := Null()
	if text != nil {
		e = Extent{uint32(len(c.Data)), uint32(len(c.Data) + len(text))}
	}
	c.Data, c.Texts = append(c.Data, text...), append(c.Texts, e)
	return uint32(len(c.Texts) - 1)
}

// Size implements cache.Value.
func (c *Column) Size() int {
	return 100 + 4*cap(c.Codes) + 8*cap(c.Ints) + 8*cap(c.Texts) + 8*cap(c.Tallies) + cap(c.Data)
}

// Key is an attribute that has a column of its own, whose entries are the texts of
// its values. If the values are not all strings, all integers, all doubles or all
// booleans, Kind is Mixed and the entries are the values themselves.
type Key struct {
	Name string
	Kind attr.Kind
}

// Mixed is the Kind of a Key whose values are kept as JSON.
const Mixed = attr.Map

// Rows is whole rows in memory.
type Rows struct {
	Len int
	// Columns has one for each field, and then one for each key. An attribute that
	// is among the keys, which are sorted, is not in the field Attrs.
	Columns []*Column
	Keys    []Key
}

// AppendAttrs appends the object of all a row's own attributes.
func (r *Rows) AppendAttrs(dst []byte, row uint32) []byte {
	columns, next := r.Columns[len(r.Columns)-len(r.Keys):], 0
	upTo := func(key []byte, all bool) {
		for ; next < len(r.Keys) && (all || r.Keys[next].Name < string(key)); next++ {
			if text := columns[next].Text(row); text != nil {
				dst = attr.AppendValue(attr.AppendKey(dst, r.Keys[next].Name), r.Keys[next].Kind, text)
			}
		}
	}
	dst = append(dst, '{')
	for key, value := range attr.All(r.Columns[Attrs].Text(row)) {
		upTo(key, false)
		dst = append(attr.AppendKey(dst, key), value...)
	}
	upTo(nil, true)
	return append(dst, '}')
}
