package host

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// assumedMemory stands in where the system does not say, as on macOS.
const assumedMemory = 4 << 30

// Memory returns the bytes that this process may use, and where that figure
// came from. root is the root file system.
func Memory(root fs.FS, getenv func(string) string) (bytes int64, source string) {
	if mb, err := strconv.ParseInt(getenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE"), 10, 64); err == nil {
		return mb << 20, "Lambda's memory size"
	}
	read := func(name string) string {
		data, _ := fs.ReadFile(root, name) // An absent file sets no limit.
		return strings.TrimSpace(string(data))
	}
	bytes, source = assumedMemory, "assumed"
	if _, rest, ok := strings.Cut(read("proc/meminfo"), "MemAvailable:"); ok {
		number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		if kb, err := strconv.ParseInt(number, 10, 64); err == nil {
			bytes, source = kb<<10, "available memory"
		}
	}
	limits := []string{"sys/fs/cgroup/memory/memory.limit_in_bytes", "sys/fs/cgroup/memory.max"}
	for line := range strings.SplitSeq(read("proc/self/cgroup"), "\n") {
		// Every ancestor of a version 2 group limits it too.
		for dir, ok := strings.CutPrefix(line, "0::"); ok && len(dir) > 1; dir = path.Dir(dir) {
			limits = append(limits, path.Join("sys/fs/cgroup", dir, "memory.max"))
		}
	}
	for _, name := range limits {
		if limit, err := strconv.ParseInt(read(name), 10, 64); err == nil && limit < bytes {
			bytes, source = limit, "cgroup limit"
		}
	}
	return bytes, source
}
