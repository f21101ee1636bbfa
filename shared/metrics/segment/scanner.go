package segment

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// exemplarGrowth is how much larger a page of small exemplars is once decoded.
const exemplarGrowth = 3

// Scanner walks a run of segments in order: every piece of every series, and then
// the metadata. It holds one directory, one index and a few stripes at a time.
type Scanner struct {
	src       Source
	unit      layout.Unit
	readAhead int
	// entries is the segments still to be opened.
	entries []catalog.Segment
	// hits is the open segment's blocks still to come, and hit the current one.
	hits []Hit
	hit  [1]Hit
	// stripes is what is left of the block; the first loaded of them have pages.
	stripes []Stripe
	loaded  int
	// shared holds the pages of shared columns that the loaded stripes use.
	shared    map[*pageEntry]*page
	exemplars map[uint32][]sample.Exemplar
	scratch   labels.ScratchBuilder
	// metadata is the pages still to come, and described what is left of the last one.
	metadata  []part
	described []sample.Sighting
}

// Scan returns a Scanner that stands before the first piece. The segments must
// hold ascending ranges of series. It holds about readAhead bytes of pages.
func (src Source) Scan(unit layout.Unit, entries []catalog.Segment, readAhead int) *Scanner {
	return &Scanner{src: src, unit: unit, entries: entries, readAhead: readAhead}
}

func (sc *Scanner) enter(s *Segment) {
	sc.hits, sc.metadata = s.hits(nil, nil), s.metadataParts(sc.metadata)
}

// Next moves to the next piece, and reports whether there is one.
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
		switch {
		case len(sc.hits) > 0:
			sc.hit[0], sc.hits = sc.hits[0], sc.hits[1:]
			if err := sc.src.match(ctx, sc.hit[:], nil); err != nil {
				return false, err
			}
			sc.stripes = stripes(sc.hit[:])
		case len(sc.entries) > 0:
			s, err := sc.src.open(ctx, sc.unit.Data(sc.entries[0].Name), sc.entries[0])
			if err != nil {
				return false, err
			}
			sc.entries = sc.entries[1:]
			sc.enter(s)
		default:
			sc.hit[0], sc.shared, sc.exemplars = Hit{}, nil, nil
			return false, nil
		}
	}
	if sc.loaded > 0 {
		return true, nil
	}
	return true, sc.load(ctx)
}

// load fetches the next few stripes. It keeps the shared pages that they too use.
func (sc *Scanner) load(ctx context.Context) error {
	shared := map[*pageEntry]*page{}
	for size := 0; sc.loaded < len(sc.stripes) && size <= sc.readAhead; sc.loaded++ {
		stripe := &sc.stripes[sc.loaded]
		size += exemplarGrowth * stripe.entry.exemplars.size
		for w, p := range stripe.entry.pages {
			size += p.size + slotBytes*stripe.entry.series
			for _, n := range p.uses {
				entry := &stripe.segment.shared[w][n]
				if _, counted := shared[entry]; !counted {
					shared[entry], size = sc.shared[entry], size+entry.size
				}
			}
		}
	}
	sc.shared, sc.exemplars = shared, map[uint32][]sample.Exemplar{}
	if err := sc.src.loadPages(ctx, sc.stripes[:sc.loaded], layout.Always(), shared); err != nil {
		return err
	}
	return sc.src.exemplars(ctx, sc.stripes[:sc.loaded], layout.Always(), func(_ int, series uint32, list []sample.Exemplar) {
		sc.exemplars[series] = list
	})
}

func (sc *Scanner) series() uint32 { return sc.stripes[0].Series[0] }

// ID returns the identity of the current piece's series.
func (sc *Scanner) ID() index.ID { return sc.hit[0].Index.ID(int(sc.series())) }

// Labels builds the labels of the current piece's series.
func (sc *Scanner) Labels() labels.Labels {
	return sc.hit[0].Index.Build(int(sc.series()), &sc.scratch)
}

// Earliest returns a time that no sample of the current piece is before.
func (sc *Scanner) Earliest() int64 { return sc.hit[0].block.ranges[sc.series()].Min }

// Exemplars returns those of the current piece.
func (sc *Scanner) Exemplars() []sample.Exemplar { return sc.exemplars[sc.series()] }

// Append adds the samples of the current piece to dst.
func (sc *Scanner) Append(d *Decoder, dst *sample.Samples) error {
	return d.Append(dst, &sc.stripes[0], sc.series())
}

// NextMetadata returns the next description, in order, once Next has reported the
// end. It reports whether there is one.
func (sc *Scanner) NextMetadata(ctx context.Context) (next sample.Sighting, more bool, err error) {
	for len(sc.described) == 0 {
		if len(sc.metadata) == 0 {
			return next, false, nil
		}
		payloads, err := sc.src.loadMetadata(ctx, sc.metadata[:1])
		if err != nil {
			return next, false, err
		}
		if err := sample.EachMetadata(payloads[0], func(s sample.Sighting) { sc.described = append(sc.described, s) }); err != nil {
			return next, false, frame.Damaged(sc.metadata[0].segment.key, err)
		}
		sc.metadata = sc.metadata[1:]
	}
	next, sc.described = sc.described[0], sc.described[1:]
	return next, true, nil
}
