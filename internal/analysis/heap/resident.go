package heap

import (
	"fmt"
	"os"
	"runtime/metrics"
)

// Memory says where a process's memory is. The parts add up to ResidentBytes, unless
// Go's own exceed it: the runtime also counts pages that were never touched, or are swapped out.
type Memory struct {
	ResidentBytes int64 `json:"residentBytes"` // 0 where the system does not tell
	LiveBytes     int64 `json:"liveBytes"`
	GarbageBytes  int64 `json:"garbageBytes"` // allocated, and not known to be live
	FreeBytes     int64 `json:"freeBytes"`    // heap that is unused, and not yet given back
	StackBytes    int64 `json:"stackBytes"`
	RuntimeBytes  int64 `json:"runtimeBytes"`
	DiagBytes     int64 `json:"diagBytes"`  // recordings, which are outside the heap
	OtherBytes    int64 `json:"otherBytes"` // the program's code, C's allocations and mapped files
}

// readMemory takes a few microseconds, and stops nothing. found is how much of the heap a walk has
// just found alive, which may be more than the last collection did.
func readMemory(diagBytes, found int64) Memory {
	sum := func(names ...string) (total int64) {
		for _, name := range names {
			sample := []metrics.Sample{{Name: name}}
			if metrics.Read(sample); sample[0].Value.Kind() == metrics.KindUint64 {
				total += int64(sample[0].Value.Uint64())
			}
		}
		return total
	}
	const class = "/memory/classes/"
	objects, live := sum(class+"heap/objects:bytes"), max(sum("/gc/heap/live:bytes"), found)
	if live == 0 || live > objects { // there has been no collection, or a sweep has just freed some
		live = max(objects, found)
	}
	m := Memory{
		ResidentBytes: residentBytes(), LiveBytes: live, GarbageBytes: max(objects-live, 0), DiagBytes: diagBytes,
		FreeBytes:  sum(class+"heap/free:bytes", class+"heap/unused:bytes"),
		StackBytes: sum(class+"heap/stacks:bytes", class+"os-stacks:bytes"),
		RuntimeBytes: sum(class+"metadata/mcache/free:bytes", class+"metadata/mcache/inuse:bytes",
			class+"metadata/mspan/free:bytes", class+"metadata/mspan/inuse:bytes", class+"metadata/other:bytes",
			class+"profiling/buckets:bytes", class+"other:bytes"),
	}
	m.OtherBytes = max(m.ResidentBytes-m.accounted(), 0)
	return m
}

func (m Memory) accounted() int64 {
	return m.LiveBytes + m.GarbageBytes + m.FreeBytes + m.StackBytes + m.RuntimeBytes + m.DiagBytes
}

func (m Memory) since(before Memory) *Memory {
	return &Memory{
		m.ResidentBytes - before.ResidentBytes, m.LiveBytes - before.LiveBytes, m.GarbageBytes - before.GarbageBytes,
		m.FreeBytes - before.FreeBytes, m.StackBytes - before.StackBytes, m.RuntimeBytes - before.RuntimeBytes,
		m.DiagBytes - before.DiagBytes, m.OtherBytes - before.OtherBytes,
	}
}

// residentBytes returns 0 on a system without /proc.
func residentBytes() int64 {
	var mapped, resident int64
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &mapped, &resident)
	return resident * int64(os.Getpagesize())
}
