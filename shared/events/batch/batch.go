package batch

import (
	"encoding/binary"

	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
)

// Batch is a decoded object of the inbox.
type Batch struct {
	// Parts has the rows of each request. Their texts alias the object's payload.
	Parts []table.Rows
	size  int
}

// Size implements cache.Value.
func (b *Batch) Size() int { return b.size }

// Decode reads the parts of the batch at key.
func Decode(schema table.Schema, key string, parts [][]byte) (*Batch, error) {
	b := &Batch{}
	for _, part := range parts {
		if len(part) > 0 && part[0] != version {
			return nil, fault.Newer.Errorf("object %s has format version %d and this build reads version %d; upgrade silt", key, part[0], version)
		}
		rows, err := decodePart(schema, part)
		if err != nil {
			return nil, frame.Damaged(key, err)
		}
		b.Parts, b.size = append(b.Parts, rows), b.size+len(part)
		for _, c := range rows.Columns {
			b.size += c.Size() - cap(c.Data)
		}
	}
	return b, nil
}

func decodePart(schema table.Schema, part []byte) (table.Rows, error) {
	const header, trailer = 2, 4
	end := len(part) - trailer
	if end < header || int(part[1]) != len(schema) {
		return table.Rows{}, frame.ErrMalformed
	}
	n := int(binary.LittleEndian.Uint32(part[end:]))
	if n == 0 || n > end/len(schema) {
		return table.Rows{}, frame.ErrMalformed
	}
	rows, columns := table.Rows{Len: n}, make([]table.Column, len(schema))
	for i := range columns {
		rows.Columns, columns[i].Data = append(rows.Columns, &columns[i]), part
	}
	c := frame.NewCursor(part[header:end])
	for row := range n {
		for i := range columns {
			column, repeats := &columns[i], false
			if schema[i].Type.IsNumber() {
				repeats = addInt(column, c.Varint(), n)
			} else if tag := c.Uvarint(); tag >= newText {
				from := end - len(c.Rest())
				addText(column, table.Extent{From: uint32(from), To: uint32(from + len(c.Take(int(tag-newText))))}, row, n)
			} else if repeats = tag == sameText && row > 0; !repeats {
				addText(column, table.Null(), row, n)
			}
			setCode(column, row, n, repeats)
		}
	}
	if len(c.Rest()) > 0 {
		c.Fail()
	}
	return rows, c.Err()
}

func addInt(column *table.Column, step int64, rows int) (repeats bool) {
	switch have := len(column.Ints); {
	case have == 0:
		column.Ints = []int64{step}
	case step == 0:
		return true
	case have == 1:
		column.Ints = append(make([]int64, 0, rows), column.Ints[0], column.Ints[0]+step)
	default:
		column.Ints = append(column.Ints, column.Ints[have-1]+step)
	}
	return false
}

func addText(column *table.Column, text table.Extent, row, rows int) {
	if have := len(column.Texts); have == cap(column.Texts) && have >= 8 {
		// At this rate so far, and a little more.
		column.Texts = append(make([]table.Extent, 0, min(rows, 2*have*rows/row)), column.Texts...)
	}
	column.Texts = append(column.Texts, text)
}

// setCode gives a row the latest entry. A column has no codes for as long as all
// its rows are the same, or all differ.
func setCode(column *table.Column, row, rows int, repeats bool) {
	entries := column.Entries()
	if column.Codes == nil {
		if entries == 1 || entries == row+1 {
			return
		}
		column.Codes = make([]uint32, rows)
		for i := 0; repeats && i < row; i++ {
			column.Codes[i] = uint32(i)
		}
	}
	column.Codes[row] = uint32(entries - 1)
}
