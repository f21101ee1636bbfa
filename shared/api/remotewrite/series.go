package remotewrite

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/prometheus/common/model"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"

	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// The two versions encode samples and histograms alike. Only 2.0 has their start
// timestamps, in fields that 1.0 leaves unused.

// maxHistogramBytes bounds one histogram before it is decoded.
const maxHistogramBytes = 16 * sample.MaxBuckets

func addSample(b *batch.Builder, encoded []byte) error {
	// Nearly every sample is a value and a time of six bytes, in that order.
	if len(encoded) == 16 && encoded[0] == 1<<3|1 && encoded[9] == 2<<3 {
		if t, n := binary.Uvarint(encoded[10:]); n == 6 {
			b.Float(int64(t), 0, math.Float64frombits(binary.LittleEndian.Uint64(encoded[1:])))
			return nil
		}
	}
	var (
		t, start int64
		v        float64
	)
	m := wire.Message{Rest: encoded}
	for m.Next() {
		switch m.Field {
		case 1:
			v = m.Double()
		case 2:
			t = int64(m.Varint())
		case 3:
			start = int64(m.Varint())
		}
	}
	b.Float(t, sample.NewStart(start, false), v)
	return m.Err
}

func addHistogram(b *batch.Builder, encoded []byte) error {
	if len(encoded) > maxHistogramBytes {
		b.RejectSample(fmt.Sprintf("a native histogram has %d bytes and the limit is %d", len(encoded), maxHistogramBytes))
		return nil
	}
	var h writev2.Histogram
	if err := h.Unmarshal(encoded); err != nil {
		return err
	}
	b.Histogram(h.Timestamp, sample.NewStart(h.StartTimestamp, false), h.ToFloatHistogram())
	return b.Err()
}

// metricType returns the name of a type. The two versions number them alike.
func metricType(number uint64) model.MetricType {
	types := [...]model.MetricType{
		model.MetricTypeUnknown, model.MetricTypeCounter, model.MetricTypeGauge, model.MetricTypeHistogram,
		model.MetricTypeGaugeHistogram, model.MetricTypeSummary, model.MetricTypeInfo, model.MetricTypeStateset,
	}
	if number >= uint64(len(types)) {
		return model.MetricTypeUnknown
	}
	return types[number]
}

func malformed(message string, err error) error {
	if err == nil || fault.KindOf(err) != "" {
		return err
	}
	return fault.Invalid.Errorf("the body is not a valid %s: %w", message, err)
}
