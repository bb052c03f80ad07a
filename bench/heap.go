//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/heap"
)

var (
	_ = register("heap/map-100MB", func() error { return heapWalk(plantSessions, 100e6, 1) })
	_ = register("heap/map-1GB", func() error { return heapWalk(plantSessions, 1e9, 1) })
	_ = register("heap/graph-100MB", func() error { return heapWalk(plantGraph, 100e6, 2) })
	_ = register("heap/graph-1GB", func() error { return heapWalk(plantGraph, 1e9, 2) })
)

var plantedHeap any

func plantSessions(bytes int) {
	type session struct {
		id  string
		buf []byte
	}
	const each = 48 + 16 + 128 + 40 // with its share of the map
	sessions := map[string]*session{}
	for i := range bytes / each {
		s := &session{"session" + strconv.Itoa(1e8+i), make([]byte, 128)}
		sessions[s.id] = s
	}
	plantedHeap = sessions
}

// plantGraph makes every pointer a cache miss, and overflows the walk's stack.
func plantGraph(bytes int) {
	type vertex struct {
		edges [3]*vertex
		_     [5]int
	}
	all := make([]*vertex, bytes/64)
	for i := range all {
		all[i] = new(vertex)
	}
	for _, v := range all {
		for i := range v.edges {
			v.edges[i] = all[rand.N(len(all))]
		}
	}
	plantedHeap = all[0]
}

// heapWalk measures one whole answer, from the probes to the holders.
func heapWalk(plant func(bytes int), bytes int, secondsPerMillion float64) error {
	percent := debug.SetGCPercent(-1)
	plant(bytes)
	debug.SetGCPercent(percent)
	debug.FreeOSMemory()
	// Writing 5 resets the peak of resident memory.
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		return err
	}
	resident, pauses, cpu := peakResident(), worldStops(), processCPU()
	r, err := heap.Analyze(context.Background(), heap.Options{Program: frames.Here(), Timeout: 10 * time.Minute})
	cpu, pauses = processCPU()-cpu, worldStops()-pauses
	if err != nil || r.Method != heap.MethodWalk || r.Partial {
		return errors.Join(err, fmt.Errorf("there was no whole walk: %+v", r))
	}
	const mib = 1 << 20
	report("live heap", exactly(float64(r.LiveBytes)/mib), "MiB", noTarget)
	report("objects", exactly(float64(r.FoundObjects)/1e6), "million", noTarget)
	report("times that the world was stopped", exactly(float64(pauses)), "", atMost(0))
	report("CPU for a million objects", exactly(cpu.Seconds()/float64(r.FoundObjects)*1e6), "s", atMost(secondsPerMillion))
	report("extra resident memory at the peak", exactly(float64(peakResident()-resident)/mib), "MiB", atMost(float64(r.LiveBytes*3/100/mib+25)))
	report("share of the live heap attributed", exactly(100*float64(r.FoundBytes)/float64(r.LiveBytes)), "%", atLeast(95))
	runtime.KeepAlive(plantedHeap)
	return nil
}

func worldStops() (count uint64) {
	samples := []metrics.Sample{{Name: "/sched/pauses/total/gc:seconds"}, {Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(samples)
	for _, s := range samples {
		for _, n := range s.Value.Float64Histogram().Counts {
			count += n
		}
	}
	return count
}

func peakResident() (bytes int64) {
	status, _ := os.ReadFile("/proc/self/status")
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(line, &bytes)
	return bytes << 10
}
