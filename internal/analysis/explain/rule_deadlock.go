package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// stuckFor is how long a wait must have lasted, at the end of the trace, to count as stuck.
const stuckFor = 200 * time.Millisecond

// deadlock looks at a wait for a mutex that never ended, beside all others like it. The trace
// does not name mutexes. But a goroutine that waits at one Lock, below another that has a
// queue of its own, probably holds the first; and two of those are a deadlock.
func deadlock(s *study, f *finding) {
	own := f.steps[0]
	if own.kind != Lock || !own.unending || own.waker != nil {
		return
	}
	// A holder that is doing something else will let go in the end.
	if last := f.steps[len(f.steps)-1]; last.kind != Lock {
		return
	}
	stuck := s.stuckLocks()
	var all, nested []string
	for _, at := range stuck {
		all = append(all, at.lockCaller.String())
		if slices.ContainsFunc(stuck, func(outer *stack) bool { return at.below(outer.lockCaller) }) {
			nested = append(nested, at.lockCaller.String())
		}
	}
	const mostPlaces = 6
	switch {
	case len(nested) > 1:
		f.pattern, f.sameAs = Deadlock, "deadlock"
		f.sentence = fmt.Sprintf("It %s, in what looks like a deadlock: %s each wait for a mutex while they seem to hold another.",
			own.didFor(Frame{}), words.List(nested, mostPlaces))
		f.more = append(f.more, "That is a guess, since the trace does not name mutexes. Goroutines are stuck at "+words.List(all, mostPlaces)+".")
	case len(all) > 1:
		f.sameAs = "stuck mutexes"
		f.more = append(f.more, "Goroutines are stuck on mutexes at "+words.List(all, mostPlaces)+", which may be a deadlock.")
	}
}

// below reports whether the stack is further down a function than a line of it.
func (s *stack) below(line Frame) bool {
	f, ok := s.frameIn(line.Func)
	return ok && f.Line > line.Line
}

// stuckLocks returns a stack for each Lock call at which a goroutine was stuck when the trace ended.
func (m *model) stuckLocks() []*stack {
	index := m.lockIndex()
	if index.stuck != nil {
		return index.stuck
	}
	byCall := map[Frame]*stack{}
	for _, g := range m.goroutines {
		i := g.find(m.run.to - 1)
		if i < 0 || g.segments[i].state() != frames.Mutex || m.run.to-g.segments[i].start < int64(stuckFor) && !m.waitedThroughout(g) {
			continue
		}
		if at := m.stack(g.segments[i].stack); at.lockCaller.User {
			byCall[at.lockCaller] = at
		}
	}
	index.stuck = slices.SortedFunc(maps.Values(byCall), func(a, b *stack) int {
		return cmp.Or(cmp.Compare(a.lockCaller.Func, b.lockCaller.Func), a.lockCaller.Line-b.lockCaller.Line)
	})
	return index.stuck
}
