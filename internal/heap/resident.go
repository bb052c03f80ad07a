package heap

import (
	"fmt"
	"os"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt/resident"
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
	OtherBytes    int64 `json:"otherBytes"` // all that is not Go's or diagpipe's

	// These are the parts of OtherBytes. They are 0 where the system does not tell.
	CHeapBytes       int64 `json:"cHeapBytes"`
	MappedFileBytes  int64 `json:"mappedFileBytes"` // the program's code too
	AnonymousBytes   int64 `json:"anonymousBytes"`
	ThreadStackBytes int64 `json:"threadStackBytes"`
	SharedBytes      int64 `json:"sharedBytes"`
}

// readMemory stops nothing. found is how much of the heap a walk has just found alive,
// which may be more than the last collection did.
func readMemory(diagBytes, found int64, outside func() (event.Resident, error)) Memory {
	sum, lastLive := resident.Metrics, []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(lastLive)
	objects, live := sum("heap/objects"), max(int64(lastLive[0].Value.Uint64()), found)
	if live == 0 || live > objects { // there has been no collection, or a sweep has just freed some
		live = max(objects, found)
	}
	m := Memory{
		ResidentBytes: residentBytes(), LiveBytes: live, GarbageBytes: max(objects-live, 0), DiagBytes: diagBytes,
		FreeBytes:    sum("heap/free", "heap/unused"),
		StackBytes:   sum("heap/stacks", "os-stacks"),
		RuntimeBytes: resident.RuntimeTables(),
	}
	m.OtherBytes = max(m.ResidentBytes-m.Accounted(), 0)
	if r, err := outside(); err == nil {
		m.CHeapBytes, m.MappedFileBytes, m.AnonymousBytes, m.ThreadStackBytes, m.SharedBytes = r.CHeap, r.MappedFiles, r.Anonymous, r.ThreadStacks, r.Shared
		m.OtherBytes = r.CHeap + r.MappedFiles + r.Anonymous + r.ThreadStacks + r.Shared
	}
	return m
}

// lastOutside is the reading that [recentOutside] gives until it expires.
var lastOutside struct {
	sync.Mutex
	reading event.Resident
	err     error
	expires time.Time
}

// recentOutside is for those who poll: however often they do, a large process spends 2% of a core on it.
func recentOutside() (event.Resident, error) {
	const cheap, restFactor = 20 * time.Millisecond, 50
	last := &lastOutside
	last.Lock()
	defer last.Unlock()
	if began := time.Now(); !began.Before(last.expires) {
		last.reading, last.err = resident.Read()
		if took := time.Since(began); took > cheap {
			last.expires = began.Add(min(restFactor*took, time.Minute))
		}
	}
	return last.reading, last.err
}

// Accounted is the sum of Go's parts and diagpipe's.
func (m Memory) Accounted() int64 {
	return m.LiveBytes + m.GarbageBytes + m.FreeBytes + m.StackBytes + m.RuntimeBytes + m.DiagBytes
}

func (m Memory) since(before Memory) *Memory {
	return &Memory{
		m.ResidentBytes - before.ResidentBytes, m.LiveBytes - before.LiveBytes, m.GarbageBytes - before.GarbageBytes,
		m.FreeBytes - before.FreeBytes, m.StackBytes - before.StackBytes, m.RuntimeBytes - before.RuntimeBytes,
		m.DiagBytes - before.DiagBytes, m.OtherBytes - before.OtherBytes,
		m.CHeapBytes - before.CHeapBytes, m.MappedFileBytes - before.MappedFileBytes, m.AnonymousBytes - before.AnonymousBytes,
		m.ThreadStackBytes - before.ThreadStackBytes, m.SharedBytes - before.SharedBytes,
	}
}

// residentBytes returns 0 on a system without /proc.
func residentBytes() int64 {
	var mapped, resident int64
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &mapped, &resident)
	return resident * int64(os.Getpagesize())
}
