package goruntime

import (
	"io/fs"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/cgroup"
)

// readContainer reads the groups that set the tightest limits over the process; or its
// own group, where none sets a limit.
func readContainer(root fs.FS) container {
	c := noContainer
	c.memory = cgroup.ReadMemory(root)
	for dir := range cgroup.Dirs(root, "cpu") {
		c.readCPU(dir)
	}
	for dir := range cgroup.Dirs(root, "pids") {
		cgroup.Tighten(&c.taskLimit, dir.Number("pids.max"))
	}
	return c
}

func (c *container) readCPU(dir cgroup.Dir) {
	if !cgroup.Tighten(&c.quota, quotaIn(dir)) && c.throttled != unknown {
		return
	}
	stat := dir.Text("cpu.stat")
	if us := cgroup.Value(stat, "throttled_usec"); us != unknown {
		c.throttled = time.Duration(us) * time.Microsecond
	} else {
		c.throttled = time.Duration(cgroup.Value(stat, "throttled_time"))
	}
	c.periods, c.throttledPeriods = cgroup.Value(stat, "nr_periods"), cgroup.Value(stat, "nr_throttled")
}

// quotaIn returns one cgroup's quota in cores, or 0.
func quotaIn(dir cgroup.Dir) float64 {
	f := strings.Fields(dir.Text("cpu.max"))
	if len(f) == 0 {
		f = []string{dir.Text("cpu.cfs_quota_us"), dir.Text("cpu.cfs_period_us")}
	}
	if len(f) != 2 || cgroup.Number(f[0]) <= 0 || cgroup.Number(f[1]) <= 0 {
		return 0
	}
	return float64(cgroup.Number(f[0])) / float64(cgroup.Number(f[1]))
}
