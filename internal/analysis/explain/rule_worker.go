package explain

import (
	"fmt"
	"strings"

	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// busyWorker explains a wait on a channel by the goroutine that serves that channel. The
// trace does not name channels, and a worker may be one of several, so this is a guess.
func busyWorker(s *study, f *finding) {
	wait := f.root()
	if wait.kind != Channel && wait.kind != Timeout || wait.g == nil || wait != f.steps[0] || f.pattern != "" || f.child != nil {
		return
	}
	did := s.busyStep(s.workerOf(wait), wait)
	if did == nil && (wait.waker == nil || wait.kind == Timeout) {
		did = s.stuckWorker(wait)
	}
	if did == nil {
		return
	}
	worker := did.stack.outermostUser()
	f.pattern, f.sameAs, f.Guess = BusyWorker, fmt.Sprint("worker ", did.stack.path), true
	f.sentence = fmt.Sprintf("It %s, while the worker %s %s.", wait.didFor(Frame{}), worker, did.did(worker))
	f.more = append(f.more, "That it waited for that worker is a guess, since the trace does not name channels.")
	if len(f.Chain) == 0 {
		f.Chain = []Link{{Relation: waitedFor, Kind: did.kind, Duration: did.total, Goroutine: did.g.id, At: did.at, Stack: did.stack.output}}
	}
}

// workerOf returns the goroutine that ended a wait, or has ended others at the same place.
func (s *study) workerOf(wait *step) *goroutine {
	if wait.kind == Channel && wait.waker != nil {
		return wait.waker
	}
	if i := wait.g.find(wait.middle()); i >= 0 {
		return s.servers[wait.g.segments[i].stack]
	}
	return nil
}

// busyStep returns what kept g from a wait, if g serves no request of its own.
func (s *study) busyStep(g *goroutine, wait *step) *step {
	if g == nil {
		return nil
	}
	if k := s.owner(g, wait.middle()); k != nil && k.Kind != activity.Client {
		return nil
	}
	did := s.mainStep(g, wait.interval)
	if did == nil || !did.at.User || did.total < wait.length()/2 || did.stack.has(frames.Handler) ||
		s.stacks.program.Idleness(did.stack.frames, did.state) == frames.Looping {
		return nil
	}
	return did
}

// stuckWorker looks for a worker that has never been seen to serve the wait. It takes one
// that runs a method of the same type as the waiter does, or that calls itself a worker.
func (s *study) stuckWorker(wait *step) *step {
	receiver, _, isMethod := strings.Cut(wait.at.Func, ").")
	var found *goroutine
	for _, g := range s.goroutines {
		i := g.find(wait.middle())
		if i < 0 || !g.segments[i].state().Blocked() || g.segments[i].start > wait.from || g.end(i) < wait.to-clockSlack || found != nil && g.id > found.id {
			continue
		}
		root := s.stack(g.segments[i].stack).outermostUser().Func
		if (isMethod && strings.HasPrefix(root, receiver+").") || mentions(root, workerWords)) && s.busyStep(g, wait) != nil {
			found = g
		}
	}
	return s.busyStep(found, wait)
}

var workerWords = []string{"work", "worker", "workers", "consume", "consumer"}

// outermostUser returns the user's function that a goroutine runs, past the closure that starts it.
func (s *stack) outermostUser() Frame {
	var found, inner Frame
	for _, f := range s.output {
		if f.User {
			found, inner = f, found
		}
	}
	if inner.User && (strings.Contains(found.Func, ".func") || strings.Contains(found.Func, ".gowrap")) {
		return inner
	}
	return found
}
