package promapi

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/common/model"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
)

// request reads parameters. It keeps the first problem in err, so that an endpoint
// checks once.
type request struct {
	*http.Request
	unit layout.Unit
	err  error
}

func (r *request) fail(name, format string, args ...any) {
	if r.err == nil {
		r.err = fault.Invalid.Errorf("invalid parameter %q: "+format, append([]any{name}, args...)...)
	}
}

func (r *request) require(names ...string) {
	for _, name := range names {
		if r.Form.Get(name) == "" {
			r.fail(name, "it is required")
		}
	}
}

// millis reads a time, as Unix seconds or RFC 3339.
func (r *request) millis(name string, absent int64) int64 {
	text := r.Form.Get(name)
	if text == "" {
		return absent
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(seconds) {
		whole, fraction := math.Modf(min(max(seconds, layout.MinTime/1000), layout.MaxTime/1000))
		return int64(whole)*1000 + int64(math.Round(fraction*1000))
	}
	t, err := time.Parse(time.RFC3339Nano, text)
	switch {
	case err == nil:
		return t.UnixMilli()
	// Prometheus's own client sends these for "no bound", and Go cannot parse them.
	case text == "-292273086-05-16T16:47:06Z":
		return layout.MinTime
	case text == "292277025-08-18T07:12:54.999999999Z":
		return layout.MaxTime
	}
	r.fail(name, "cannot parse %.60q as a time; give Unix seconds or RFC 3339", text)
	return absent
}

// instant reads a time that the engine can evaluate at: one whose nanoseconds fit
// in 64 bits.
func (r *request) instant(name string, absent time.Time) time.Time {
	const limit = math.MaxInt64 / int64(time.Millisecond)
	ms := r.millis(name, absent.UnixMilli())
	if ms <= -limit || ms >= limit {
		r.fail(name, "%.60q is outside the years 1678 to 2261; give seconds, not milliseconds", r.Form.Get(name))
	}
	return time.UnixMilli(ms)
}

// span reads start and end, which default to all time.
func (r *request) span() layout.Span {
	span := layout.Span{Min: r.millis("start", layout.MinTime), Max: r.millis("end", layout.MaxTime)}
	if span.Empty() {
		r.fail("end", "end timestamp must not be before start time")
	}
	return span
}

// duration reads seconds or a Prometheus duration. It is 0 if absent.
func (r *request) duration(name string) time.Duration {
	text := r.Form.Get(name)
	if text == "" {
		return 0
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 && seconds < math.MaxInt64/1e9 {
		return time.Duration(seconds * float64(time.Second))
	}
	d, err := model.ParseDuration(text)
	if err != nil {
		r.fail(name, "cannot parse %.60q as a duration; give seconds or a form such as 5m", text)
	}
	return time.Duration(d)
}

// limit reads a count. It is unbounded if absent, 0 or -1.
func (r *request) limit(name string) int {
	text := r.Form.Get(name)
	n, err := strconv.Atoi(text)
	if text != "" && (err != nil || n < -1) {
		r.fail(name, "%.60q is not a count", text)
	}
	if n <= 0 {
		return math.MaxInt
	}
	return n
}
