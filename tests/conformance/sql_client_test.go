package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/api/sqlapi"
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/events"
	"github.com/siltdb/silt/shared/query/sql"
	"github.com/siltdb/silt/shared/tenant"
	"github.com/siltdb/silt/tests/rig"
)

const sqlPath = "/api/v1/sql"

// sqlRequest is the body of a request.
type sqlRequest struct {
	Query  string `json:"query"`
	Params any    `json:"params,omitempty"`
	Start  string `json:"start,omitempty"`
	End    string `json:"end,omitempty"`
}

func (q sqlRequest) String() string {
	return fmt.Sprintf("%s\nparams %v, start %q, end %q", q.Query, q.Params, q.Start, q.End)
}

type sqlColumn struct{ Name, Type string }

// sqlAnswer is a reply in JSON, with each row as it was sent.
type sqlAnswer struct {
	Data struct {
		Columns []sqlColumn
		Rows    []json.RawMessage
	}
	Stats struct{ Tables map[string]events.Stats }
}

// rows returns the rows as one line, such as [1,"a"] [2,"b"].
func (a sqlAnswer) rows() string {
	var rows [][]byte
	for _, row := range a.Data.Rows {
		rows = append(rows, row)
	}
	return string(bytes.Join(rows, []byte(" ")))
}

func sqlPost(c rig.Client, path string, q sqlRequest, headers ...string) (rig.Reply, error) {
	body, err := json.Marshal(q)
	if err != nil {
		return rig.Reply{}, err
	}
	return c.Do(http.MethodPost, path, body, headers...)
}

func sqlAsk(c rig.Client, path string, q sqlRequest) (a sqlAnswer, err error) {
	r, err := rig.OK(sqlPost(c, path, q))
	if err == nil {
		err = json.Unmarshal(r.Body, &a)
	}
	return a, err
}

// sqlAt returns the answer of a route, and fails the test if there is none.
func (s *silt) sqlAt(path, text string, params ...any) sqlAnswer {
	s.t.Helper()
	q := sqlRequest{Query: text, Params: params}
	a, err := sqlAsk(s.Client, path, q)
	require.NoError(s.t, err, q)
	return a
}

func (s *silt) sqlAnswer(text string, params ...any) sqlAnswer {
	s.t.Helper()
	return s.sqlAt(sqlPath, text, params...)
}

// sqlError returns the message of a request that must fail with that status.
func (s *silt) sqlError(status int, q sqlRequest, headers ...string) string {
	s.t.Helper()
	r, err := sqlPost(s.Client, sqlPath, q, headers...)
	require.NoError(s.t, err)
	require.Equal(s.t, status, r.Status, "%.300s\n%.500s", q.Query, r.Body)
	var failure struct{ Status, Error string }
	require.NoError(s.t, json.Unmarshal(r.Body, &failure))
	require.Equal(s.t, "error", failure.Status)
	return failure.Error
}

// sqlMount adds a route to the same service, whose requests change has a look at.
func (s *silt) sqlMount(path string, change func(*sql.Request)) string {
	route := (&sqlapi.API{
		Pool: budget.NewPool(1 << 30), Limits: budget.Limits{Memory: 256 << 20, Requests: 20_000, Time: time.Minute},
		Query: func(ctx context.Context, req sql.Request, sink sql.Sink) (sql.Stats, error) {
			change(&req)
			return s.SQL.Query(ctx, req, sink)
		},
	}).Route()
	route.Path = path
	s.Gate.Add(route)
	return path
}

// sqlPlain adds a route that gives DuckDB every row.
func (s *silt) sqlPlain() string {
	return s.sqlMount("/plain", func(req *sql.Request) { req.Plain = true })
}

// sqlAs adds a route that answers for a tenant, at /as/ and its ID.
func (s *silt) sqlAs(t *tenant.Record) {
	s.sqlMount("/as/"+t.ID, func(req *sql.Request) { req.Tenant = t })
}

// sqlLines writes logs of those messages, a second apart from that long after base.
func (s *silt) sqlLines(from time.Duration, messages ...string) {
	s.t.Helper()
	var body strings.Builder
	for i, message := range messages {
		at := base.Add(from + time.Duration(i)*time.Second).UTC().Format(time.RFC3339)
		require.NoError(s.t, json.NewEncoder(&body).Encode(map[string]string{"time": at, "message": message}))
	}
	s.ok(s.Do(http.MethodPost, "/api/v1/logs", []byte(body.String()), "Content-Type", "application/x-ndjson"))
}

func sqlMemory(memory, spill int64) func(*app.Settings) {
	return func(s *app.Settings) { s.Memory, s.Spill = memory, spill }
}
