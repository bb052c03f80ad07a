package goruntime

import (
	"io/fs"
	"strings"

	"github.com/diagpipe/diagpipe/internal/cgroup"
)

// ReadMachine reads /proc and the cgroup's files below root.
func ReadMachine(root fs.FS) Machine {
	m := Machine{
		Boot:        strings.TrimSpace(readText(root, "proc/sys/kernel/random/boot_id")),
		OOMKills:    cgroup.ReadMemory(root).OOMKills,
		MemoryBytes: max(cgroup.Value(readText(root, "proc/meminfo"), "MemTotal:"), 0) << 10,
	}
	for dir := range cgroup.Dirs(root, "memory") {
		m.Group = dir.Path
		break
	}
	return m
}
