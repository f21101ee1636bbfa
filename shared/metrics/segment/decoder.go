package segment

import (
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/column"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// keptValues is how many values of shared columns a Decoder keeps.
const keptValues = 1 << 18

// columnKey names a page by its entry, so as not to keep the page alive.
type columnKey struct {
	page *pageEntry
	slot int
}

// Decoder decodes series from loaded stripes. The zero value is ready, for one
// goroutine.
type Decoder struct {
	account        *budget.Account
	values, shared column.Decoder
	// decoded holds shared columns, which are kept in room until it is full.
	decoded map[columnKey][]int64
	room    []int64
	// used is the memory of the current series, and held what has been charged.
	used, held int
}

// Charge makes the decoder charge an account for the largest series that it decodes.
func (d *Decoder) Charge(account *budget.Account) {
	clear(d.decoded)
	d.account, d.held, d.room = account, 0, d.room[:0]
}

// Append adds to dst the samples of a series, or of a piece of one, that are in the loaded pages.
func (d *Decoder) Append(dst *sample.Samples, s *Stripe, series uint32) error {
	if len(dst.T) == 0 {
		d.used = 0
	}
	for i := range s.pages {
		p := &s.pages[i]
		tag := p.open(&d.values, int(series-s.first))
		if tag == 0 {
			continue
		}
		times, err := d.column(s, p, tag>>tagFlagBits-1)
		if err == nil {
			err = d.hold(len(times) * sampleBytes)
		}
		if err != nil {
			return err
		}
		chunk := dst.Extend(len(times), tag&hasStarts != 0, tag&hasHistograms != 0)
		if copy(chunk.T, times); tag&hasStarts != 0 {
			starts, err := d.column(s, p, d.values.Head.Below(1<<30))
			if err != nil {
				return err
			}
			if copy(chunk.Starts, starts); len(starts) != len(chunk.T) {
				d.values.Head.Fail()
			}
		}
		d.values.Floats(chunk.V)
		if tag&hasHistograms != 0 {
			if err := readHistograms(&d.values, chunk.H, d.hold); err != nil {
				return err
			}
		}
		if d.values.Err() != nil {
			return frame.Damaged(s.segment.key, frame.ErrMalformed)
		}
	}
	return nil
}

// column returns a shared column, which is valid until the next call.
func (d *Decoder) column(s *Stripe, p *loadedPage, number int) ([]int64, error) {
	shared, slot := p.column(number)
	key := columnKey{shared.entry, slot}
	if values, ok := d.decoded[key]; ok {
		return values, nil
	}
	n := 0
	if shared.page != nil {
		n = shared.open(&d.shared, slot)
	}
	if n == 0 || uint(n) > pieceSamples {
		return nil, frame.Damaged(s.segment.key, frame.ErrMalformed)
	}
	if len(d.room)+n > cap(d.room) {
		d.decoded, d.room = map[columnKey][]int64{}, d.room[:0]
		if size := max(n, min(4*cap(d.room)+1024, keptValues)); size > cap(d.room) {
			if err := d.account.Hold(8 * size); err != nil {
				return nil, err
			}
			d.room = make([]int64, 0, size)
		}
	}
	d.room = d.room[:len(d.room)+n]
	values := d.room[len(d.room)-n:]
	if d.shared.Ints(values); d.shared.Err() != nil {
		return nil, frame.Damaged(s.segment.key, frame.ErrMalformed)
	}
	d.decoded[key] = values
	return values, nil
}

func (d *Decoder) hold(bytes int) error {
	if d.used += bytes; d.used <= d.held {
		return nil
	}
	if err := d.account.Hold(d.used - d.held); err != nil {
		return err
	}
	d.held = d.used
	return nil
}
