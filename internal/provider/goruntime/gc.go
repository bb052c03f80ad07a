package goruntime

import (
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

type collection struct {
	Cycle         int64         `diag:"cycle"`
	Pause         time.Duration `diag:"pause"`
	HeapLiveBytes int64         `diag:"heapLiveBytes"`
	HeapGoalBytes int64         `diag:"heapGoalBytes"`
}

// gcWatcher writes an event for each collection. The runtime remembers the last
// 256, so looking late loses none of those, only their heap sizes.
type gcWatcher struct {
	event    *eventpipe.Event[collection]
	listener *pipe.Listener
	stats    debug.GCStats // as last read

	paused, longest time.Duration // since takePauses
}

func newGCWatcher(e *eventpipe.Event[collection], l *pipe.Listener) *gcWatcher {
	w := &gcWatcher{event: e, listener: l}
	debug.ReadGCStats(&w.stats)
	return w
}

// report writes the collections that have ended since the last call.
func (w *gcWatcher) report() {
	seen, paused := w.stats.NumGC, w.stats.PauseTotal
	debug.ReadGCStats(&w.stats)
	fresh := w.stats.NumGC - seen
	if fresh <= 0 {
		return
	}
	w.paused += w.stats.PauseTotal - paused
	if known := int64(len(w.stats.Pause)); fresh > known {
		w.listener.Drop(uint64(fresh - known))
		fresh = known
	}
	heap := []metrics.Sample{{Name: heapLive}, {Name: heapGoal}, {Name: gcCycles}}
	metrics.Read(heap)
	for age := fresh - 1; age >= 0; age-- {
		c := collection{w.stats.NumGC - age, w.stats.Pause[age], unknown, unknown}
		if c.Cycle == integer(heap[2].Value) {
			c.HeapLiveBytes, c.HeapGoalBytes = integer(heap[0].Value), integer(heap[1].Value)
		}
		w.longest = max(w.longest, c.Pause)
		ago := max(time.Since(w.stats.PauseEnd[age]), 0)
		w.event.Emit(pipe.Key{}, c, &pipe.Extra{Slots: w.listener.Bit, Start: rt.Now() - int64(ago)})
	}
}

// takePauses returns the total pause and the longest since the last call.
func (w *gcWatcher) takePauses() (total, longest time.Duration) {
	total, longest = w.paused, w.longest
	w.paused, w.longest = 0, 0
	return total, longest
}
