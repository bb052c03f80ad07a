package goruntime

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// readSystem fills in what /proc and the cgroup say, and leaves the rest as it is.
func (p *process) readSystem() {
	root := os.DirFS("/")
	status := readText(root, "proc/self/status")
	if kib := valueOf(status, "VmRSS:"); kib != unknown {
		p.rssBytes = kib << 10
	}
	if n := valueOf(status, "Threads:"); n != unknown {
		p.threads = n
	}
	p.fds = countDescriptors()
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		p.fdLimit = int64(min(limit.Cur, math.MaxInt64))
	}
	p.quota, p.throttled = readCgroup(root)
}

func countDescriptors() int64 {
	const dir = "/proc/self/fd"
	// Since Linux 6.2 the size is the count. That takes no listing, and works
	// when the process has no descriptor left.
	if info, err := os.Stat(dir); err == nil && info.Size() > 0 {
		return info.Size()
	}
	f, err := os.Open(dir)
	if err != nil {
		return unknown
	}
	defer func() { _ = f.Close() }()
	count := int64(-1) // f is in the listing
	for {
		names, err := f.Readdirnames(1024)
		if count += int64(len(names)); err != nil {
			return count
		}
	}
}

// readCgroup returns the tightest CPU quota over the process, in cores or 0, and
// how long the cgroup that sets it has been throttled.
func readCgroup(root fs.FS) (quota float64, throttled time.Duration) {
	mount, group := cpuCgroup(readText(root, "proc/self/cgroup"))
	throttled = unknown
	// A container often sees only its own part of the tree, mounted as the top,
	// so directories that do not exist are passed over.
	for ; mount != ""; group = path.Dir(group) {
		dir := path.Join(mount, group)
		cores := quotaIn(root, dir)
		tighter := cores > 0 && (quota == 0 || cores < quota)
		if tighter {
			quota = cores
		}
		if tighter || throttled == unknown {
			stat := readText(root, dir+"/cpu.stat")
			if us := valueOf(stat, "throttled_usec"); us != unknown {
				throttled = time.Duration(us) * time.Microsecond
			} else {
				throttled = time.Duration(valueOf(stat, "throttled_time"))
			}
		}
		if group == "/" {
			break
		}
	}
	return quota, throttled
}

// cpuCgroup finds the CPU controller in the text of /proc/self/cgroup.
func cpuCgroup(text string) (mount, group string) {
	for line := range strings.Lines(text) {
		switch f := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(f) < 3:
		case slices.Contains(strings.Split(f[1], ","), "cpu"):
			return "sys/fs/cgroup/cpu", path.Join("/", f[2])
		case f[1] == "":
			mount, group = "sys/fs/cgroup", path.Join("/", f[2])
		}
	}
	return mount, group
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

// readText returns "" for a file that cannot be read.
func readText(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return string(text)
}

// valueOf returns the number on the line that starts with key.
func valueOf(text, key string) int64 {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, key) {
			if f := strings.Fields(line); len(f) >= 2 && f[0] == key {
				return number(f[1])
			}
		}
	}
	return unknown
}

func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return unknown
	}
	return n
}
