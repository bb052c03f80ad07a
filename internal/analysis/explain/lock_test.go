package explain

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// script is a trace written by hand, for the races that a real mutex loses too
// rarely to test. Times are in microseconds. Goroutine N serves request N.
type script struct {
	*model
	steps []gotrace.Step
}

// The lines of main.touch, the one function that locks.
const (
	lineBefore = 10
	lineLock   = 11
	lineUnder  = 12
	lineUnlock = 13
	lineAfter  = 14
	// A second section, in which a cache would store what it fetched at lineAfter.
	lineRelock   = 15
	lineReunlock = 17
)

const scriptStart, scriptEnd = 1000, 200_000

func newScript(goroutines uint64) *script {
	s := &script{model: newModel([]interval{{0, scriptEnd * 1000}}, newStackTable(event.Process{}, newRoom(nil)), newRoom(nil))}
	s.parser.Stacks = []gotrace.Stack{{}}
	for g := uint64(1); g <= goroutines; g++ {
		s.add(scriptStart, gotrace.Step{Op: gotrace.Status, G: g, State: frames.Running})
		s.add(scriptStart, gotrace.Step{Op: gotrace.Log, G: g, Category: activity.MarkStart, Message: string(rune('0'+g)) + " 0 request GET /"})
	}
	return s
}

func (s *script) add(at int64, step gotrace.Step) {
	step.Time = at * 1000
	s.steps = append(s.steps, step)
}

func (s *script) stack(leaf string, line int) gotrace.StackID {
	calls := []event.Frame{{Func: leaf, File: "std.go"}, {Func: "main.touch", File: "main.go", Line: line}}
	if i := slices.IndexFunc(s.parser.Stacks, func(st gotrace.Stack) bool { return slices.Equal(st.Frames, calls) }); i >= 0 {
		return gotrace.StackID(i)
	}
	s.parser.Stacks = append(s.parser.Stacks, gotrace.Stack{Frames: calls, Wait: frames.WaitOf(calls)})
	return gotrace.StackID(len(s.parser.Stacks) - 1)
}

func (s *script) block(g uint64, from, to int64, stack gotrace.StackID, wake gotrace.Step) {
	s.add(from, gotrace.Step{G: g, State: s.parser.Stacks[stack].Wait, Stack: stack})
	if to != 0 {
		wake.G, wake.State = g, frames.Runnable
		s.add(to, wake)
		s.add(to+5, gotrace.Step{G: g, State: frames.Running})
	}
}

func (s *script) sleep(g uint64, line int, from, to int64) {
	s.block(g, from, to, s.stack("time.Sleep", line), gotrace.Step{})
}

func (s *script) queue(g uint64, from, to int64, waker uint64) {
	s.queueAt(g, lineLock, from, to, waker, lineUnlock)
}

func (s *script) queueAt(g uint64, lock int, from, to int64, waker uint64, unlock int) {
	s.block(g, from, to, s.stack("sync.(*Mutex).Lock", lock), gotrace.Step{By: waker, ByStack: s.stack("sync.(*Mutex).Unlock", unlock)})
}

// explain explains request 1, which lasts until the given time.
func (s *script) explain(until int64) Cause {
	s.add(scriptEnd, gotrace.Step{})
	slices.SortStableFunc(s.steps, func(a, b gotrace.Step) int { return cmp.Compare(a.Time, b.Time) })
	for i := range s.steps {
		s.step(&s.steps[i])
	}
	s.finish(false)
	st := &study{model: s.model, catalog: &catalog{}, others: map[uint64]*Request{}}
	victim := &Request{ID: 1, Start: time.Unix(0, scriptStart*1000), Duration: time.Duration(until-scriptStart) * time.Microsecond}
	return st.conclude(st.draft(&history{request: victim})).Cause
}

