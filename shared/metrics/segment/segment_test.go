package segment

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

var unit = layout.Unit{Tenant: "t", Signal: layout.Metrics}

type series struct {
	labels    labels.Labels
	samples   sample.Samples
	exemplars []sample.Exemplar
}

// describe makes series comparable, whichever optional columns they have.
func (s series) describe() string {
	text := fmt.Append(nil, s.labels, s.samples.T, s.samples.V, s.exemplars)
	for i := range s.samples.T {
		if text = append(text, byte(s.samples.Start(i)), byte(s.samples.Start(i)>>8)); s.samples.Histogram(i) != nil {
			text = sample.AppendHistogram(text, s.samples.H[i])
		}
	}
	return string(text)
}

// generate returns n sorted series of up to length samples, a second apart.
func generate(n, length int) []series {
	r := rand.New(rand.NewPCG(1, 1))
	all := make([]series, n)
	for i := range all {
		s := &all[i]
		s.labels = labels.FromStrings("Capital", "x", "__name__", fmt.Sprintf("metric_%03d", i/100), "n", fmt.Sprintf("%05d", i))
		for j := r.IntN(2) * r.IntN(length); j < length && i%11 != 10; j++ {
			t, start, v := int64(j*1000+i%3*r.IntN(450)), sample.Start(0), float64(r.IntN(5000))/10
			var h *histogram.FloatHistogram
			if i%5 == 0 && j > 2 {
				start = sample.NewStart(t-500, true)
			}
			if i%50 == 1 && j%7 != 0 {
				v, h = 0, &histogram.FloatHistogram{
					Count: float64(j), Sum: v, PositiveSpans: []histogram.Span{{Offset: int32(j % 3), Length: 1}, {Offset: 2, Length: 1}},
					PositiveBuckets: []float64{v, 0}, NegativeSpans: []histogram.Span{{Offset: -4, Length: 1}}, NegativeBuckets: []float64{1},
				}
			}
			s.samples.Append(t, start, v, h)
		}
		if i%11 >= 9 {
			s.exemplars = []sample.Exemplar{{Labels: labels.FromStrings("trace_id", fmt.Sprint(i)), T: 1500, V: 2}}
		}
	}
	return all
}

func write(t testing.TB, all []series, length, maxSize int) (store *memstore.Store, entries []catalog.Segment, objects [][]byte) {
	store = memstore.New(host.Real{})
	plan := Plan{Span: layout.Span{Max: int64(length) * 1000}, Samples: int64(length), Series: 1, MaxSize: maxSize, Inputs: []string{"a", "b"}}
	w := NewWriter(plan, func(data []byte, entry catalog.Segment) error {
		checked, inputs, err := Source{Host: host.Real{}}.Check("key", data)
		require.NoError(t, err)
		require.Equal(t, entry, checked)
		require.Equal(t, plan.Inputs, inputs)
		entry.Name = fmt.Sprint(len(entries))
		entries, objects = append(entries, entry), append(objects, data)
		return store.Create(context.Background(), unit.Data(entry.Name), data)
	})
	for _, s := range all {
		require.NoError(t, w.Add(s.labels, s.samples, s.exemplars))
	}
	require.NoError(t, w.Describe(sample.Sighting{Metadata: sample.Metadata{Family: "metric_000", Help: "Some help."}, Seen: 7}))
	require.NoError(t, w.Close())
	return store, entries, objects
}

// scan reads everything but the list of inputs.
func scan(store *memstore.Store, entries []catalog.Segment, readAhead int) (read []string, err error) {
	ctx, src := context.Background(), Source{Store: store, Host: host.Real{}}
	var d Decoder
	sc := src.Scan(unit, entries, readAhead)
	for {
		if more, err := sc.Next(ctx); err != nil {
			return nil, err
		} else if !more {
			break
		}
		s := series{labels: sc.Labels(), exemplars: sc.Exemplars()}
		if err := sc.Append(&d, &s.samples); err != nil {
			return nil, err
		}
		read = append(read, s.describe())
	}
	metadata, _, err := sc.NextMetadata(ctx)
	return append(read, fmt.Sprint(metadata)), err
}

func TestScanReturnsWhatWasWritten(t *testing.T) {
	for name, c := range map[string]struct{ series, length, maxSize, segments int }{
		"many blocks": {10_000, 5, 1 << 30, 1}, "many windows": {120, 2000, 1 << 30, 1}, "many segments": {1000, 600, 200 << 10, 4},
	} {
		t.Run(name, func(t *testing.T) {
			all := generate(c.series, c.length)
			store, entries, _ := write(t, all, c.length, c.maxSize)
			require.GreaterOrEqual(t, len(entries), c.segments)
			read, err := scan(store, entries, 100<<10)
			require.NoError(t, err)
			require.Len(t, read, len(all)+1)
			for i, s := range all {
				require.Equal(t, s.describe(), read[i])
			}
			require.Contains(t, read[len(all)], "Some help.")
		})
	}
}

