package events

import "github.com/siltdb/silt/shared/events/segment"

// Version returns the format version of the segments that the engine reads and writes.
func (*Engine) Version() int { return segment.Version }
