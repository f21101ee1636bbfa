package repair

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
)

// salvaged is what the catalog should name, as far as the segments themselves tell.
type salvaged struct {
	segments []catalog.Segment
	// folded is the batches that those and the other committed segments hold.
	folded []inbox.Entry
	// unproven counts the segments that nothing shows to have been committed.
	unproven int
}

// job is the segments that one fold or merge wrote.
type job struct {
	name     string
	segments []catalog.Segment
	inputs   map[string]bool
	rows     int64
}

// salvage chooses segments that hold each row once. The catalog still names those in
// live and trashed, and waiting is the batches that it does not cover.
//
// A job is known to have committed if the catalog names one of its segments, or another
// job took one. Any other may have died halfway, or lost a race. So it is passed over
// if it is not needed: if each of its inputs is still there, or is in another job. When
// in doubt a job is kept, since doubled rows can be seen and lost ones cannot.
func salvage(segments []maintain.Segment, live, trashed map[string]bool, waiting []inbox.Entry) (found salvaged) {
	jobs, there, proven := map[string]*job{}, map[string]bool{}, map[string]bool{}
	for _, b := range waiting {
		there[b.String()] = true
	}
	takers := map[string]int{}
	for _, s := range segments {
		name := s.Entry.Name
		origin, _ := catalog.ParseName(name) // It has been verified.
		j := cmp.Or(jobs[origin.Job], &job{name: origin.Job, inputs: map[string]bool{}})
		jobs[j.name], j.segments, j.rows = j, append(j.segments, s.Entry), j.rows+s.Entry.Rows
		there[name], proven[j.name] = !trashed[name], proven[j.name] || live[name] || trashed[name]
		for _, input := range s.Inputs {
			if from, ok := catalog.ParseName(input); ok {
				proven[from.Job] = true
			}
			if !j.inputs[input] {
				j.inputs[input] = true
				takers[input]++
			}
		}
	}
	// Of rivals the larger is tried first: a loser may overlap two winners, while a job
	// that died is within the one that followed.
	order := slices.SortedFunc(maps.Values(jobs), func(a, b *job) int {
		return cmp.Or(cmp.Compare(len(b.inputs), len(a.inputs)), cmp.Compare(a.rows, b.rows), cmp.Compare(a.name, b.name))
	})
	order = slices.DeleteFunc(order, func(j *job) bool {
		needed := proven[j.name] || len(j.inputs) == 0
		for input := range j.inputs {
			needed = needed || !there[input] && takers[input] == 1
		}
		for input := range j.inputs {
			if !needed {
				takers[input]--
			}
		}
		return !needed
	})
	// Only a job that has committed displaces an input that is still there. Of any other,
	// a part may be all that was written, or all that is left.
	displaced := map[string]bool{}
	for _, j := range order {
		for input := range j.inputs {
			displaced[input] = displaced[input] || proven[j.name] || !there[input]
		}
	}
	for _, j := range order {
		for _, s := range j.segments {
			if !displaced[s.Name] && !live[s.Name] && !trashed[s.Name] {
				if found.segments = append(found.segments, s); !proven[j.name] {
					found.unproven++
				}
			}
		}
	}
	for _, input := range slices.Sorted(maps.Keys(displaced)) {
		if name, err := inbox.ParseName(input); err == nil && displaced[input] {
			found.folded = append(found.folded, inbox.Entry{Name: name})
		}
	}
	return found
}

// adopt returns the change that makes the catalog name what was found.
func (found salvaged) adopt(c *catalog.Catalog, unit layout.Unit) func(context.Context, *catalog.Txn) error {
	return func(ctx context.Context, tx *catalog.Txn) error {
		tx.AddSegments(found.segments)
		uncovered, _, err := c.Sort(ctx, unit, &tx.Head, found.folded)
		for batches := range slices.Chunk(uncovered, receiptBatches) {
			err = cmp.Or(err, tx.AddReceipt(ctx, batches))
		}
		return err
	}
}
