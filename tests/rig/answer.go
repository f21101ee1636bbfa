package rig

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/siltdb/silt/shared/budget"
)

// Answer is the result of a query.
type Answer struct {
	// Series maps labels, as text, to points. A scalar is a series with no labels.
	Series          map[string]*model.SampleStream
	Warnings, Infos []string
	Stats           struct {
		budget.Report
		Path string
	}
}

func parseAnswer(body []byte) (a Answer, err error) {
	var envelope struct {
		*Answer
		Data struct {
			ResultType string
			Result     json.RawMessage
		}
	}
	envelope.Answer = &a
	if err := json.Unmarshal(body, &envelope); err != nil {
		return a, err
	}
	var matrix model.Matrix
	switch envelope.Data.ResultType {
	case "scalar":
		var s model.Scalar
		err = json.Unmarshal(envelope.Data.Result, &s)
		matrix = model.Matrix{{Values: []model.SamplePair{{Timestamp: s.Timestamp, Value: s.Value}}}}
	case "vector":
		var vector model.Vector
		err = json.Unmarshal(envelope.Data.Result, &vector)
		for _, s := range vector {
			stream := &model.SampleStream{Metric: s.Metric, Values: []model.SamplePair{{Timestamp: s.Timestamp, Value: s.Value}}}
			if s.Histogram != nil {
				stream.Values, stream.Histograms = nil, []model.SampleHistogramPair{{Timestamp: s.Timestamp, Histogram: s.Histogram}}
			}
			matrix = append(matrix, stream)
		}
	default:
		err = json.Unmarshal(envelope.Data.Result, &matrix)
	}
	a.Series = map[string]*model.SampleStream{}
	for _, s := range matrix {
		a.Series[s.Metric.String()] = s
	}
	if err == nil && len(a.Series) != len(matrix) {
		err = fmt.Errorf("the answer has a series twice: %.300s", body)
	}
	return a, err
}

// Values returns all the float values, by series and then by time.
func (a Answer) Values() []float64 {
	values := []float64{}
	for _, name := range slices.Sorted(maps.Keys(a.Series)) {
		for _, p := range a.Series[name].Values {
			values = append(values, float64(p.Value))
		}
	}
	return values
}

// Close reports whether two values are equal but for the order of a sum.
func Close(a, b float64) bool {
	return a == b || math.IsNaN(a) && math.IsNaN(b) || math.Abs(a-b) <= 1e-12*min(math.Abs(a), math.Abs(b))
}

// Diff describes the first way in which a differs from want, or returns nil.
func (a Answer) Diff(want Answer) error {
	for name := range a.Series {
		if want.Series[name] == nil {
			return fmt.Errorf("unexpected series %s", name)
		}
	}
	for name, w := range want.Series {
		got := a.Series[name]
		switch {
		case got == nil:
			return fmt.Errorf("series %s is missing", name)
		case len(got.Values) != len(w.Values):
			return fmt.Errorf("series %s has %d points, want %d", name, len(got.Values), len(w.Values))
		case !slices.EqualFunc(got.Histograms, w.Histograms, func(x, y model.SampleHistogramPair) bool { return x.Equal(&y) }):
			return fmt.Errorf("series %s has histograms %v, want %v", name, got.Histograms, w.Histograms)
		}
		for i, p := range w.Values {
			if got.Values[i].Timestamp != p.Timestamp || !Close(float64(got.Values[i].Value), float64(p.Value)) {
				return fmt.Errorf("series %s has %v, want %v", name, got.Values[i], p)
			}
		}
	}
	return nil
}
