package godump

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/secret"
)

const (
	timeoutStart = "panic: test timed out after "
	alarmFunc    = "testing.(*M).startAlarm.func1"
	testFunc     = "testing.tRunner"
)

// test is one that was running as go test gave up.
type test struct {
	name string
	age  time.Duration
}

var runningTest = regexp.MustCompile(`^((?:Test|Fuzz|Benchmark|Example)\S*) \(((?:[0-9.]+[hms])+)\)$`)

// timeout returns the limit that the tests ran into, or 0, and those that were running. One that only waited for a subtest is left out.
func (d *Dump) timeout() (limit time.Duration, running []test) {
	if len(d.preamble) == 0 || !strings.HasPrefix(d.preamble[0], timeoutStart) {
		return 0, nil
	}
	limit, _ = time.ParseDuration(strings.TrimPrefix(d.preamble[0], timeoutStart))
	for _, line := range d.preamble[1:] {
		if m := runningTest.FindStringSubmatch(trimSpace(line)); m != nil {
			age, _ := time.ParseDuration(m[2])
			// The list is sorted, so a test comes just before its subtests.
			if last := len(running) - 1; last >= 0 && strings.HasPrefix(m[1], running[last].name+"/") {
				running = running[:last]
			}
			running = append(running, test{secret.Label(clip(m[1], maxName)), age})
		}
	}
	return max(limit, time.Nanosecond), running
}

// isOverdue reports whether a test took much of the time. If not, the tests before it did. Ages are rounded to seconds.
func (t test) isOverdue(limit time.Duration) bool {
	return t.age+time.Second/2 >= min(limit/4, time.Minute)
}

// overdueTests finds the goroutines of the tests that are to blame for a timeout. In a dump that somebody asked for, whose
// first lines are missing, or in which all are asleep, any test that waits may be.
func (d *Dump) overdueTests(isAsleep bool) map[*goroutine]test {
	limit, running := d.timeout()
	takesAny := isAsleep || d.preamble == nil || strings.HasPrefix(d.preamble[0], "SIGQUIT")
	found := map[*goroutine]test{}
	for i := 0; i < len(d.goroutines) && (len(running) > 0 || takesAny) && len(found) < maxSampled; i++ {
		g := &d.goroutines[i]
		if g.stack.waitsForTests() || !g.stack.has(testFunc) && g.stack.creator.Func != "testing.(*T).Run" && !g.stack.has("testing.runExample") {
			continue
		}
		if takesAny {
			if newSite(g.stack).kind != event.WaitNone {
				found[g] = test{testName(g.stack), g.waited}
			}
		} else if t := d.testOf(g, running); t.isOverdue(limit) {
			found[g] = t
		}
	}
	return found
}

// waitsForTests reports whether a goroutine waits for a subtest, or for its turn.
func (s *stack) waitsForTests() bool {
	top := frames.Caller(s.frames)
	return top >= 0 && s.status != "running" && strings.HasPrefix(s.frames[top].Func, "testing.")
}

// outerName returns that of a function, or of the one that a closure is in.
func outerName(function string) string {
	_, name, _ := strings.Cut(frames.Short(function), ".")
	name, _, _ = strings.Cut(name, ".")
	return name
}

// testName is "" if the test is on none of the frames, as in a cleanup.
func testName(s *stack) string {
	for _, f := range slices.Backward(s.frames) {
		if name := outerName(f.Func); strings.HasPrefix(name, "Test") && name != "TestMain" {
			return name
		}
	}
	return ""
}

// testOf names a goroutine's test by the function of the outermost test above it. Which of several subtests it is, a dump does not say.
func (d *Dump) testOf(g *goroutine, running []test) test {
	const maxNesting = 16
	var among []test
	var root string
	for range maxNesting {
		for _, f := range g.stack.frames {
			name := outerName(f.Func)
			isIn := func(t test) bool { return t.name == name || strings.HasPrefix(t.name, name+"/") }
			if slices.ContainsFunc(running, isIn) {
				root, among = name, slices.DeleteFunc(slices.Clone(running), func(t test) bool { return !isIn(t) })
			}
		}
		parent, known := d.byID[g.creator]
		if !known {
			break
		}
		g = &d.goroutines[parent]
	}
	if among == nil {
		root, among = "a test", running
	}
	oldest := slices.MaxFunc(among, func(a, b test) int { return int(a.age/time.Second - b.age/time.Second) })
	if len(among) > 1 {
		oldest.name = root
	}
	return oldest
}
