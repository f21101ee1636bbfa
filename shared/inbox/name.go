// Package inbox holds acknowledged writes until they are folded. A batch is one
// immutable object and is its own commit: writing it reads no catalog and takes
// no lease.
package inbox

import (
	"fmt"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
)

// Shards is how many ways an inbox can be split by prefix.
const Shards = 16

// ID identifies a batch within its unit.
type ID struct {
	Arrival int64
	// Random holds the shard in its top four bits.
	Random uint64
}

// Name is what a listing tells of a batch.
type Name struct {
	ID
	// Events bounds the times of the batch's events.
	Events layout.Span
}

// A name is a version, a shard, and four fields of lower-case hex:
//
//	1s-aaaaaaaaaaaa-rrrrrrrrrrrrrrr-mmmmmmmmmmmm-MMMMMMMMMMMM
const (
	nameVersion = '1'
	nameLength  = 57
	randomBits  = 60
)

// String returns the name as it stands in the key. It is the commit token.
func (n Name) String() string {
	return fmt.Sprintf("%c%x-%012x-%015x-%012x-%012x", nameVersion, n.Random>>randomBits,
		n.Arrival-layout.MinTime, n.Random&(1<<randomBits-1), n.Events.Min-layout.MinTime, n.Events.Max-layout.MinTime)
}

// ParseName reads what String wrote. A name of another version is an error of
// kind fault.Newer, and anything else that is no name is of kind fault.Invalid.
func ParseName(s string) (Name, error) {
	if len(s) > 2 && s[0] > nameVersion && s[0] <= '9' && s[2] == '-' {
		return Name{}, fault.Newer.Errorf("batch %s was written by a newer build; upgrade silt", s)
	}
	ok := len(s) == nameLength && s[0] == nameVersion && s[2] == '-' && s[15] == '-' && s[31] == '-' && s[44] == '-'
	hex := func(from, to int) (v int64) {
		for i := from; ok && i < to; i++ {
			switch c := s[i]; {
			case c >= '0' && c <= '9':
				v = v<<4 | int64(c-'0')
			case c >= 'a' && c <= 'f':
				v = v<<4 | int64(c-'a'+10)
			default:
				ok = false
			}
		}
		return v
	}
	n := Name{
		ID{Arrival: hex(3, 15) + layout.MinTime, Random: uint64(hex(1, 2))<<randomBits | uint64(hex(16, 31))},
		layout.Span{Min: hex(32, 44) + layout.MinTime, Max: hex(45, 57) + layout.MinTime},
	}
	if !ok {
		return Name{}, fault.Invalid.Errorf("%q is not the name of a batch", s)
	}
	return n, nil
}
