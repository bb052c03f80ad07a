package goruntime

import (
	"io/fs"
	"math"
	"os"
	"syscall"

	"github.com/diagpipe/diagpipe/internal/cgroup"
)

// readSystem fills in what /proc and the cgroup say, and leaves the rest as it is.
func (p *process) readSystem() {
	root := os.DirFS("/")
	status := readText(root, "proc/self/status")
	if kib := cgroup.Value(status, "VmRSS:"); kib != unknown {
		p.rssBytes = kib << 10
	}
	if n := cgroup.Value(status, "Threads:"); n != unknown {
		p.threads = n
	}
	io := readText(root, "proc/self/io")
	p.reads, p.readBytes = cgroup.Value(io, "syscr:"), cgroup.Value(io, "rchar:")
	p.fds = countDescriptors()
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		p.fdLimit = int64(min(limit.Cur, math.MaxInt64))
	}
	p.container = readContainer(root)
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

// readText returns "" for a file that cannot be read.
func readText(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return string(text)
}
