package conformance

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// sqlWriter makes random statements about a model's rows, from templates in which
// each <hole> is filled by a part. In <hole table alias>, the alias may be left out.
type sqlWriter struct {
	*sqlModel
	params []any
}

var sqlShapes = []string{
	// Filters.
	"SELECT <id logs>, <any logs> FROM logs WHERE <if logs> AND <if logs>",
	"SELECT <id logs l>, <any logs l> FROM logs AS l WHERE <test logs l> AND <few logs l>",
	"SELECT <id spans>, <any spans>, <any spans> FROM spans WHERE <if spans> AND <test spans>",
	"SELECT count(*), sum(observed_ns % 1000003) FROM logs WHERE <test logs>",
	"SELECT count(*), sum(observed_ns % 1000003) FROM logs WHERE <if logs>",
	"SELECT count(*), sum(duration_ns) FROM spans WHERE <if spans>",
	"SELECT * FROM <events> WHERE <few> AND <test>",
	"SELECT * EXCLUDE (attrs_json), attrs['status'] FROM <events> WHERE <few>",
	"SELECT attrs['status'], cardinality(attrs), map_keys(resource_attrs) FROM <events> WHERE <few>",
	"SELECT ts, name, <any samples>, value FROM samples WHERE <if samples> AND <test samples>",
	"SELECT <key samples>, count(*), sum(value) FROM samples WHERE <if samples> GROUP BY ALL",
	// Counts.
	"SELECT <count>, <count> FROM <events> WHERE <if>",
	"SELECT max(<number>, 3), min(service_name, 2) FROM <events>",
	"SELECT <key>, <count> FROM <events> GROUP BY 1",
	"SELECT <key> AS k, <key>, count(*) AS n, <count> FROM <events> WHERE <if> GROUP BY ALL ORDER BY ALL",
	"SELECT <key> AS k, count(*) FROM <events> WHERE <test> GROUP BY k HAVING count(*) > 3 ORDER BY count(*) DESC, k LIMIT 5",
	"SELECT <period> AS t, <count> FROM <events> WHERE <test> GROUP BY t ORDER BY t",
	"SELECT <text> AS a, <period> AS b, count(*) FROM <events> WHERE <test> GROUP BY ROLLUP (1, 2)",
	"SELECT service_name, flags, grouping(flags), <count> FROM <events> WHERE <test> GROUP BY GROUPING SETS ((service_name), (flags), ())",
	"SELECT DISTINCT <key>, <key> FROM <events> WHERE <if>",
	"SELECT <count> FROM <events> WHERE <test> HAVING count(*) > 0",
	// The newest and the oldest.
	"SELECT <id>, <time>, <any> FROM <events> ORDER BY <order> <limit>",
	"SELECT <id>, <any> FROM <events> WHERE <if> ORDER BY <order> <limit>",
	"SELECT * FROM <events> WHERE <test> AND length(service_name) = 2 ORDER BY <order> <limit>",
	"SELECT <time> AS t, <id> FROM <events> WHERE <test> ORDER BY <t> <way>, 2 <limit>",
	"SELECT observed_ts AS ts, observed_ns FROM logs WHERE <test logs> ORDER BY ts <way> <limit>",
	"SELECT *, ts AS observed_ts FROM logs ORDER BY observed_ts <way>, observed_ns LIMIT 3",
	"SELECT <id>, unnest(map_keys(scope_attrs)) FROM <events> ORDER BY <order> <limit>",
	// Joins.
	"SELECT count(*), count(l.ts), count(s.name) FROM logs l <join> spans s ON l.trace_id = s.trace_id AND <test logs l> AND <test spans s>",
	"SELECT count(*), count(l.ts), count(s.name) FROM logs l <join> spans s ON l.span_id = s.span_id WHERE <if logs l> AND <test spans s>",
	"SELECT count(*), count(l.ts), count(s.name) FROM logs l <join> spans s ON l.span_id = s.span_id WHERE <test logs l> OR <test spans s>",
	"SELECT l.observed_ns, s.span_id, <any spans s> FROM logs l <join> spans s ON l.trace_id = s.trace_id WHERE <l>.trace_id = <trace>",
	"SELECT count(*), count(l.ts), count(s.name) FROM logs l <join> spans s ON l.trace_id = s.trace_id AND <l>.trace_id = <trace>",
	"SELECT count(*), count(ts), count(name) FROM logs <join> spans USING (trace_id) WHERE trace_id IN (<trace>, <trace>)",
	"SELECT count(*), count(l.ts) FROM logs l <join> spans s ON l.span_id = s.span_id AND <test spans s> WHERE s.name IS NULL",
	"SELECT count(*) FROM logs l <semi> JOIN spans s ON l.span_id = s.span_id AND <test spans s> AND <test logs l> WHERE <test logs l>",
	"SELECT count(*) FROM logs l, spans s WHERE l.trace_id = s.trace_id AND <few logs l> AND <test spans s>",
	"SELECT c.name, p.attrs['method'], count(*) FROM spans c <join> spans p ON c.parent_span_id = p.span_id WHERE <test spans c> GROUP BY ALL",
	"SELECT count(*), count(p.name), count(l.ts) FROM spans c <join> spans p ON c.parent_span_id = p.span_id AND <test spans p> " +
		"<join> logs l ON l.span_id = p.span_id AND <test spans c> WHERE <test logs l>",
	"SELECT count(*), sum(epoch_ms(m.ts)) FROM logs l ASOF JOIN samples m ON l.ts >= m.ts WHERE <test logs l> AND epoch_ms(m.ts) % 2 = 0 AND m.ts > <instant>",
	"SELECT count(*), sum(value) FROM logs l <join> samples m USING (ts) WHERE ts <op> <instant> AND <test samples m>",
	"SELECT count(*) FROM logs NATURAL JOIN (SELECT 'api' AS service_name) WHERE <test logs>",
	"SELECT l.observed_ns, n FROM logs l, LATERAL (SELECT count(*) AS n FROM spans s WHERE s.trace_id = l.trace_id AND <test spans s>) WHERE <few logs l>",
	// Statements within statements.
	"WITH logs AS (SELECT observed_ns, upper(body) AS body, ts + INTERVAL 1 HOUR AS ts FROM logs WHERE <test logs>) " +
		"SELECT count(*) FROM logs WHERE body LIKE '%ERROR%' AND ts <op> <instant>",
	"WITH spans AS (FROM logs), logs AS (FROM spans WHERE <test logs>) SELECT <key logs>, count(*) FROM logs GROUP BY 1",
	"WITH RECURSIVE up AS (SELECT parent_span_id, 0 AS n FROM spans WHERE <few spans> UNION ALL " +
		"SELECT s.parent_span_id, n + 1 FROM up JOIN spans s ON s.span_id = up.parent_span_id WHERE n < 3) SELECT n, count(*) FROM up GROUP BY n",
	"SELECT count(*) FROM logs WHERE trace_id <in> (SELECT trace_id FROM spans WHERE <test spans> AND <few spans>) AND <test logs>",
	"SELECT count(*) FROM logs l WHERE <not> EXISTS (SELECT 1 FROM spans s WHERE s.span_id = l.span_id AND <test spans s> AND <test logs l>)",
	"SELECT (SELECT count(*) FROM <events> WHERE <test>), count(*) FROM <events> WHERE <test>",
	"SELECT count(*) FROM (SELECT * FROM <events> order by <order> LIMIT 200) WHERE <test>",
	"SELECT count(*) FROM logs AS l(observed_ts, a, ts, b) WHERE ts <op> <instant>",
	"SELECT <id>, count(*) OVER (PARTITION BY <key>), row_number() OVER (order by <order>) FROM <events> WHERE <few>",
	"SELECT <id> FROM <events> WHERE <test> QUALIFY row_number() OVER (PARTITION BY service_name order by <id>) < 9 ORDER BY <order> LIMIT 7",
	"SELECT <text logs> FROM logs WHERE <few logs> <set> SELECT <text spans> FROM spans WHERE <few spans>",
	"SELECT <id> FROM <events> WHERE <few> <set> SELECT <id> FROM <events> WHERE <test> AND flags = 0 AND attrs['status'] = '500'",
	"FROM (SELECT service_name, attrs['method'] AS m FROM <events> WHERE <test>) PIVOT (count(*) FOR m IN ('GET', 'POST'))",
}

