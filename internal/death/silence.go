package death

import (
	"fmt"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// stalledAfter is how long a request must have been in flight to suggest that the process hung.
const stalledAfter = 2 * time.Second

// judgeSilence is for an end with no crash text.
func (d *Death) judgeSilence(e *Evidence) {
	full, use := reachedLimit(e.Memory)
	logged, usual := e.lastErrors()
	switch fatal := len(logged) > 0 && logged[len(logged)-1].Fatal; {
	case fatal, len(logged) > 0 && !full && !e.Killed:
		d.Kind, d.Probable, d.LastErrors, d.Message = LoggedError, !fatal, logged, logged[len(logged)-1].Message
		var quotes []string
		for _, line := range logged {
			quotes = append(quotes, line.quote())
		}
		d.Summary = "The process exited just after it logged " + strings.Join(quotes, " and then ") + ", which is the likely cause."
	case full && e.Killed:
		d.Kind = rt.CrashOutOfMemory
		d.Summary = "The process ran out of memory, and the kernel killed it: " + use + ", and its cgroup has counted the kill."
	case full:
		d.Kind, d.Probable = rt.CrashOutOfMemory, true
		d.Summary = "The process probably ran out of memory and was killed: " + use + "."
	case e.Killed:
		d.Kind, d.Probable = rt.CrashOutOfMemory, true
		d.Summary = "The process probably ran out of memory and was killed: its cgroup has counted such a kill, though that may have been of another process."
	case e.ClosedInPanic:
		d.Kind, d.Probable = rt.CrashPanic, true
		d.Summary = "The process probably died of a panic, which was under way as its diagnostics server was closed. The black box has no text of it, since " + e.WhyNoText + "."
	default:
		d.judgeUnknown(e, usual)
	}
}

// judgeUnknown is for an end with no cause in sight. It may still leave a doubt.
func (d *Death) judgeUnknown(e *Evidence, usual []LogLine) {
	const ended = "The process ended without closing its diagnostics server"
	switch stalled, found := e.stalled(); {
	case found:
		r := stalled.request(e.Last)
		d.Doubt = Stalled
		d.Summary = fmt.Sprintf("%s, and may have been killed because it hung: %s had been in flight for %v.", ended, r, r.Duration.Round(time.Second))
	case e.WhyNoText != "":
		d.Doubt = NoEvidence
		d.Summary = ended + "."
	case len(usual) > 0:
		d.Doubt, d.LastErrors = UsualError, usual[len(usual)-1:]
		d.Summary = ended + ", just after it logged " + d.LastErrors[0].quote() + ". It had outlived that error before, so the black box cannot tell whether it is the cause."
	default:
		if e.Unrecorded > 0 {
			d.Doubt = NoEvidence
		}
		d.Summary = ended + ", with no crash text and no error logged just before. The black box cannot tell why: " +
			"an unhandled SIGTERM, SIGKILL, os.Exit, a return from main and a fault on a thread of C's all look alike."
	}
	if e.WhyNoText != "" {
		d.Summary += " The black box cannot tell a crash from a kill or os.Exit, since " + e.WhyNoText + "."
	}
	if e.Rebooted {
		d.Summary += " The machine has been restarted since."
	}
}

// stalled returns the oldest request that had been in flight for long, and for much longer than
// others of its route took. So neither a stream nor, mostly, a long poll is one.
func (e *Evidence) stalled() (request Served, found bool) {
	for _, s := range e.InFlight() {
		if age := time.Duration(e.Last - s.Start); !s.Work.Stream && age >= max(stalledAfter, 2*e.Longest[s.Work.Route]) {
			return s, true
		}
	}
	return Served{}, false
}
