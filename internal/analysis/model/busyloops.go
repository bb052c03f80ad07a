package model

import (
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// Loop is a goroutine that has long had its next message waiting whenever it finished one.
type Loop struct {
	// At is a line of the function that takes each message, or is called with it.
	// Take is where the user's code takes it, or zero.
	At, Take Frame
	// Queue names the library that keeps its messages, if that is a known one.
	Queue string
	// Busy is for how long, up to the end of [Census.Watched], and Passes how many it began in that time.
	Busy   time.Duration
	Passes int
}

// load is how much a loop has waited for its messages.
type load struct {
	idleFor, lastWaited int64
	// turns counts its passes, and lateTurns those since it last waited.
	turns, lateTurns int
	// sendersWait says that it has taken a message from a sender that waited, and so that its queue can be seen.
	sendersWait bool
}

func (l *load) countTurn() { l.turns, l.lateTurns = l.turns+1, l.lateTurns+1 }

func (n *inference) busyLoops(end int64) (all []Loop) {
	n.settle()
	for _, id := range slices.Sorted(maps.Keys(n.Goroutines)) {
		r := n.Goroutines[id].Data.runner
		if r == nil || r.line == nil || !r.line.prompted || r.line.known && r.line.queue == "" || r.sendersWait || r.idle && r.tookIn.Blocked() {
			continue
		}
		loop := Loop{Queue: r.line.queue, Busy: Interval{max(r.born, n.From), end}.Length(), Passes: r.turns}
		if time.Duration(r.idleFor) > threshold.Of(threshold.BacklogIdle, loop.Busy) {
			loop.Busy, loop.Passes = Interval{r.lastWaited, end}.Length(), r.lateTurns
		}
		if !r.idle && !r.hidden {
			loop.Passes++ // the one that it is in
		}
		at, called := n.callbackOf(r)
		if r.line.name != "" && r.tookAt != nil {
			stack := n.stack(r.tookAt.id)
			loop.At, _ = stack.FrameIn(r.line.name)
			loop.Take = stack.Place
		} else if called {
			loop.At, _ = n.stack(r.callback.id).FrameIn(at.Func)
		}
		if loop.At.User && loop.Busy >= threshold.BacklogWatch {
			push(n.room, &all, loop)
		}
	}
	return all
}
