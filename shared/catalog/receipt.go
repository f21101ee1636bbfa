package catalog

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
)

// Receipt names the batches that one fold committed. It outlives them, because a
// retried or delayed PUT can bring a batch back at any time.
type Receipt struct {
	Arrivals layout.Span `json:"arrivals"`
	// Newest is the batches' newest event. Once the floor passes it, the floor
	// covers them and the receipt can go.
	Newest int64 `json:"newest"`
	// IDs holds, for each batch, its arrival as a varint after the one before,
	// and its eight random bytes.
	IDs []byte `json:"ids"`
}

func (r Receipt) span() layout.Span { return r.Arrivals }
func (r Receipt) weight() int       { return 90 + len(r.IDs)*4/3 }

func byArrival(batches []inbox.Entry) []inbox.Entry {
	return slices.SortedFunc(slices.Values(batches), func(a, b inbox.Entry) int { return cmp.Compare(a.Arrival, b.Arrival) })
}

func newReceipt(batches []inbox.Entry) Receipt {
	batches = byArrival(batches)
	r := Receipt{Arrivals: layout.Span{Min: batches[0].Arrival, Max: batches[0].Arrival}, Newest: layout.MinTime}
	for _, b := range batches {
		r.IDs = binary.AppendUvarint(r.IDs, uint64(b.Arrival-r.Arrivals.Max))
		r.IDs = binary.LittleEndian.AppendUint64(r.IDs, b.Random)
		r.Arrivals.Max, r.Newest = b.Arrival, max(r.Newest, b.Events.Max)
	}
	return r
}

func (r Receipt) each(visit func(inbox.ID)) error {
	c := frame.NewCursor(r.IDs)
	for arrival := r.Arrivals.Min; len(c.Rest()) > 0; {
		arrival += int64(c.Uvarint())
		if random := c.Take(8); random != nil {
			visit(inbox.ID{Arrival: arrival, Random: binary.LittleEndian.Uint64(random)})
		}
	}
	return c.Err()
}

// Sort splits listed batches into those that head does not hold yet, and those
// that it covers: by a receipt, or because all their events have expired. It
// reads only the receipt pages that overlap the batches' arrivals.
func (c *Catalog) Sort(ctx context.Context, unit layout.Unit, head *Head, batches []inbox.Entry) (uncovered, covered []inbox.Entry, err error) {
	if len(batches) == 0 {
		return nil, nil, nil
	}
	batches = byArrival(batches)
	from := func(arrival int64) int {
		i, _ := slices.BinarySearchFunc(batches, arrival, func(b inbox.Entry, t int64) int { return cmp.Compare(b.Arrival, t) })
		return i
	}
	receipts, err := find(ctx, c, unit, head.Receipts, func(s layout.Span) bool {
		i := from(s.Min)
		return i < len(batches) && batches[i].Arrival <= s.Max
	})
	if err != nil {
		return nil, nil, err
	}
	listed := make([]bool, len(batches))
	for _, r := range receipts {
		err := r.each(func(id inbox.ID) {
			for i := from(id.Arrival); i < len(batches) && batches[i].Arrival == id.Arrival; i++ {
				listed[i] = listed[i] || batches[i].Random == id.Random
			}
		})
		if err != nil {
			return nil, nil, frame.Damaged(unit.Catalog(HeadName), err)
		}
	}
	uncovered = batches[:0]
	for i, b := range batches {
		if listed[i] || b.Events.Max < head.Floor {
			covered = append(covered, b)
		} else {
			uncovered = append(uncovered, b)
		}
	}
	return uncovered, covered, nil
}
