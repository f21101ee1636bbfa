package jsonlines_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/siltdb/silt/shared/api/jsonlines"
	"github.com/siltdb/silt/shared/events/batch"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
)

const arrival = 1_800_000_000_000

// decode returns the rows of a body, each by field as text, and the causes of rejections.
func decode(t *testing.T, query, body string) (rows []map[int]string, causes []string) {
	mapping, err := jsonlines.NewMapping(query)
	require.NoError(t, err)
	var b batch.Builder
	schema := table.Of(layout.Logs)
	b.Reset(schema, inbox.Terms{Arrival: arrival, Oldest: layout.MinTime}, len(body))
	require.NoError(t, mapping.Decode([]byte(body), &b))
	if b.Stored == 0 {
		return nil, b.Causes
	}
	decoded, err := batch.Decode(schema, "batch", [][]byte{b.Finish().Data})
	require.NoError(t, err)
	for row := range uint32(b.Stored) {
		fields := map[int]string{}
		for i, c := range decoded.Parts[0].Columns {
			if schema[i].Type.IsNumber() {
				fields[i] = fmt.Sprint(c.Int(row))
			} else {
				fields[i] = string(c.Text(row))
			}
		}
		rows = append(rows, fields)
	}
	return rows, b.Causes
}

func TestBodiesAreSplitIntoObjects(t *testing.T) {
	const a, b = `{"msg":"a"}`, `{"msg":"é}\""}`
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
		require.NoError(t, err)
		return text
	}
	for name, c := range map[string]struct {
		body string
		bad  []int
	}{
		"lines":                          {a + "\n" + b + "\n", nil},
		"CRLF and empty lines":           {"\r\n" + a + "\r\n\r\n" + b, nil},
		"joined files with a BOM each":   {"\ufeff" + a + "\n\ufeff" + b, nil},
		"UTF-16LE":                       {utf16(unicode.LittleEndian), nil},
		"UTF-16BE":                       {utf16(unicode.BigEndian), nil},
		"no separator":                   {a + b, nil},
		"arrays":                         {"[]\n[" + a + "]\n[ " + b + " ]", nil},
		"pretty":                         {"[\n  {\n    \"msg\": \"a\"\n  },\n  " + b + "\n]\n", nil},
		"text":                           {a + "\n[INFO] started {}\n42\n" + b, []int{2, 3}},
		"cut in a string":                {a + "\n{\"msg\":\"cu\n" + b, []int{2}},
		"cut after a backslash":          {a + "\n{\"msg\":\"cu\\\n" + b, []int{2}},
		"cut after a key":                {"{\"msg\":\n" + a + "\n" + b, []int{1}},
		"cut, and continued later":       {"{\"n\":1\n" + a + "\n" + b + "\n2}", []int{1, 4}},
		"invalid in an array":            {"[" + a + `,{"n":NaN},` + b + "]", []int{1}},
		"invalid with no separator":      {a + `{"n":NaN}` + b, []int{1}},
		"other values in an array":       {"[" + a + `,null,"x,]",[1,{}],` + b + "]", []int{1, 1, 1}},
		"an array that is never closed":  {"[" + a + ",\nsome text, and more\n" + b, []int{2}},
		"invalid and pretty":             {a + "\n{\n  \"n\": NaN,\n  \"list\": [\n    {\"msg\": \"inner\"}\n  ]\n}\n" + b, []int{2}},
		"many that are cut, then a list": {strings.Repeat("{\"n\":[\n", 5) + a + b, []int{1, 2, 3, 4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			rows, causes := decode(t, "", c.body)
			var bodies, want []string
			for _, row := range rows {
				bodies = append(bodies, row[table.Body])
			}
			for _, line := range c.bad {
				want = append(want, fmt.Sprintf("line %d: it is not a JSON object", line))
			}
			require.Equal(t, []string{"a", `é}"`}, bodies)
			require.Equal(t, want, causes)
		})
	}
}

func TestLinesBetweenTheHalvesOfOneAreKept(t *testing.T) {
	line := `{"msg":"` + strings.Repeat("x", table.MaxRecord/2) + "\"}\n"
	rows, causes := decode(t, "", "{\"n\":1\n"+line+line+"2}")
	require.Len(t, rows, 2)
	require.Len(t, causes, 2)
}

