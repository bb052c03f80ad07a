package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// analysisOf has some requests of one cause, among others on their route that take the usual time.
func analysisOf(others int, usual time.Duration, cause Cause, durations ...time.Duration) *analysis {
	a, route := &analysis{catalog: &catalog{total: others + len(durations)}}, &event.Work{Route: "/"}
	for range others {
		a.routes.add(newRoom(nil), route, usual)
	}
	for _, d := range durations {
		a.routes.add(newRoom(nil), route, d)
		cause.Duration = d
		a.explanations = append(a.explanations, &Explanation{Request: &Request{Route: "/", Duration: d}, Cause: cause})
	}
	return a
}

func TestWhatCountsAsSlow(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		cause     Cause
		durations []time.Duration
		slow      bool
	}{
		"one long wait for a CPU":        {Cause{Kind: Runnable}, []time.Duration{150 * ms}, true},
		"hiccups of a busy machine":      {Cause{Kind: Runnable}, []time.Duration{80 * ms, 70 * ms, 60 * ms}, false},
		"one slowish query":              {Cause{Kind: Network}, []time.Duration{70 * ms}, false},
		"the same query again and again": {Cause{Kind: Network}, []time.Duration{70 * ms, 60 * ms, 55 * ms}, true},
		"a quick N+1":                    {Cause{Kind: Network, Pattern: NPlusOne}, []time.Duration{15 * ms}, true},
		"a short convoy":                 {Cause{Kind: Lock}, []time.Duration{40 * ms, 35 * ms, 30 * ms}, true},
		"ordinary contention":            {Cause{Kind: Lock}, []time.Duration{9 * ms, 8 * ms, 7 * ms}, false},
		"a long poll":                    {Cause{Kind: Timeout, Pattern: LongPoll}, []time.Duration{30 * time.Second}, false},
	} {
		a := analysisOf(1000, ms, c.cause, c.durations...)
		if r := a.report(); r.Slow != c.slow || r.Groups[0].Minor == c.slow || strings.HasPrefix(r.Summary, "Nothing was slow") == c.slow {
			t.Errorf("%s: %s", name, r.Summary)
		}
		if a.Slow = 5 * ms; !a.report().Slow && c.cause.Pattern != LongPoll {
			t.Errorf("%s is not slow with slow=5ms", name)
		}
	}
}

func TestQuickRequestsAreNoVictims(t *testing.T) {
	a := analysisOf(100, time.Millisecond, Cause{Kind: Sleep}, 400*time.Millisecond, 30*time.Millisecond, 5*time.Millisecond)
	groups := a.report().Groups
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
	s.add(1100, gotrace.Step{Op: gotrace.Create, G: 2, By: 1, State: frames.Runnable, Stack: s.stack("main.child", lineBefore)})
	s.add(1110, gotrace.Step{G: 2, State: frames.Running})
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
