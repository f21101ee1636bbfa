package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/tests/rig"
)

// programs is the folder of the built programs.
var programs string

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "silt-programs"); err == nil {
		err = rig.Build(programs, "silt")
	}
	code := 1
	if err != nil {
		fmt.Println(err)
	} else {
		code = m.Run()
	}
	os.RemoveAll(programs)
	os.Exit(code)
}

func folderStore(t *testing.T) rig.Store {
	return rig.Store{Location: filepath.Join(t.TempDir(), "data")}
}

// running ends a started process with the test.
func running(t *testing.T) func(*rig.Process, error) *rig.Process {
	return func(p *rig.Process, err error) *rig.Process {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(p.Kill)
		return p
	}
}

func serve(t *testing.T, store rig.Store, flags ...string) *rig.Process {
	t.Helper()
	return running(t)(rig.Silt(filepath.Join(programs, "silt"), t.TempDir(), "", store, flags...))
}
