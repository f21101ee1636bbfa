package s3store_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/s3store"
	"github.com/siltdb/silt/shared/objstore/storetest"
)

func open(t *testing.T, handler http.HandlerFunc) *s3store.Store {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": server.URL, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	s, err := s3store.Open(t.Context(), "s3://bucket/some/prefix/")
	require.NoError(t, err)
	return s
}

func fake(t *testing.T) http.HandlerFunc {
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket("bucket"))
	return gofakes3.New(backend).Server().ServeHTTP
}

func TestContract(t *testing.T) { storetest.Run(t, open(t, fake(t)), storetest.Quirks{}) }

func TestUploadDamagedInTransitIsRefused(t *testing.T) {
	s3 := fake(t)
	s := open(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("good"), []byte("goof"))))
		s3(w, r)
	})
	require.ErrorIs(t, s.Create(t.Context(), "a", []byte("good")), fault.Unavailable)
	_, err := s.Get(t.Context(), "a")
	require.ErrorIs(t, err, objstore.ErrNotFound)
}

func TestAnswersOfS3(t *testing.T) {
	for _, c := range []struct {
		status int
		code   string
		want   error
	}{
		{409, "ConditionalRequestConflict", fault.Unavailable},
		{503, "SlowDown", fault.Unavailable},
		{500, "InternalError", fault.Unavailable},
		{400, "RequestTimeout", fault.Unavailable},
		{412, "PreconditionFailed", objstore.ErrPrecondition},
		{404, "NoSuchKey", objstore.ErrPrecondition},
		{404, "NoSuchBucket", nil},
		{403, "AccessDenied", nil},
	} {
		t.Run(c.code, func(t *testing.T) {
			requests := 0
			err := open(t, func(w http.ResponseWriter, _ *http.Request) {
				requests++
				w.WriteHeader(c.status)
				fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", c.code)
			}).Swap(t.Context(), "a", []byte("x"), `"etag"`)
			require.Equal(t, 1, requests, "retries are the client's")
			if c.want != nil {
				require.ErrorIs(t, err, c.want)
				return
			}
			require.ErrorContains(t, err, c.code)
			require.Empty(t, fault.KindOf(err))
			require.NotErrorIs(t, err, objstore.ErrNotFound)
		})
	}
}

func TestEmptyPageIsNotTheEnd(t *testing.T) {
	page, more, err := open(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("continuation-token") == "" {
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>n</NextContinuationToken></ListBucketResult>")
		} else {
			fmt.Fprint(w, "<ListBucketResult><Contents><Key>some/prefix/a</Key></Contents></ListBucketResult>")
		}
	}).List(t.Context(), "", "")
	require.NoError(t, err)
	require.False(t, more)
	require.Equal(t, []objstore.Entry{{Key: "a"}}, page)
}

func TestFailedKeyInsideA200(t *testing.T) {
	err := open(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<DeleteResult><Error><Key>a</Key><Code>InternalError</Code></Error></DeleteResult>")
	}).Delete(t.Context(), []string{"a"})
	require.ErrorIs(t, err, fault.Unavailable)
}

func TestBodyCutShortIsAPassingFailure(t *testing.T) {
	_, err := open(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "short")
	}).Get(t.Context(), "a")
	require.ErrorIs(t, err, fault.Unavailable)
}
