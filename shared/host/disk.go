package host

import "golang.org/x/sys/unix"

// FreeSpace returns the bytes that can be written to a folder, or 0 if none can.
func FreeSpace(folder string) int64 {
	var stat unix.Statfs_t
	if unix.Access(folder, unix.W_OK) != nil || unix.Statfs(folder, &stat) != nil {
		return 0
	}
	return int64(stat.Bavail * uint64(stat.Bsize))
}
