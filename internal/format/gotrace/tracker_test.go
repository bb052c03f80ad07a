package gotrace_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// tracker counts the steps of each goroutine, and checks that time goes forward.
type tracker struct{ gotrace.Tracker[int] }

func newTracker(t *testing.T) *tracker {
	var last int64
	return &tracker{gotrace.Tracker[int]{Visit: func(g *gotrace.Goroutine[int], was gotrace.Position, s *gotrace.Step) {
		if s.Time < last || s.Op == gotrace.Change && s.Time <= was.Since {
			t.Errorf("%+v comes too soon", s)
		}
		if last = s.Time; g != nil {
			g.Data++
		}
	}}}
}

func (tr *tracker) follow(t *testing.T, all ...*gotrace.Generation) {
	t.Helper()
	for _, g := range all {
		if err := tr.Follow(g); err != nil {
			t.Fatal(err)
		}
	}
}

func (tr *tracker) expect(t *testing.T, of *scripted.Goroutine, want string) {
	t.Helper()
	outermost := func(id gotrace.StackID) string {
		if frames := tr.Stacks[id].Frames; len(frames) > 0 {
			return frames[len(frames)-1].Func
		}
		return "?"
	}
	got := "gone"
	if g := tr.Goroutines[of.ID]; g != nil {
		got = fmt.Sprintf("%v in %s since %v, from %s, still %v",
			g.State, outermost(g.Stack), time.Duration(g.Since-scripted.Time(0)).Round(time.Millisecond), outermost(g.Starter), g.Still)
	}
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTrackerFollowsARunOfGenerations(t *testing.T) {
	r := scripted.New(4 * time.Second)
	idle := r.Goroutine("main.idle").Wait(scripted.Select)
	parent := r.Goroutine("main.parent").Wait(scripted.Receive).At(1500 * time.Millisecond)
	child, brief := parent.Go("main.child").Wait(scripted.Lock), parent.Go("main.brief")
	brief.Run(time.Second).Exit()
	parent.Wait(scripted.Sleep)
	generations := r.Generations()

	tr := newTracker(t)
	tr.follow(t, generations[:2]...)
	tr.expect(t, brief, "running in main.brief since 1.5s, from main.parent, still false")
	tr.follow(t, generations[2:]...)
	tr.expect(t, idle, "select in main.idle since 0s, from ?, still true")
	tr.expect(t, parent, "sleep in main.parent since 1.5s, from ?, still false")
	tr.expect(t, child, "mutex in main.child since 1.5s, from main.parent, still false")
	tr.expect(t, brief, "gone")
	if steps := tr.Goroutines[idle.ID].Data; steps != 1 {
		t.Errorf("a status that tells nothing new was passed on: %d steps", steps)
	}

	// After a gap, nothing is known of what came before.
	tr = newTracker(t)
	tr.follow(t, generations[1], generations[3])
	tr.expect(t, child, "mutex in main.child since 3s, from ?, still true")
	tr.expect(t, brief, "gone")
}

func TestTrackerEndsARunAtAnError(t *testing.T) {
	r := scripted.New(3 * time.Second)
	idle := r.Goroutine("main.idle").Wait(scripted.Select)
	generations, tr := r.Generations(), newTracker(t)
	generations[1].Data = generations[1].Data[:len(generations[1].Data)/2]
	if tr.follow(t, generations[0]); tr.Follow(generations[1]) == nil || tr.Continues(generations[2]) {
		t.Error("it went on past a generation that is cut short")
	}
	tr.follow(t, generations[2])
	tr.expect(t, idle, "select in main.idle since 2s, from ?, still true")
}

func TestTrackerOnlyCountsACrowdThatIsStill(t *testing.T) {
	const crowd, followed = 3000, 10
	r := scripted.New(3 * time.Second)
	var last *scripted.Goroutine
	for range crowd {
		last = r.Goroutine("main.work").Wait(scripted.Receive)
	}
	last.At(1500 * time.Millisecond).Wait(scripted.Lock)
	generations := r.Generations()
	for _, maxStill := range []int{followed, 0} {
		tr := newTracker(t)
		tr.MaxStill, tr.Memory = maxStill, memory.NewAccount(nil, 128<<10)
		if maxStill == 0 {
			if err := tr.Follow(generations[0]); !errors.Is(err, gotrace.ErrNoRoom) {
				t.Errorf("following them all gives %v", err)
			}
			continue
		}
		tr.follow(t, generations...)
		tr.expect(t, last, "mutex in main.work since 1.5s, from ?, still false")
		if n := tr.Untracked[tr.Goroutines[1].Stack]; n != crowd-followed-1 {
			t.Errorf("%d are only counted", n)
		}
	}
}