var sqlParts = map[string][]string{
	"if": {"<test>", "<test>", "NOT (<test>)", "(<test> OR <test>)", "(<test> AND <test>)", "NOT (<test> OR <test>)", "(<test> OR NOT (<test>) AND <test>)"},
	"test": {
		"<time> <op> <instant>", "<instant> <op> <time>", "<time> <not> BETWEEN <instant> AND <instant>", "<other time> <op> <instant>",
		"<time> <in> (<instant>, <instant>)", "<nanos> <op> <nano>", "<number> <op> <n>", "<n> <op> <number>", "<number> <in> (<n>, <n>)",
		"<number> <not> BETWEEN <n> AND <n>", "<text test>", "<text test>", "<text test>", "<text test>", "<text test>", "<own>", "<own>", "<own>", "<own>",
		"trace_id = <trace>", "trace_id <in> (<trace>, <trace>, 'none')", "TRY_CAST(attrs['<attr>'] AS INTEGER) <op> 200", "attrs['status']::INT >= 404",
	},
	"text test": {
		"<text> = <value>", "<text> <op> <value>", "<value> = <text>", "<text> <in> (<value>, <value>)", "<text> <in> (<value>, NULL)",
		"<text> IS <not> NULL", "<text> <not> <like> <pattern>", "<text> IS <not> DISTINCT FROM <value>", "<not> list_contains(<list>, <text>)",
		"<not> <search>(<text>, <value>)", "<text> = <value> COLLATE NOCASE", "coalesce(<text>, 'api') = <value>", "<text> <not> SIMILAR TO '<regexp>'",
	},
	"own logs": {
		"body <not> <like> <pattern>", "body <like> <pattern>", "<not> has_word(body, <word>)", "has_word(body, <word>)", "<not> <search>(body, <word>)",
		"<not> regexp_matches(body, '<regexp>')", "regexp_matches(body, 'zebra', 'i')", "body <op> <word>", "body LIKE '%a!%b%' ESCAPE '!'",
	},
	"own spans": {"duration_ns <op> 1000", "name <like> 'GET%'", "has_word(status_message, 'user')", "parent_span_id IS <not> NULL"},
	"test samples": {
		"ts <op> <instant>", "ts BETWEEN <instant> AND <instant>", "value <op> <n>", "<text test>", "<text test>", "name <op> 'http.requests'",
		"name <not> LIKE 'http_%'", "name <in> ('up', 'http.requests')", "labels['Job'] <not> LIKE 'line%k'", "labels['job'] <in> ('a|b', '')",
	},
	"few":          {"trace_id = <trace>", "attrs['rare'] IS NOT NULL", "attrs['user'] IN ('u1', 'u2', 'u3')", "<nanos> BETWEEN <near>"},
	"text":         {"service_name", "service_name", "scope_name", "attrs['<attr>']", "attrs['<attr>']", "attrs[<attr param>]", "<layer>_attrs['env']", "<own text>"},
	"text samples": {"name", "labels['job']", "labels['Job']", "labels['zone']", "labels['__name__']"},
	"any":          {"<text>", "<number>", "<other time>", "attrs", "attrs_json", "upper(<text>)", "attrs['method'] || attrs['Method']"},
	"any samples":  {"<text>", "labels"},
	"key":          {"<text>", "<text>", "<number>", "<period>", "lower(<text>)", "CASE WHEN <test> THEN 'a' ELSE 'b' END"},
	"key samples":  {"<text>", "<period>"},
	"count": {
		"count(*)", "count(*)", "count()", "count(*) FILTER (WHERE <test>)", "count(DISTINCT <text>)", "count(<text>)", "min(<text>)", "max(<time>)",
		"count(*) * 2 + 1", "sum(<number>)", "bool_or(<test>)", "max(<number>, 3)", "min(service_name, 2)", "round(100 * count(*) / 7)", "count(1)",
	},
	"period": {
		"time_bucket(INTERVAL '<width>', <time>)", "time_bucket(INTERVAL '<width>', <time>)", "date_trunc('<unit>', <time>)", "<time>::DATE",
		"time_bucket(INTERVAL 1 HOUR, <time>, INTERVAL 10 MINUTE)", "hour(<time>)",
	},
	"order": {"<time> <way>, <id>", "<nanos> <way>, <id> DESC"}, "limit": {"LIMIT <size>", "LIMIT <size>", "LIMIT <size> OFFSET <size>"},
	"id logs": {"observed_ns"}, "time logs": {"ts"}, "nanos logs": {"ts_ns"}, "other time logs": {"observed_ts"}, "time samples": {"ts"},
	"id spans": {"span_id"}, "time spans": {"start_ts"}, "nanos spans": {"start_ns"}, "other time spans": {"end_ts"},
	"number logs": {"severity_num", "flags"}, "number spans": {"kind", "status_code"},
	"own text logs": {"severity_text", "event_name"}, "own text spans": {"name", "status_message"},
	"attr":   {"status", "method", "Method", "METHOD", "mixed", "mixed", "env", "env", "zone", "rare", "", `it''s "ü"`, "service.name"},
	"regexp": {"err(or)+", "^GET", "user=(alice|bob)", "(?i)zebra", "pan.c", "seg(fault)?x*", "[aA]pi", `\d+\.0`, "größe|日本", "p(ro)d", "e.*r"},
	"width":  {"5 minutes", "7 minutes", "1 hour", "5 hours", "1 day", "1 week", "1 month", "90 seconds"},
	"unit":   {"minute", "hour", "day", "week", "month", "quarter"},
	"op":     {"=", "<>", "<", "<=", ">", ">="}, "not": {"", "", "NOT"}, "in": {"IN", "IN", "NOT IN"}, "like": {"LIKE", "ILIKE"}, "way": {"DESC", "DESC", "ASC", ""},
	"search": {"contains", "starts_with", "ends_with", "prefix", "suffix"}, "layer": {"resource", "scope"}, "l": {"l", "s"}, "t": {"t", "1"},
	"join": {"JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"}, "semi": {"SEMI", "ANTI"}, "set": {"UNION", "UNION ALL", "EXCEPT", "INTERSECT"},
}

