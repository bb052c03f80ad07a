package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
)

func TestQuickRequestsAreNoVictims(t *testing.T) {
	var all []*Explanation
	for _, d := range []time.Duration{400 * time.Millisecond, 30 * time.Millisecond, 5 * time.Millisecond} {
		all = append(all, &Explanation{Request: &Request{Route: "/", Duration: d}, Cause: Cause{Kind: Sleep, Duration: d}})
	}
	groups := group(all, time.Millisecond, map[string]time.Duration{"/": time.Millisecond})
	if g := groups[0]; len(groups) != 1 || g.Count != 2 || g.Total != 430*time.Millisecond {
		t.Errorf("%d groups; the first has %d victims and cost %v", len(groups), g.Count, g.Total)
	}
}

func TestHoldersAreCountedOnlyIfTheyMatter(t *testing.T) {
	for handover, want := range map[int64]bool{30_000: true, 49_900: false} {
		s := newScript(3)
		s.sleep(2, lineUnder, 1100, handover)
		s.queue(3, 1200, handover+10, 2)
		s.sleep(3, lineUnder, handover+20, 50_000)
		s.queue(1, 1300, 50_040, 3)
		if text := s.explain(50_100).Summary; strings.Contains(text, "2 holders in turn") != want {
			t.Errorf("with a handover at %d: %s", handover, text)
		}
	}
}

func TestUnsampledChildGoesByItsFunction(t *testing.T) {
	s := newScript(1)
	s.add(1100, gotrace.Step{Op: gotrace.Create, G: 2, By: 1, State: gotrace.Runnable, Stack: s.stack("main.child", lineBefore)})
	s.add(1110, gotrace.Step{G: 2, State: gotrace.Running})
	s.block(1, 1200, 50_000, s.stack("sync.(*WaitGroup).Wait", lineAfter), gotrace.Step{By: 2})
	if cause := s.explain(50_100); cause.Culprit == nil || cause.Culprit.Func != "main.child" {
		t.Errorf("%s", cause.Summary)
	}
}

func TestEmptyAnswersBlameTheMiddlewareLast(t *testing.T) {
	for want, c := range map[string]*catalog{
		"diag.Middleware":  {},
		"this range":       {Query: Query{Range: event.Range{From: 1}}},
		"left of the file": {info: event.Info{Notes: []event.Note{{Topic: event.TopicCutShort}}}},
	} {
		c.info.Taken = event.AddTaken(nil, "Shop", event.RoleRequest)
		if got := c.whyEmpty(); !strings.Contains(got, want) {
			t.Errorf("no %q in %q", want, got)
		}
	}
}

func TestNothingIsParsedOnceThereIsNoRoom(t *testing.T) {
	for room, want := range map[bool]int{true: 3, false: 1} {
		m := newModel([]interval{{0, 10}})
		if m.memory = memory.NewAccount(nil, 0); !room {
			m.memory.Close()
		}
		for number := range uint64(3) {
			m.offer(&gotrace.Generation{Number: number + 1}) // empty, so each parse leaves a problem
		}
		if len(m.problems) != want {
			t.Errorf("with room %v it parsed %d generations, want %d", room, len(m.problems), want)
		}
	}
}
