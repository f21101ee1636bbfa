package promapi

import (
	"encoding/json"
	"math"
	"strconv"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
)

// encoder writes series as JSON, as Prometheus does. It is for one goroutine.
type encoder struct {
	// stamps holds the text that opened each point of recent series, since the
	// series of a result mostly have the same times.
	stamps []stamp
}

type stamp struct {
	t      int64
	length int
	text   [24]byte
}

func (e *encoder) appendSeries(dst []byte, s *promql.Series) []byte {
	dst = appendLabels(append(dst, `{"metric":`...), s.Metric)
	if len(s.Floats) > 0 {
		dst = e.appendFloats(append(dst, `,"values":[`...), s.Floats)
		dst[len(dst)-1] = ']'
	}
	if len(s.Histograms) > 0 {
		dst = append(dst, `,"histograms":[`...)
		for _, p := range s.Histograms {
			dst = append(appendHistogram(dst, p.T, p.H), ',')
		}
		dst[len(dst)-1] = ']'
	}
	return append(dst, '}')
}

// appendFloats ends each point with a comma.
func (e *encoder) appendFloats(dst []byte, points []promql.FPoint) []byte {
	if missing := min(len(points), maxSteps+1) - len(e.stamps); missing > 0 {
		e.stamps = append(e.stamps, make([]stamp, missing)...)
	}
	// The previous value's text is dst[from:to].
	var from, to int
	for i, p := range points {
		s := &e.stamps[min(i, len(e.stamps)-1)]
		if s.t != p.T || s.length == 0 {
			s.t, s.length = p.T, len(append(appendTime(append(s.text[:0], '['), p.T), ',', '"'))
		}
		dst = append(dst, s.text[:]...)[:len(dst)+s.length]
		start := len(dst)
		if i > 0 && math.Float64bits(p.F) == math.Float64bits(points[i-1].F) {
			dst = append(dst, dst[from:to]...)
		} else {
			dst = appendFloat(dst, p.F)
		}
		from, to = start, len(dst)
		dst = append(dst, '"', ']', ',')
	}
	return dst
}

func appendSample(dst []byte, s *promql.Sample) []byte {
	dst = appendLabels(append(dst, `{"metric":`...), s.Metric)
	if s.H != nil {
		return append(appendHistogram(append(dst, `,"histogram":`...), s.T, s.H), '}')
	}
	return append(appendPoint(append(dst, `,"value":`...), s.T, s.F), '}')
}

func appendPoint(dst []byte, t int64, v float64) []byte {
	return append(appendQuoted(append(appendTime(append(dst, '['), t), ','), v), ']')
}

func appendHistogram(dst []byte, t int64, h *histogram.FloatHistogram) []byte {
	dst = appendQuoted(append(appendTime(append(dst, '['), t), `,{"count":`...), h.Count)
	dst = appendQuoted(append(dst, `,"sum":`...), h.Sum)
	opening := `,"buckets":[[`
	for it := h.AllBucketIterator(); it.Next(); {
		b := it.At()
		if b.Count == 0 {
			continue
		}
		// The API's codes for which ends belong to the bucket.
		ends := byte('2')
		switch {
		case b.LowerInclusive && b.UpperInclusive:
			ends = '3'
		case b.LowerInclusive:
			ends = '1'
		case b.UpperInclusive:
			ends = '0'
		}
		dst, opening = append(append(dst, opening...), ends), "],["
		for _, v := range [...]float64{b.Lower, b.Upper, b.Count} {
			dst = appendQuoted(append(dst, ','), v)
		}
	}
	if opening == "],[" {
		dst = append(dst, "]]"...)
	}
	return append(dst, "}]"...)
}

// appendTime appends milliseconds as seconds.
func appendTime(dst []byte, t int64) []byte {
	if t < 0 {
		dst, t = append(dst, '-'), -t
	}
	dst = strconv.AppendInt(dst, t/1000, 10)
	if ms := t % 1000; ms != 0 {
		dst = append(dst, '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10))
	}
	return dst
}

func appendQuoted(dst []byte, v float64) []byte { return append(appendFloat(append(dst, '"'), v), '"') }

// appendFloat appends the shortest text that reads back as v.
func appendFloat(dst []byte, v float64) []byte {
	size := math.Abs(v)
	switch {
	case size >= 1 && size < 1<<53 && v == math.Trunc(v):
		return strconv.AppendInt(dst, int64(v), 10)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, v, 'e', -1, 64)
	default:
		return strconv.AppendFloat(dst, v, 'f', -1, 64)
	}
}

func appendLabels(dst []byte, series labels.Labels) []byte {
	dst = append(dst, '{')
	series.Range(func(l labels.Label) {
		dst = append(appendString(append(appendString(dst, l.Name), ':'), l.Value), ',')
	})
	if series.IsEmpty() {
		return append(dst, '}')
	}
	dst[len(dst)-1] = '}'
	return dst
}

func appendString(dst []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' {
			quoted, _ := json.Marshal(s) // Strings always encode.
			return append(dst, quoted...)
		}
	}
	return append(append(append(dst, '"'), s...), '"')
}
