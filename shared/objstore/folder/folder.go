// Package folder is a store in a local directory, one file per object.
//
// A write is staged in a temporary file, synced, and then linked or renamed into
// place, so that a crash leaves the old object or the new one. Processes on one
// machine can share a folder: link(2) makes Create atomic, and flock(2) on the
// parent directory makes Swap so.
package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/siltdb/silt/shared/objstore"
)

// Store implements objstore.Store.
type Store struct {
	root string
	// durable holds the directories whose path this process has synced.
	durable sync.Map
}

const (
	stagingDir = ".staging"
	// abandoned is the age at which a staged file must be a dead process's.
	abandoned = time.Hour
)

// Open returns the store at root, and creates the directory if need be.
func Open(root string) (*Store, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	s := &Store{root: root}
	staging := filepath.Join(root, stagingDir)
	if err := s.makeDir(staging); err != nil {
		return nil, fmt.Errorf("open the store folder: %w", err)
	}
	leftovers, err := os.ReadDir(staging)
	for _, e := range leftovers {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > abandoned {
			_ = os.Remove(filepath.Join(staging, e.Name())) // The next start tries again.
		}
	}
	return s, err
}

func (s *Store) path(key string) (string, error) {
	if !fs.ValidPath(key) || key[0] == '.' {
		return "", fmt.Errorf("invalid key %q", key)
	}
	return s.root + "/" + key, nil
}

// open spares os.Open's attempt to add the file to the network poller, which
// triples the system calls of a small read.
func open(path string, flags int) (*os.File, error) {
	for {
		fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0o600)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// read returns at most length bytes of an object. A negative length is all.
func (s *Store) read(key string, offset, length int64) (objstore.Object, error) {
	path, err := s.path(key)
	if err != nil {
		return objstore.Object{}, err
	}
	f, err := open(path, os.O_RDONLY)
	if absent(err) {
		return objstore.Object{}, objstore.ErrNotFound
	} else if err != nil {
		return objstore.Object{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return objstore.Object{}, err
	}
	if info.IsDir() {
		return objstore.Object{}, objstore.ErrNotFound
	}
	if left := max(info.Size()-offset, 0); length < 0 || length > left {
		length = left
	}
	data := make([]byte, length)
	n, err := f.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return objstore.Object{Data: data[:n], Modified: info.ModTime()}, err
}

// Get implements objstore.Store.
func (s *Store) Get(_ context.Context, key string) (objstore.Object, error) {
	o, err := s.read(key, 0, -1)
	if err == nil {
		o.ETag = fmt.Sprintf("%x", xxh3.Hash128(o.Data).Bytes())
	}
	return o, err
}

// GetRange implements objstore.Store.
func (s *Store) GetRange(_ context.Context, key string, offset, length int64) ([]byte, error) {
	o, err := s.read(key, offset, length)
	return o.Data, err
}
