package folder

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/siltdb/silt/shared/objstore"
)

// Create implements objstore.Store.
func (s *Store) Create(_ context.Context, key string, data []byte) error {
	return s.write(key, data, func(_ *os.File, staged, path string) error {
		defer syscall.Unlink(staged) //nolint:errcheck // Open sweeps what is left.
		err := os.Link(staged, path)
		if errors.Is(err, fs.ErrExist) {
			return objstore.ErrPrecondition
		}
		return err
	})
}

// Swap implements objstore.Store.
func (s *Store) Swap(ctx context.Context, key string, data []byte, etag string) error {
	return s.write(key, data, func(dir *os.File, staged, path string) error {
		defer syscall.Unlink(staged) //nolint:errcheck // It is gone already if the swap won.
		if err := lock(dir); err != nil {
			return err
		}
		current, err := s.Get(ctx, key)
		if errors.Is(err, objstore.ErrNotFound) || err == nil && current.ETag != etag {
			return objstore.ErrPrecondition
		} else if err != nil {
			return err
		}
		return os.Rename(staged, path)
	})
}

// write stages data durably, lets publish put it in place, and syncs the
// directory.
func (s *Store) write(key string, data []byte, publish func(dir *os.File, staged, path string) error) error {
	path, err := s.path(key)
	if err != nil {
		return err
	}
	if err := s.makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	dir, err := open(filepath.Dir(path), os.O_RDONLY)
	if err != nil {
		s.durable.Delete(filepath.Dir(path))
		return err
	}
	defer dir.Close()
	staged := s.root + "/" + stagingDir + "/" + rand.Text()
	if err := stage(staged, data); err != nil {
		_ = os.Remove(staged) // Frees a full disk; Open sweeps what is left.
		return err
	}
	err = publish(dir, staged, path)
	// Sync on a false condition too: the caller may acknowledge the object that
	// is in the way, and its writer may have died before syncing it.
	if syncErr := dir.Sync(); syncErr != nil {
		return syncErr
	}
	return err
}

func stage(path string, data []byte) error {
	f, err := open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// lock takes the directory's lock until it is closed, or the process dies.
func lock(dir *os.File) error {
	for {
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}

// makeDir makes dir exist, and syncs each entry on the way to it, whichever
// process made them.
func (s *Store) makeDir(dir string) error {
	if _, ok := s.durable.Load(dir); ok {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for child := dir; len(child) >= len(s.root) && child != filepath.Dir(child); child = filepath.Dir(child) {
		parent, err := open(filepath.Dir(child), os.O_RDONLY)
		if errors.Is(err, fs.ErrPermission) && child == s.root {
			break // The root's parent is someone else's, and so is the root's entry.
		} else if err != nil {
			return err
		}
		if err := errors.Join(parent.Sync(), parent.Close()); err != nil {
			return err
		}
	}
	s.durable.Store(dir, true)
	return nil
}

// Delete implements objstore.Store. It does not sync: an object that a power
// cut brings back is one that the catalog has already disowned.
func (s *Store) Delete(_ context.Context, keys []string) error {
	for _, key := range keys {
		path, err := s.path(key)
		if err != nil {
			return err
		}
		if err := syscall.Unlink(path); err != nil && !absent(err) {
			return &fs.PathError{Op: "unlink", Path: path, Err: err}
		}
	}
	return nil
}
