package remotewrite

import (
	"bytes"
	"errors"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// DecodeV1 adds a prometheus.WriteRequest to a batch.
func DecodeV1(body []byte, b *batch.Builder) error {
	d := decoderV1{Builder: b, body: body}
	m := wire.Message{Rest: body}
	for m.Next() {
		switch m.Field {
		case 1:
			m.Fail(d.series(m.Bytes()))
		case 3:
			m.Fail(d.metadata(m.Bytes()))
		case 4, 5: // Skipped as unknown, a whole request would be acknowledged and lost.
			m.Fail(errors.New("it has the fields of remote write 2.0; set proto=" + messageV2 + " in Content-Type"))
		}
		m.Fail(b.Err())
	}
	return malformed(messageV1, m.Err)
}

type decoderV1 struct {
	*batch.Builder
	body []byte
	// known holds labels by the hash of their encoded bytes, and previous those of
	// the series before. Few labels of a request are new, and most are repeats of
	// the series before.
	known    [1 << 10]knownLabel
	previous []knownLabel
	refs     []index.Ref
	scratch  labels.ScratchBuilder
}

// knownLabel is a label whose field stands at body[start:end].
type knownLabel struct {
	start, end uint32
	ref        index.Ref
}

func (d *decoderV1) bytesOf(l knownLabel) []byte { return d.body[l.start:l.end] }

// label returns the label in a field, which is a slice of the body.
func (d *decoderV1) label(m *wire.Message, field []byte) knownLabel {
	l := &d.known[xxh3.Hash(field)%uint64(len(d.known))]
	if !bytes.Equal(field, d.bytesOf(*l)) {
		name, value, err := nameAndValue(m.Bytes())
		m.Fail(err)
		start := cap(d.body) - cap(field)
		*l = knownLabel{uint32(start), uint32(start + len(field)), d.Label(name, value)}
	}
	return *l
}

func (d *decoderV1) series(encoded []byte) error {
	m := wire.Message{Rest: encoded}
	// rest is the series from its first field that is no label.
	var rest []byte
	for d.refs = d.refs[:0]; len(m.Rest) > 0; {
		before, n := m.Rest, len(d.refs)
		if n < len(d.previous) {
			if l := d.previous[n]; bytes.HasPrefix(before, d.bytesOf(l)) {
				m.Rest, d.refs = before[l.end-l.start:], append(d.refs, l.ref)
				continue
			}
		}
		switch {
		case !m.Next():
		case m.Field != 1 && rest == nil:
			rest = before
		case m.Field == 1 && n <= batch.MaxLabels:
			l := d.label(&m, before[:len(before)-len(m.Rest)])
			if d.refs = append(d.refs, l.ref); n == len(d.previous) {
				d.previous = append(d.previous, l)
			}
			d.previous[n] = l
		}
	}
	if m.Err != nil {
		return m.Err
	}
	d.Series(d.refs)
	for m.Rest = rest; m.Next(); {
		switch m.Field {
		case 2:
			m.Fail(addSample(d.Builder, m.Bytes()))
		case 3:
			m.Fail(d.exemplar(m.Bytes()))
		case 4:
			m.Fail(addHistogram(d.Builder, m.Bytes()))
		default:
			continue
		}
		if len(m.Rest) > 0 {
			m.Fail(d.Err())
		}
	}
	return m.Err
}

func nameAndValue(encoded []byte) (name, value []byte, err error) {
	m := wire.Message{Rest: encoded}
	for m.Next() {
		switch m.Field {
		case 1:
			name = m.Bytes()
		case 2:
			value = m.Bytes()
		}
	}
	return name, value, m.Err
}

func (d *decoderV1) exemplar(encoded []byte) error {
	if len(encoded) > batch.MaxLabelBytes {
		d.RejectSample(batch.ExemplarRule)
		return nil
	}
	var e sample.Exemplar
	d.scratch.Reset()
	m := wire.Message{Rest: encoded}
	for m.Next() {
		switch m.Field {
		case 1:
			name, value, err := nameAndValue(m.Bytes())
			m.Fail(err)
			d.scratch.Add(string(name), string(value))
		case 2:
			e.V = m.Double()
		case 3:
			e.T = int64(m.Varint())
		}
	}
	d.scratch.Sort()
	e.Labels = d.scratch.Labels()
	d.Exemplar(e)
	return m.Err
}

func (d *decoderV1) metadata(encoded []byte) error {
	description := sample.Metadata{Type: string(metricType(0))}
	m := wire.Message{Rest: encoded}
	for m.Next() {
		switch m.Field {
		case 1:
			description.Type = string(metricType(m.Varint()))
		case 2:
			description.Family = string(m.Bytes())
		case 4:
			description.Help = string(m.Bytes())
		case 5:
			description.Unit = string(m.Bytes())
		}
	}
	d.Metadata(description)
	return m.Err
}
