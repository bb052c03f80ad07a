package memory

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
)

func TestDefaultLimitFollowsTheCgroupAndGOMEMLIMIT(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		500: {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n", "sys/fs/cgroup/a/memory.max": "500\n"},
		700: {"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/1\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "700\n"},
	} {
		root := t.TempDir()
		for name, text := range files {
			name = filepath.Join(root, name)
			if os.MkdirAll(filepath.Dir(name), 0o700) != nil || os.WriteFile(name, []byte(text), 0o600) != nil {
				t.Fatal("cannot write", name)
			}
		}
		if got := cgroupMemoryLimit(root); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(200 << 20))
	if got := DefaultLimit(); got != 20<<20 {
		t.Errorf("under a GOMEMLIMIT of 200 MiB the limit is %d", got)
	}
}
