package segment

import (
	"fmt"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

const (
	// chunkSamples is about how many samples a series has in a window. Longer
	// chunks are smaller per sample, and make a short query decode more.
	chunkSamples = 512
	maxWindows   = 32
	// A stripe ends when one of its pages has pageBytes before compression, or at
	// stripeSeries. Larger pages compress better, and cost a cold lookup more.
	pageBytes    = 64 << 10
	stripeSeries = 2048
	// A block ends with the stripe that takes it to blockSeries or blockBytes.
	blockSeries = 4096
	blockBytes  = 2 << 20
	// keyRunes is how much of a metric name a key holds, so that HEAD stays small.
	keyRunes = 96
	// minute is the precision of a series' first and last time in an index.
	minute = 60_000
)

// Plan tells a Writer what to expect.
type Plan struct {
	// Span must hold every sample.
	Span layout.Span
	// Samples and Series are estimates.
	Samples, Series int64
	// MaxSize is the size at which a segment ends and the next begins.
	MaxSize int
	// Inputs names the objects that the segments are made from.
	Inputs []string
	// Hasty favors speed over size, for segments that will soon be merged.
	Hasty bool
}

// Writer encodes sorted series as one or more segments. It is for one goroutine.
type Writer struct {
	plan    Plan
	sink    func(data []byte, entry catalog.Segment) error
	encoder encoder

	// The segment under way.
	out, indexes []byte
	directory    directory
	entry        catalog.Segment
	windows      []windowWriter

	// The block under way.
	block  blockEntry
	index  index.Writer
	refs   []index.Ref
	ranges []byte
	text   []byte

	// The stripe under way.
	slots     int
	exemplars []byte
}

// NewWriter returns a Writer that hands each finished segment to sink.
func NewWriter(plan Plan, sink func(data []byte, entry catalog.Segment) error) *Writer {
	w := &Writer{plan: plan, sink: sink}
	w.begin()
	return w
}

func (w *Writer) begin() {
	perSeries := w.plan.Samples / max(w.plan.Series, 1)
	windows := min(max((perSeries+chunkSamples/2)/chunkSamples, 1), maxWindows)
	w.directory = directory{origin: w.plan.Span.Min, width: (w.plan.Span.Max-w.plan.Span.Min)/windows + 1}
	w.entry = catalog.Segment{Format: Version, Events: layout.Never()}
	w.out, w.indexes, w.windows = nil, w.indexes[:0], make([]windowWriter, windows)
}

// Compare is the order of series in a segment: by metric name, then by labels.
func Compare(a, b labels.Labels) int {
	if c := strings.Compare(a.Get(model.MetricNameLabel), b.Get(model.MetricNameLabel)); c != 0 {
		return c
	}
	return labels.Compare(a, b)
}

// keyOf cuts a metric name to a key. Keys sort as their names do.
func keyOf(name string) string {
	runes := 0
	for at := range name {
		if runes++; runes > keyRunes {
			return name[:at]
		}
	}
	return name
}

// Add appends the next series, with its normalized samples and exemplars.
func (w *Writer) Add(series labels.Labels, s sample.Samples, exemplars []sample.Exemplar) error {
	if n := len(s.T); n > 0 && (s.T[0] < w.plan.Span.Min || s.T[n-1] > w.plan.Span.Max) {
		return fmt.Errorf("series %s has samples outside the segment's span %v", series, w.plan.Span)
	}
	w.addLabels(series)
	first, count := 0, 0
	if n := len(s.T); n > 0 {
		first = int((s.T[0] - w.directory.origin) / minute)
		count = int((s.T[n-1]-w.directory.origin)/minute) - first + 1
		w.entry.Events = w.entry.Events.With(s.T[0]).With(s.T[n-1])
	}
	w.ranges = frame.AppendInt(frame.AppendInt(w.ranges, first), count)
	w.entry.Rows += int64(len(s.T))
	w.entry.Streams++

	full := false
	for i := range w.windows {
		w.windows[i].add(&w.encoder, s.Within(w.directory.window(i)))
		full = full || w.windows[i].samples.Len() >= pageBytes
	}
	if len(exemplars) > 0 {
		w.exemplars = frame.AppendInt(frame.AppendInt(w.exemplars, w.slots), len(exemplars))
		previous := w.directory.origin
		for _, e := range exemplars {
			w.exemplars, previous = sample.AppendExemplar(w.exemplars, e, previous), e.T
			w.entry.Events = w.entry.Events.With(e.T)
		}
	}
	w.slots++
	if !full && w.slots < stripeSeries && len(w.exemplars) < 16*pageBytes && w.index.Size() < blockBytes {
		return nil
	}
	w.endStripe()
	if w.size() >= w.plan.MaxSize {
		return w.Close(nil)
	}
	if w.index.Len() >= blockSeries || w.index.Size() >= blockBytes {
		w.endBlock()
	}
	return nil
}

func (w *Writer) size() int {
	size := len(w.out) + len(w.indexes)
	for i := range w.windows {
		size += len(w.windows[i].sharedData)
	}
	return size
}

func (w *Writer) addLabels(series labels.Labels) {
	previous, n := w.refs, 0
	w.refs = w.refs[:0]
	series.Range(func(l labels.Label) {
		if n++; n <= len(previous) {
			if name, value := w.index.Label(previous[n-1]); name == l.Name && string(value) == l.Value {
				w.refs = append(w.refs, previous[n-1])
				return
			}
		}
		w.text = append(append(w.text[:0], l.Name...), l.Value...)
		w.refs = append(w.refs, w.index.Intern(w.index.Name(w.text[:len(l.Name)]), w.text[len(l.Name):]))
		if l.Name == model.MetricNameLabel {
			w.block.lastKey = keyOf(l.Value)
		}
	})
	if w.index.Len() == 0 {
		w.block.firstKey = w.block.lastKey
	}
	w.index.Add(w.refs)
}

func (w *Writer) format(kind byte) frame.Format {
	f := format(kind)
	f.Hasty = w.plan.Hasty
	return f
}

// appended returns the extent of what out has gained, and keeps out.
func (w *Writer) appended(out []byte) extent {
	e := extent{int64(len(w.out)), int64(len(out) - len(w.out))}
	w.out = out
	return e
}

func (w *Writer) endStripe() {
	if w.slots == 0 {
		return
	}
	stripe := stripeEntry{series: w.slots, pages: make([]pageEntry, len(w.windows))}
	for i := range w.windows {
		window := &w.windows[i]
		if window.entry.endColumn > 0 {
			window.entry.extent = w.appended(window.samples.appendTo(w.out, w.format(pageKind)))
		} else {
			window.samples = pageWriter{}
		}
		stripe.pages[i], window.entry = window.entry, pageEntry{}
	}
	if len(w.exemplars) > 0 {
		stripe.exemplars = w.appended(format(exemplarKind).Append(w.out, w.exemplars))
	}
	w.block.stripes, w.slots, w.exemplars = append(w.block.stripes, stripe), 0, w.exemplars[:0]
}

// endBlock leaves the block's extent relative to w.indexes.
func (w *Writer) endBlock() {
	if w.index.Len() == 0 {
		return
	}
	start := len(w.indexes)
	w.indexes = w.format(indexKind).Append(w.indexes, w.index.AppendSymbols(nil), append(w.index.AppendSeries(nil), w.ranges...))
	w.block.index = extent{int64(start), int64(len(w.indexes) - start)}
	w.directory.blocks = append(w.directory.blocks, w.block)
	w.block, w.refs, w.ranges = blockEntry{}, w.refs[:0], w.ranges[:0]
	w.index.Reset()
}

// Close ends the segment under way, and stores the metadata in it. What a query
// reads first comes last, so that one read of the object's end often has it all.
func (w *Writer) Close(metadata sample.MetadataSet) error {
	w.endStripe()
	w.endBlock()
	d := &w.directory
	if len(metadata) > 0 {
		seen := int64(layout.MinTime)
		for _, t := range metadata {
			seen = max(seen, t)
		}
		var payload []byte
		for _, m := range metadata.Sorted() {
			payload = sample.AppendMetadata(payload, m, seen)
		}
		d.metadata, w.entry.Events = w.appended(format(metadataKind).Append(w.out, payload)), w.entry.Events.With(seen)
	}
	if w.entry.Events.Empty() {
		return nil
	}
	d.inputs = w.appended(format(inputsKind).Append(w.out, []byte(strings.Join(w.plan.Inputs, "\n"))))
	for i := range w.windows {
		window := &w.windows[i]
		window.endSharedPage()
		base := w.appended(append(w.out, window.sharedData...)).offset
		for p := range window.sharedPages {
			window.sharedPages[p].offset += base
		}
		d.shared = append(d.shared, window.sharedPages)
	}
	base := w.appended(append(w.out, w.indexes...)).offset
	for i := range d.blocks {
		d.blocks[i].index.offset += base
		w.entry.FirstKey, w.entry.LastKey = d.blocks[0].firstKey, d.blocks[i].lastKey
	}
	w.entry.Footer = w.appended(appendFooter(w.out, d.append(nil))).length
	w.entry.Size = int64(len(w.out))
	defer w.begin()
	return w.sink(w.out, w.entry)
}
