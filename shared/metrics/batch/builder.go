// Package batch is the form that a request's metrics take in the inbox. Every
// protocol decodes into a Builder, so the rules for what is accepted stand here
// once. docs/formats/metrics.md has the layout.
package batch

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

const version = 1

// The first byte of a record.
const (
	isHistogram = 1 << iota
	isExemplar
	hasStart
	// nextSeries moves on to the next series of the index.
	nextSeries
)

const (
	// MaxSize bounds a part, by about the memory that it takes once decoded.
	MaxSize = 96 << 20
	// maxCauses is how many distinct rejections a reply names.
	maxCauses = 5
)

// Counts is what a Builder has accepted and rejected.
type Counts struct {
	Floats, Histograms, Exemplars int
	// Rejected counts samples and exemplars. Causes describes the first few.
	Rejected int
	Causes   []string
}

// Builder encodes one request. Call Series, and then add its samples. What is
// invalid is rejected alone, with its cause. It is for one goroutine.
type Builder struct {
	Counts
	terms  inbox.Terms
	index  index.Writer
	events layout.Span

	// labels is by Ref and names by number. labelErrors says what is wrong with a
	// label, and hashed counts the bytes of all that were met, repeats included.
	labels      []labelFacts
	names       []nameFacts
	labelErrors map[index.Ref]string
	hashed      int
	// refs is the current series, and problem why it is invalid.
	refs       []index.Ref
	problem    string
	labelBytes int
	// indexed is whether the index has the current series, which it does from its
	// first accepted sample on.
	indexed bool

	deltas map[deltaKey]deltaRecord

	records, metadata, out []byte
	lastT                  int64
	lastStart              sample.Start
	// samples counts those in records, where deltas that were added up are one.
	samples int
	// decoded is the memory that decoding takes, apart from the symbols.
	decoded int
}

// Reset readies b for a request.
func (b *Builder) Reset(terms inbox.Terms) {
	b.index.Reset()
	*b = Builder{
		terms: terms, index: b.index, events: layout.Never(),
		refs: b.refs[:0], labels: b.labels[:0], names: b.names[:0], records: b.records[:0], metadata: b.metadata[:0], out: b.out[:0],
	}
}

// Arrival returns the time that stands in for one that the sender left out.
func (b *Builder) Arrival() int64 { return b.terms.Arrival }

// Size returns about the memory that the part will take once decoded.
func (b *Builder) Size() int {
	return b.index.Size() + b.decoded + len(b.metadata) + deltaBytes*len(b.deltas)
}

// Err reports a request that has outgrown MaxSize. A decoder asks now and then,
// since a small body can describe a great many series.
func (b *Builder) Err() error {
	if b.Size() > MaxSize || b.hashed > 4*MaxSize {
		return fault.TooLarge.Errorf("the request's series and samples take more than %d MiB once decoded; send smaller batches", MaxSize>>20)
	}
	return nil
}

// Reject counts n samples as refused.
func (b *Builder) Reject(n int, cause func() string) {
	b.Rejected += n
	if len(b.Causes) < maxCauses && b.Rejected-n < 100*maxCauses {
		if text := cause(); len(b.Causes) == 0 || b.Causes[len(b.Causes)-1] != text {
			b.Causes = append(b.Causes, text)
		}
	}
}

// Rejection describes what was refused, or is empty.
func (c Counts) Rejection() string {
	if c.Rejected == 0 {
		return ""
	}
	return fmt.Sprintf("rejected %d and stored %d: %s", c.Rejected, c.Floats+c.Histograms+c.Exemplars, strings.Join(c.Causes, "; "))
}

// RejectSample counts one sample of the current series as refused.
func (b *Builder) RejectSample(problem string) {
	b.Reject(1, func() string { return b.describeSeries() + ": " + problem })
}

// admit checks the current series and a time, and starts a record.
func (b *Builder) admit(kind byte, t int64) bool {
	switch {
	case b.problem != "":
		b.RejectSample(b.problem)
		return false
	case t < b.terms.Oldest || t > layout.MaxTime:
		b.Reject(1, func() string { return b.describeSeries() + ": " + b.describeTime(t) })
		return false
	case !b.indexed:
		b.index.Add(b.refs)
		b.indexed, kind = true, kind|nextSeries
		b.decoded += 24 + b.labelBytes
	}
	b.records, b.events = append(b.records, kind), b.events.With(t)
	return true
}

func (b *Builder) describeTime(t int64) string {
	if !layout.Always().Contains(t) {
		return fmt.Sprintf("timestamp %d is thousands of years away; send milliseconds since 1970", t)
	}
	return fmt.Sprintf("timestamp %s is before %s, where the tenant's retention begins",
		time.UnixMilli(t).UTC().Format(time.RFC3339), time.UnixMilli(b.terms.Oldest).UTC().Format(time.RFC3339))
}

