package ingest

import (
	"context"

	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
)

// EventsRequest is one write of logs or spans.
type EventsRequest = Request[batch.Builder]

// EventsResult is what became of one.
type EventsResult struct {
	batch.Counts
	// Token is the batch's name, or empty if there was nothing to store.
	Token string
}

// Events stores the valid records of a request. After an error of the request's own
// making, nothing is stored.
func (s *Service) Events(ctx context.Context, signal layout.Signal, req EventsRequest) (EventsResult, error) {
	b, giveBack := borrow[batch.Builder](&s.eventBuilders)
	defer giveBack()
	token, err := write(ctx, s, signal, req, func(terms inbox.Terms) (inbox.Part, error) {
		b.Reset(table.Of(signal), terms, len(req.Body))
		if err := req.Decode(req.Body, b); err != nil {
			return inbox.Part{}, err
		}
		return b.Finish(), nil
	})
	if err != nil {
		return EventsResult{}, err
	}
	s.records.WithLabelValues(string(signal), "stored").Add(float64(b.Stored))
	s.records.WithLabelValues(string(signal), "rejected").Add(float64(b.Rejected))
	return EventsResult{b.Counts, token}, nil
}
