// Package catalog records which segments make up a unit, and which batches they
// already hold.
//
// HEAD is the only mutable object. It is the root of three trees of immutable
// pages: segments, receipts and trash. Every change goes through Commit.
package catalog

import (
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
)

// The names of HEAD and of its copy, under the unit's catalog prefix.
const (
	HeadName = "HEAD"
	CopyName = "HEAD.copy"
)

func headFormat() frame.Format {
	return frame.Format{Kind: [2]byte{'C', 'H'}, Version: 1, Codec: frame.Zstd}
}

// Head is the state of a unit. One that the catalog returns is shared, and must
// not be changed.
type Head struct {
	// Version counts commits, so that no two HEADs have equal bytes or ETags.
	Version uint64 `json:"version"`
	// Generation counts the times that HEAD was rebuilt.
	Generation uint64 `json:"generation,omitempty"`
	// Commits holds the IDs of the latest commits, by which a writer whose
	// acknowledgement was lost learns that it won.
	Commits []uint64 `json:"commits,omitempty"`
	// Epoch leads the name of each object that a job starting now writes. A job
	// from before MinEpoch cannot commit, so its objects are safe to delete.
	Epoch    uint64 `json:"epoch"`
	MinEpoch uint64 `json:"minEpoch"`
	// Floor is the time before which events have expired. It only rises.
	Floor int64 `json:"floor"`
	// Erasure is the number of the latest erasure.
	Erasure uint64 `json:"erasure"`
	// Deleted makes HEAD a tombstone: nothing reads the unit, or commits to it.
	Deleted bool `json:"deleted,omitempty"`
	GC      GC   `json:"gc"`

	Segments Tree[Segment] `json:"segments"`
	Receipts Tree[Receipt] `json:"receipts"`
	Trash    Tree[Trash]   `json:"trash"`
}

// GC is how far garbage collection has come.
type GC struct {
	// Began is when the current epoch did.
	Began int64 `json:"began,omitempty"`
	// Active is the latest epoch known to have objects. Those before Swept have no
	// orphans, but for writes that landed late, which a Full sweep finds.
	Active uint64 `json:"active,omitempty"`
	Swept  uint64 `json:"swept,omitempty"`
	Full   int64  `json:"full,omitempty"`
	// Markers is when to look at the key markers that the last look left, and
	// MarkersAfter is where that look ran out of time.
	Markers      int64  `json:"markers,omitempty"`
	MarkersAfter string `json:"markersAfter,omitempty"`
	// Halt, if set, is why nothing may be deleted until an operator confirms. The
	// orphans from before the epoch Confirmed are then no cause to halt again.
	Halt      string `json:"halt,omitempty"`
	Confirmed uint64 `json:"confirmed,omitempty"`
}

// Segment is the entry of one data object.
type Segment struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Format is the engine's format version.
	Format int `json:"format"`
	// Footer is how many bytes at the object's end say where the rest is.
	Footer int64       `json:"footer"`
	Events layout.Span `json:"events"`
	// FirstKey and LastKey bound the engine's sort key.
	FirstKey string `json:"firstKey,omitempty"`
	LastKey  string `json:"lastKey,omitempty"`
	// Rows counts samples or events, and Streams the series or streams they are in.
	Rows    int64 `json:"rows"`
	Streams int64 `json:"streams"`
	// Level is 0 from a fold, and from a merge one more than its highest input.
	Level int `json:"level,omitempty"`
	// Run is shared by the segments that one job cut from one sorted sequence, and
	// Part numbers them in key order. Merging them with each other gains nothing.
	Run  string `json:"run"`
	Part int    `json:"part,omitempty"`
	// Arrived is when the newest of its rows reached the inbox.
	Arrived int64 `json:"arrived,omitempty"`
	// Shard is the part of the unit that the segment's job owned. 0 is all of it.
	Shard int `json:"shard,omitempty"`
	// Resolution is the period that one row sums up, in ms. 0 is raw data.
	Resolution int64 `json:"resolution,omitempty"`
	// Stamp is the number of the latest erasure that the rows are already free of.
	Stamp uint64 `json:"stamp,omitempty"`
	// Detail is what else the engine prunes by, in its own encoding.
	Detail string `json:"detail,omitempty"`
}

func (s Segment) span() layout.Span { return s.Events }
func (s Segment) weight() int       { return 240 + len(s.FirstKey) + len(s.LastKey) + len(s.Detail) }

// Sink takes a segment that an engine has encoded. The engine fills in what it
// knows of the entry; the name, level, run and stamp are the job's to set. The
// segments of one run come in key order, with the same number.
type Sink func(run int, data []byte, entry Segment) error

// Trash lists objects that a commit replaced. Running queries may still need them.
type Trash struct {
	// Time is when the commit was made.
	Time     int64    `json:"time"`
	Segments []string `json:"segments,omitempty"`
	Pages    []string `json:"pages,omitempty"`
}

func (t Trash) span() layout.Span { return layout.Span{Min: t.Time, Max: t.Time} }
func (t Trash) weight() int       { return 50 + 36*(len(t.Segments)+len(t.Pages)) }

// Keys returns the keys of the objects.
func (t Trash) Keys(unit layout.Unit) []string {
	var keys []string
	for _, name := range t.Segments {
		keys = append(keys, unit.Data(name))
	}
	for _, name := range t.Pages {
		keys = append(keys, unit.Catalog(name))
	}
	return keys
}
