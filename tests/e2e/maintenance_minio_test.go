//go:build full

package e2e

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/s3store"
	"github.com/siltdb/silt/tests/rig"
)

// bucket is a MinIO of the test's own.
type bucket struct {
	rig.Store
	t      *testing.T
	client *s3.Client
}

func newBucket(t *testing.T) bucket {
	store := minio(t)
	for _, variable := range append(rig.Environment()[:3], store.Env...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	cfg, err := config.LoadDefaultConfig(t.Context())
	require.NoError(t, err)
	return bucket{store, t, s3.NewFromConfig(cfg, func(o *s3.Options) { o.UsePathStyle = true })}
}

func (b bucket) another(name string) rig.Store {
	_, err := b.client.CreateBucket(b.t.Context(), &s3.CreateBucketInput{Bucket: &name})
	require.NoError(b.t, err)
	return rig.Store{Location: "s3://" + name, Env: b.Env}
}

func (b bucket) list(prefix string) []string {
	backend, err := s3store.Open(b.t.Context(), b.Location)
	require.NoError(b.t, err)
	entries, _, err := objstore.ListAll(b.t.Context(), backend, prefix, math.MaxInt)
	require.NoError(b.t, err)
	return objstore.KeysOf(entries)
}

func TestServersShareMaintenanceOnMinIO(t *testing.T) {
	b := newBucket(t)
	clusterTest(t, b.Store, b.list)
}

func TestBackupAndRestoreOnMinIO(t *testing.T) {
	b := newBucket(t)
	backupTest(t, b.Store, b.another("backups"), b.another("restored"))
}

func TestVersionedInboxKeepsNoMarkersOnMinIO(t *testing.T) {
	b := newBucket(t)
	store, s, n := b.another("versioned"), streams()[0], int64(0)
	for _, state := range []types.BucketVersioningStatus{types.BucketVersioningStatusEnabled, types.BucketVersioningStatusSuspended} {
		_, err := b.client.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
			Bucket: new("versioned"), VersioningConfiguration: &types.VersioningConfiguration{Status: state},
		})
		require.NoError(t, err)
		p := serve(t, store, "--mode=ingest,query")
		for range 20 {
			n++
			_, err := rig.OK(s.send(p.Client, n))
			require.NoError(t, err)
		}
		require.Contains(t, on(t, store, 0, "fold"), "folded 20 batches")
		left, err := b.client.ListObjectVersions(t.Context(), &s3.ListObjectVersionsInput{Bucket: new("versioned"), Prefix: new("inbox/")})
		require.NoError(t, err)
		require.Empty(t, left.DeleteMarkers, state)
		require.Empty(t, left.Versions, state)
		require.NoError(t, s.check(t, p.Client, n))
	}
}

func TestScheduledBootstrapsOnMinIO(t *testing.T) {
	b, dir := newBucket(t), t.TempDir()
	require.NoError(t, rig.Build(programs, maintain.Tasks()...))
	p, s, functions := serve(t, b.Store, "--mode=ingest,query"), streams()[0], map[string]*rig.Function{}
	for _, task := range maintain.Tasks() {
		address := rig.FreeAddress()
		functions[task] = &rig.Function{Process: running(t)(rig.Start(rig.Command{
			Program: "aws-lambda-rie", Dir: dir, Address: address,
			Args: []string{"--runtime-interface-emulator-address", address, "--runtime-api-address", rig.FreeAddress(), filepath.Join(programs, task)},
			Env:  append([]string{"SILT_TOKEN=t", "SILT_STORE=" + b.Location, "SILT_GC_DELAY=0s", "AWS_LAMBDA_FUNCTION_TIMEOUT=60"}, b.Env...),
		}))}
	}
	fire := func(task string, worker int) {
		answer, err := functions[task].Invoke(map[string]int{"worker": worker})
		require.NoError(t, err)
		require.Equal(t, "{}", string(answer), functions[task].Log())
	}
	for n := range int64(8) {
		_, err := rig.OK(s.send(p.Client, n+1))
		require.NoError(t, err)
		fire(maintain.JobFold, 0)
		fire(maintain.JobFold, 1)
		require.Empty(t, b.list("inbox/"))
	}
	fire(maintain.JobCompact, 0)
	fire(maintain.JobScrub, 7)
	state := status(t, b.Store)
	require.Contains(t, fmt.Sprint(state.Members), "scrub-7")
	segments := 0
	for _, u := range state.Units {
		require.NotZero(t, u.Scrubbed)
		segments += u.Segments
	}
	require.Equal(t, 1, segments)
	require.NoError(t, s.check(t, p.Client, 8))
}
