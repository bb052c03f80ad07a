package memory

import (
	"os"
	"path"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

// MinLimit is the least limit under which a session can start.
const MinLimit = 1 << 20

// DefaultLimit returns 256 MiB, or a tenth of the cgroup's memory limit or
// of GOMEMLIMIT where that is less.
func DefaultLimit() int64 {
	const most = 256 << 20
	runtimeLimit := debug.SetMemoryLimit(-1) // a negative limit only reads it
	return max(min(most, runtimeLimit/10, cgroupMemoryLimit("/")/10), MinLimit)
}

// cgroupMemoryLimit returns the least limit of the process's memory cgroup and
// its ancestors, in either version of cgroups, as the files under root give it.
func cgroupMemoryLimit(root string) int64 {
	least := int64(1<<63 - 1)
	groups, _ := os.ReadFile(path.Join(root, "proc/self/cgroup")) // absent but on Linux
	for line := range strings.Lines(string(groups)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) != 3 {
			continue
		}
		mount, file := "sys/fs/cgroup", "memory.max"
		if slices.Contains(strings.Split(parts[1], ","), "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if parts[1] != "" {
			continue
		}
		// A container may see its own group at the mount's root, whatever the path says.
		for group := path.Clean("/" + parts[2]); ; group = path.Dir(group) {
			text, _ := os.ReadFile(path.Join(root, mount, group, file))
			if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && n > 0 {
				least = min(least, n)
			}
			if group == "/" {
				break
			}
		}
	}
	return least
}
