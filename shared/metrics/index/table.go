package index

// Table numbers the IDs that it meets, from 0. It is faster than
// a map, since an ID is a hash already, and it is used once per sample in a fold.
// The zero value is ready, for one goroutine.
type Table struct {
	// slots holds numbers plus one.
	slots []uint32
	ids   []ID
	// next is the number after the one met last. Series tend to come in the same
	// order again, and then the slots need not be touched.
	next int
}

// Number returns the number of id, and whether it is new.
func (t *Table) Number(id ID) (n int, isNew bool) {
	if t.next < len(t.ids) && t.ids[t.next] == id {
		t.next++
		return t.next - 1, false
	}
	if 2*len(t.ids) >= len(t.slots) {
		t.slots = make([]uint32, max(16, 4*len(t.slots)))
		for i, known := range t.ids {
			*t.slot(known) = uint32(i + 1)
		}
	}
	slot := t.slot(id)
	if isNew = *slot == 0; isNew {
		t.ids = append(t.ids, id)
		*slot = uint32(len(t.ids))
	}
	t.next = int(*slot)
	return t.next - 1, isNew
}

func (t *Table) slot(id ID) *uint32 {
	mask := uint64(len(t.slots) - 1)
	at := id.Lo & mask
	for t.slots[at] != 0 && t.ids[t.slots[at]-1] != id {
		at = (at + 1) & mask
	}
	return &t.slots[at]
}
