package tenant

import (
	"context"
	"maps"
	"time"

	"github.com/siltdb/silt/shared/layout"
)

// Settled reports whether every process goes by this record, or a later one, at a time
// on the store's clock. HEAD takes a floor only then, so no process acknowledges what
// queries already hide.
func (r *Record) Settled(now time.Time) bool { return now.Sub(r.Written).Abs() > 2*freshFor }

// Retention is what ingest must know to refuse events that would not be seen.
type Retention struct {
	// Millis is how long events are kept. 0 is for ever.
	Millis int64 `json:"millis"`
	// Floor is at least HEAD's floor. It stays when Millis is lengthened.
	Floor int64 `json:"floor"`
	// Raised is when Floor last rose, by the store's clock.
	Raised int64 `json:"raised,omitempty"`
}

// RetentionOf returns a signal's retention.
func (r *Record) RetentionOf(signal layout.Signal) Retention {
	if retention, ok := r.Retention[signal]; ok {
		return retention
	}
	return Retention{Floor: layout.MinTime}
}

// Oldest returns the earliest event time that the signal accepts at now.
func (r *Record) Oldest(signal layout.Signal, now int64) int64 {
	retention := r.RetentionOf(signal)
	if retention.Millis == 0 {
		return retention.Floor
	}
	return max(retention.Floor, now-retention.Millis)
}

// Target returns where the floor belongs at now. It moves by whole days, as segments
// are cut, or by hours for a retention of under two days.
func (r Retention) Target(now time.Time) int64 {
	grain := 24 * time.Hour
	if r.Millis < 2*layout.Day {
		grain = time.Hour
	}
	if r.Millis == 0 {
		return r.Floor
	}
	return max(r.Floor, time.UnixMilli(now.UnixMilli()-r.Millis).Truncate(grain).UnixMilli())
}

// ChangeRetention replaces the retention of a tenant's signal by what change makes
// of the stored one, and returns the result. The floor does not fall. now is by the
// store's clock.
func (r *Registry) ChangeRetention(ctx context.Context, t *Record, signal layout.Signal, now time.Time, change func(Retention) Retention) (next Retention, err error) {
	err = r.update(ctx, t, func(record *Record) {
		before := record.RetentionOf(signal)
		if next = change(before); next.Floor > before.Floor {
			next.Raised = now.UnixMilli()
		} else {
			next.Floor, next.Raised = before.Floor, before.Raised
		}
		all := map[layout.Signal]Retention{}
		maps.Copy(all, record.Retention)
		all[signal], record.Retention = next, all
	})
	return next, err
}
