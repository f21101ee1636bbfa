package metrics_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

func named(metric string, n int) labels.Labels {
	return labels.FromStrings("__name__", metric, "n", fmt.Sprintf("%06d", n))
}

func wideHistogram(buckets int, count float64) *histogram.FloatHistogram {
	h := &histogram.FloatHistogram{Count: count, PositiveSpans: []histogram.Span{{Length: uint32(buckets)}}, PositiveBuckets: make([]float64, buckets)}
	h.PositiveBuckets[0] = count
	return h
}

// randomSeries returns a series of none to many pieces, on a grid on which runs conflict.
func randomSeries(r *rand.Rand, span layout.Span) (s sample.Samples, exemplars []sample.Exemplar) {
	const grid = 4000
	from := r.Int64N(span.Max / grid)
	times := func() int64 { return (from + r.Int64N(span.Max/grid-from)) * grid }
	for range []int{0, 3, 30_000}[r.IntN(3)] {
		s.Append(times(), sample.Start(r.IntN(2)), float64(r.IntN(3)), nil)
	}
	for range []int{0, 0, 3, 400}[r.IntN(4)] {
		s.Append(times(), 0, 0, wideHistogram(500, float64(r.IntN(3))))
	}
	long := strings.Repeat("x", 4000)
	for range []int{0, 2, 600}[r.IntN(3)] {
		exemplars = append(exemplars, sample.Exemplar{Labels: labels.FromStrings("a", long), T: r.Int64N(3) * span.Max / 2, V: float64(r.IntN(500))})
	}
	s.Normalize()
	return s, sample.NormalizeExemplars(exemplars)
}