var (
	sqlHole = regexp.MustCompile(`<([a-z]+(?: (?:test|time|text|param))?)(?: (logs|spans|samples))?(?: ([a-z]))?>`)
	// sqlOwnName matches a column in a part, outside its holes and strings.
	sqlOwnName = regexp.MustCompile(`<layer>_attrs|<[a-z ]+>|'[^']*'|\b[a-z_]+\b\(?`)
)

// statement returns one of that shape.
func (w *sqlWriter) statement(shape string) sqlRequest {
	w.params = nil
	q := sqlRequest{Query: w.fill(shape, sqlPick(w.Rand, "logs", "logs", "spans"), ""), Params: w.params}
	if w.IntN(6) == 0 {
		from, to := sqlPick(w.Rand, w.times...), sqlPick(w.Rand, w.times...)
		q.Start = sqlPick(w.Rand, "", time.Unix(0, min(from, to)).UTC().Format(time.RFC3339Nano))
		q.End = sqlPick(w.Rand, "", time.Unix(0, max(from, to)).UTC().Format(time.RFC3339Nano))
	}
	return q
}

func (w *sqlWriter) fill(template, table, alias string) string {
	return sqlHole.ReplaceAllStringFunc(template, func(hole string) string {
		match, table, alias := sqlHole.FindStringSubmatch(hole), table, alias
		if match[2] != "" {
			table, alias = match[2], match[3]
		}
		choices := sqlParts[match[1]+" "+table]
		if choices == nil {
			choices = sqlParts[match[1]]
		}
		if choices == nil {
			return w.constant(match[1], table)
		}
		part := sqlPick(w.Rand, choices...)
		if isWord := slices.Contains(strings.Fields("attr regexp width unit search layer l t"), match[1]); alias != "" && !isWord {
			part = sqlOwnName.ReplaceAllStringFunc(part, func(name string) string {
				if name[0] == '\'' || strings.HasSuffix(name, ">") || strings.HasSuffix(name, "(") {
					return name
				}
				return alias + "." + name
			})
		}
		return w.fill(part, table, alias)
	})
}

