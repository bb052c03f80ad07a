package goroutines

import (
	"fmt"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// tally is what is known of one group so far.
type tally struct {
	stack []event.Frame // of the first member seen
	state frames.State

	// series has the group's size at each count that found it. The rest were 0.
	series trend.Series
	routes map[string]int64 // at the last count

	// From the execution trace.
	left     int64
	returned int64 // how many of those came back, as a loop does
	lastLeft int64 // when a wait last ended
	unmoved  int64
	longest  time.Duration
	starters map[event.Frame]int
}

// tallies finds the group of a stack.
type tallies struct {
	program frames.Program
	byKey   map[string]*tally
	meter   memory.Meter
}

const (
	// keyFrames is how many of the user's frames tell groups apart. Recursion would otherwise make one for each depth.
	keyFrames = 6
	// tallyBytes and frameBytes are about what a group takes.
	tallyBytes, frameBytes = 400, 150
	// maxBytes bounds all that one report holds, where no account does.
	maxBytes = 256 << 20
)

// charge counts bytes that are about to be taken, and reports whether they fit.
func (t *tallies) charge(bytes int) bool { return t.meter.Take(bytes, maxBytes) }

// of returns the group of goroutines in a state at a stack. It returns nil for
// diagpipe's and the runtime's own, and when there is no room.
func (t *tallies) of(stack []event.Frame, state frames.State) *tally {
	if len(stack) == 0 || t.program.Housekeeping(stack) {
		return nil
	}
	if state == frames.Runnable || state == frames.GC {
		state = frames.Running
	}
	key := t.key(stack, state)
	found := t.byKey[key]
	if found == nil && t.charge(tallyBytes+len(key)+frameBytes*len(stack)) {
		found = &tally{stack: stack, state: state}
		t.byKey[key] = found
	}
	return found
}

// key is the same for the same wait whether a count or the trace saw it, though
// they keep different frames of the runtime's.
func (t *tallies) key(stack []event.Frame, state frames.State) string {
	places := t.program.UserFrames(stack)
	if state == frames.Running { // they are at another line each time
		return "running " + entryOf(t.program, stack).Func
	}
	if len(places) == 0 {
		places = []event.Frame{stack[max(frames.Caller(stack), 0)], entryOf(t.program, stack)}
	}
	var key strings.Builder
	key.WriteString(state.String())
	for _, f := range places[:min(len(places), keyFrames)] {
		fmt.Fprintf(&key, " %s:%d", f.Func, f.Line)
	}
	return key.String()
}

// entryOf returns the user's outermost frame, or else the outermost that is not the runtime's.
func entryOf(p frames.Program, stack []event.Frame) event.Frame {
	if user := p.UserFrames(stack); len(user) > 0 {
		return user[len(user)-1]
	}
	i := len(stack) - 1
	for i > 0 && frames.IsRuntime(stack[i].Func) {
		i--
	}
	return stack[i]
}

// count adds n goroutines to the group's size at a time, which is never before the last.
func (t *tallies) count(g *tally, at, n int64) {
	const pointBytes = 32
	if last := len(g.series) - 1; last >= 0 && g.series[last].At == at {
		g.series[last].Value += n
	} else if t.charge(pointBytes) {
		g.series = append(g.series, trend.Point{At: at, Value: n})
	}
}

// sizes returns the group's size at each of the times of the counts.
func (g *tally) sizes(times []int64) trend.Series {
	all, found := make(trend.Series, len(times)), g.series
	for i, at := range times {
		if all[i].At = at; len(found) > 0 && found[0].At == at {
			all[i], found = found[0], found[1:]
		}
	}
	return all
}
