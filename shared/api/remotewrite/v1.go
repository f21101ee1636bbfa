package remotewrite

import (
	"bytes"
	"errors"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// DecodeV1 adds a prometheus.WriteRequest to a batch.
func DecodeV1(body []byte, b *batch.Builder) error {
	d := decoderV1{Builder: b}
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
	// refs is the labels of the previous series, and fields their encoded bytes.
	// Most labels of a series are those of the one before.
	refs    []index.Ref
	fields  [][]byte
	scratch labels.ScratchBuilder
}

func (d *decoderV1) series(encoded []byte) error {
	m := wire.Message{Rest: encoded}
	// rest is the series from its first field that is no label.
	var rest []byte
	n := 0
	for {
		before := m.Rest
		if n < len(d.fields) && bytes.HasPrefix(before, d.fields[n]) {
			m.Rest, n = before[len(d.fields[n]):], n+1
			continue
		}
		if !m.Next() {
			break
		}
		if m.Field != 1 && rest == nil {
			rest = before
		} else if m.Field == 1 && n <= 2*batch.MaxLabels {
			name, value, err := label(m.Bytes())
			if m.Fail(err); n == len(d.fields) {
				d.fields, d.refs = append(d.fields, nil), append(d.refs, 0)
			}
			d.fields[n], d.refs[n], n = before[:len(before)-len(m.Rest)], d.Label(name, value), n+1
		}
	}
	if m.Err != nil {
		return m.Err
	}
	d.Series(d.refs[:n])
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

func label(encoded []byte) (name, value []byte, err error) {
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
			name, value, err := label(m.Bytes())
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
