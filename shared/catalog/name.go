package catalog

import (
	"fmt"
	"strconv"
	"strings"
)

// ObjectName returns a new name for a page, or for a job, that began in epoch.
func ObjectName(epoch, random uint64) string {
	return EpochPrefix(epoch) + fmt.Sprintf("%016x", random)
}

// EpochPrefix is how the names of an epoch's objects begin. They sort by epoch.
func EpochPrefix(epoch uint64) string { return fmt.Sprintf("%08x-", epoch) }

// Origin is what an object's name tells of it. For a segment that is all that its
// entry holds and its contents do not, so the entry can be rebuilt.
type Origin struct {
	Epoch uint64
	// Job is an ObjectName. It is all of a page's name.
	Job              string
	Level, Run, Part int
}

// Name completes the entry of a segment with that origin.
func (o Origin) Name(entry Segment) Segment {
	entry.Run = fmt.Sprintf("%s-%x-%x", o.Job, o.Level, o.Run)
	entry.Name, entry.Level, entry.Part = fmt.Sprintf("%s-%x", entry.Run, o.Part), o.Level, o.Part
	return entry
}

// ParseName reads the name of a page or a segment. What has any other name is not
// silt's, or is a newer build's, and is never deleted as an orphan.
func ParseName(name string) (o Origin, ok bool) {
	fields := strings.Split(name, "-")
	var n [5]uint64
	for i, field := range fields[:min(len(fields), len(n))] {
		n[i], _ = strconv.ParseUint(field, 16, 64) // Whatever fails does not format back.
	}
	o = Origin{n[0], ObjectName(n[0], n[1]), int(uint32(n[2])), int(uint32(n[3])), int(uint32(n[4]))}
	return o, name == o.Job || name == o.Name(Segment{}).Name
}
