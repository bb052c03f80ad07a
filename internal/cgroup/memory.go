package cgroup

import "io/fs"

// Memory is how full the process's container is. A limit of 0 is none.
type Memory struct {
	// Used and Limit are those of the group that has the least room left, or of the process's own
	// where none has a limit. Used is what the kernel cannot take back, or Unknown: it leaves out
	// clean cached files. Limit is the lower of the limits that stall and that kill.
	Used, Limit int64
	// Max is that group's limit that kills.
	Max int64
	// Least is the lowest limit of any group.
	Least int64
	// OOMKills counts the processes that the kernel has killed under that lowest limit, or is Unknown.
	OOMKills int64
}

// ReadMemory reads the memory groups over the process.
func ReadMemory(root fs.FS) Memory {
	m := Memory{Used: Unknown, OOMKills: Unknown}
	for dir := range Dirs(root, "memory") {
		kills := asLimit(dir.Number("memory.max", "memory.limit_in_bytes"))
		limit := kills
		Tighten(&limit, asLimit(dir.Number("memory.high")))
		if limit == 0 && m.Used != Unknown {
			continue
		}
		stat := dir.Text("memory.stat")
		// Version 1 also tells the limit of groups above those that a container can see.
		if Tighten(&kills, asLimit(Value(stat, "hierarchical_memory_limit"))) {
			Tighten(&limit, kills)
		}
		if Tighten(&m.Least, limit) || m.Used == Unknown {
			m.OOMKills = Value(dir.Text("memory.events", "memory.oom_control"), "oom_kill")
		}
		used := dir.Number("memory.current", "memory.usage_in_bytes")
		if used != Unknown {
			used = max(used-reclaimable(stat), 0)
		}
		if m.Limit == 0 || limit != 0 && limit-used < m.Limit-m.Used {
			m.Used, m.Limit, m.Max = used, limit, kills
		}
	}
	return m
}

// asLimit returns 0 for each way of saying that there is no limit. Version 1 gives a huge number.
func asLimit(n int64) int64 {
	if n < 0 || n >= 1<<62 {
		return 0
	}
	return n
}

// reclaimable returns what the kernel drops before it kills anything: cached files that need
// no writing, in use or not, and its own caches of names and inodes. Files in tmpfs are not among them.
func reclaimable(stat string) int64 {
	value := func(keys ...string) int64 { return max(Value(stat, keys...), 0) }
	files := value("total_active_file", "active_file") + value("total_inactive_file", "inactive_file")
	unwritten := value("total_dirty", "file_dirty") + value("total_writeback", "file_writeback")
	return max(files-unwritten, 0) + value("slab_reclaimable")
}
