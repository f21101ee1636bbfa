package sqlapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/siltdb/silt/shared/api/timetext"
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/query/sql"
)

const (
	maxBody = 2 << 20
	// requestBytes is charged before the body is read, and perByte for each byte of it.
	requestBytes = 512 << 10
	perByte      = 16
)

func readRequest(r *http.Request, account *budget.Account) (sql.Request, error) {
	if err := account.Hold(requestBytes); err != nil {
		return sql.Request{}, err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	if err != nil {
		return sql.Request{}, fault.Invalid.Errorf("the body is cut short: %w", err)
	} else if len(body) > maxBody {
		return sql.Request{}, fault.TooLarge.Errorf("the body has more than %d MiB", maxBody>>20)
	} else if err := account.Hold(perByte * len(body)); err != nil {
		return sql.Request{}, err
	}
	return parseRequest(body)
}

// parseRequest takes a JSON object, or a bare statement, which cannot begin like one.
func parseRequest(body []byte) (req sql.Request, err error) {
	if body = bytes.TrimPrefix(body, []byte("\ufeff")); !utf8.Valid(body) {
		return req, fault.Invalid.Errorf("the body is not UTF-8")
	}
	var fields struct {
		Query              string
		Params, Start, End any
	}
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		fields.Query = string(body)
	} else {
		d := json.NewDecoder(bytes.NewReader(body))
		d.UseNumber()
		d.DisallowUnknownFields()
		if err := d.Decode(&fields); err != nil || len(bytes.TrimSpace(body[d.InputOffset():])) > 0 {
			return req, fault.Invalid.Errorf(`the body is not one JSON object of "query", "params", "start" and "end": %w`, cmp.Or(err, errTrailing))
		}
	}
	if req.Text = fields.Query; strings.TrimSpace(req.Text) == "" {
		return req, fault.Invalid.Errorf(`there is no statement; send {"query": "SELECT …"}`)
	}
	if req.Params, err = toParams(fields.Params); err != nil {
		return req, err
	}
	req.Window, err = toWindow(fields.Start, fields.End)
	return req, err
}

var errTrailing = errors.New("more follows it")

func toWindow(start, end any) (events.Filter, error) {
	if start == nil && end == nil {
		return events.Filter{}, nil
	}
	bounds := [2]int64{math.MinInt64, math.MaxInt64}
	for i, bound := range []any{start, end} {
		if t, ok := timetext.Parse(fmt.Sprint(bound)); ok {
			bounds[i], _ = timetext.Nanos(t)
		} else if bound != nil {
			return events.Filter{}, fault.Invalid.Errorf("cannot read %q, %.60q, as a time; give RFC 3339 or Unix seconds", [2]string{"start", "end"}[i], fmt.Sprint(bound))
		}
	}
	if bounds[1] < bounds[0] {
		return events.Filter{}, fault.Invalid.Errorf(`"end" is before "start"`)
	} else if bounds[1] != math.MaxInt64 && bounds[1] != math.MinInt64 {
		bounds[1]--
	}
	return events.During(bounds[0], bounds[1]), nil
}

func toParams(given any) (map[string]any, error) {
	params, named := given.(map[string]any)
	if list, ok := given.([]any); ok {
		params = map[string]any{}
		for i, value := range list {
			params[strconv.Itoa(i+1)] = value
		}
	} else if !named && given != nil {
		return nil, fault.Invalid.Errorf(`"params" must be an array, for $1 or ?, or an object, for $name`)
	}
	for name, value := range params {
		var ok bool
		if params[name], ok = toParam(value); !ok {
			return nil, fault.Invalid.Errorf("parameter $%.60s is not null, a boolean, a 64-bit number, a string, or an array of one of the last three", name)
		}
	}
	return params, nil
}

func toParam(value any) (any, bool) {
	switch v := value.(type) {
	case json.Number:
		if i, ok := toInt(v); ok {
			return i, true
		}
		return toFloat(v)
	case []any:
		if list, ok := toList(v, as[string]); ok {
			return list, true
		} else if list, ok := toList(v, toInt); ok {
			return list, true
		} else if list, ok := toList(v, toFloat); ok {
			return list, true
		}
		return toList(v, as[bool])
	case map[string]any:
		return nil, false
	default:
		return v, true
	}
}

func as[T any](value any) (T, bool) {
	v, ok := value.(T)
	return v, ok
}

func toInt(value any) (int64, bool) {
	number, _ := value.(json.Number)
	i, err := number.Int64()
	return i, err == nil
}

// toFloat refuses an integer that it might round.
func toFloat(value any) (float64, bool) {
	number, _ := value.(json.Number)
	f, err := number.Float64()
	return f, err == nil && (math.Abs(f) < 1<<53 || strings.ContainsAny(string(number), ".eE"))
}

func toList[T any](items []any, convert func(any) (T, bool)) ([]T, bool) {
	list := make([]T, len(items))
	for i, item := range items {
		var ok bool
		if list[i], ok = convert(item); !ok {
			return nil, false
		}
	}
	return list, true
}