func TestLookupReadsOnlyItsPages(t *testing.T) {
	all := generate(1500, 3000)
	store, entries, _ := write(t, all, 3000, 1<<30)
	ctx, src, span := t.Context(), Source{Store: store, Host: host.Real{}}, layout.Span{Min: 2_900_000, Max: 2_950_000}
	segments, err := src.Open(ctx, unit, entries)
	require.NoError(t, err)
	hits, err := src.Match(ctx, segments, []*labels.Matcher{
		labels.MustNewMatcher(labels.MatchEqual, "__name__", "metric_007"), labels.MustNewMatcher(labels.MatchEqual, "n", "00700"),
	})
	require.NoError(t, err)
	stripes, err := src.Load(ctx, hits, span)
	require.NoError(t, err)
	var got sample.Samples
	require.NoError(t, new(Decoder).Append(&got, &stripes[0], stripes[0].Series[0]))
	require.NotEmpty(t, got.T)
	require.Equal(t, series{samples: all[700].samples.Within(span)}.describe(), series{samples: got.Within(span)}.describe())
	require.LessOrEqual(t, store.Usage().Requests[memstore.Get], int64(4))
	require.Less(t, store.Usage().Bytes[memstore.Get], entries[0].Size/15)
}

// lookUp reads the samples of the series that match, and returns how many those are.
func lookUp(t *testing.T, store *memstore.Store, entries []catalog.Segment, name, value string) (series int) {
	ctx, src := t.Context(), Source{Store: store, Host: host.Real{}}
	segments, err := src.Open(ctx, unit, entries)
	require.NoError(t, err)
	hits, err := src.Match(ctx, segments, []*labels.Matcher{labels.MustNewMatcher(labels.MatchEqual, name, value)})
	require.NoError(t, err)
	stripes, err := src.Load(ctx, hits, layout.Always())
	require.NoError(t, err)
	for i := range stripes {
		for _, n := range stripes[i].Series {
			require.NoError(t, new(Decoder).Append(new(sample.Samples), &stripes[i], n))
			series++
		}
	}
	return series
}

func TestSharedTimesDoNotMultiplyReads(t *testing.T) {
	const n, length = 12_000, 200
	r := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		timesOf func(i int) int
		// columns is the most that may be stored, and reads how often a scan may read each byte.
		columns, readAhead int
		reads              float64
	}{
		"own times, but for a few that share the first": {func(i int) int { return i * min(i%100, 1) }, n, 100 << 10, 1.3},
		"targets in the same order for each metric":     {func(i int) int { return i % 3000 }, 3000, 2 << 20, 1.3},
		"targets in any order":                          {func(int) int { return r.IntN(6000) }, n, 2 << 20, 3},
	} {
		t.Run(name, func(t *testing.T) {
			all := make([]series, n)
			for i := range all {
				all[i].labels = labels.FromStrings("__name__", "m", "n", fmt.Sprintf("%05d", i))
				jitter := rand.New(rand.NewPCG(uint64(c.timesOf(i)), 0))
				for j := range int64(length) {
					all[i].samples.Append(j*1000+jitter.Int64N(1000), 0, 1, nil)
				}
			}
			store, entries, objects := write(t, all, length, 1<<30)
			s, err := newSegment("", entries[0], objects[0])
			require.NoError(t, err)
			require.LessOrEqual(t, s.shared[0][len(s.shared[0])-1].endColumn, c.columns)
			read, err := scan(store, entries, c.readAhead)
			require.NoError(t, err)
			for i := 0; i < n; i += 7 {
				require.Equal(t, all[i].describe(), read[i])
			}
			scanned := store.Usage().Bytes[memstore.Get]
			require.Less(t, float64(scanned), c.reads*float64(entries[0].Size))
			for _, b := range s.blocks {
				for _, stripe := range b.stripes {
					require.LessOrEqual(t, len(stripe.pages[0].uses), maxUses+2)
				}
			}
		})
	}
}

func TestNoFrameGrowsWithASeries(t *testing.T) {
	r, s := rand.New(rand.NewPCG(1, 1)), series{labels: labels.FromStrings("__name__", "m")}
	for i := range int64(500_000) {
		s.samples.Append(i*10+r.Int64N(10), 0, r.Float64(), nil)
	}
	trace := labels.FromStrings("a", strings.Repeat("x", 60_000))
	for i := range 100 {
		s.exemplars = append(s.exemplars, sample.Exemplar{Labels: trace, V: float64(i)})
	}
	var objects [][]byte
	w := NewWriter(Plan{Span: layout.DayOf(0), MaxSize: 1 << 30}, func(data []byte, entry catalog.Segment) error {
		objects = append(objects, data)
		require.EqualValues(t, 1, entry.Streams)
		return nil
	})
	require.NoError(t, w.Add(s.labels, s.samples, s.exemplars))
	for i := range 100 {
		require.NoError(t, w.Describe(sample.Sighting{Metadata: sample.Metadata{Family: fmt.Sprintf("%03d", i), Help: trace.Get("a")}}))
	}
	require.NoError(t, w.Close())
	opened, err := newSegment("", catalog.Segment{Size: int64(len(objects[0])), Footer: footerOf(objects[0])}, objects[0])
	require.NoError(t, err)
	total := 0
	for _, e := range opened.frames() {
		require.Less(t, e.size, 2*PieceBytes)
		total += e.size
	}
	require.Greater(t, total, 15<<20)
}

