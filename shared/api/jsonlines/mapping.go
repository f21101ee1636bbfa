package jsonlines

import (
	"net/url"
	"slices"
	"strings"

	"github.com/siltdb/silt/shared/fault"
)

// role is what a field of an object becomes.
type role int

const (
	asTime role = iota
	asLevel
	asMessage
	asService
	asTrace
	asSpan
	roles
)

// Mapping says which fields of an object have which role.
type Mapping struct {
	// names is by role, in order of preference. A name with dots also stands for a
	// field of a nested object.
	names [roles][]string
	// byKey has the places in names of each first key of a path, in lower case.
	byKey map[string][]place
	// service is for an object that names none.
	service []byte
}

type place struct {
	role role
	rank int
	// rest is the path within the value.
	rest string
}

// NewMapping reads the parameters of a request.
func NewMapping(query string) (*Mapping, error) {
	params, err := url.ParseQuery(query)
	if err != nil {
		return nil, fault.Invalid.Errorf("the parameters are not URL-encoded: %w", err)
	}
	m := &Mapping{byKey: map[string][]place{}, names: [roles][]string{
		asTime:    {"timestamp", "@timestamp", "time", "ts", "_time", "datetime", "asctime", "date"},
		asLevel:   {"level", "severity", "severity_text", "severitytext", "log.level", "loglevel", "log_level", "levelname", "lvl"},
		asMessage: {"message", "msg", "_msg", "body", "log"},
		asService: {"service.name", "service_name", "servicename", "service", "app", "application", "kubernetes.container_name", "container_name"},
		asTrace:   {"trace_id", "traceid", "trace.id"},
		asSpan:    {"span_id", "spanid", "span.id"},
	}}
	known := []string{"time_field", "level_field", "message_field", "service_field", "trace_id_field", "span_id_field", "service"}
	for name, values := range params {
		switch i := slices.Index(known, name); {
		case i < 0:
			return nil, fault.Invalid.Errorf("there is no parameter %.60q; the parameters are %s", name, strings.Join(known, ", "))
		case role(i) < roles:
			m.names[i] = strings.Split(strings.ToLower(strings.Join(values, ",")), ",")
		case values[0] != "":
			m.service = []byte(values[0])
		}
	}
	for r, names := range m.names {
		for rank, name := range names {
			name = strings.TrimSpace(name)
			m.byKey[name] = append(m.byKey[name], place{role(r), rank, ""})
			if first, rest, nested := strings.Cut(name, "."); nested && rest != "" {
				m.byKey[first] = append(m.byKey[first], place{role(r), rank, rest})
			}
		}
	}
	return m, nil
}

// severityOf returns OpenTelemetry's number for the name of a level, or 0.
func severityOf(level string) int64 {
	switch strings.ToLower(strings.TrimSpace(level)) {
	case "trace", "verbose", "finest", "finer":
		return 1
	case "debug", "dbg", "fine":
		return 5
	case "info", "information", "informational", "inf":
		return 9
	case "notice":
		return 10
	case "warn", "warning", "wrn":
		return 13
	case "error", "err", "severe":
		return 17
	case "fatal", "critical", "crit", "panic", "dpanic", "alert", "emerg", "emergency":
		return 21
	// Pino's and Bunyan's.
	case "10", "20", "30", "40", "50", "60":
		return int64(strings.TrimSpace(level)[0]-'1')*4 + 1
	}
	return 0
}