func TestMergeKeepsEverythingOfLargeSeriesOnce(t *testing.T) {
	for seed := range uint64(3) {
		b, r, want := newBench(t, 2<<20), rand.New(rand.NewPCG(seed, 0)), newContents()
		span := layout.Span{Max: 2*layout.Day - 1}
		runs := make([][]catalog.Segment, 5)
		for i := range runs {
			runs[i] = b.run(segment.Plan{Span: span, Samples: int64(1000 * i), MaxSize: 20 << 10 << i}, func(w *segment.Writer) {
				for n := range 4 {
					if s, exemplars := randomSeries(r, span); len(s.T)+len(exemplars) > 0 {
						require.NoError(t, w.Add(named("m", n), s, exemplars))
						want.add(named("m", n), s, exemplars)
					}
				}
				for n := r.IntN(3); n < 400; n += 1 + r.IntN(2) {
					m := sample.Metadata{Family: fmt.Sprintf("m%03d", n), Help: strings.Repeat("h", 2000)}
					require.NoError(t, w.Describe(sample.Sighting{Metadata: m, Seen: r.Int64N(span.Max)}))
					want.metadata.Add(m, 0)
				}
			})
		}
		// The second merge reads the order that the first one wrote.
		for range 2 {
			merged := make([][]catalog.Segment, 2)
			require.NoError(t, b.Merge(t.Context(), unit, runs, func(day int, data []byte, entry catalog.Segment) error {
				checked, _, err := b.Check("key", data)
				require.Equal(t, entry, checked)
				require.True(t, layout.DayOf(int64(day)*layout.Day).Contains(entry.Events.Max))
				merged[day] = append(merged[day], b.put(data, entry))
				return err
			}))
			all := slices.Concat(merged...)
			want.requireIn(t, b.view(all...))
			var extra int64
			for _, s := range want.samples {
				extra -= int64(len(s.T))
			}
			for _, entry := range all {
				extra += entry.Rows
			}
			require.Zero(t, extra, "samples stored twice")
			runs = [][]catalog.Segment{merged[0], merged[1], runs[0]}
		}
	}
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestMergeStaysInsideItsMemory(t *testing.T) {
	const memory, runs = 16 << 20, 8
	r := rand.New(rand.NewPCG(1, 1))
	// floats returns a run's share of n samples, between those of the other runs.
	floats := func(run, n int, jitter int64, value func() float64) (s sample.Samples) {
		for i := run; i < n; i += runs {
			s.Append(int64(i)*(layout.Day/int64(n))+r.Int64N(jitter), 0, value(), nil)
		}
		return s
	}
	one, digit := func() float64 { return 1 }, func() float64 { return float64(r.IntN(10)) }
	long := func() string { return fmt.Sprint(r.Perm(300), strings.Repeat("x", 60_000)) }
	// Memory is measured at each request, so every day has enough noise to need many.
	// Decoded, the smallest of them takes four times the memory.
	for name, c := range map[string]struct {
		series, samples int
		stored          int64
		add             func(w *segment.Writer, run, n int) error
	}{
		"a day stored in ten times the memory": {4400, 5760, 10 * memory, func(w *segment.Writer, run, n int) error {
			var s sample.Samples
			for i := range s.Extend(5760/runs, false, false).T {
				s.T[i], s.V[i] = int64(run*len(s.T)+i)*15_000, r.NormFloat64()
			}
			return w.Add(named("m", n), s, nil)
		}},
		"series with times of their own": {1000, 5760, 0, func(w *segment.Writer, run, n int) error {
			return w.Add(named("m", n), floats(run, 5760, 10_000, one), nil)
		}},
		"one series of floats": {1, 4_500_000, 0, func(w *segment.Writer, run, n int) error {
			return w.Add(named("m", n), floats(run, 4_500_000, 1, digit), nil)
		}},
		"one series of histograms": {1, 1120, 0, func(w *segment.Writer, run, n int) error {
			s := floats(run, 1120, 1, func() float64 { return 0 })
			for i := range s.T {
				s.H = append(s.H, wideHistogram(8000, 1))
				for bucket := range 200 {
					s.H[i].PositiveBuckets[bucket] = r.Float64()
				}
			}
			return w.Add(named("m", n), s, nil)
		}},
		"one series of exemplars": {360, 0, 0, func(w *segment.Writer, run, n int) error {
			return w.Add(named("m", 0), sample.Samples{}, []sample.Exemplar{{Labels: labels.FromStrings("a", long()), V: float64(n*runs + run)}})
		}},
		"metadata": {360, 0, 0, func(w *segment.Writer, run, n int) error {
			return w.Describe(sample.Sighting{Metadata: sample.Metadata{Family: fmt.Sprintf("m%03d_%d", n, run), Help: long()}})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b, inputs := newBench(t, memory), make([][]catalog.Segment, runs)
			plan := segment.Plan{Span: layout.DayOf(0), Samples: int64(c.samples / runs), MaxSize: memory / 4, Hasty: true}
			for run := range inputs {
				inputs[run] = b.run(plan, func(w *segment.Writer) {
					for n := range c.series {
						require.NoError(t, c.add(w, run, n))
					}
				})
			}
			stored := b.store.Usage().Stored
			require.GreaterOrEqual(t, stored, c.stored)
			var (
				mu         sync.Mutex
				peak, rows int64
			)
			liveHeap() // Pools take two collections to empty.
			before := liveHeap()
			measure := func(memstore.Op, string) error {
				mu.Lock()
				defer mu.Unlock()
				peak = max(peak, liveHeap()-before)
				return nil
			}
			b.store.Behave(memstore.Behavior{Before: measure})
			require.NoError(t, b.Merge(t.Context(), unit, inputs, func(_ int, data []byte, entry catalog.Segment) error {
				defer runtime.KeepAlive(data)
				rows += entry.Rows
				return measure(memstore.Put, "")
			}))
			t.Logf("%d MiB stored, %d MiB read, %.1f MiB of memory", stored>>20, b.store.Usage().Bytes[memstore.Get]>>20, float64(peak)/(1<<20))
			require.EqualValues(t, c.series*c.samples, rows)
			require.Less(t, peak, int64(memory))
		})
	}
}
