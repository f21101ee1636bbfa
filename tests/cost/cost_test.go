package cost

import (
	"flag"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

var long = flag.Bool("long", false, "run 20 senders for whole days, which takes minutes")

func TestSteadyLoad(t *testing.T) {
	const senders = 20
	length := 65 * time.Minute
	if *long {
		length = 28 * time.Hour
	}
	deploy(t, func(d *deployment) {
		first, most, queries := layout.DayOf(d.Now().UnixMilli()), 0, 0
		minute := d.senders(senders, 5)
		d.pass(length, func() {
			if d.Go(minute); d.IntN(4) > 0 || d.Now().UnixMilli() < first.Min+5*60_000 {
				return
			}
			d.Wait(time.Duration(d.Int64N(int64(time.Minute))))
			samples, requests, failure := d.count("1h")
			assert.NotEmpty(t, samples, failure)
			most, queries = max(most, requests), queries+1
		})
		d.pass(2*time.Minute, nil)
		samples, _, _ := d.count("2d")
		assert.Equal(t, fmt.Sprint(senders*int(length.Seconds())), samples)
		assert.LessOrEqual(t, most, 300)
		t.Logf("the dearest of %d cold queries of the last hour made %d requests", queries, most)

		d.pass(4*time.Hour, nil)
		level, live := 0, int64(0)
		for _, s := range d.segments(layout.Always()) {
			level, live = max(level, s.Level), live+s.Size
		}
		assert.LessOrEqual(t, 2+level, 6, "as a batch, by a fold, and once for each level")
		t.Logf("a byte was written at most %d times; bytes written %v for %d live; the first day is %d segments", 2+level, d.written, live, len(d.segments(first)))
	})
}

func TestCostDoesNotGrowWithHistory(t *testing.T) {
	type costs struct{ dollars, bytes, query float64 }
	measure := func(days int) (c costs) {
		deploy(t, func(d *deployment) {
			for range days * 4 {
				for sender := range 20 {
					d.write(sender, 5)
				}
				d.invoke(maintain.JobFold)
				d.invoke(maintain.JobCompact)
				d.Wait(d.Now().Truncate(day / 4).Add(day / 4).Sub(d.Now()))
			}
			// A light load and cold functions, so that nothing hides what history costs.
			d.cold, d.stopped[maintain.JobScrub] = true, true
			before, compute := d.store.Usage(), d.compute
			d.pass(2*time.Hour, func() { d.write(0, 5) })
			after := d.store.Usage()
			c.dollars = (after.RequestDollars() - before.RequestDollars() + d.compute - compute) / 120
			c.bytes = float64(after.Bytes[memstore.Get]-before.Bytes[memstore.Get]) / 120
			samples, requests, _ := d.count("1h")
			assert.NotEmpty(t, samples)
			c.query = float64(requests)
		})
		t.Logf("%d days: a tick costs $%.7f and reads %.0f bytes, and a query of the last hour makes %.0f requests", days, c.dollars, c.bytes, c.query)
		return c
	}
	short, tenfold := measure(30), measure(300)
	assert.Less(t, tenfold.dollars, 2*short.dollars)
	assert.Less(t, tenfold.bytes, 2*short.bytes)
	assert.Less(t, tenfold.query, 2*short.query)
}

// another makes a tenant, and returns what writes a copy of a batch to it.
func (d *deployment) another(name string) (unit layout.Unit, write func(key string)) {
	unit = must(d.ingest.Tenants.Create(ctx, name)).Unit(layout.Metrics)
	return unit, func(key string) {
		data, _ := d.store.Peek(key)
		assert.NoError(d.t, d.store.Create(ctx, unit.Inbox(path.Base(key)), data))
	}
}

func TestIdleTenants(t *testing.T) {
	deploy(t, func(d *deployment) {
		d.write(0, 5)
		for i := range 99 {
			_, write := d.another(fmt.Sprint("tenant", i))
			write(d.list(d.unit.Inbox(""))[0].Key)
		}
		d.Wait(d.Now().Truncate(time.Hour).Add(time.Hour).Sub(d.Now()))
		d.pass(6*time.Hour, nil)
		assert.Len(t, d.list(layout.DataRoot), 100)
		requests, compute := d.bill()
		// A week has one rotation of scrub and one full sweep.
		d.pass(7*day, nil)
		moreRequests, moreCompute := d.bill()
		requests, compute = (moreRequests-requests)*30/7, (moreCompute-compute)*30/7
		t.Logf("100 idle tenants cost $%.2f a month: $%.2f in requests and $%.2f in compute", requests+compute, requests, compute)
		assert.Less(t, requests+compute, 2.0)
	})
}

func TestDayWithoutFold(t *testing.T) {
	senders := 1
	if *long {
		senders = 20
	}
	deploy(t, func(d *deployment) {
		other, write := d.another("other")
		began, minute := d.Now(), d.senders(senders, 1)
		d.stopped[maintain.JobFold] = true
		var alarmed, refused time.Duration
		stalled := func() bool {
			return !strings.Contains(call(d.idle[maintain.JobCompact][0], http.MethodGet, "/metrics", nil).Body.String(), `silt_alarm{name="fold_stalled"} 0`)
		}
		for d.Now().Sub(began) < day {
			if d.pass(time.Minute, minute); alarmed == 0 && stalled() {
				alarmed = d.Now().Sub(began)
			}
			// Each time that the backlog has doubled.
			if n := d.Now().Sub(began) / time.Minute; refused == 0 && n&(n-1) == 0 {
				d.Go(func() {
					if _, _, failure := d.count("2d"); failure != "" {
						refused = n * time.Minute
						assert.Regexp(t, `a backlog of \d+ unfolded batches`, failure)
					}
				})
			}
		}
		assert.Positive(t, alarmed)
		assert.Greater(t, refused/2, alarmed, "a query was still answered after the alarm")

		d.stopped[maintain.JobFold] = false
		var longest time.Duration
		oldest := func(unit layout.Unit) (waited time.Duration) {
			for _, e := range d.list(unit.Inbox("")) {
				waited = max(waited, d.Now().Sub(e.Modified))
			}
			return waited
		}
		minutes := 0
		for ; oldest(d.unit) > time.Minute+time.Second || len(d.list(d.unit.Inbox(""))) == 1000; minutes++ {
			write(d.list(d.unit.Inbox(""))[0].Key)
			d.pass(time.Minute, minute)
			longest = max(longest, oldest(other))
		}
		took := time.Duration(minutes) * time.Minute
		assert.LessOrEqual(t, took, time.Hour*time.Duration(senders)/20)
		assert.Zero(t, longest, "the other tenant's batch is folded in the tick after it came")
		d.pass(2*time.Minute, nil)
		assert.False(t, stalled())
		samples, _, failure := d.count("2d")
		assert.Equal(t, fmt.Sprint(senders*int((day+took).Seconds())), samples, failure)
		t.Logf("%d senders: the alarm came after %s, a query was answered at %s and refused at %s, and the backlog drained within %s", senders, alarmed, refused/2, refused, took)
	})
}
