package main

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/rt"
)

type owner struct {
	goroutine uint64
	stack     [8]uintptr
}

// owners is what package sync has reported. It cannot have a lock of that package's.
var owners = struct {
	busy    atomic.Bool
	wants   map[uint64]uintptr
	writer  map[uintptr]owner // the latest
	readers map[uintptr][]owner
}{wants: map[uint64]uintptr{}, writer: map[uintptr]owner{}, readers: map[uintptr][]owner{}}

func lockOwners() {
	for !owners.busy.CompareAndSwap(false, true) {
		runtime.Gosched()
	}
}

func recordOwners() {
	rt.GoroutineID() // the first call locks
	sync.Report(func(lock uintptr, what string) {
		o := owner{goroutine: rt.GoroutineID()}
		if what == "locked" || what == "reads" {
			runtime.Callers(3, o.stack[:])
		}
		lockOwners()
		defer owners.busy.Store(false)
		delete(owners.wants, o.goroutine)
		switch readers := owners.readers[lock]; what {
		case "wants":
			owners.wants[o.goroutine] = lock
		case "locked":
			owners.writer[lock] = o
		case "reads":
			owners.readers[lock] = append(readers, o)
		case "has read":
			i := max(slices.IndexFunc(readers, func(r owner) bool { return r.goroutine == o.goroutine }), 0)
			owners.readers[lock] = slices.Delete(readers, i, min(i+1, len(readers)))
		}
	})
}

// trueHolders returns the calls that took each lock which a blocked goroutine wants, innermost first.
func trueHolders(blocked []string) (stacks [][]place) {
	var all []owner
	lockOwners()
	for _, text := range blocked {
		id, _ := strconv.ParseUint(text, 10, 64)
		if lock, ok := owners.wants[id]; ok && len(owners.readers[lock]) > 0 {
			all = append(all, owners.readers[lock]...) // a writer beside them only waits its turn
		} else if ok {
			all = append(all, owners.writer[lock])
		}
	}
	owners.busy.Store(false)
	for _, o := range all {
		var stack []place
		for calls, more := runtime.CallersFrames(o.stack[:]), true; more; {
			var call runtime.Frame
			if call, more = calls.Next(); strings.HasPrefix(call.Function, "main.") {
				stack = append(stack, place{call.Function, call.Line})
			}
		}
		if !slices.ContainsFunc(stacks, func(s []place) bool { return slices.Equal(s, stack) }) {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