func (w *sqlWriter) constant(kind, table string) string {
	word := sqlPick(w.Rand, sqlPick(w.Rand, sqlWords, sqlRareWords)...)
	switch kind {
	case "events":
		return table
	case "instant":
		return w.instant()
	case "nano":
		return w.literal(sqlPick(w.Rand, w.times...) + w.Int64N(3) - 1)
	case "near":
		t := sqlPick(w.Rand, w.times...)
		return fmt.Sprintf("%d AND %d", t, t+int64(10*time.Minute))
	case "n":
		if w.IntN(2) == 0 {
			return w.literal(w.Int64N(7))
		}
		return sqlPick(w.Rand, "1", "9", "-1", "1.5", "2.0", "1e0", "9223372036854775807", "NULL")
	case "size":
		return w.literal(sqlPick[int64](w.Rand, 1, 3, 10, 10, 100, 300))
	case "trace":
		return w.literal(sqlPick(w.Rand, w.traces...).String())
	case "value":
		return w.literal(w.value())
	case "list":
		return w.param([]string{w.value(), w.value()})
	case "attr param":
		return w.param(sqlPick(w.Rand, "status", "Method", "env", "absent"))
	case "word":
		return w.literal(sqlPick(w.Rand, strings.NewReplacer("%", "0", "🙂", "x").Replace(word)+sqlPick(w.Rand, "", "", "", " error"), "alice", "rror", "elvin", "0.0", "cole"))
	case "pattern":
		runes := []rune(sqlPick(w.Rand, word, word, strings.ToLower(word), "kernel", "index", w.value()) + "%")
		piece := string(runes[w.IntN(min(2, len(runes))):])
		return w.literal(sqlPick(w.Rand, "%"+piece, "%"+piece, "%_"+piece, piece, "%"+word, word, "%"+piece+"error%", "%", ""))
	}
	panic("no part is named " + kind)
}

