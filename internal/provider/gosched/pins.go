package gosched

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

const (
	// maxPins is how many of the slowest activities count between two generations.
	maxPins = 8
	// pinReach bounds what one activity pins, so that a stream that lasted for an
	// hour does not make every generation look as good as any other.
	pinReach = 10 * time.Second
	// pinLead is how far before an activity its pin begins: whoever held it up had begun by then.
	pinLead = 100 * time.Millisecond
)

// pin is a stretch of the trace that a slow activity makes worth keeping. Times are by rt.Now.
type pin struct {
	from, to int64
	worth    time.Duration
}

// pinBoard collects the slowest activities as they end. Most of them cost it one load.
type pinBoard struct {
	floor atomic.Int64 // the least worth among pins, once there are maxPins

	mu   sync.Mutex
	pins []pin
}

func (b *pinBoard) ended(e activity.Ended) {
	if int64(e.Duration) <= b.floor.Load() {
		return
	}
	end := e.Start + int64(e.Duration)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pins = append(b.pins, pin{max(e.Start, end-int64(pinReach)) - int64(pinLead), end, e.Duration})
	if len(b.pins) > maxPins {
		slices.SortFunc(b.pins, func(x, y pin) int { return cmp.Compare(y.worth, x.worth) })
		b.pins = b.pins[:maxPins]
		b.floor.Store(int64(b.pins[maxPins-1].worth))
	}
}

// take returns the pins so far, and forgets those that end by the given time.
func (b *pinBoard) take(until int64) []pin {
	b.mu.Lock()
	defer b.mu.Unlock()
	pins := slices.Clone(b.pins)
	b.pins = slices.DeleteFunc(b.pins, func(p pin) bool { return p.to <= until })
	b.floor.Store(0)
	return pins
}

// flightPins pins the starts of the oldest requests in flight. Only there does the
// trace say which goroutine serves them.
func flightPins(now int64) []pin {
	oldest, _ := activity.Oldest(activity.Request, maxPins)
	var pins []pin
	for _, f := range oldest {
		if !f.Earlier {
			pins = append(pins, pin{f.Start, f.Start, time.Duration(now - f.Start)})
		}
	}
	return pins
}
