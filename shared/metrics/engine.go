// Package metrics is the storage engine for series. It folds batches into
// segments, merges segments, and reads both as one set of series.
//
// For one series and timestamp there is one sample, chosen by
// sample.Samples.Normalize, so folding, merging and reading give the same result
// in any order and with any repeats.
package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/metrics/segment"
	"github.com/siltdb/silt/shared/objstore"
)

// maxSegment is the size at which a job starts another segment. A segment is
// built in memory and stored with one PUT.
const maxSegment = 32 << 20

// Engine does the part of maintenance that knows what a series is.
type Engine struct {
	// source has no cache: a merge reads each page once.
	source    segment.Source
	memory    int
	conflicts prometheus.Counter
	slabs     sync.Pool
}

// NewEngine returns an engine whose jobs each take about memory bytes.
func NewEngine(store objstore.Store, h host.Host, memory int64, reg prometheus.Registerer) *Engine {
	return &Engine{
		source: segment.Source{Store: store, Host: h},
		memory: int(memory),
		conflicts: promauto.With(reg).NewCounter(prometheus.CounterOpts{
			Name: "silt_sample_conflicts_total",
			Help: "Samples dropped by fold or merge because another value won at the same series and timestamp.",
		}),
	}
}
