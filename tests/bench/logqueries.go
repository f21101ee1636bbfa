package main

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"

	"github.com/siltdb/silt/tests/workload"
)

// logQuery is one question in both languages. The columns of their answers have the
// same names.
type logQuery struct {
	name string
	// sql has the round's value as $1, or if spelled as %s. logsQL has it as %q.
	sql, logsQL string
	values      []string
	// spelled queries show the cost of a new statement, and are not in the mean.
	spelled bool
}

// logRounds is how often each query is asked.
const logRounds = 31

// logQueries asks for another trace, word and substring in each round, so that no cache
// has met them.
func logQueries(days [][]workload.Line, seed uint64) []logQuery {
	r := rand.New(rand.NewPCG(seed, 1))
	pick := func(value func(workload.Line) string) (values []string) {
		for len(values) < logRounds {
			day := days[r.IntN(len(days))]
			if v := value(day[r.IntN(len(day))]); v != "" {
				values = append(values, v)
			}
		}
		return values
	}
	trace := func(l workload.Line) string { return l.Trace }
	rare, phrases := rareWords(days[0]), regexp.MustCompile(`[A-Za-z]{4,}[ =/][A-Za-z]{3,}`)
	return []logQuery{
		{name: "a trace ID", values: pick(trace),
			sql: `SELECT body AS _msg FROM logs WHERE trace_id = $1`, logsQL: `trace_id:=%q | fields _msg`},
		{name: "a rare word", values: pick(func(workload.Line) string { return rare[r.IntN(len(rare))] }),
			sql: `SELECT body AS _msg FROM logs WHERE has_word(body, $1)`, logsQL: `%q | fields _msg`},
		{name: "a substring, counted", values: pick(func(l workload.Line) string {
			found := phrases.FindAllString(l.Body, -1)
			if found == nil {
				return ""
			}
			phrase := found[r.IntN(len(found))]
			return phrase[1 : len(phrase)-1]
		}), sql: `SELECT count(*) AS n FROM logs WHERE contains(body, $1)`, logsQL: `*%q* | stats count() n`},
		{name: "an attribute, counted", values: pick(func(l workload.Line) string { return l.Pod }),
			sql: `SELECT count(*) AS n FROM logs WHERE attrs['k8s.pod.name'] = $1`, logsQL: `k8s.pod.name:=%q | stats count() n`},
		{name: "counts by service",
			sql: `SELECT service_name AS "service.name", count(*) AS n FROM logs GROUP BY 1`, logsQL: `* | stats by (service.name) count() n`},
		{name: "counts by time",
			sql: `SELECT time_bucket(INTERVAL 10 minutes, ts) AS _time, count(*) AS n FROM logs GROUP BY 1`, logsQL: `* | stats by (_time:10m) count() n`},
		{name: "a distinct count",
			sql: `SELECT count(DISTINCT trace_id) AS n FROM logs`, logsQL: `* | stats count_uniq(trace_id) n`},
		{name: "the newest 100",
			sql: `SELECT body AS _msg FROM logs ORDER BY ts_ns DESC LIMIT 100`, logsQL: `* | sort by (_time desc) limit 100 | fields _msg`},
		{name: "a trace ID, in a statement not seen before", values: pick(trace), spelled: true,
			sql: `SELECT body AS _msg FROM logs WHERE trace_id = '%s'`, logsQL: `trace_id:=%q | fields _msg`},
	}
}

// rareWords returns the long words that are in at most five places.
func rareWords(lines []workload.Line) (rare []string) {
	word, counts := regexp.MustCompile(`\w{8,}`), map[string]int{}
	for _, l := range lines {
		for _, w := range word.FindAllString(l.Body, -1) {
			counts[w]++
		}
	}
	for w, n := range counts {
		if n <= 5 {
			rare = append(rare, w)
		}
	}
	slices.Sort(rare)
	return rare
}

// with returns the texts and the parameters of a round.
func (q logQuery) with(round int) (sql string, params []string, logsQL string) {
	switch {
	case q.values == nil:
		return q.sql, nil, q.logsQL
	case q.spelled:
		return fmt.Sprintf(q.sql, q.values[round]), nil, fmt.Sprintf(q.logsQL, q.values[round])
	default:
		return q.sql, q.values[round : round+1], fmt.Sprintf(q.logsQL, q.values[round])
	}
}
