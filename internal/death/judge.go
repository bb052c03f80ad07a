package death

import (
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	maxText    = 8 << 10
	maxMessage = 300
	maxListed  = 20
	// hugeAllocation is an object so large that whoever asked for it is no bystander.
	hugeAllocation = 64 << 20
)

// Evidence is what a dead process left. Times are Unix nanoseconds.
type Evidence struct {
	Process       event.Process
	Started, Last int64
	// Unrecorded is how long the process lived on after its last recorded event.
	Unrecorded time.Duration

	CrashText string // without its secrets
	// WhyNoText is set if a crash would have left no text here. It completes "since …".
	WhyNoText string
	// ClosedInPanic says that the diagnostics server was closed while a panic was under way.
	ClosedInPanic bool
	Errors        Errors

	// Requests has those in flight, and may have some that had ended. Exact says that it
	// is as of the death itself, and lacks none that was in flight.
	Requests      []Served
	Exact         bool
	InFlightTotal int
	// Longest has, by route, the longest time that a request took to end.
	Longest map[string]time.Duration

	Memory []Reading // oldest first
	// Killed says that the kernel has since killed a process of this one's cgroup for memory.
	Killed bool
	// Rebooted says that the machine has been restarted since.
	Rebooted bool
}

// Judge says how the process died, and on what grounds. Package deathtext makes the summary of the two.
func Judge(e *Evidence) (*Death, *Grounds) {
	g := &Grounds{Evidence: e}
	d := &Death{Kind: Unknown, Time: time.Unix(0, e.Last).UTC(), Started: time.Unix(0, e.Started).UTC()}
	for _, s := range e.InFlight() {
		if d.InFlightTotal++; len(d.InFlight) < maxListed {
			d.InFlight = append(d.InFlight, s.request(e.Last))
		}
	}
	d.InFlightTotal = max(d.InFlightTotal, e.InFlightTotal)
	d.Text = startOf(e.CrashText)
	if crash, ok := rt.ParseCrash(e.CrashText); ok {
		d.judgeCrash(g, &crash)
	} else {
		d.judgeSilence(g)
	}
	return d, g
}

func (d *Death) judgeCrash(g *Grounds, c *rt.Crash) {
	d.Kind, d.Message, g.Crashed = c.Kind, clip(c.Message, maxMessage), true
	if c.Kind == rt.CrashOutOfMemory && c.Allocating >= hugeAllocation {
		g.HugeAllocation = c.Allocating
	}
	culpable := !c.MayBeBystander() || g.HugeAllocation > 0
	stack := slices.DeleteFunc(c.Origin, func(f event.Frame) bool { return f.File == "_cgo_gotypes.go" }) // cgo's stubs are in no file of the user's
	if at := frames.For(g.Process).Place(stack); at.Func != "" && culpable {
		d.At = &Frame{at.Func, at.File, at.Line}
	} else if at.Func != "" && c.Kind != rt.CrashSignal {
		g.Bystander = &Frame{at.Func, at.File, at.Line}
	}
	if culpable {
		d.blame(g, c)
	}
}

// startOf shortens a crash's text so that a long value leaves room for the stack after it.
func startOf(text string) string {
	text = strings.TrimLeft(text, "\n")
	if stack := strings.Index(text, "\ngoroutine "); stack > maxText/2 && len(text) > maxText {
		text = clip(text, maxText/2) + "\n" + text[stack:]
	}
	return clip(text, maxText)
}
