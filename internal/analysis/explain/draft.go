package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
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

// finding is what became of one site of a request.
type finding struct {
	Wait
	own   doing
	links []doing // one for each of Chain
	// For a lock: how many goroutines held it in turn in the way that Chain
	// shows, and for how long in all.
	holders int
	heldFor time.Duration
	// For a wait that timed out or has not ended: what one of its own goroutines was still doing.
	unfinished *doing
}

// doing is what one goroutine did, in the detail that a sentence needs.
type doing struct {
	kind     Kind
	state    gotrace.State
	at       Frame    // the innermost frame of the program's own code
	callee   string   // what that called
	via      Frame    // for a holder that ran: what the holding function called
	call     *Request // with kind Call, if known
	dial     bool
	ender    *traits // the stack that woke it; nil if no goroutine did
	unending bool    // it was still waiting when the trace ended
}

func (s *study) draft(story *story) *draft {
	r := story.request
	s.locate(r)
	d := &draft{Explanation: Explanation{Request: r, Timeline: story.timeline(), Waits: []Wait{}, Notes: []string{}}}
	if story.omitted > 0 {
		d.note("The timeline leaves out its last %s.", count(story.omitted, "event"))
	}
	k, whole := s.marks[r.ID], r.interval()
	w := newWalk(s.model, whole)
	handedOver := k != nil && k.starter != nil && k.ender != nil && k.starter != k.ender
	if k != nil {
		w.timeline(cmp.Or(k.ender, k.starter), "", handedOver, whole.from, whole.to)
	}
	unknown := time.Duration(w.split[Unknown])
	if d.Traced = k != nil && unknown <= r.Duration/2; !d.Traced {
		d.fromEvents(story)
		// A session takes requests a moment before its trace starts.
		if d.Cause.Kind == Unknown && s.seen && whole.from < s.first {
			d.Cause.Summary += " It is older than the execution trace."
		}
		d.note("%s", s.whyUntraced())
		return d
	}
	for _, kind := range splitOrder {
		if w.split[kind] > 0 {
			d.Time = append(d.Time, Part{kind, time.Duration(w.split[kind])})
		}
	}
	delete(w.sites, siteKey{kind: Unknown})
	sites := slices.SortedFunc(maps.Values(w.sites), func(a, b *site) int {
		return cmp.Or(cmp.Compare(b.total, a.total), cmp.Compare(a.first.from, b.first.from), cmp.Compare(a.first.kind, b.first.kind))
	})
	for i, site := range sites {
		if i == 0 || i < maxWaits && site.total >= int64(r.Duration/50) {
			d.findings = append(d.findings, s.finding(site, story))
		}
	}

	if unknown > r.Duration/20 {
		d.note("%s", s.whyUntraced())
	}
	if handedOver {
		d.note("It began on one goroutine and ended on another. This follows the second, which may have done other work meanwhile.")
	}
	if w.exhausted() {
		d.note("Its waits involve too many goroutines to follow them all.")
	}
	if queued := time.Duration(k.queued); k.Kind == activity.Request && queued > max(r.Duration/4, time.Millisecond) {
		d.note("Before its handler began it waited another %s for a CPU, which its client felt but its duration leaves out.", short(queued))
	}
	return d
}

