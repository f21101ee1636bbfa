package remotewrite

import (
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/index"
	"github.com/siltdb/silt/shared/metrics/sample"
)

const (
	maxSymbols = 1 << 21
	// maxRefs is where reading a series' references stops: past its limit anyway.
	maxRefs = 4*batch.MaxLabels + 2
)

// DecodeV2 adds an io.prometheus.write.v2.Request to a batch.
func DecodeV2(body []byte, b *batch.Builder) error {
	d := decoderV2{Builder: b, body: body, described: map[description]bool{}}
	m := wire.Message{Rest: body}
	for m.Next() {
		switch {
		case m.Field == 1 || m.Field == 3: // Skipped as unknown, a whole request would be acknowledged and lost.
			m.Fail(errors.New("it has the fields of remote write 1.0; leave proto out of Content-Type"))
		case m.Field != 4:
		case len(d.symbols) == maxSymbols:
			m.Fail(fault.TooLarge.Errorf("the request has more than %d symbols; send smaller batches", maxSymbols))
		default:
			size, end := len(m.Bytes()), len(body)-len(m.Rest)
			d.symbols = append(d.symbols, symbol{start: uint32(end - size), end: uint32(end)})
		}
	}
	if m.Err == nil {
		m.Rest = body
	}
	for m.Next() {
		if m.Field == 5 {
			m.Fail(d.series(m.Bytes()))
			m.Fail(b.Err())
		}
	}
	return malformed(messageV2, m.Err)
}

type decoderV2 struct {
	*batch.Builder
	body      []byte
	symbols   []symbol
	described map[description]bool

	numbers []uint64
	refs    []index.Ref
	scratch labels.ScratchBuilder
}

type symbol struct {
	start, end uint32
	// ref is the label that has this value and the name numbered name - 1.
	name uint32
	ref  index.Ref
}

// description is a metric's metadata, by symbol.
type description struct{ name, kind, help, unit uint64 }

func (d *decoderV2) text(number uint64) []byte {
	return d.body[d.symbols[number].start:d.symbols[number].end]
}

func (d *decoderV2) check(numbers []uint64) error {
	if len(numbers)%2 != 0 {
		return errors.New("a list of label references has an odd length")
	}
	for _, number := range numbers {
		if number >= uint64(len(d.symbols)) {
			return fmt.Errorf("it refers to symbol %d and has %d symbols", number, len(d.symbols))
		}
	}
	return nil
}

func (d *decoderV2) series(encoded []byte) error {
	m := wire.Message{Rest: encoded}
	for d.numbers = d.numbers[:0]; m.Next(); {
		if m.Field == 1 {
			d.numbers = m.AppendVarints(d.numbers, maxRefs)
		}
	}
	if m.Fail(d.check(d.numbers)); m.Err != nil {
		return m.Err
	}
	var metric uint64
	d.refs = d.refs[:0]
	for i := 0; i < len(d.numbers); i += 2 {
		name, value := d.numbers[i], &d.symbols[d.numbers[i+1]]
		if value.name != uint32(name+1) {
			value.name, value.ref = uint32(name+1), d.Label(d.text(name), d.text(d.numbers[i+1]))
		}
		if d.refs = append(d.refs, value.ref); metric == 0 && string(d.text(name)) == model.MetricNameLabel {
			metric = d.numbers[i+1]
		}
	}
	d.Series(d.refs)
	var metadata []byte
	for m.Rest = encoded; m.Next(); {
		switch m.Field {
		case 2:
			m.Fail(addSample(d.Builder, m.Bytes()))
		case 3:
			m.Fail(addHistogram(d.Builder, m.Bytes()))
		case 4:
			m.Fail(d.exemplar(m.Bytes()))
		case 5:
			metadata = m.Bytes()
		}
		m.Fail(d.Err())
	}
	if len(metadata) > 0 {
		m.Fail(d.metadata(metric, metadata))
	}
	return m.Err
}

func (d *decoderV2) exemplar(encoded []byte) error {
	var e sample.Exemplar
	m := wire.Message{Rest: encoded}
	for d.numbers = d.numbers[:0]; m.Next(); {
		switch m.Field {
		case 1:
			d.numbers = m.AppendVarints(d.numbers, maxRefs)
		case 2:
			e.V = m.Double()
		case 3:
			e.T = int64(m.Varint())
		}
	}
	if m.Fail(d.check(d.numbers)); m.Err != nil {
		return m.Err
	}
	size := 0
	for _, number := range d.numbers {
		size += len(d.text(number))
	}
	if size > batch.MaxLabelBytes || len(d.numbers) == maxRefs {
		d.RejectSample(batch.ExemplarRule)
		return nil
	}
	d.scratch.Reset()
	for i := 0; i < len(d.numbers); i += 2 {
		d.scratch.Add(string(d.text(d.numbers[i])), string(d.text(d.numbers[i+1])))
	}
	d.scratch.Sort()
	e.Labels = d.scratch.Labels()
	d.Exemplar(e)
	return nil
}

func (d *decoderV2) metadata(metric uint64, encoded []byte) error {
	about := description{name: metric}
	m := wire.Message{Rest: encoded}
	for m.Next() {
		switch m.Field {
		case 1:
			about.kind = m.Varint()
		case 3:
			about.help = m.Varint()
		case 4:
			about.unit = m.Varint()
		}
	}
	if m.Fail(d.check([]uint64{about.help, about.unit})); m.Err != nil || d.described[about] || about == (description{name: metric}) {
		return m.Err
	}
	d.described[about] = true
	family, kind := string(d.text(metric)), metricType(about.kind)
	if kind == model.MetricTypeHistogram || kind == model.MetricTypeSummary {
		for _, suffix := range []string{"_bucket", "_sum", "_count"} {
			if base, ok := strings.CutSuffix(family, suffix); ok {
				family = base
				break
			}
		}
	}
	d.Metadata(sample.Metadata{Family: family, Type: string(kind), Help: string(d.text(about.help)), Unit: string(d.text(about.unit))})
	return nil
}
