package conformance

import (
	"fmt"
	"net/http"
	"testing"
)

func TestLinesAsSendersSendThem(t *testing.T) {
	const (
		vector    = `{"host":"h","level":"warn","message":"hello","service":"cart","source_type":"file","timestamp":"2027-01-02T14:26:40.000681Z"}`
		fluentBit = `{"date":1798900000.000681,"log":"hello","level":"WARN","kubernetes":{"container_name":"cart"}}`
	)
	s, want := start(t), map[string][]string{}
	for _, c := range map[string]struct{ contentType, encoding, body string }{
		"curl":                     {"application/x-www-form-urlencoded", "", vector + "\n" + vector + "\n"},
		"Vector's json":            {"application/json", "", "[" + vector + "," + vector + "]"},
		"Vector's lines":           {"application/x-ndjson", "gzip", vector + "\n" + vector},
		"Fluent Bit's json":        {"application/json", "gzip", "[" + fluentBit + "," + fluentBit + "]"},
		"Fluent Bit's json_stream": {"application/json", "", fluentBit + fluentBit},
		"Fluent Bit's json_lines":  {"application/x-ndjson", "", fluentBit + "\n" + fluentBit + "\n"},
	} {
		body := []byte(c.body)
		if c.encoding == "gzip" {
			body = gzipped(body)
		}
		s.ok(s.eventsLines(string(body), "Content-Type", c.contentType, "Content-Encoding", c.encoding))
	}
	want["SELECT concat_ws(' ', count(*), ts_ns, service_name, severity_num, body) FROM logs GROUP BY ts_ns, service_name, severity_num, body"] = []string{"12 1798900000000681000 cart 13 hello"}
	s.eventsAlways(want)
}

func TestLinesWithParametersAndMistakes(t *testing.T) {
	s := start(t)
	s.ok(s.Do(http.MethodPost, "/api/v1/logs?time_field=at&message_field=event.text&service=cron", fmt.Appendf(nil, `{"at":%d,"event":{"text":"ran"},"msg":"m"}`, ms(0))))
	s.refused(http.StatusBadRequest, "there is no parameter")(s.Do(http.MethodPost, "/api/v1/logs?msg_field=a", []byte("{}")))
	s.refused(http.StatusBadRequest, "line 1: it is not a JSON object")(s.eventsLines("plain text"))
	s.eventsAlways(map[string][]string{
		"SELECT concat_ws(' ', ts_ns, service_name, body, attrs['msg']) FROM logs": {fmt.Sprint(nanos(0), " cron ran m")},
	})
}
