// Package timetext reads times as loggers and people write them.
package timetext

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// Parse reads a date, with or without a time of day and a zone, or a number of seconds,
// milliseconds, microseconds or nanoseconds since 1970. A time with no zone is in UTC.
// A number is in the coarsest of those units in which it falls before the year 5138.
func Parse(text string) (time.Time, bool) {
	if text = strings.TrimSpace(text); len(text) > 64 {
		return time.Time{}, false
	}
	if t, ok := parseNumber(text); ok {
		return t, true
	}
	if len(text) > len(time.DateOnly) && text[4] == '-' && (text[10] == ' ' || text[10] == 't') {
		text = text[:10] + "T" + text[11:]
	}
	// A fraction of a second, after a point or a comma, needs no place in a layout.
	const local = "2006-01-02T15:04:05"
	for _, layout := range [...]string{
		time.RFC3339, local, local + "Z0700", local + "Z07", local + " Z07:00", local + " Z0700", local + " UTC", local + " -0700 MST", local + "z",
		"2006-01-02T15:04", "2006-01-02T15:04Z07:00", time.DateOnly, "2006/01/02 15:04:05", "02/Jan/2006:15:04:05 -0700",
		time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 GMT",
	} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func parseNumber(text string) (time.Time, bool) {
	if text == "" || strings.Trim(text, "0123456789.eE+") != "" {
		return time.Time{}, false
	}
	if strings.ContainsAny(text, "eE") {
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return time.Time{}, false
		}
		text = strconv.FormatFloat(f, 'f', -1, 64)
	}
	wholeText, fractionText, _ := strings.Cut(text, ".")
	whole, err := strconv.ParseUint(wholeText, 10, 63)
	billionths, fractionErr := strconv.ParseUint((fractionText + "000000000")[:9], 10, 63)
	if err != nil || fractionErr != nil || strings.ContainsAny(fractionText, ".+") {
		return time.Time{}, false
	}
	perSecond := uint64(1)
	for whole/perSecond >= 1e11 && perSecond < 1e9 {
		perSecond *= 1000
	}
	return time.Unix(int64(whole/perSecond), int64(whole%perSecond*(1e9/perSecond)+billionths/perSecond)), true
}

// Nanos returns nanoseconds since 1970, or the nearest that 64 bits hold.
func Nanos(t time.Time) (nanos int64, exact bool) {
	switch {
	case t.After(time.Unix(0, math.MaxInt64)):
		return math.MaxInt64, false
	case t.Before(time.Unix(0, math.MinInt64)):
		return math.MinInt64, false
	default:
		return t.UnixNano(), true
	}
}
