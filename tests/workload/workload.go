// Package workload makes and reads the inputs of tests and benchmarks.
package workload

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/prometheus/prometheus/prompb"
)

// NegativeZero stands for -0 in a request given to Snappy. Prometheus's generated
// code would leave the real thing out, as it does 0.
const NegativeZero = -0x1.23456789abcdep-1000

// Snappy returns the body of a remote write request of either version.
func Snappy(request interface{ Marshal() ([]byte, error) }) []byte {
	encoded, err := request.Marshal()
	if err != nil {
		panic(err)
	}
	bits := func(v float64) []byte { return binary.LittleEndian.AppendUint64(nil, math.Float64bits(v)) }
	return snappy.Encode(nil, bytes.ReplaceAll(encoded, bits(NegativeZero), bits(math.Copysign(0, -1))))
}

// Labels returns a metric name, and further names and values, sorted.
func Labels(metric string, namesAndValues ...string) []prompb.Label {
	list := []prompb.Label{{Name: "__name__", Value: metric}}
	for pair := range slices.Chunk(namesAndValues, 2) {
		list = append(list, prompb.Label{Name: pair[0], Value: pair[1]})
	}
	slices.SortStableFunc(list, func(a, b prompb.Label) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Write returns the body of a remote write 1.0 request for one series.
func Write(series []prompb.Label, samples ...prompb.Sample) []byte {
	return Snappy(&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{{Labels: series, Samples: samples}}})
}

// AppendRecord appends a request to a recording: its length in four big-endian
// bytes, and then its body.
func AppendRecord(dst, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(body))), body...)
}

// ReadRecords returns the requests of a recording, which is compressed if its name
// ends in .zst.
func ReadRecords(path string) (records [][]byte, err error) {
	data, err := os.ReadFile(path)
	if err == nil && strings.HasSuffix(path, ".zst") {
		var z *zstd.Decoder
		if z, err = zstd.NewReader(bytes.NewReader(data)); err == nil {
			defer z.Close()
			data, err = io.ReadAll(z)
		}
	}
	for err == nil && len(data) > 0 {
		if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
			return nil, fmt.Errorf("%s ends inside a record", path)
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		records, data = append(records, data[4:end]), data[end:]
	}
	return records, err
}

// DashboardQueries returns the expressions of a Grafana dashboard's panels, with
// variables replaced: $name, value, $name, value and so on.
func DashboardQueries(path string, variables ...string) ([]string, error) {
	type panel struct {
		Targets []struct{ Expr string }
		Panels  []json.RawMessage
	}
	data, err := os.ReadFile(path)
	var queries []string
	for rest := []json.RawMessage{data}; len(rest) > 0 && err == nil; {
		var p panel
		err = json.Unmarshal(rest[0], &p)
		for _, target := range p.Targets {
			if target.Expr != "" {
				queries = append(queries, strings.NewReplacer(variables...).Replace(target.Expr))
			}
		}
		rest = append(rest[1:], p.Panels...)
	}
	return queries, err
}