func (d *draft) note(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

func (s *study) finding(site *site, story *story) *finding {
	end := site.chief()
	chief := end.chief()
	path := chief.path
	if last := &path[len(path)-1]; last.kind == Running {
		last.stack = s.hottest(end)
	}
	f := &finding{
		Wait: Wait{
			Kind: path[0].kind, Offset: time.Duration(site.first.from - story.request.interval().from),
			Duration: time.Duration(site.total), Count: site.count, Stack: framesOf(s.frames(path[0].stack)), Guess: end.guess,
		},
		own: s.doing(&path[0], story), holders: len(end.cases), heldFor: time.Duration(end.total),
	}
	if f.Kind == Running && f.Stack == nil && story.cpu.top != nil {
		f.Stack, f.own.at = framesOf(story.cpu.top), place(story.cpu.top)
	}
	if f.Kind == Timeout || f.Kind == Channel && f.own.unending {
		f.unfinished = s.unfinished(&path[0], story)
	}
	for i := 1; i < len(path) && path[i].kind != Unknown; i++ {
		h := &path[i]
		did := s.doing(h, story)
		link := Link{
			Relation: h.relation, Kind: h.kind, Duration: time.Duration(chief.total), Goroutine: h.g.id,
			At: did.at, Stack: framesOf(s.frames(h.stack)),
		}
		if h.holder != "" {
			link.At = s.holderFrame(h, &path[i-1])
			if at := slices.Index(link.Stack, link.At); at > 0 && h.kind == Running && slices.Index(link.Stack, did.at) < at-1 {
				did.via = link.Stack[at-1]
			}
		} else if !hasPlace(h.kind) && !isOwn(did.at) {
			did.at, link.At = Frame{}, s.identify(h)
		}
		// Of many short holds in turn, no one request is to blame.
		k := s.owner(h.g, h.from+(h.to-h.from)/2)
		if k != nil && k.ID != story.request.ID && !end.guess && h.relation != behind && chief.total >= site.total/4 {
			link.Request = s.other(k)
		}
		f.Chain, f.links = append(f.Chain, link), append(f.links, did)
	}
	return f
}

// identify returns a frame of the program's own code that a hop's goroutine was
// seen in soon after, or else the function that it started in, for a hop that has none.
func (s *study) identify(h *hop) Frame {
	const soon = 16
	for _, seg := range h.g.segments[h.index:min(h.index+soon, len(h.g.segments))] {
		if at := s.traits(seg.stack).place; isOwn(at) {
			return at
		}
	}
	if first := h.g.segments[0]; first.start == h.g.created && isOwn(s.traits(first.stack).place) {
		return s.traits(first.stack).place
	}
	return Frame{}
}

// unfinished returns what the oldest goroutine that a request started, and that
// outlived one of its waits, was doing late in that wait.
func (s *study) unfinished(wait *hop, story *story) *doing {
	var oldest *hop
	for _, g := range s.goroutines {
		if !startedBy(g, wait.g, story.request.interval().from) || oldest != nil && g.created > oldest.g.created {
			continue
		}
		h := hop{relation: waitedFor, g: g, index: g.find(wait.from + (wait.to-wait.from)*3/4), interval: wait.interval}
		if h.index >= 0 && g.segments[max(g.find(wait.to-1), 0)].state() != gotrace.Gone && isOwn(s.identify(&h)) {
			oldest = &h
		}
	}
	if oldest == nil {
		return nil
	}
	oldest.segment = oldest.g.segments[oldest.index]
	// The timeout may have ended this wait too, which says nothing new.
	if oldest.kind = newWalk(s.model, wait.interval).classify(oldest); oldest.kind == Timeout {
		oldest.kind = Channel
	} else if oldest.kind == Unknown {
		return nil
	}
	return new(s.doing(oldest, story))
}

// holderFrame returns the line of the function that holds a lock: where it was,
// or else where it unlocked.
func (s *study) holderFrame(h, waiter *hop) Frame {
	if f, ok := frameIn(s.frames(h.stack), h.holder); ok {
		return f
	}
	for _, sec := range s.sections(s.traits(waiter.stack).lockCaller) {
		if sec.fn == h.holder {
			return Frame{sec.fn, sec.file, cmp.Or(sec.first, sec.last)}
		}
	}
	return Frame{Func: h.holder}
}

func (s *study) doing(h *hop, story *story) doing {
	here := s.traits(h.stack)
	d := doing{kind: h.kind, state: h.state(), at: here.place, dial: here.dial}
	stack := s.frames(h.stack)
	if i := slices.IndexFunc(stack, func(f event.Frame) bool { return frameOf(f) == d.at }); i > 0 {
		d.callee = stack[i-1].Func
	}
	if waker := s.wake(h.segment); waker.by != nil {
		d.ender = s.traits(waker.stack)
	}
	d.unending = h.g.end(h.index) >= s.run.to
	if k := h.g.markAt(h.from + (h.to-h.from)/2); h.kind == Call && k != nil && k.Kind == activity.Client {
		d.call = &Request{ID: k.ID, Name: k.Name}
		if i := slices.IndexFunc(story.calls, func(c *Request) bool { return c.ID == k.ID }); i >= 0 {
			d.call = story.calls[i]
		}
	}
	return d
}

// finish writes the sentences, and picks the cause.
func (d *draft) finish() *Explanation {
	for i, f := range d.findings {
		f.Summary = f.describe()
		if f.Kind != Running {
			d.Waits = append(d.Waits, f.Wait)
		}
		if i == 0 {
			d.Cause = f.cause()
		}
	}
	if len(d.findings) > 1 && d.findings[1].Duration > d.Request.Duration/4 {
		d.Cause.Summary += " " + d.findings[1].describeAside()
	}
	if d.Cause.Kind == "" {
		d.Cause = Cause{Kind: Unknown, Summary: "It took no time that could be measured."}
	}
	if d.Time == nil {
		d.Time = []Part{}
	}
	return &d.Explanation
}

func (f *finding) cause() Cause {
	c := Cause{Kind: f.Kind, Summary: f.Summary, Duration: f.Duration, Guess: f.Guess, Stack: f.Stack}
	if f.own.at.Func != "" {
		c.At = &f.own.at
	}
	if f.own.call != nil {
		c.call = callee(f.own.call)
	}
	if f.Kind == Channel && f.unfinished != nil && f.unfinished.kind == Runnable {
		c.Kind = Runnable
	}
	n := len(f.Chain)
	if n == 0 || f.Guess {
		return c
	}
	switch last := f.Chain[n-1]; {
	case last.Relation != heldBy && (last.Kind == Runnable || last.Kind == GC):
		// That goroutine did nothing wrong: it met what any other might have.
		c.Kind = last.Kind
	case last.At.Func != "":
		c.Culprit = &Culprit{Frame: last.At, Kind: last.Kind, Doing: f.links[n-1].at, Request: last.Request}
	}
	return c
}

// fromEvents says what can be said without the trace.
func (d *draft) fromEvents(story *story) {
	r, whole := story.request, story.request.interval()
	var spans []interval
	for _, c := range story.calls {
		spans = append(spans, c.interval())
	}
	calling := min(time.Duration(merge(spans).within(whole.from, whole.to)), r.Duration)
	running := min(story.cpu.total, r.Duration-calling)
	for _, p := range []Part{{Running, running}, {Network, calling}, {Unknown, r.Duration - running - calling}} {
		if p.Duration > 0 {
			d.Time = append(d.Time, p)
		}
	}

	c := Cause{Kind: Unknown, Duration: r.Duration - running - calling}
	c.Summary = fmt.Sprintf("Events and samples do not show where %s of it went.", short(c.Duration))
	switch {
	case calling > r.Duration/2:
		call := slices.MinFunc(story.calls, slowestFirst)
		c = Cause{Kind: Call, Duration: calling, call: callee(call)}
		c.Summary = fmt.Sprintf("It spent %s in the outbound call %s%s.", short(calling), call.Name, outcome(call))
		if len(story.calls) > 1 {
			c.Summary = fmt.Sprintf("It spent %s in %d outbound calls. The longest, at %s, was %s%s.",
				short(calling), len(story.calls), short(call.Duration), call.Name, outcome(call))
		}
	case running > r.Duration/2:
		c = Cause{Kind: Running, Duration: running, At: new(place(story.cpu.top)), Stack: framesOf(story.cpu.top)}
		c.Summary = fmt.Sprintf("By its CPU samples it ran for about %s, most of all in %s.", short(running), where(*c.At))
	case r.Stack != nil:
		c.At = new(place(eventFrames(r.Stack)))
		c.Summary = fmt.Sprintf("It is now in %s. Events and samples do not show for how long, or why.", where(*c.At))
	case story.wall.total > r.Duration/2:
		c.At, c.Guess = new(place(story.wall.top)), true
		c.Summary = fmt.Sprintf("Wall samples found it most often in %s. They do not show why.", where(*c.At))
	case len(story.spans) > 0:
		span := slices.MinFunc(story.spans, slowestFirst)
		c.Summary += fmt.Sprintf(" Its longest activity, at %s, was %s.", short(span.Duration), span.Name)
	}
	d.Cause = c
}