// If each line that never closes were read to the end, or each object after them to
// the end of its line, this would take minutes.
func TestSplittingTakesLinearTime(t *testing.T) {
	rows, _ := decode(t, "", strings.Repeat("{\n", 200_000)+strings.Repeat("{,}", 3_000_000)+"{}")
	require.Len(t, rows, 1)
}

func TestFieldsFindTheirRoles(t *testing.T) {
	const (
		at, now     = "1798900000000000000", "1800000000000000000"
		trace, span = "5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174"
	)
	type row = map[int]string
	for name, c := range map[string]struct {
		query, line string
		want        row
	}{
		"slog":       {"", `{"time":"2027-01-02T15:26:40+01:00","level":"WARN","msg":"m","n":1}`, row{table.EventTime: at, table.Observed: now, table.SeverityNum: "13", table.SeverityText: "WARN", table.Body: "m", table.Attrs: `{"n":1}`}},
		"Pino":       {"", `{"level":50,"time":1798900000000,"msg":"m"}`, row{table.EventTime: at, table.SeverityNum: "17", table.Attrs: "{}"}},
		"ECS":        {"", `{"@timestamp":"2027-01-02T14:26:40Z","log":{"level":"info"},"message":"m","service":{"name":"s"}}`, row{table.EventTime: at, table.SeverityNum: "9", table.Body: "m", table.Service: "s", table.Resource: `{"service.name":"s"}`, table.Attrs: `{"log":{"level":"info"},"service":{"name":"s"}}`}},
		"any case":   {"", `{"Message":"m","TraceId":"` + strings.ToUpper(trace) + `","SpanId":"` + span + `"}`, row{table.Body: "m", table.TraceID: trace, table.SpanID: span}},
		"short ID":   {"", `{"trace_id":"` + span + `"}`, row{table.TraceID: "0000000000000000" + span}},
		"preference": {"", `{"log":"l","message":"m","date":1,"ts":1798900000}`, row{table.EventTime: at, table.Body: "m", table.Attrs: `{"date":1,"log":"l"}`}},
		"unsuitable": {"", `{"time":0.25,"trace_id":"x","msg":null}`, row{table.EventTime: now, table.TraceID: "", table.Attrs: `{"msg":null,"time":0.25,"trace_id":"x"}`}},
		"no message": {"", `{"a": 1}`, row{table.Body: `{"a": 1}`, table.BodyType: "string", table.Attrs: `{"a":1}`}},
		"map body":   {"", `{"msg":{"a": [1.0]}}`, row{table.Body: `{"a":[1.0]}`, table.BodyType: "map"}},
		"types":      {"", `{"msg":"","a":18446744073709551616,"b":1e2,"c":1e999,"d":{"$bytes":"x"},"e":"\ud83d\ude42\/"}`, row{table.Body: "", table.Attrs: `{"a":"18446744073709551616","b":100.0,"c":"1e999","d":{"$map":{"$bytes":"x"}},"e":"🙂/"}`}},
		"parameters": {"time_field=x,At&level_field=p&message_field=e.t&service_field=s&trace_id_field=t&span_id_field=u", `{"at":1798900000,"p":"error","e":{"t":"m"},"s":"s","t":"` + trace + `","u":"` + span + `","msg":1}`, row{table.EventTime: at, table.SeverityNum: "17", table.Body: "m", table.Service: "s", table.TraceID: trace, table.SpanID: span, table.Attrs: `{"e":{"t":"m"},"msg":1}`}},
		"default":    {"service=d", `{}`, row{table.Service: "d"}},
		"overridden": {"service=d", `{"app":"a"}`, row{table.Service: "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			rows, causes := decode(t, c.query, c.line)
			require.Empty(t, causes)
			require.Len(t, rows, 1)
			for field, want := range c.want {
				require.Equal(t, want, rows[0][field], table.Of(layout.Logs)[field].Name)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`[{"ts":1798900000.5,"msg":{"$map":["\u0000\ud800"]},"service":{"name":"s"}},1]` + "\n{\"a\":\n")
	f.Add("\xff\xfe{\x00}\x00")
	f.Fuzz(func(t *testing.T, body string) {
		rows, _ := decode(t, "", body)
		for _, row := range rows {
			require.True(t, json.Valid([]byte(row[table.Attrs])) && json.Valid([]byte(row[table.Resource])), row)
			for _, text := range row {
				require.True(t, utf8.ValidString(text), row)
			}
		}
	})
}
