package metrics

import "github.com/siltdb/silt/shared/metrics/segment"

// Version returns the format version of the segments that the engine reads and writes.
func (*Engine) Version() int { return segment.Version }
