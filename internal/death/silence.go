package death

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// stalledAfter is how long a request must have been in flight to suggest that the process hung.
const stalledAfter = 2 * time.Second

// judgeSilence is for an end with no crash text.
func (d *Death) judgeSilence(g *Grounds) {
	g.AtLimit = reachedLimit(g.Memory)
	full := g.AtLimit != nil
	logged, usual := g.lastErrors()
	stalled, isStalled := g.stalled()
	switch fatal := len(logged) > 0 && logged[len(logged)-1].Fatal; {
	case fatal, len(logged) > 0 && !full && !g.Killed:
		d.Kind, d.Probable, d.LastErrors, d.Message = LoggedError, !fatal, logged, logged[len(logged)-1].Message
	case full, g.Killed:
		d.Kind, d.Probable = rt.CrashOutOfMemory, !full || !g.Killed
	case g.ClosedInPanic:
		d.Kind, d.Probable = rt.CrashPanic, true
	// From here on no cause is in sight, but there may be a doubt.
	case isStalled:
		d.Doubt, g.StalledRequest = Stalled, stalled.request(g.Last)
	case g.WhyNoText != "":
		d.Doubt = NoEvidence
	case len(usual) > 0:
		d.Doubt, d.LastErrors = UsualError, usual[len(usual)-1:]
	case g.Unrecorded > 0:
		d.Doubt = NoEvidence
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
