package folder_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/folder"
	"github.com/siltdb/silt/shared/objstore/storetest"
)

func open(t *testing.T, dir string) *folder.Store {
	s, err := folder.Open(dir)
	require.NoError(t, err)
	return s
}

func TestContract(t *testing.T) { storetest.Run(t, open(t, t.TempDir()), storetest.Quirks{}) }

// Each process adds to one counter by compare-and-swap. None of its steps is lost.
func TestProcessesShareAFolder(t *testing.T) {
	const processes, steps = 3, 60
	if dir := os.Getenv("SHARED_FOLDER"); dir != "" {
		s := open(t, dir)
		for done := 0; done < steps; {
			o, err := s.Get(t.Context(), "counter")
			require.NoError(t, err)
			n, _ := strconv.Atoi(string(o.Data))
			if err := s.Swap(t.Context(), "counter", fmt.Append(nil, n+1), o.ETag); !errors.Is(err, objstore.ErrPrecondition) {
				require.NoError(t, err)
				done++
			}
		}
		return
	}
	dir := t.TempDir()
	s := open(t, dir)
	require.NoError(t, s.Create(t.Context(), "counter", []byte("0")))
	require.NoError(t, host.Real{}.Each(processes, processes, func(int, int) error {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "SHARED_FOLDER="+dir)
		return cmd.Run()
	}))
	o, err := s.Get(t.Context(), "counter")
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint(processes*steps), string(o.Data))
}

func TestStagedFilesAreNoObjects(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	dead, live := filepath.Join(dir, ".staging", "dead"), filepath.Join(dir, ".staging", "live")
	for _, path := range []string{dead, live, filepath.Join(dir, ".DS_Store")} {
		require.NoError(t, os.WriteFile(path, []byte("half"), 0o600))
	}
	require.NoError(t, os.Chtimes(dead, time.Time{}, time.Now().Add(-2*time.Hour)))
	page, _, err := open(t, dir).List(t.Context(), "", "")
	require.NoError(t, err)
	require.Empty(t, page)
	require.NoFileExists(t, dead)
	require.FileExists(t, live, "another process may be writing it")
}

func TestKeysStayInsideTheFolder(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "store"))
	for _, key := range []string{"../outside", "a/../../outside", "/absolute", "", ".staging/x"} {
		require.ErrorContains(t, s.Create(t.Context(), key, nil), "invalid key")
	}
}
