package ingest

import (
	"context"

	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics/batch"
)

// MetricsRequest is one write of metrics.
type MetricsRequest = Request[batch.Builder]

// MetricsResult is what became of one.
type MetricsResult struct {
	batch.Counts
	// Token is the batch's name, or empty if there was nothing to store.
	Token string
}

// Metrics stores what is valid of a request. After an error of the request's own
// making, nothing is stored.
func (s *Service) Metrics(ctx context.Context, req MetricsRequest) (MetricsResult, error) {
	b, giveBack := borrow[batch.Builder](&s.metricBuilders)
	defer giveBack()
	token, err := write(ctx, s, layout.Metrics, req, func(terms inbox.Terms) (inbox.Part, error) {
		b.Reset(terms)
		if err := req.Decode(req.Body, b); err != nil {
			return inbox.Part{}, err
		}
		return b.Finish()
	})
	if err != nil {
		return MetricsResult{}, err
	}
	s.stored.Add(float64(b.Floats + b.Histograms + b.Exemplars))
	s.rejected.Add(float64(b.Rejected))
	return MetricsResult{b.Counts, token}, nil
}
