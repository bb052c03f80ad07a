package cgroup

import (
	"testing"
	"testing/fstest"
)

func TestReadMemory(t *testing.T) {
	const v1, v2, none = "4:memory:/docker/abc\n0::/\n", "0::/pod/app\n", "9223372036854771712\n"
	for name, c := range map[string]struct {
		membership string
		files      map[string]string
		want       Memory
	}{
		"no cgroup": {want: Memory{Used: Unknown, OOMKills: Unknown}},
		"limited by the parent": {v2, map[string]string{
			"pod/app/memory.max": "max\n", "pod/app/memory.current": "5\n",
			"pod/memory.max": "1000\n", "pod/memory.current": "900\n", "pod/memory.events": "oom 3\noom_kill 2\n",
		}, Memory{Used: 900, Limit: 1000, Max: 1000, Least: 1000, OOMKills: 2}},
		"a neighbour has filled the parent": {v2, map[string]string{
			"pod/app/memory.max": "500\n", "pod/app/memory.current": "100\n", "pod/app/memory.events": "oom_kill 1\n",
			"pod/memory.max": "1000\n", "pod/memory.current": "990\n", "pod/memory.events": "oom_kill 7\n",
		}, Memory{Used: 990, Limit: 1000, Max: 1000, Least: 500, OOMKills: 1}},
		"memory.high": {v2, map[string]string{"memory.max": "1000\n", "memory.high": "600\n", "memory.current": "590\n"},
			Memory{Used: 590, Limit: 600, Max: 1000, Least: 600, OOMKills: Unknown}},
		"only memory.high": {v2, map[string]string{"memory.max": "max\n", "memory.high": "600\n", "memory.current": "590\n"},
			Memory{Used: 590, Limit: 600, Least: 600, OOMKills: Unknown}},
		"cached files, some of them dirty": {v2, map[string]string{
			"memory.max": "1000\n", "memory.current": "990\n",
			"memory.stat": "anon 20\nfile 950\nshmem 50\nfile_dirty 30\nfile_writeback 10\nactive_file 800\ninactive_file 100\nslab_reclaimable 20\n",
		}, Memory{Used: 110, Limit: 1000, Max: 1000, Least: 1000, OOMKills: Unknown}},
		"version 1 with no limit": {v1, map[string]string{
			"memory/memory.limit_in_bytes": none, "memory/memory.usage_in_bytes": "50\n", "memory/memory.oom_control": "oom_kill_disable 1\noom_kill 0\n",
		}, Memory{Used: 50}},
		"version 1 under a group that it cannot see": {v1, map[string]string{
			"memory/memory.limit_in_bytes": none, "memory/memory.usage_in_bytes": "500\n",
			"memory/memory.stat": "active_file 1\nhierarchical_memory_limit 700\ntotal_active_file 300\ntotal_inactive_file 100\ntotal_dirty 40\n",
		}, Memory{Used: 140, Limit: 700, Max: 700, Least: 700, OOMKills: Unknown}},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.membership)}}
		for file, text := range c.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := ReadMemory(root); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
