package rig

import (
	"fmt"
	"os"
	"strings"
)

// MappedMemory returns the resident bytes that are the program's own file, which the
// kernel can drop. It needs Linux.
func (p *Process) MappedMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "RssFile:")
	var kb int64
	_, err = fmt.Sscan(rest, &kb)
	return kb << 10, err
}
