//go:build full

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/objstore/s3store"
	"github.com/siltdb/silt/shared/objstore/storetest"
	"github.com/siltdb/silt/tests/rig"
)

func minio(t *testing.T) rig.Store {
	p, store, err := rig.MinIO(t.TempDir())
	running(t)(p, err)
	return store
}

func TestMinIOKeepsTheContract(t *testing.T) {
	store := minio(t)
	for _, variable := range store.Env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	backend, err := s3store.Open(t.Context(), store.Location)
	require.NoError(t, err)
	storetest.Run(t, backend, storetest.Quirks{SwapCreates: true})
}

func TestKillLosesNoAcknowledgedWriteOnMinIO(t *testing.T) { killTest(t, minio(t)) }
