package segment

import (
	"fmt"
	"slices"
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
	// A page of exemplars or of metadata ends at listBytes.
	listBytes = 256 << 10
	// entryBytes is the memory of a page's entry in the directory.
	entryBytes = 80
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
	// last is the series of the latest piece, and pages counts the directory's entries.
	last  labels.Labels
	pages int
	// nearlyFull ends the segment with its current metric. A metric that lies in two
	// segments costs a query twice the requests.
	nearlyFull bool

	// The block under way.
	block  blockEntry
	index  index.Writer
	refs   []index.Ref
	ranges []byte
	text   []byte

	// The stripe under way.
	slots         int
	exemplars     []byte
	exemplarTimes layout.Span

	// The page of metadata under way.
	metadata      []sample.Sighting
	metadataBytes int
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
	w.last, w.pages, w.nearlyFull, w.exemplarTimes = labels.EmptyLabels(), 0, false, layout.Never()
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

// Add appends the next series, with its normalized samples and exemplars. A series
// may come in several calls: its samples in order, and then its exemplars in order.
func (w *Writer) Add(series labels.Labels, s sample.Samples, exemplars []sample.Exemplar) error {
	if n := len(s.T); n > 0 && (s.T[0] < w.plan.Span.Min || s.T[n-1] > w.plan.Span.Max) {
		return fmt.Errorf("series %s has samples outside the segment's span %v", series, w.plan.Span)
	}
	if w.nearlyFull && series.Get(model.MetricNameLabel) != w.last.Get(model.MetricNameLabel) {
		if err := w.Close(); err != nil {
			return err
		}
	}
	for {
		n, m, _ := measure(s, exemplars, PieceBytes)
		if err := w.addPiece(series, s.Slice(0, n), exemplars[:m]); err != nil {
			return err
		}
		if s, exemplars = s.Slice(n, len(s.T)), exemplars[m:]; len(s.T)+len(exemplars) == 0 {
			return nil
		}
	}
}

func (w *Writer) addPiece(series labels.Labels, s sample.Samples, exemplars []sample.Exemplar) error {
	w.addLabels(series)
	first, count := 0, 0
	if n := len(s.T); n > 0 {
		first = int((s.T[0] - w.directory.origin) / minute)
		count = int((s.T[n-1]-w.directory.origin)/minute) - first + 1
		w.entry.Events = w.entry.Events.With(s.T[0]).With(s.T[n-1])
	}
	w.ranges = frame.AppendInt(frame.AppendInt(w.ranges, first), count)
	w.entry.Rows += int64(len(s.T))
	if !labels.Equal(series, w.last) {
		w.entry.Streams, w.last = w.entry.Streams+1, series
	}

	full := false
	for i := range w.windows {
		w.windows[i].add(&w.encoder, s.Within(w.directory.window(i)))
		full = full || w.windows[i].full()
	}
	if len(exemplars) > 0 {
		w.exemplars = frame.AppendInt(frame.AppendInt(w.exemplars, w.slots), len(exemplars))
		previous := w.directory.origin
		for _, e := range exemplars {
			w.exemplars, previous = sample.AppendExemplar(w.exemplars, e, previous), e.T
			w.exemplarTimes = w.exemplarTimes.With(e.T)
		}
	}
	w.slots++
	if !full && w.slots < stripeSeries && len(w.exemplars) < listBytes && w.index.Size() < blockBytes {
		return nil
	}
	w.endStripe()
	if w.nearlyFull = w.size() >= w.plan.MaxSize/4*3; w.size() >= w.plan.MaxSize {
		return w.Close()
	}
	if w.index.Len() >= blockSeries || w.index.Size() >= blockBytes {
		w.endBlock()
	}
	return nil
}

// size returns about the memory of the segment under way.
func (w *Writer) size() int {
	size := len(w.out) + len(w.indexes) + entryBytes*w.pages
	for i := range w.windows {
		size += len(w.windows[i].sharedData) + knownBytes*len(w.windows[i].known)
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

// appendAll appends finished frames, and returns where they start.
func (w *Writer) appendAll(frames []byte) int64 {
	w.out = append(w.out, frames...)
	return int64(len(w.out) - len(frames))
}

func (w *Writer) endStripe() {
	if w.slots == 0 {
		return
	}
	stripe := stripeEntry{series: w.slots, pages: make([]pageEntry, len(w.windows))}
	for i := range w.windows {
		stripe.pages[i] = w.windows[i].endPage(&w.out, w.format(pageKind))
	}
	if len(w.exemplars) > 0 {
		stripe.exemplars, stripe.exemplarTimes = appendFrame(&w.out, format(exemplarKind), w.exemplars), w.exemplarTimes
		w.entry.Events, w.exemplarTimes = w.entry.Events.Union(w.exemplarTimes), layout.Never()
	}
	w.pages += len(w.windows)
	w.block.stripes, w.slots, w.exemplars = append(w.block.stripes, stripe), 0, w.exemplars[:0]
}

// endBlock leaves the block's extent relative to w.indexes.
func (w *Writer) endBlock() {
	if w.index.Len() == 0 {
		return
	}
	w.block.index = appendFrame(&w.indexes, w.format(indexKind), w.index.AppendSymbols(nil), append(w.index.AppendSeries(nil), w.ranges...))
	w.directory.blocks = append(w.directory.blocks, w.block)
	w.block, w.refs, w.ranges = blockEntry{}, w.refs[:0], w.ranges[:0]
	w.index.Reset()
}

// Describe appends the next description. They come in order, after all the series.
func (w *Writer) Describe(s sample.Sighting) error {
	w.endStripe()
	if w.metadata, w.metadataBytes = append(w.metadata, s), w.metadataBytes+s.Size(); w.metadataBytes < listBytes {
		return nil
	}
	if w.endMetadata(); w.size() >= w.plan.MaxSize {
		return w.Close()
	}
	return nil
}

// endMetadata gives a page's descriptions one time, the latest, which compresses away.
func (w *Writer) endMetadata() {
	if len(w.metadata) == 0 {
		return
	}
	seen := int64(layout.MinTime)
	for _, s := range w.metadata {
		seen = max(seen, s.Seen)
	}
	var payload []byte
	for _, s := range w.metadata {
		payload = sample.AppendMetadata(payload, s.Metadata, seen)
	}
	w.directory.metadata = append(w.directory.metadata, appendFrame(&w.out, format(metadataKind), payload))
	w.entry.Events, w.metadata, w.metadataBytes = w.entry.Events.With(seen), nil, 0
}

// Close ends the segment under way. What a query reads first comes last, so that
// one read of the object's end often has it all.
func (w *Writer) Close() error {
	w.endStripe()
	w.endBlock()
	w.endMetadata()
	d := &w.directory
	if w.entry.Events.Empty() {
		return nil
	}
	d.inputs = appendFrame(&w.out, format(inputsKind), []byte(strings.Join(w.plan.Inputs, "\n")))
	rest := len(w.indexes) + entryBytes*w.pages
	for i := range w.windows {
		w.windows[i].endSharedPage()
		rest += len(w.windows[i].sharedData)
	}
	w.out = slices.Grow(w.out, rest)
	for i := range w.windows {
		window := &w.windows[i]
		base := w.appendAll(window.sharedData)
		for p := range window.sharedPages {
			window.sharedPages[p].offset += base
		}
		d.shared, *window = append(d.shared, window.sharedPages), windowWriter{}
	}
	base := w.appendAll(w.indexes)
	for i := range d.blocks {
		d.blocks[i].index.offset += base
		w.entry.FirstKey, w.entry.LastKey = d.blocks[0].firstKey, d.blocks[i].lastKey
	}
	w.out = appendFooter(w.out, d.append(nil))
	w.entry.Size, w.entry.Footer = int64(len(w.out)), footerOf(w.out)
	defer w.begin()
	return w.sink(w.out, w.entry)
}
