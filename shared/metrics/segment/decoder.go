package segment

import (
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/column"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// sampleBytes is the memory of a sample while it is decoded, with scratch space
// and room to grow.
const sampleBytes = 48

// Decoder decodes series from loaded stripes. The zero value is ready, for one
// goroutine.
type Decoder struct {
	account        *budget.Account
	values, shared column.Decoder
	// used is the memory of the current series, and held what has been charged.
	used, held int
}

// Charge makes the decoder charge an account for the largest series that it decodes.
func (d *Decoder) Charge(account *budget.Account) { d.account, d.held = account, 0 }

// Append adds to dst the samples of a series that are in the loaded pages.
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
		n := d.openShared(p, tag>>tagFlagBits-1)
		if n == 0 || int64(n) > s.segment.entry.Rows {
			return frame.Damaged(s.segment.key, frame.ErrMalformed)
		}
		if err := d.hold(n * sampleBytes); err != nil {
			return err
		}
		chunk := dst.Extend(n, tag&hasStarts != 0, tag&hasHistograms != 0)
		if d.shared.Ints(chunk.T); d.shared.Err() != nil {
			d.values.Head.Fail()
		}
		if tag&hasStarts != 0 {
			if d.openShared(p, d.values.Head.Below(1<<30)) != n {
				return frame.Damaged(s.segment.key, frame.ErrMalformed)
			}
			d.shared.Ints(chunk.Starts)
		}
		d.values.Floats(chunk.V)
		if tag&hasHistograms != 0 {
			if err := readHistograms(&d.values, chunk.H, d.hold); err != nil {
				return err
			}
		}
		if d.values.Err() != nil || d.shared.Err() != nil {
			return frame.Damaged(s.segment.key, frame.ErrMalformed)
		}
	}
	return nil
}

// openShared readies d.shared for a column, and returns its length or 0.
func (d *Decoder) openShared(p *loadedPage, number int) int {
	columns, slot := p.column(number)
	if columns == nil {
		return 0
	}
	return columns.open(&d.shared, slot)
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
