package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// A request's waits are listed while they are a fiftieth of its time, up to this many.
const maxWaits = 8

// draft is an explanation that still lacks its sentences, since those need the
// names of other requests.
type draft struct {
	Explanation
	findings []*finding // longest first
}

func (s *study) draft(h *history) *draft {
	r := h.request
	d := &draft{Explanation: Explanation{Request: r, Time: []Part{}, Waits: []Wait{}, Timeline: []Entry{}, Calls: []CallEntry{}, Notes: []string{}}}
	k, whole := s.marks[r.ID], r.interval()
	w := newWalk(s.model, h, whole)
	handedOver := k != nil && k.starter != nil && k.ender != nil && k.starter != k.ender
	if k != nil {
		w.timeline(s.goroutineOf(r), "", handedOver, whole.from, whole.to)
	}
	unknown := time.Duration(w.split[Unknown])
	// Of a request that is stuck, the end says as much as the whole would.
	known := r.Duration - unknown
	stuck := k != nil && r.InFlight && known > 0 && s.waitedThroughout(s.goroutineOf(r))
	// And a good stretch of the trace says more than events that show nothing.
	telling := known >= 2*AlwaysSlow && h.timeInCalls(anyCall)+h.cpu.total <= r.Duration/2
	if d.Traced = k != nil && (unknown <= r.Duration/2 || stuck || telling); !d.Traced {
		s.draftFromEvents(d, h)
		return d
	}
	for _, kind := range splitOrder {
		if w.split[kind] > 0 {
			d.Time = append(d.Time, Part{kind, time.Duration(w.split[kind])})
		}
	}
	for i, site := range w.rankedSites() {
		if i == 0 || i < maxWaits && site.total >= int64(r.Duration/50) {
			f := s.finding(site, h)
			f.known, d.findings = known, append(d.findings, f)
		}
	}

	if unknown > r.Duration/20 {
		d.note("%s", s.whyUntraced(r))
	}
	if handedOver {
		d.note("It began on one goroutine and ended on another. This follows the second, which may have done other work meanwhile.")
	}
	if w.exhausted() {
		d.note("Its waits involve too many goroutines to follow them all.")
	}
	if queued := time.Duration(k.queued); k.Kind == activity.Request && queued > max(r.Duration/4, time.Millisecond) {
		d.note("Before its handler began it waited another %s for a CPU, which its client felt but its duration leaves out.", words.Duration(queued))
	}
	return d
}

func (e *Explanation) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// conclude applies the rules, writes the sentences, and picks the cause.
func (s *study) conclude(d *draft) *Explanation {
	for _, f := range d.findings {
		for _, apply := range rules {
			apply(s, f)
		}
		if f.Summary = f.describe(); f.Kind != Running {
			d.Waits = append(d.Waits, f.Wait)
		}
	}
	if len(d.findings) == 0 {
		if d.Cause.Kind == "" {
			d.Cause = Cause{Kind: Unknown, Summary: "It took no time that could be measured."}
		}
		d.causeKey = cmp.Or(d.causeKey, string(Unknown))
		return &d.Explanation
	}

	f := d.findings[0]
	d.Cause = f.cause()
	if len(d.findings) > 1 && d.findings[1].Duration > d.Request.Duration/4 {
		d.Cause.Summary += " " + d.findings[1].describeAside()
	}
	d.causeKey, d.detail, d.site, d.slowCall = f.key(&d.Cause), f.detail, f.steps[0].stack.path, outboundOf(f)
	for _, st := range f.steps {
		if st.request != nil {
			d.suspects = append(d.suspects, st.request.ID)
		}
	}
	for _, h := range f.holders {
		if h.Request != nil {
			d.suspects = append(d.suspects, h.Request.ID)
		}
	}
	return &d.Explanation
}

func (f *finding) cause() Cause {
	own, root := f.steps[0], f.root()
	c := Cause{
		Kind: f.Kind, Summary: f.Summary, Duration: f.Duration, Guess: f.Guess, Stack: f.Stack,
		Pattern: f.pattern, Holders: f.holders, Culprit: f.culprit,
	}
	if own.at.Func != "" {
		c.At = &own.at
	}
	if isRemote(root.kind) || root.kind == Pool {
		c.Library, c.System, c.Count = root.library(), root.system(), root.roundTrips
		if root.call != nil {
			c.Operation = root.call.name
		}
	}
	if f.starved {
		c.Kind, c.Culprit = Runnable, nil
		return c
	}
	if f.proven < 2 || f.Guess {
		return c
	}
	switch last := f.Chain[f.proven-2]; {
	case last.Relation != heldBy && (last.Kind == Runnable || last.Kind == GC):
		// That goroutine did nothing wrong: it met what any other might have.
		c.Kind = last.Kind
	case c.Culprit == nil && last.At.Func != "":
		c.Culprit = &Culprit{Frame: last.At, Kind: last.Kind, Doing: root.at, Request: last.Request}
	}
	return c
}

// key returns a text that is the same for the findings of one cause, and for no others.
func (f *finding) key(c *Cause) string {
	own, root := f.steps[0], f.root()
	what := root.at.Func
	switch {
	case isRemote(root.kind) && root.call != nil:
		what = strconv.Itoa(root.stack.path) + root.call.group.work.Name()
	case isRemote(root.kind):
		// Nothing says what was asked, so the same code may have asked each route something else.
		what = strconv.Itoa(root.stack.path)
		if c.Kind != Lock {
			what += f.request.Method + f.request.Route
		}
	case !hasPlace(root.kind) && root != own:
		what = ""
	case hasPlace(root.kind) && c.Kind != Lock:
		what = strconv.Itoa(root.stack.path)
	}
	switch {
	case c.Kind == Runnable || c.Kind == GC:
		return string(c.Kind)
	case f.sameAs != "":
		return f.sameAs
	case c.Culprit != nil:
		what += " " + c.Culprit.Func
	}
	return fmt.Sprint(c.Kind, " ", f.pattern, " ", c.Guess, " ", what)
}
