package goruntime

import (
	"os"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

func TestProcessAgreesWithTheKernel(t *testing.T) {
	var before, after process
	before.readSystem()
	for range 10 {
		f, err := os.Open(os.DevNull)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = f.Close() })
	}
	after.readSystem()
	user, _ := rt.CPUTime()
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	if after.fds != before.fds+10 || after.fdLimit < after.fds || after.threads < 2 ||
		after.rssBytes < 1<<20 || float64(after.rssBytes) > 2048*float64(usage.Maxrss) || user > time.Duration(usage.Utime.Nano()) {
		t.Errorf("before %+v, after %+v, user time %v, getrusage %+v", before, after, user, usage)
	}
}

func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

func TestCgroups(t *testing.T) {
	const self, top = "proc/self/cgroup", "sys/fs/cgroup/"
	for name, c := range map[string]struct {
		root      fstest.MapFS
		quota     float64
		throttled time.Duration
	}{
		"none":         {files(), 0, unknown},
		"v2 unlimited": {files(self, "0::/\n", top+"cpu.max", "max 100000\n", top+"cpu.stat", "throttled_usec 0\n"), 0, 0},
		"v2 limited by its parent": {files(self, "0::/pod/app\n",
			top+"pod/app/cpu.max", "400000 100000\n", top+"pod/app/cpu.stat", "throttled_usec 1\n",
			top+"pod/cpu.max", "150000 100000\n", top+"pod/cpu.stat", "nr_throttled 3\nthrottled_usec 2000\n"), 1.5, 2 * time.Millisecond},
		"v1 in a container": {files(self, "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n0::/\n",
			top+"cpu/cpu.cfs_quota_us", "50000\n", top+"cpu/cpu.cfs_period_us", "100000\n", top+"cpu/cpu.stat", "throttled_time 7\n"), 0.5, 7},
	} {
		if got := readContainer(c.root); got.quota != c.quota || got.throttled != c.throttled {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestTheTightestLimitOfTasksCounts(t *testing.T) {
	root := files("proc/self/cgroup", "0::/pod/app\n", "sys/fs/cgroup/pod/app/pids.max", "300\n", "sys/fs/cgroup/pod/pids.max", "max\n")
	if got := readContainer(root).taskLimit; got != 300 {
		t.Errorf("got %d", got)
	}
}

func FuzzCgroup(f *testing.F) {
	f.Add("0::/../a\n", "1 2", "throttled_usec 3")
	f.Fuzz(func(t *testing.T, self, limit, stat string) {
		if quota := readContainer(files("proc/self/cgroup", self, "sys/fs/cgroup/cpu.max", limit, "sys/fs/cgroup/cpu.stat", stat)).quota; quota < 0 {
			t.Errorf("quota %v", quota)
		}
	})
}