func (w *sqlWriter) value() string {
	return sqlPick(w.Rand, "api", "api", "API", "db", "größe", "", "200", "0", "0.7", "true", "GET", "prod", "scope", "own", "eu", "yes", "7",
		"ERROR", "http", "up", `[1,"a"]`, "odd", "nameless")
}

// instant is mostly the time of a row, in one of the ways to write it.
func (w *sqlWriter) instant() string {
	t := time.Unix(0, sqlPick(w.Rand, w.times...)).UTC().Truncate(sqlPick(w.Rand, time.Microsecond, time.Microsecond, 6*time.Minute))
	switch w.IntN(9) {
	case 0:
		night := sqlNoon(w.IntN(sqlDays)).Add(-8 * time.Hour)
		return fmt.Sprintf("%s - INTERVAL %d HOUR", sqlPick(w.Rand, "now()", "current_timestamp"), time.Since(night)/time.Hour)
	case 1:
		return "TIMESTAMP '" + t.Format("2006-01-02 15:04:05.999999") + "'"
	case 2:
		return "TIMESTAMPTZ '" + t.In(time.FixedZone("", 5*3600+1800)).Format(time.RFC3339Nano) + "'"
	case 3:
		return "DATE '" + t.Format(time.DateOnly) + "'"
	case 4:
		return w.literal(t.Add(time.Hour).Format(time.RFC3339Nano)) + "::TIMESTAMPTZ - INTERVAL 1 HOUR"
	case 5:
		return sqlPick(w.Rand, "TIMESTAMPTZ 'infinity'", "TIMESTAMPTZ '1500-01-01'", "TIMESTAMPTZ '9999-01-01'", fmt.Sprintf("to_timestamp(%d)", t.Unix()))
	default:
		return w.literal(t.Format(time.RFC3339Nano)) + "::TIMESTAMPTZ"
	}
}

// literal writes a value out, or passes it as a parameter.
func (w *sqlWriter) literal(value any) string {
	if w.IntN(4) == 0 {
		return w.param(value)
	} else if text, ok := value.(string); ok {
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return fmt.Sprint(value)
}

func (w *sqlWriter) param(value any) string {
	w.params = append(w.params, value)
	return "$" + strconv.Itoa(len(w.params))
}
