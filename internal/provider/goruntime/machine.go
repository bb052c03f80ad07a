package goruntime

// Machine is what a later process needs to know to tell whether the kernel killed this one
// for memory. It is stored in files.
type Machine struct {
	Boot  string `json:"boot,omitempty"`  // differs after each start of the kernel
	Group string `json:"group,omitempty"` // the memory cgroup's path
	// OOMKills counts the processes of the group that the kernel has killed, or is negative.
	OOMKills    int64 `json:"oomKills"`
	MemoryBytes int64 `json:"memoryBytes,omitempty"` // of the whole machine
}
