package sqlapi

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/munnerz/goautoneg"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/query/duck"
)

// The media types of results.
const (
	JSON      = "application/json"
	JSONLines = "application/x-ndjson"
	CSV       = "text/csv"
	Arrow     = "application/vnd.apache.arrow.stream"
	Parquet   = "application/vnd.apache.parquet"
)

// format is a form of result.
type format struct {
	contentType string
	start       func(w io.Writer, columns []duck.Column, schema *arrow.Schema) (encoder, error)
}

// encoder writes one result.
type encoder interface {
	write(rows arrow.Record) error
	close(stats) error
}

func negotiate(accept string) (format, error) {
	offered := []string{JSON, JSONLines, CSV, Arrow, Parquet}
	switch choose(strings.ToLower(cmp.Or(accept, JSON)), slices.Concat(offered, []string{"application/jsonl"})) {
	case JSON:
		return format{JSON, startJSON}, nil
	case JSONLines, "application/jsonl":
		return format{JSONLines, startJSONLines}, nil
	case CSV:
		return format{CSV + "; charset=utf-8", startCSV}, nil
	case Arrow:
		return format{Arrow, startArrow}, nil
	case Parquet:
		return format{Parquet, startParquet}, nil
	}
	return format{}, fault.Unacceptable.Errorf("Accept: %.100s names none of %s", accept, strings.Join(offered, ", "))
}

// choose returns the type that the caller likes best, and none to which it gives q=0.
func choose(accept string, offered []string) string {
	clauses := goautoneg.ParseAccept(accept)
	for _, c := range clauses {
		offered = slices.DeleteFunc(offered, func(name string) bool { return c.Q == 0 && name == c.Type+"/"+c.SubType })
	}
	for _, clause := range clauses {
		for _, name := range offered {
			kind, subtype, _ := strings.Cut(name, "/")
			if clause.Q > 0 && (clause.Type == kind || clause.Type == "*") && (clause.SubType == subtype || clause.SubType == "*") {
				return name
			}
		}
	}
	return ""
}

// distinctNames returns the columns' names, with a number after any that repeats one.
func distinctNames(columns []duck.Column) (names []string) {
	taken, met := map[string]bool{}, map[string]int{}
	for _, c := range columns {
		taken[c.Name] = true
	}
	for _, c := range columns {
		name := c.Name
		for ; met[c.Name] > 0 && taken[name]; met[c.Name]++ {
			name = c.Name + "_" + strconv.Itoa(met[c.Name])
		}
		taken[name], met[c.Name], names = true, max(met[c.Name], 1), append(names, name)
	}
	return names
}

// unfit returns the error of a column that a format cannot hold.
func unfit(c duck.Column, name string, cause error) error {
	return fault.Invalid.Errorf("%s cannot hold column %q of type %s exactly (%w); cast it to VARCHAR, or send Accept: %s", name, c.Name, c.Type.Name, cause, Arrow)
}
