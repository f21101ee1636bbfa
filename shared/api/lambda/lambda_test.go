package lambda_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/api/lambda"
)

const event = `{"version":"2.0","rawPath":"/prod/a%2Fb","rawQueryString":"match[]=a,b&match[]=c","headers":{"x-one":"1"},
"queryStringParameters":{"match[]":"a,b,c"},"requestContext":{"stage":"prod","http":{"method":"POST"}},"body":"/wA=","isBase64Encoded":true}`

func invoke(t *testing.T, handler http.HandlerFunc) (answer events.APIGatewayV2HTTPResponse, body string) {
	payload, err := lambda.Function{Handler: handler}.Invoke(t.Context(), []byte(event))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(payload, &answer))
	decoded, err := base64.StdEncoding.DecodeString(answer.Body)
	require.NoError(t, err)
	return answer, string(decoded)
}

func TestEventBecomesARequest(t *testing.T) {
	answer, body := invoke(t, func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Two", "2")
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintf(w, "%s %s %q %s %s", r.Method, r.URL.EscapedPath(), r.URL.Query()["match[]"], r.Header.Get("X-One"), sent)
	})
	require.Equal(t, "POST /a%2Fb [\"a,b\" \"c\"] 1 \xff\x00", body)
	require.Equal(t, http.StatusAccepted, answer.StatusCode)
	require.Equal(t, "2", answer.Headers["X-Two"])
}

func TestReplyTooLargeIsRefusedNotCut(t *testing.T) {
	answer, body := invoke(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 5<<20)) })
	require.Equal(t, http.StatusUnprocessableEntity, answer.StatusCode)
	require.Contains(t, body, "Accept-Encoding: gzip")
}

func TestScheduleRunsTheJobWithTimeToSpare(t *testing.T) {
	deadline, failure := time.Now().Add(time.Minute), errors.New("the job failed")
	ctx, cancel := context.WithDeadline(t.Context(), deadline)
	defer cancel()
	for _, payload := range []string{`{}`, `null`, `"tick"`, `{"version":"0","detail-type":"Scheduled Event","detail":{}}`} {
		_, err := lambda.Function{Run: func(ctx context.Context) error {
			own, _ := ctx.Deadline()
			require.True(t, own.Before(deadline))
			return failure
		}}.Invoke(ctx, []byte(payload))
		require.Equal(t, failure, err)
	}
}

func FuzzInvoke(f *testing.F) {
	f.Add([]byte(event))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if answer, err := (lambda.Function{Handler: http.NewServeMux()}).Invoke(t.Context(), payload); err == nil {
			require.True(t, json.Valid(answer))
		}
	})
}
