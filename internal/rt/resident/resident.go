// Package resident says what the process's resident memory outside Go is made of.
//
// The kernel would add it up in /proc/self/smaps, but holds the lock on the address space
// for a whole mapping meanwhile: at 3 GB the host's own mmap waits for a tenth of a second. So
// this package takes the totals from /proc/self/status, the mappings from maps, and the pages of
// a few of them from pagemap, which lets go of the lock every 2 MiB. It does not call mincore,
// for which systemd's usual seccomp filter kills.
//
// The kernel does not know what an anonymous mapping is for. mappings.go tells by their shape
// and their headers. Whatever is left of the total is the program's anonymous mappings.
package resident

import (
	"errors"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/cgroup"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory/offheap"
)

// Read takes a reading. Its time grows with Go's heap and C's, and not with other mappings.
func Read() (event.Resident, error) { return read("/proc/self/") }

// Meaningful reports whether growth outside Go is the program's. A sanitizer's shadow grows with Go's own heap.
func Meaningful() bool {
	build, ok := debug.ReadBuildInfo()
	return !ok || !slices.ContainsFunc(build.Settings, func(s debug.BuildSetting) bool {
		return s.Value == "true" && (s.Key == "-race" || s.Key == "-asan" || s.Key == "-msan")
	})
}

func read(proc string) (event.Resident, error) {
	before, err := readTotals(proc)
	if err != nil {
		return event.Resident{}, err
	}
	s := openSpace(proc)
	defer s.close()
	var ours int64
	for address, size := range s.ours {
		if s.pagemap == nil {
			ours += int64(size)
		}
		ours += s.resident(uint64(address), uint64(address)+uint64(size))
	}
	if err := s.survey(proc + "maps"); err != nil {
		return event.Resident{}, err
	}
	after, err := readTotals(proc)
	if err != nil {
		return event.Resident{}, err
	}
	r := s.found
	// After setuid or setcap a process may not read its own page map. C's heap and thread stacks then count as anonymous.
	if r.Estimated = s.pagemap == nil; r.Estimated {
		s.goHeap = Metrics("heap/objects", "heap/unused", "heap/free", "heap/stacks")
	}
	r.MappedFiles, r.Shared, r.SharedUnnamed = after.files, after.shared, min(r.SharedUnnamed, after.shared)
	// What was allocated or freed during the count must not pass for a mapping.
	r.Anonymous = max(min(before.anonymous, after.anonymous)-s.goHeap-RuntimeTables()-ours-r.CHeap-r.ThreadStacks, 0)
	return r, nil
}

type totals struct{ anonymous, files, shared int64 }

func readTotals(proc string) (totals, error) {
	text, err := os.ReadFile(proc + "status")
	if err != nil {
		return totals{}, err
	}
	status := string(text)
	t := totals{cgroup.Value(status, "RssAnon:") << 10, cgroup.Value(status, "RssFile:") << 10, cgroup.Value(status, "RssShmem:") << 10}
	if min(t.anonymous, t.files, t.shared) < 0 {
		return t, errors.New("this kernel does not say which pages are anonymous")
	}
	return t, nil
}

func openSpace(proc string) *space {
	s := &space{ours: offheap.Mapped(), pageSize: uint64(os.Getpagesize()), paused: time.Now(), probesLeft: maxProbes, paths: map[string]int64{}}
	// A process that has changed its user, or has file capabilities, may open neither.
	s.pagemap, _ = os.Open(proc + "pagemap")
	s.mem, _ = os.Open(proc + "mem")
	return s
}

// Metrics adds up some of the runtime's classes of memory, such as "heap/free".
func Metrics(classes ...string) (total int64) {
	samples := make([]metrics.Sample, len(classes))
	for i, class := range classes {
		samples[i].Name = "/memory/classes/" + class + ":bytes"
	}
	metrics.Read(samples)
	for _, s := range samples {
		if s.Value.Kind() == metrics.KindUint64 {
			total += int64(s.Value.Uint64())
		}
	}
	return total
}

// RuntimeTables returns what the runtime has mapped outside its heap.
func RuntimeTables() int64 {
	return Metrics("metadata/mcache/free", "metadata/mcache/inuse", "metadata/mspan/free", "metadata/mspan/inuse",
		"metadata/other", "profiling/buckets", "other")
}
