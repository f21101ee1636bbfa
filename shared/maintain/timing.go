package maintain

import "time"

// Timing is how often maintenance runs. All its periods follow from one.
type Timing struct {
	// Tick is the period of fold and compaction. 0 is a minute.
	Tick time.Duration
}

// LongestJob is the most that a job may take, where Lambda allows 15 minutes.
const LongestJob = 14 * time.Minute

// Period returns the tick.
func (t Timing) Period() time.Duration {
	if t.Tick == 0 {
		return time.Minute
	}
	return t.Tick
}

// JobLimit bounds one scheduled run.
func (t Timing) JobLimit() time.Duration { return min(max(14*t.Period(), 10*time.Second), LongestJob) }

// Hour is the period of what need not be prompt: retention, garbage collection and
// scrub. An epoch is as long, so it outlasts any job.
func (t Timing) Hour() time.Duration { return min(max(60*t.Period(), 12*time.Second), time.Hour) }

// Silence is how long a member may go unheard before its units pass to others.
func (t Timing) Silence() time.Duration { return 3*t.Period() + 2*time.Second }

// stall is how long a batch may wait before that is cause for alarm.
func (t Timing) stall() time.Duration { return max(3*t.Period(), 5*time.Second) }

// nearly shortens a period, so that a schedule's jitter does not double it.
func nearly(period time.Duration) time.Duration { return period - period/10 }
