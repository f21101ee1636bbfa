package layout

// Times are milliseconds since 1970. A batch's name has 48 bits for each, which
// reach the year 6429.
const (
	MinTime = -(1 << 47)
	MaxTime = 1<<47 - 1
	// Day is the period that segments are split by.
	Day = 24 * 60 * 60 * 1000
)

// Span is a range of time that includes both ends.
type Span struct {
	Min int64 `json:"min"`
	Max int64 `json:"max"`
}

// Always returns the span of every time.
func Always() Span { return Span{MinTime, MaxTime} }

// Never returns the empty span, from which Union and With grow others.
func Never() Span { return Span{MaxTime, MinTime} }

// Empty reports whether s holds no time.
func (s Span) Empty() bool { return s.Min > s.Max }

// Contains reports whether t is in s.
func (s Span) Contains(t int64) bool { return s.Min <= t && t <= s.Max }

// Overlaps reports whether s and o share a time.
func (s Span) Overlaps(o Span) bool { return !s.Intersect(o).Empty() }

// Intersect returns the times in both.
func (s Span) Intersect(o Span) Span { return Span{max(s.Min, o.Min), min(s.Max, o.Max)} }

// Union returns the smallest span that holds both.
func (s Span) Union(o Span) Span { return Span{min(s.Min, o.Min), max(s.Max, o.Max)} }

// With returns the smallest span that holds s and t.
func (s Span) With(t int64) Span { return s.Union(Span{t, t}) }

// DayOf returns the UTC day that holds t.
func DayOf(t int64) Span {
	start := t - (t%Day+Day)%Day
	return Span{start, start + Day - 1}
}
