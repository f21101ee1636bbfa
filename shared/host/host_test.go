package host_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/host"
)

func TestEach(t *testing.T) {
	var sum atomic.Int64
	require.NoError(t, host.Real{}.Each(100, 4, func(_, i int) error {
		sum.Add(int64(i))
		return nil
	}))
	require.EqualValues(t, 4950, sum.Load())

	failure, calls := errors.New("failure"), 0
	require.Equal(t, failure, host.Real{}.Each(100, 1, func(int, int) error {
		calls++
		return failure
	}))
	require.Equal(t, 1, calls)
	require.ErrorContains(t, host.Real{}.Each(4, 4, func(int, int) error { panic("boom") }), "boom")
}

func TestMemory(t *testing.T) {
	const meminfo = "MemTotal: 8388608 kB\nMemAvailable:    2097152 kB\n"
	for name, c := range map[string]struct {
		files  map[string]string
		lambda string
		want   int64
		source string
	}{
		"lambda":           {map[string]string{"proc/meminfo": meminfo}, "256", 256 << 20, "Lambda's memory size"},
		"no limit":         {map[string]string{"proc/meminfo": meminfo, "sys/fs/cgroup/memory.max": "max\n"}, "", 2 << 30, "available memory"},
		"container":        {map[string]string{"proc/meminfo": meminfo, "sys/fs/cgroup/memory.max": "536870912\n"}, "", 512 << 20, "cgroup limit"},
		"cgroup version 1": {map[string]string{"proc/meminfo": meminfo, "sys/fs/cgroup/memory/memory.limit_in_bytes": "536870912"}, "", 512 << 20, "cgroup limit"},
		"limited parent": {map[string]string{
			"proc/meminfo": meminfo, "proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/memory.max": "536870912", "sys/fs/cgroup/a/b/memory.max": "max",
		}, "", 512 << 20, "cgroup limit"},
		"not Linux": {nil, "", 4 << 30, "assumed"},
	} {
		t.Run(name, func(t *testing.T) {
			root := fstest.MapFS{}
			for path, text := range c.files {
				root[path] = &fstest.MapFile{Data: []byte(text)}
			}
			bytes, source := host.Memory(root, func(string) string { return c.lambda })
			require.Equal(t, c.want, bytes)
			require.Equal(t, c.source, source)
		})
	}
}
