package metrics_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/sample"
	"github.com/siltdb/silt/shared/metrics/segment"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

var unit = layout.Unit{Tenant: "t", Signal: layout.Metrics}

// bench is an engine on a store in memory.
type bench struct {
	*metrics.Engine
	t       *testing.T
	store   *memstore.Store
	objects int
}

func newBench(t *testing.T, memory int64) *bench {
	store := memstore.New(host.Real{})
	return &bench{Engine: metrics.NewEngine(store, host.Real{}, memory, prometheus.NewRegistry()), t: t, store: store}
}

// put stores a segment, and returns its entry with a name.
func (b *bench) put(data []byte, entry catalog.Segment) catalog.Segment {
	b.objects++
	entry.Name = fmt.Sprint(b.objects)
	require.NoError(b.t, b.store.Create(b.t.Context(), unit.Data(entry.Name), data))
	return entry
}

// run stores what fill writes.
func (b *bench) run(plan segment.Plan, fill func(*segment.Writer)) (entries []catalog.Segment) {
	w := segment.NewWriter(plan, func(data []byte, entry catalog.Segment) error {
		entries = append(entries, b.put(data, entry))
		return nil
	})
	fill(w)
	require.NoError(b.t, w.Close())
	return entries
}

func (b *bench) view(entries ...catalog.Segment) *metrics.View {
	return metrics.NewView(segment.Source{Store: b.store, Host: host.Real{}}, &metrics.Snapshot{Unit: unit, Span: layout.Always(), Segments: entries})
}

// contents is all that a view holds, by series.
type contents struct {
	samples   map[string]*sample.Samples
	exemplars map[string][]sample.Exemplar
	metadata  sample.MetadataSet
}

func newContents() contents {
	return contents{map[string]*sample.Samples{}, map[string][]sample.Exemplar{}, sample.MetadataSet{}}
}

func (c contents) add(series labels.Labels, s sample.Samples, exemplars []sample.Exemplar) {
	name := series.String()
	for i := range s.T {
		if c.samples[name] == nil {
			c.samples[name] = new(sample.Samples)
		}
		c.samples[name].AppendFrom(&s, i)
	}
	if len(exemplars) > 0 {
		c.exemplars[name] = append(c.exemplars[name], exemplars...)
	}
}

// exact gives each sample as bytes, so that NaNs compare.
func exact(s *sample.Samples) []string {
	all := make([]string, len(s.T))
	for i := range s.T {
		if all[i] = fmt.Sprint(s.T[i], s.Start(i), math.Float64bits(s.V[i])); s.Histogram(i) != nil {
			all[i] += string(sample.AppendHistogram(nil, s.H[i]))
		}
	}
	return all
}

// requireIn fails unless the view holds just c, with its conflicts settled.
func (c contents) requireIn(t *testing.T, view *metrics.View) {
	t.Helper()
	selection, err := view.Select(t.Context(), layout.Always(), nil)
	require.NoError(t, err)
	having := 0
	var reader metrics.Reader
	for i, series := range selection.Series {
		got, err := reader.Read(selection, i)
		require.NoError(t, err)
		if len(got.T) == 0 {
			continue
		}
		having++
		want := c.samples[series.Labels.String()]
		want.Normalize()
		want.SettleHints()
		require.True(t, slices.Equal(exact(want), exact(&got)), "the samples of %s", series.Labels)
	}
	require.Len(t, c.samples, having)
	found, err := view.Exemplars(t.Context(), layout.Always(), [][]*labels.Matcher{nil})
	require.NoError(t, err)
	require.Len(t, found, len(c.exemplars))
	for _, f := range found {
		want := sample.NormalizeExemplars(slices.Clone(c.exemplars[f.Labels.String()]))
		require.Zero(t, slices.CompareFunc(want, f.Exemplars, sample.Exemplar.Compare), "the exemplars of %s", f.Labels)
	}
	metadata, err := view.Metadata(t.Context())
	require.NoError(t, err)
	require.True(t, slices.Equal(slices.SortedFunc(maps.Keys(c.metadata), sample.Metadata.Compare), metadata), "the metadata")
}
