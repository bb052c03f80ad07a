package goruntime

import (
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"time"
)

// readCgroup reads, of either version, the groups that set the tightest limits over
// the process; or its own group, where none sets a limit.
func readCgroup(root fs.FS) cgroup {
	membership, c := readText(root, "proc/self/cgroup"), noCgroup
	for dir := range groupsOf(membership, "cpu") {
		c.readCPU(root, dir)
	}
	for dir := range groupsOf(membership, "memory") {
		c.readMemory(root, dir)
	}
	for dir := range groupsOf(membership, "pids") {
		tighten(&c.taskLimit, firstNumber(root, dir, "pids.max"))
	}
	return c
}

// groupsOf yields the directory of the process's group for a controller, and then
// those above it. A container often sees only its own part of the tree, mounted as
// the top, so some may not exist. membership is the text of /proc/self/cgroup.
func groupsOf(membership, controller string) iter.Seq[string] {
	var mount, group string
	for line := range strings.Lines(membership) {
		f := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(f) == 3 && slices.Contains(strings.Split(f[1], ","), controller) {
			mount, group = "sys/fs/cgroup/"+controller, path.Join("/", f[2])
			break
		}
		if len(f) == 3 && f[1] == "" {
			mount, group = "sys/fs/cgroup", path.Join("/", f[2])
		}
	}
	return func(yield func(string) bool) {
		for at := group; mount != "" && yield(path.Join(mount, at)) && at != "/"; {
			at = path.Dir(at)
		}
	}
}

// tighten lowers limit to another, if that is one and is lower.
func tighten[T int64 | float64](limit *T, other T) bool {
	if other <= 0 || *limit != 0 && other >= *limit {
		return false
	}
	*limit = other
	return true
}

func (c *cgroup) readCPU(root fs.FS, dir string) {
	if !tighten(&c.quota, quotaIn(root, dir)) && c.throttled != unknown {
		return
	}
	stat := readText(root, dir+"/cpu.stat")
	if us := valueOf(stat, "throttled_usec"); us != unknown {
		c.throttled = time.Duration(us) * time.Microsecond
	} else {
		c.throttled = time.Duration(valueOf(stat, "throttled_time"))
	}
	c.periods, c.throttledPeriods = valueOf(stat, "nr_periods"), valueOf(stat, "nr_throttled")
}

func (c *cgroup) readMemory(root fs.FS, dir string) {
	limit := firstNumber(root, dir, "memory.max", "memory.limit_in_bytes")
	if limit >= 1<<62 { // how version 1 says none
		limit = 0
	}
	if !tighten(&c.memoryLimit, limit) && c.memory != unknown {
		return
	}
	if c.memory = firstNumber(root, dir, "memory.current", "memory.usage_in_bytes"); c.memory == unknown {
		return
	}
	// The kernel drops unused cached files before it kills anything.
	stat := readText(root, dir+"/memory.stat")
	c.memory = max(c.memory-max(valueOf(stat, "total_inactive_file"), valueOf(stat, "inactive_file"), 0), 0)
	if c.oomKills = valueOf(readText(root, dir+"/memory.events"), "oom_kill"); c.oomKills == unknown {
		c.oomKills = valueOf(readText(root, dir+"/memory.oom_control"), "oom_kill")
	}
}

// firstNumber returns the number in the first of the files that can be read.
func firstNumber(root fs.FS, dir string, names ...string) int64 {
	for _, name := range names {
		if text := readText(root, dir+"/"+name); text != "" {
			return number(strings.TrimSpace(text))
		}
	}
	return unknown
}

// quotaIn returns one cgroup's quota in cores, or 0.
func quotaIn(root fs.FS, dir string) float64 {
	f := strings.Fields(readText(root, dir+"/cpu.max"))
	if len(f) == 0 {
		f = strings.Fields(readText(root, dir+"/cpu.cfs_quota_us") + " " + readText(root, dir+"/cpu.cfs_period_us"))
	}
	if len(f) != 2 || number(f[0]) <= 0 || number(f[1]) <= 0 {
		return 0
	}
	return float64(number(f[0])) / float64(number(f[1]))
}
