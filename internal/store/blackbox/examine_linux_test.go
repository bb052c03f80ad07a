package blackbox

import (
	"io/fs"
	"os"
	"testing"
	"testing/fstest"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/provider/goruntime"
)

func TestKillsCountOnlyInTheSameGroupAndBoot(t *testing.T) {
	system := func(boot, group, kills string) fs.FS {
		return fstest.MapFS{
			"proc/sys/kernel/random/boot_id":             {Data: []byte(boot + "\n")},
			"proc/self/cgroup":                           {Data: []byte("0::/" + group + "\n")},
			"sys/fs/cgroup/" + group + "/memory.max":     {Data: []byte("536870912\n")},
			"sys/fs/cgroup/" + group + "/memory.current": {Data: []byte("1048576\n")},
			"sys/fs/cgroup/" + group + "/memory.events":  {Data: []byte("oom 9\noom_kill " + kills + "\n")},
		}
	}
	defer func(usual func() fs.FS) { systemRoot = usual }(systemRoot)
	m := &manifest{Process: event.Process{Host: must(os.Hostname())}, Machine: goruntime.ReadMachine(system("a", "shop", "2"))}
	for name, c := range map[string]struct {
		now              fs.FS
		killed, rebooted bool
	}{
		"counted":       {system("a", "shop", "3"), true, false},
		"not counted":   {system("a", "shop", "2"), false, false},
		"another group": {system("a", "mail", "3"), false, false},
		"another boot":  {system("b", "shop", "3"), false, true},
		"no files":      {fstest.MapFS{}, false, false},
	} {
		systemRoot = func() fs.FS { return c.now }
		var e death.Evidence
		if compareMachines(&e, m, m.Machine.OOMKills); e.Killed != c.killed || e.Rebooted != c.rebooted {
			t.Errorf("%s: killed %v, rebooted %v", name, e.Killed, e.Rebooted)
		}
	}
}
