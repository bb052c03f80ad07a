package rules

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// This file tells work that waits in vain from long polls, idle consumers and long jobs.

// isUnanswered reports whether a request or a job waits for an answer that nobody can give.
func (f *Facts) isUnanswered(w *event.Waiters) bool {
	awaits := w.Kind == event.WaitReceive || w.Kind == event.WaitSelect || w.Kind == event.WaitGroup
	if !awaits || !w.Once || !f.IsWork(w) {
		return false
	}
	peers := f.Waits.HoldersOf(w)
	return w.Abandoned || len(peers) > 0 && !slices.ContainsFunc(peers, func(peer *event.Waiters) bool { return !f.isHeldUp(peer) })
}

// outlivesClients reports whether handlers pile up on a Cond while their clients hang up.
// A long poll may wait on one too, but it would end with its client.
func (f *Facts) outlivesClients(w *event.Waiters) bool {
	grows := func(g *Goroutines) bool { return g.Group == f.Waits.GroupOf(w) && g.Rise != nil }
	if w.Kind != event.WaitCond || w.Quiet < f.longWait() || !f.Waits.StackOf(w).Has(frames.ServesHTTP1) || !slices.ContainsFunc(f.Goroutines, grows) {
		return false
	}
	gone := 0
	for i := range f.Waits.Look.Groups {
		switch other := &f.Waits.Look.Groups[i]; {
		case f.Waits.StackOf(other).Path == f.Waits.StackOf(w).Path:
			gone += other.Count
		case f.Waits.StackOf(other).Has(frames.WatchesClient):
			gone -= other.Count
		}
	}
	return gone >= threshold.SeveralRequests && !f.Waits.Look.Cut
}

// isHeldUp reports whether some goroutines have long been in a wait that is not for news.
func (f *Facts) isHeldUp(w *event.Waiters) bool {
	return w.Unwakeable || w.For >= f.longWait() && (w.Kind.IsLock() || w.Kind == event.WaitSend || w.Kind == event.WaitWrite)
}

// isJobOverdue reports whether jobs that have not moved for long should have. A job may take as
// long as it likes, so it counts against it only that nothing is seen to work for it.
func (f *Facts) isJobOverdue(w *event.Waiters) bool {
	if w.JobAge < threshold.StuckAfter && !isLong(f.Model, w.For) {
		return false
	}
	stack, jobs := f.Waits.StackOf(w), 0
	for i := range f.Waits.Look.Groups {
		if other := &f.Waits.Look.Groups[i]; other.For >= f.longWait() && f.Waits.StackOf(other).Path == stack.Path {
			jobs += other.Jobs
		}
	}
	several := jobs >= threshold.SeveralRequests
	group := f.Waits.GroupOf(w)
	switch {
	case w.Kind == event.WaitWrite:
		return true
	case !w.Once, group == nil:
		return false
	case w.Kind == event.WaitRead, stack.IsRemote(): // one statement may take an hour
		return several && w.JobAge >= threshold.StuckAfter && !stack.WaitsForNews(group.State)
	case w.Kind != event.WaitReceive && w.Kind != event.WaitSelect, len(w.On) == 0:
		return false
	}
	// A channel with no name is probably the job's own, on which a helper or the worker of a queue answers.
	served, signals := w.Helped || w.Quiet < f.longWait(), 0
	for _, wait := range w.On {
		switch o := &f.Waits.Look.Objects[wait.Object]; {
		case o.Kind == event.ObjectTimer, o.Quiet < f.longWait(), served && o.Name == "":
			return false
		case o.IsSignal():
			signals++
		}
	}
	peers := f.Waits.HoldersOf(w)
	if slices.ContainsFunc(peers, f.isAtWork) {
		return false
	}
	// One job may wait for the program's end, or for a helper that has asked another system.
	return several || signals == 0 && len(peers) == 0 && f.Waits.Look.Searched
}

// isAtWork reports whether some goroutines move, or will by themselves.
func (f *Facts) isAtWork(w *event.Waiters) bool {
	timed := slices.ContainsFunc(w.On, func(wait event.Wait) bool { return f.Waits.Look.Objects[wait.Object].Kind == event.ObjectTimer })
	return timed || w.For < f.longWait() || slices.Contains([]event.WaitKind{event.WaitNone, event.WaitSleep, event.WaitSyscall, event.WaitGroup}, w.Kind)
}
