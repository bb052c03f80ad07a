package goruntime

import (
	"io/fs"
	"strings"
)

// ReadMachine reads /proc and the cgroup's files below root.
func ReadMachine(root fs.FS) Machine {
	m := Machine{
		Boot:        strings.TrimSpace(readText(root, "proc/sys/kernel/random/boot_id")),
		OOMKills:    readCgroup(root).oomKills,
		MemoryBytes: max(valueOf(readText(root, "proc/meminfo"), "MemTotal:"), 0) << 10,
	}
	for m.Group = range groupsOf(readText(root, "proc/self/cgroup"), "memory") {
		break
	}
	return m
}