func (b *Builder) sample(kind byte, t int64, start sample.Start) bool {
	if start != 0 {
		kind |= hasStart
	}
	if !b.admit(kind, t) {
		return false
	}
	b.records, b.lastT = binary.AppendVarint(b.records, t-b.lastT), t
	if start != 0 {
		b.records, b.lastStart = binary.AppendVarint(b.records, int64(start-b.lastStart)), start
	}
	b.samples, b.decoded = b.samples+1, b.decoded+24
	return true
}

// Float adds a sample to the current series.
func (b *Builder) Float(t int64, start sample.Start, v float64) {
	if b.sample(0, t, start) {
		b.records = frame.AppendFloat(b.records, v)
		b.Floats++
	}
}

// Histogram adds a native histogram to the current series. It may change h.
func (b *Builder) Histogram(t int64, start sample.Start, h *histogram.FloatHistogram) {
	if value.IsStaleNaN(h.Sum) { // One kind of stale marker is enough.
		if b.sample(0, t, start) {
			b.records = frame.AppendFloat(b.records, math.Float64frombits(value.StaleNaN))
			b.Histograms++
		}
		return
	}
	if err := prepare(h); err != nil {
		b.RejectSample("invalid native histogram: " + err.Error())
	} else if b.sample(isHistogram, t, start) {
		b.records = sample.AppendHistogram(b.records, h)
		b.decoded += sample.HistogramSize(h)
		b.Histograms++
	}
}

// prepare validates h, and lowers a resolution finer than PromQL handles.
func prepare(h *histogram.FloatHistogram) error {
	if n := len(h.PositiveBuckets) + len(h.NegativeBuckets); n > sample.MaxBuckets {
		return fmt.Errorf("it has %d buckets and the limit is %d", n, sample.MaxBuckets)
	}
	if h.CounterResetHint > histogram.GaugeType {
		return fmt.Errorf("unknown reset hint %d", h.CounterResetHint)
	}
	if histogram.IsExponentialSchemaReserved(h.Schema) && h.Schema > histogram.ExponentialSchemaMax {
		if err := h.ReduceResolution(histogram.ExponentialSchemaMax); err != nil {
			return err
		}
	}
	return h.Validate()
}

// ExemplarRule is the cause given for an invalid exemplar.
const ExemplarRule = "an exemplar's labels must be UTF-8, with distinct names, and at most 64 KiB in all"

// Exemplar adds an exemplar to the current series.
func (b *Builder) Exemplar(e sample.Exemplar) {
	size, valid := 0, true
	b.hashed += int(e.Labels.ByteSize())
	e.Labels.Range(func(l labels.Label) {
		size += len(l.Name) + len(l.Value)
		valid = valid && l.Name != "" && utf8.ValidString(l.Name) && utf8.ValidString(l.Value)
	})
	if _, repeats := e.Labels.HasDuplicateLabelNames(); !valid || repeats || size > MaxLabelBytes {
		b.RejectSample(ExemplarRule)
	} else if b.admit(isExemplar, e.T) {
		b.records = sample.AppendExemplar(b.records, e, b.lastT)
		b.decoded += e.Size()
		b.Exemplars++
	}
}

// Metadata adds a description. It is kept with the samples added so far, or
// under the arrival time if there are none.
func (b *Builder) Metadata(m sample.Metadata) {
	if m.Family == "" {
		return
	}
	if size := len(m.Family) + len(m.Unit) + len(m.Help); size > MaxLabelBytes {
		b.Reject(1, func() string {
			return fmt.Sprintf("the metadata of %.80q has %d bytes and the limit is %d", m.Family, size, MaxLabelBytes)
		})
		return
	}
	b.decoded += 160
	if b.events.Empty() {
		b.events = b.events.With(b.terms.Arrival)
	}
	for _, field := range []*string{&m.Family, &m.Unit, &m.Help} {
		*field = strings.ToValidUTF8(*field, "\uFFFD")
	}
	b.metadata = sample.AppendMetadata(b.metadata, m, b.events.Max)
}

// Finish returns the part, which is valid until the next Reset. Its data is empty
// if nothing was accepted.
func (b *Builder) Finish() (inbox.Part, error) {
	if err := b.Err(); err != nil || b.events.Empty() {
		return inbox.Part{}, err
	}
	b.out = b.index.AppendSeries(b.index.AppendSymbols(append(b.out[:0], version)))
	b.out = frame.AppendInt(frame.AppendBytes(b.out, b.metadata), b.samples)
	b.out = append(b.out, b.records...)
	return inbox.Part{Data: b.out, Events: b.events, Decoded: b.Size()}, nil
}