func TestLockRules(t *testing.T) {
	const victim, holder, jumper, other, rival = 1, 2, 3, 4, 5
	for _, c := range []struct {
		name    string
		write   func(*script)
		culprit uint64 // 0 for a guess
		words   string
	}{
		{"the waker slept before it locked", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.queue(other, 1200, 50_010, holder)
			s.sleep(jumper, lineBefore, 1100, 50_020)
			s.queue(victim, 1300, 50_040, jumper)
		}, holder, "held while it slept"},
		{"the waker slept after its last unlock", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.queue(other, 1200, 50_010, holder)
			s.sleep(jumper, lineAfter, 1100, 50_020)
			s.queue(victim, 1300, 50_040, jumper)
		}, holder, ""},
		{"a spinner took the lock, so the holder woke nobody", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.sleep(jumper, lineBefore, 1100, 50_003)
			s.queue(victim, 1300, 50_040, jumper)
		}, holder, ""},
		{"another mutex at the same line is busy, and the chain is whole", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.sleep(rival, lineUnder, 1100, 49_990)
			s.queue(other, 1200, 50_005, rival)
			s.queue(victim, 1300, 50_010, holder)
		}, holder, ""},
		{"another mutex at the same line is busy, and the chain is broken", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 49_990)
			s.sleep(rival, lineUnder, 1100, 50_000)
			s.sleep(jumper, lineBefore, 1100, 50_003)
			s.queue(victim, 1300, 50_040, jumper)
		}, 0, "this is a guess"},
		{"the other mutex is still held when the chain breaks", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.sleep(rival, lineUnder, 1100, 70_000)
			s.sleep(jumper, lineBefore, 1100, 50_003)
			s.queue(victim, 1300, 50_040, jumper)
		}, holder, ""},
		{"the last move at the lock was long before the jump", func(s *script) {
			s.sleep(rival, lineUnder, 1100, 35_000)
			s.sleep(jumper, lineBefore, 1100, 50_003)
			s.queue(victim, 1300, 50_040, jumper)
		}, 0, ""},
		{"the waker came from elsewhere, and nobody else is in sight", func(s *script) {
			s.sleep(jumper, lineBefore, 1100, 50_000)
			s.queue(victim, 1300, 50_040, jumper)
		}, 0, "does not prove who held it"},
		{"a retry loop returns above its sleep, with a deferred unlock", func(s *script) {
			s.sleep(holder, lineAfter, 1100, 50_000)
			s.queue(victim, 1300, 50_040, holder)
		}, holder, ""},
		{"the waker slept between two sections of one function, and jumped the queue at the second", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.queue(other, 1200, 50_010, holder)
			s.sleep(jumper, lineAfter, 1100, 50_020)
			s.queueAt(victim, lineLock, 1300, 50_040, jumper, lineReunlock)
			s.queueAt(rival, lineRelock, 1400, 50_060, victim, lineUnlock)
		}, holder, "held while it slept"},
		{"the waker slept between two sections, and queued at the second", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.sleep(other, lineAfter, 1100, 45_000)
			s.queueAt(other, lineRelock, 45_010, 50_010, holder, lineUnlock)
			s.queueAt(victim, lineLock, 1300, 50_040, other, lineReunlock)
		}, 0, "this is a guess"},
		{"the holder of the second section is slow", func(s *script) {
			s.queueAt(holder, lineRelock, 1010, 1050, other, lineUnlock)
			s.sleep(holder, lineRelock+1, 1100, 50_000)
			s.queueAt(victim, lineLock, 1300, 50_040, holder, lineReunlock)
		}, holder, "held while it slept"},
		{"the holder sleeps below an early return that unlocks", func(s *script) {
			s.queue(holder, 1010, 1050, other)
			s.sleep(holder, lineAfter, 1100, 50_000)
			s.queueAt(victim, lineLock, 1300, 50_040, holder, lineReunlock)
		}, holder, "held while it slept"},
		{"nobody has unlocked yet", func(s *script) {
			s.sleep(holder, lineUnder, 1100, 0)
			s.queue(victim, 1300, 0, 0)
		}, 0, "who holds it is a guess: meanwhile main.touch (main.go:12) slept"},
	} {
		s := newScript(5)
		c.write(s)
		cause := s.explain(50_100)
		var blamed uint64
		if cause.Culprit != nil && cause.Culprit.Request != nil {
			blamed = cause.Culprit.Request.ID
		}
		if cause.Kind != Lock || blamed != c.culprit || cause.Guess != (c.culprit == 0) || !strings.Contains(cause.Summary, c.words) {
			t.Errorf("%s: blamed %d, guess %v: %s", c.name, blamed, cause.Guess, cause.Summary)
		}
	}
}

func TestLongConvoyRunsOutOfSteps(t *testing.T) {
	const queued = maxSteps
	s := newScript(1)
	for g := uint64(2); g <= queued; g++ {
		s.add(scriptStart, gotrace.Step{Op: gotrace.Status, G: g, State: frames.Running})
		s.queue(g-1, 1300, 190_000-int64(g)*6, g)
	}
	s.sleep(queued, lineUnder, 1100, 50_000)
	if cause := s.explain(190_000); !cause.Guess && cause.Kind == Lock || cause.Culprit != nil {
		t.Errorf("%+v", cause)
	}
}
