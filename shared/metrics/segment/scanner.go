package segment

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// Scanner walks all the series of a run of segments in order. It holds one index
// and a few stripes at a time.
type Scanner struct {
	src       Source
	readAhead int64
	// hits is the blocks still to come, and hit the current one.
	hits []Hit
	hit  [1]Hit
	// stripes is what is left of the block; the first loaded of them have pages.
	stripes   []Stripe
	loaded    int
	exemplars map[uint32][]sample.Exemplar
	scratch   labels.ScratchBuilder
}

// Scan returns a Scanner that stands before the first series. The segments must
// hold ascending ranges of series. It fetches about readAhead bytes at a time.
func (src Source) Scan(segments []*Segment, readAhead int64) *Scanner {
	sc := &Scanner{src: src, readAhead: readAhead}
	for _, s := range segments {
		for i := range s.blocks {
			sc.hits = append(sc.hits, Hit{segment: s, entry: &s.blocks[i]})
		}
	}
	return sc
}

// Next moves to the next series, and reports whether there is one.
func (sc *Scanner) Next(ctx context.Context) (bool, error) {
	if len(sc.stripes) > 0 {
		if s := &sc.stripes[0]; len(s.Series) > 1 {
			s.Series = s.Series[1:]
			return true, nil
		}
		sc.stripes[0] = Stripe{}
		sc.stripes, sc.loaded = sc.stripes[1:], sc.loaded-1
	}
	for len(sc.stripes) == 0 {
		if len(sc.hits) == 0 {
			return false, nil
		}
		sc.hit[0], sc.hits = sc.hits[0], sc.hits[1:]
		if err := sc.src.match(ctx, sc.hit[:], nil); err != nil {
			return false, err
		}
		sc.stripes = stripes(sc.hit[:])
	}
	if sc.loaded > 0 {
		return true, nil
	}
	for size := int64(0); sc.loaded < len(sc.stripes) && size < sc.readAhead; sc.loaded++ {
		for _, p := range sc.stripes[sc.loaded].entry.pages {
			size += p.length
		}
	}
	if err := sc.src.loadPages(ctx, sc.stripes[:sc.loaded], layout.Always()); err != nil {
		return false, err
	}
	sc.exemplars = map[uint32][]sample.Exemplar{}
	return true, sc.src.exemplars(ctx, sc.stripes[:sc.loaded], func(_ int, series uint32, list []sample.Exemplar) {
		sc.exemplars[series] = list
	})
}

func (sc *Scanner) series() uint32 { return sc.stripes[0].Series[0] }

// ID returns the identity of the current series.
func (sc *Scanner) ID() index.ID { return sc.hit[0].Index.ID(int(sc.series())) }

// Labels builds the labels of the current series.
func (sc *Scanner) Labels() labels.Labels {
	return sc.hit[0].Index.Build(int(sc.series()), &sc.scratch)
}

// Exemplars returns those of the current series.
func (sc *Scanner) Exemplars() []sample.Exemplar { return sc.exemplars[sc.series()] }

// Append adds the samples of the current series to dst.
func (sc *Scanner) Append(d *Decoder, dst *sample.Samples) error {
	return d.Append(dst, &sc.stripes[0], sc.series())
}
