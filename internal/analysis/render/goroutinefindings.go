package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/analysis/waitgraph"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Lock is a line that locks, and how many goroutines wait there.
type Lock struct {
	model.Frame
	Count int64 `json:"count"`
	// Inside is the line of a library that locks, if that is not the user's own.
	Inside model.Frame `json:"inside,omitzero"`
}

func lockLines(groups []*rules.Goroutines) []Lock {
	lines := []Lock{}
	for _, g := range groups {
		if g.State != frames.Mutex {
			continue
		}
		line := Lock{Frame: g.At}
		if g.Stack.LockOwner() == frames.ThirdParty && g.Stack.LockCaller.Func != g.At.Func {
			line.Inside = g.Stack.LockCaller
		}
		i := slices.IndexFunc(lines, func(l Lock) bool { return l.Frame == line.Frame && l.Inside == line.Inside })
		if i < 0 {
			i, lines = len(lines), append(lines, line)
		}
		lines[i].Count += g.Count()
	}
	return lines
}

func (d *draft) hungLocks(locks *rules.HungLocks) {
	var total int64
	var atLeast time.Duration
	var lines []string
	for _, l := range lockLines(locks.Groups) {
		total, lines = total+l.Count, append(lines, fmt.Sprintf("%s in %s%s", words.Number(l.Count), l.Frame, when(l.Inside.Func != "", " at "+l.Inside.String())))
	}
	for _, g := range locks.Groups {
		atLeast = max(atLeast, g.Longest)
	}
	evidence := "none has got it for at least " + words.Duration(atLeast)
	if locks.Counted {
		evidence = "their number never fell in " + words.Duration(d.result.Census.Span) + ", though a very busy mutex can look the same"
	}
	if locks.Nested != nil {
		d.say("Probably a deadlock: %s each wait for a mutex while they seem to hold another.", words.List(frameNames(locks.Nested), mostListed))
		d.Advice = adviceByHang[waitgraph.OppositeOrders]
	} else {
		d.sayCulprit("holds a mutex")
		d.Advice = "Stacks alone do not prove who holds it. Look for a holder that waits for something else, a path that never unlocks, or two locks taken in opposite orders."
	}
	d.say("%s waiting for a mutex, and %s. They lock at: %s.%s", are(total, "goroutine"), evidence, words.List(lines, 20), amongThem(locks.Groups))
	d.sayVictims()
	d.Evidence["locks"], d.Evidence["guess"], d.ask = lockLines(locks.Groups), true, askGoroutines
}

// sayVictims adds what is known of a hang's requests, beyond the wait that they are in.
func (d *draft) sayVictims() {
	for _, g := range d.found.Victims {
		switch c := g.Cause(); c.Detail.(type) {
		case *rules.HungLocks, *rules.Hang:
		default:
			if c.Wait != nil && (c.Detail != nil || len(c.Wait.Steps) > 1 || c.Wait.Own().Call != nil) {
				d.say("%s", headline(g.Explanation))
			}
		}
	}
}

func (d *draft) unmoved(g rules.Unmoved) {
	if len(d.Culprits) > 0 && d.Culprits[0].Func != g.At.Func {
		d.sayCulprit("is what they wait for")
	}
	d.say("%s", groupSummary(g.Goroutines))
	d.Advice = "Find what should have ended that wait, and give it a deadline or a context."
	d.Evidence["count"], d.Evidence["atLeastNs"], d.ask = g.Count(), g.Longest, askGoroutines
	if len(g.Requests) > 0 {
		r := g.Requests[0]
		d.say("The oldest on record is %s, in flight for %s.", words.Clip(r.Name), words.Duration(r.Duration))
		d.Evidence["request"], d.Evidence["route"] = r.ID, r.Route
	} else if g.Serving() && g.State == frames.Receive {
		d.Advice += " An idle stream looks the same, unless it also selects on its request's context."
	}
	for _, victims := range d.found.Victims {
		d.Advice = cmp.Or(adviceByPattern[victims.Cause().Pattern], d.Advice)
	}
	d.sayVictims()
}

func (d *draft) growing(g rules.Growing) {
	if g.Origin != nil && g.Origin.Place.Func != g.StartedBy.Func {
		d.sayCulprit("leaves goroutines behind")
	}
	d.say("%s", groupSummary(g.Goroutines))
	switch {
	case g.AwaitsBody():
		d.Advice = "Close the body of every response, on every path: defer resp.Body.Close()."
	case g.Serving():
		d.Advice = "They may be new clients, or never end when a client leaves. See that each also waits for its request's context."
	default:
		d.Advice = "Give them a way to end: a context that is cancelled, a channel that is closed or has a buffer, a body or a connection that is closed."
	}
	d.Evidence = Evidence{"count": g.Count(), "growth": g.Rise.Change(), "perSecond": g.Rise.PerSecond(), "startedBy": pointer(g.StartedBy)}
	if len(g.Routes) > 0 {
		d.Evidence["route"] = g.Routes[0].Route
	}
	d.ask = askGoroutines
}

func (d *draft) growingTotal(g rules.GrowingTotal) {
	count := d.result.Counters.Now().Goroutines
	d.say("Goroutines grew by %s in %s, to %s.", words.Number(g.Rise.Change()), words.Duration(g.Rise.Span()), words.Number(count))
	d.Advice, d.ask = "A recording with go.goroutines says where they are.", askGoroutines
	d.Evidence = Evidence{"count": count, "growth": g.Rise.Change(), "perSecond": g.Rise.PerSecond()}
}

// doing completes "3 goroutines are".
var doing = map[frames.State]string{
	frames.Running: "running",
	frames.Syscall: "in a system call",
	frames.Mutex:   "waiting for a mutex",
	frames.Sync:    "waiting for a WaitGroup or a Cond",
	frames.Select:  "waiting in a select",
	frames.Receive: "waiting to receive from a channel",
	frames.Send:    "waiting to send on a channel",
	frames.Network: "waiting for the network",
	frames.Sleep:   "asleep",
}

func groupSummary(g *rules.Goroutines) string {
	subject, library := are(g.Count(), cmp.Or(when(g.Serving(), "handler"), "goroutine")), g.Stack.Library.Name
	text := fmt.Sprintf("%s %s in %s%s", subject, cmp.Or(doing[g.State], "waiting"), g.At, when(library != "", ", inside "+library))
	if g.Rise != nil && g.AwaitsBody() {
		text = fmt.Sprintf("%s waiting for the body of an HTTP response to be read or closed, in %s", subject, g.At)
	}
	text += when(g.Stuck && g.Longest > 0, fmt.Sprintf(", and %s did not move for at least %s", words.Number(max(g.Unmoved, 1)), words.Duration(g.Longest))) + "."
	if g.Rise != nil {
		text += fmt.Sprintf(" They grew by %s in %s, %.1f a second.", words.Number(g.Rise.Change()), words.Duration(g.Rise.Span()), g.Rise.PerSecond())
	}
	routes := words.List(g.RouteNames(), 3)
	switch {
	case g.Serving() && routes != "":
		return text + " They serve " + routes + "."
	case g.Serving():
		return text + when(g.Entry.Func != g.At.Func, " They serve requests to "+frames.Short(g.Entry.Func)+".")
	case g.StartedBy.Func != "":
		return text + fmt.Sprintf(" They were started by %s%s.", g.StartedBy, when(routes != "", ", in requests to "+routes))
	}
	return text + when(routes != "", " They were started in requests to "+routes+".")
}