func TestMetricOfAFullDayTakesFourRequests(t *testing.T) {
	const hosts, length = 20, 5760
	r, all := rand.New(rand.NewPCG(1, 1)), make([]series, 1200)
	for i := range all {
		s := &all[i]
		s.labels = labels.FromStrings("__name__", fmt.Sprintf("metric_%02d", i/100), "n", fmt.Sprintf("%05d", i))
		if i >= hosts {
			s.samples.T = all[i%hosts].samples.T
		}
		for j := range int64(length) {
			if s.samples.V = append(s.samples.V, float64(r.IntN(256))); i < hosts {
				s.samples.T = append(s.samples.T, j*1000+r.Int64N(20))
			}
		}
	}
	// By its size alone, the first segment would end inside a metric.
	store, entries, _ := write(t, all, length, 5<<20)
	require.Len(t, entries, 2)
	for metric := range len(all) / 100 {
		name, before := fmt.Sprintf("metric_%02d", metric), store.Usage().Requests[memstore.Get]
		holding := slices.DeleteFunc(slices.Clone(entries), func(e catalog.Segment) bool { return !Keys{name}.Within(e.FirstKey, e.LastKey) })
		require.Len(t, holding, 1)
		require.Equal(t, 100, lookUp(t, store, holding, "__name__", name))
		require.LessOrEqual(t, store.Usage().Requests[memstore.Get]-before, int64(4))
	}
}

func TestDamageNeverGivesAWrongAnswer(t *testing.T) {
	store, entries, objects := write(t, generate(12, 10), 10, 1<<30)
	want, err := scan(store, entries, 100<<10)
	require.NoError(t, err)
	unnoticed := 0
	for at := range objects[0] {
		flipped := slices.Clone(objects[0])
		flipped[at] ^= 1 << (at % 8)
		for _, damaged := range [][]byte{flipped, objects[0][:at]} {
			_, _, err := Source{Host: host.Real{}}.Check("some/key", damaged)
			require.ErrorIs(t, err, fault.Corrupt)
			require.ErrorContains(t, err, "some/key")
			store := memstore.New(host.Real{})
			require.NoError(t, store.Create(t.Context(), unit.Data("0"), damaged))
			if got, err := scan(store, entries, 100<<10); err == nil {
				require.Equal(t, want, got)
				unnoticed++
			} else {
				require.ErrorIs(t, err, fault.Corrupt)
				require.ErrorContains(t, err, unit.Data("0"))
			}
		}
	}
	s, err := newSegment("", entries[0], objects[0])
	require.NoError(t, err)
	require.EqualValues(t, s.inputs.length, unnoticed, "only the list of inputs is not read")
}

// FuzzPayloads replaces the payload of one frame, behind a valid checksum.
func FuzzPayloads(f *testing.F) {
	store, entries, objects := write(f, generate(12, 10), 10, 1<<30)
	segments, err := Source{Store: store, Host: host.Real{}}.Open(context.Background(), unit, entries)
	require.NoError(f, err)
	footer := extent{offset: entries[0].Size - entries[0].Footer, length: entries[0].Footer - trailerSize}
	frames := func(d *directory) []*extent {
		stripe := &d.blocks[0].stripes[0]
		return []*extent{&stripe.pages[0].extent, &d.shared[0][0].extent, &d.blocks[0].index, &stripe.exemplars, &d.metadata[0], new(footer)}
	}
	kinds := []byte{pageKind, pageKind, indexKind, exemplarKind, metadataKind, directoryKind}
	for i, at := range frames(&segments[0].directory) {
		payload, err := format(kinds[i]).Open("", objects[0][at.offset:at.end()])
		require.NoError(f, err)
		f.Add(uint8(i), payload)
	}
	f.Fuzz(func(t *testing.T, which uint8, payload []byte) {
		which %= uint8(len(kinds))
		object, entry := slices.Clone(objects[0][:footer.offset]), entries[0]
		if kinds[which] != directoryKind {
			var d directory
			require.NoError(t, d.read(segments[0].append(nil), entry.Size))
			*frames(&d)[which] = appendFrame(&object, format(kinds[which]), payload)
			payload = d.append(nil)
		}
		last := appendFooter(nil, payload)
		entry.Size, entry.Footer = int64(len(object)+len(last)), int64(len(last))
		object = append(object, last...)
		if _, _, err := (Source{Host: host.Real{}}).Check("key", object); err != nil {
			require.ErrorIs(t, err, fault.Corrupt)
		}
		store := memstore.New(host.Real{})
		require.NoError(t, store.Create(t.Context(), unit.Data("0"), object))
		if _, err := scan(store, []catalog.Segment{entry}, 100<<10); err != nil {
			require.ErrorIs(t, err, fault.Corrupt)
		}
	})
}
