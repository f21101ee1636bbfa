package folder

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/siltdb/silt/shared/objstore"
)

// pageSize is larger than S3's, because every page reads its whole directory.
const pageSize = 20_000

// List implements objstore.Store.
func (s *Store) List(_ context.Context, prefix, after string) ([]objstore.Entry, bool, error) {
	dir := prefix[:strings.LastIndexByte(prefix, '/')+1]
	if dir != "" {
		if _, err := s.path(dir[:len(dir)-1]); err != nil {
			return nil, false, err
		}
	}
	page, err := s.walk(nil, dir, prefix, after)
	return page[:min(len(page), pageSize)], len(page) > pageSize, err
}

// walk appends the keys below dir in byte order, up to one past a page.
func (s *Store) walk(page []objstore.Entry, dir, prefix, after string) ([]objstore.Entry, error) {
	f, err := open(s.root+"/"+dir, os.O_RDONLY)
	if absent(err) {
		return page, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := children(f)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		switch key := dir + name; {
		case len(page) > pageSize:
			return page, nil
		case !strings.HasPrefix(key, prefix):
		case strings.HasSuffix(key, "/"):
			if key > after || strings.HasPrefix(after, key) {
				if page, err = s.walk(page, key, prefix, after); err != nil {
					return nil, err
				}
			}
		case key > after:
			var info unix.Stat_t
			if err := unix.Fstatat(int(f.Fd()), name, &info, 0); err == nil {
				page = append(page, objstore.Entry{Key: key, Size: info.Size, Modified: time.Unix(info.Mtim.Unix())})
			} else if !absent(err) {
				return nil, &fs.PathError{Op: "stat", Path: f.Name() + name, Err: err}
			}
		}
	}
	return page, nil
}

// children returns the sorted names in dir, those of directories with a slash after
// them. Hidden files, such as a file manager leaves, are not objects.
func children(dir *os.File) ([]string, error) {
	entries, err := dir.ReadDir(-1)
	names := make([]string, 0, len(entries))
	for _, e := range entries {
		switch {
		case e.Name()[0] == '.':
		case e.IsDir() || e.Type() == fs.ModeSymlink && isDir(dir.Name()+e.Name()):
			names = append(names, e.Name()+"/")
		default:
			names = append(names, e.Name())
		}
	}
	slices.Sort(names)
	if absent(err) { // The path is a file.
		err = nil
	}
	return names, err
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
