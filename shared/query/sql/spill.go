package sql

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const spillPrefix = "silt-spill-"

// spillFolder is where one process spills. The process holds a lock on it, which the
// kernel releases however it ends. So a folder that can be locked is a dead one's.
type spillFolder struct {
	path string
	lock *os.File
}

// newSpillFolder makes none if size is 0, and then the path is empty.
func newSpillFolder(parent string, size int64) (*spillFolder, error) {
	for sweepSpill(parent); size > 0; {
		path, err := os.MkdirTemp(parent, spillPrefix)
		if err != nil {
			return nil, fmt.Errorf("make a folder for SQL to spill to: %w; set TMPDIR, or --spill 0", err)
		}
		// Another process may sweep the folder before it is locked.
		f, err := lockFolder(path)
		if err == nil {
			if _, err = os.Stat(path); err == nil {
				return f, nil
			}
			f.remove()
		}
		if !errors.Is(err, os.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
	}
	return &spillFolder{}, nil
}

func lockFolder(path string) (*spillFolder, error) {
	lock, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &spillFolder{path, lock}, nil
}

// remove ignores errors: the next sweep tries again.
func (f *spillFolder) remove() {
	if f.lock != nil {
		_ = os.RemoveAll(f.path)
		_ = f.lock.Close()
	}
}

// sweepSpill deletes the folders of dead processes.
func sweepSpill(parent string) {
	entries, _ := os.ReadDir(parent) // Without a parent there is nothing to sweep.
	for _, e := range entries {
		if ours, _ := filepath.Match(spillPrefix+"[0-9]*", e.Name()); !ours {
			continue
		}
		if f, err := lockFolder(filepath.Join(parent, e.Name())); err == nil {
			f.remove()
		}
	}
}
