package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/analysis/waitgraph"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

func (d *draft) stalled(s rules.Stalled) {
	d.say("%s was held up for at least %s in a write to %s, which was not reading. That write has since ended.",
		s.Stack.Place, words.Duration(s.For), cmp.Or(words.Clip(s.Peer), "a socket"))
	d.Advice, d.Evidence["peer"], d.Evidence["atLeastNs"] = adviceOnStall, s.Peer, s.For
}

// Waiting is some goroutines of a hang, in its evidence.
type Waiting struct {
	Count    int         `json:"count"`
	At       model.Frame `json:"at"`
	WaitsFor string      `json:"waitsFor,omitempty"`
	// Does and Has word what it does and what others want of it, as in "sleeps" and "holds main.mu".
	Does     string        `json:"does"`
	Has      string        `json:"has,omitempty"`
	Holds    string        `json:"holds,omitempty"`
	LockedAt model.Frame   `json:"lockedAt,omitzero"`
	Guess    bool          `json:"guess,omitempty"` // that it holds that
	Route    string        `json:"route,omitempty"`
	Stack    []model.Frame `json:"stack"`
}

// hangText words one hang.
type hangText struct{ *rules.Hang }

func (d *draft) hang(h *rules.Hang) {
	const mostBehind = 20
	text := hangText{h}
	if h.Pattern == waitgraph.Overdue && len(d.Culprits) > 0 && d.Culprits[0].Func != text.place(h.Links[0].Group).Func {
		d.sayCulprit("is what they wait for")
	}
	d.say("%s %s", text.root(), text.behind())
	if n := text.openBodies(); n > 0 {
		d.say("The bodies of %s have stayed open as long, and each keeps a connection.", words.Count(n, "response"))
	}
	d.say("%s", text.outcome())
	d.Advice, d.ask = text.advice(), askGoroutines
	var root, behind []Waiting
	for _, link := range h.Links {
		w := text.waiting(link.Group)
		if link.Holds != nil {
			w.Has, w.Holds, w.Guess = text.has(link, "holds"), objectName(link.Holds), link.Holder.Guess
		}
		if holdsLock(link) {
			w.LockedAt = text.who(link)
		}
		root = append(root, w)
	}
	for _, w := range h.Behind[:min(len(h.Behind), mostBehind)] {
		behind = append(behind, text.waiting(w))
	}
	d.Evidence = Evidence{"pattern": h.Pattern, "count": h.Goroutines(), "atLeastNs": h.For, "root": root, "cycle": h.IsCycle, "behind": behind}
	if h.IsDeadlock() {
		d.Evidence["locks"], d.Evidence["guess"] = lockLines(h.Groups), len(d.Culprits) == 0 || d.Culprits[0].Guess
	}
	if i := slices.IndexFunc(h.Groups, func(g *rules.Goroutines) bool { return len(g.Requests) > 0 }); i >= 0 {
		r := h.Groups[i].Requests[0]
		d.Evidence["request"], d.Evidence["route"] = r.ID, r.Route
	}
	d.sayVictims()
}

// outcome says what a dump knows of how the waits ended, or that it knows nothing.
func (t hangText) outcome() string {
	fatal := t.Fatal()
	timedOut := fatal != nil && t.Facts.Death.Kind == death.TimedOut
	var tests []string
	for _, w := range t.Waiters {
		if test := words.Clip(w.Job) + when(timedOut && w.JobAge > 0, " after "+w.JobAge.String()); t.noun(w) == "test" && test != "" && !slices.Contains(tests, test) {
			tests = append(tests, test)
		}
	}
	held := when(tests != nil, "That holds up "+words.List(tests, 3)+". ")
	switch {
	case timedOut:
		return "go test gave up on " + words.List(tests, 3) + "."
	case fatal != nil:
		return held + "The runtime ended the process, since all its goroutines were asleep."
	}
	return held + when(t.IsUntimed() && !t.IsDeadlock(), "The dump does not show that this has lasted; diagpipe diff with a later one would.")
}

// openBodies counts the responses that are neither read nor closed, if the root waits for a connection.
func (t hangText) openBodies() (n int) {
	waits, root := &t.Facts.Waits, t.Links[0].Group
	for i := 0; waits.StackOf(root).Has(frames.AwaitsConnection) && i < len(waits.Look.Groups); i++ {
		if w := &waits.Look.Groups[i]; w.Kind == event.WaitSelect && w.For >= root.For/2 && waits.StackOf(w).Has(frames.ReadsResponses) {
			n += w.Count
		}
	}
	return n
}

// atLeast says how long something has lasted, if that is known.
func atLeast(d time.Duration) string {
	if d%time.Minute == 0 { // as a dump gives it
		return when(d > 0, " for at least "+words.Count(int64(d/time.Minute), "minute"))
	}
	return " for at least " + words.Duration(d)
}

// isAnother reports whether a link holds one object and waits for another of the same name.
func isAnother(link waitgraph.Link) bool {
	return link.Holds != nil && link.Waits != nil && link.Holds != link.Waits && objectName(link.Holds) == objectName(link.Waits)
}

func (t hangText) waiting(w *event.Waiters) Waiting {
	stack := t.Facts.Waits.StackOf(w)
	return Waiting{Count: w.Count, At: stack.Place, WaitsFor: objectsOf(t.Facts.Waits.Look, w), Does: t.does(w, stack.Place), Route: routeOf(w), Stack: stack.Frames}
}

func routeOf(w *event.Waiters) string {
	return (&event.Record{Labels: w.Labels}).Label(event.RouteLabel)
}

func (t hangText) place(w *event.Waiters) model.Frame { return t.Facts.Waits.StackOf(w).Place }

// who returns the line that stands for a link: where it took its lock, if it has one that others want.
func (t hangText) who(link waitgraph.Link) model.Frame {
	if link.Holder == nil || !holdsLock(link) {
		return t.place(link.Group)
	}
	return words.FrameOf(t.Facts.Program.Place(frames.LockHolder(link.Holder.Stack.Frames, link.Group.Stack.Frames)))
}

func holdsLock(link waitgraph.Link) bool {
	return link.Holder != nil && link.Holder.Role.IsHold()
}

// root tells the hang from its root, and begins with the first culprit.
func (t hangText) root() string {
	first := t.Links[0]
	who, object := t.who(first), objectsOf(t.Facts.Waits.Look, first.Group)
	switch t.Pattern {
	case waitgraph.OppositeOrders, waitgraph.MixedCycle:
		return t.cycle()
	case waitgraph.LockedTwice:
		return fmt.Sprintf("%s %s, and waits for it again%s.", who, t.has(first, "holds"), t.in(first.Group, who))
	case waitgraph.ReadLockTwice:
		return fmt.Sprintf("%s %s, and waits to read it again%s, behind a writer that waits for the first.", who, t.has(first, "holds"), t.in(first.Group, who))
	case waitgraph.NeverReleased, waitgraph.HolderUnknown:
		return t.unheld(object)
	case waitgraph.HolderBlocked, waitgraph.HolderRunning:
		// Those behind may have queued for longer than this one has had its turn.
		long := first.Group.For
		if t.Pattern == waitgraph.HolderRunning && first.Holds != nil {
			long = min(t.For, first.Holds.Quiet)
		}
		if !holdsLock(first) {
			return fmt.Sprintf("%s %s, but%s it %s.", who, t.has(first, ""), atLeast(long), t.does(first.Group, who))
		}
		return fmt.Sprintf("%s %s%s, while it %s.%s", who, t.has(first, cmp.Or(when(long > 0, "has held"), "holds")), atLeast(long), t.does(first.Group, who),
			when(first.Group.Unwakeable, " Nothing can ever wake it."))
	}
	n := t.countAt(who)
	them := cmp.Or(when(n > 1, "them"), "it")
	text := fmt.Sprintf("%s %s. %s waited there%s.", who, t.does(first.Group, who),
		words.Count(n, t.noun(first.Group))+cmp.Or(when(n > 1, " have"), " has"), when(t.For > 0, when(n > 1, ", the first")+atLeast(t.For)))
	if n == 1 && t.For == 0 && t.noun(first.Group) == "test" { // the outcome names it
		text = fmt.Sprintf("%s %s.", who, t.does(first.Group, who))
	}
	switch {
	case t.Pattern == waitgraph.NoReceiver && first.Group.Unwakeable:
		text += " No receiver is left."
	case t.Pattern == waitgraph.NoReceiver && t.Facts.Waits.IsMoment && !t.Facts.Waits.Look.Searched:
	case t.Pattern == waitgraph.NoReceiver:
		text += " No goroutine is seen to receive from that channel."
	case t.Pattern == waitgraph.NoSender:
		text += " Nobody is left to send on that channel or close it."
	case t.Pattern == waitgraph.Unwakeable && first.Group.Kind == event.WaitGroup:
		text += " Nobody is left to call Done."
	case t.Pattern != waitgraph.Overdue:
		text += " Nothing can ever wake " + them + "."
	}
	if creator := first.Group.Creator; creator.Func != "" && !t.Facts.IsWork(first.Group) {
		text += fmt.Sprintf(" %s started %s%s.", words.FrameOf(creator), them, when(routeOf(first.Group) != "", ", in requests to "+routeOf(first.Group)))
	}
	return text
}

// noun says what each of some waiters is.
func (t hangText) noun(w *event.Waiters) string {
	switch {
	case w.Jobs > 0 && t.Facts.Waits.IsMoment: // a dump knows of no other job
		return "test"
	case w.Jobs > 0 && !t.Facts.Waits.StackOf(w).Has(frames.Handler):
		return "job"
	case t.Facts.IsWork(w):
		return "request"
	}
	return "goroutine"
}

// countAt returns how many of the hang's goroutines wait at a line.
func (t hangText) countAt(line model.Frame) (n int) {
	for _, w := range t.Waiters {
		if t.place(w) == line {
			n += w.Count
		}
	}
	return n
}

// cycle tells each link in turn. Each holds, or would serve, what the one before waits for.
func (t hangText) cycle() string {
	start := max(slices.IndexFunc(t.Links, func(l waitgraph.Link) bool { return len(t.Culprits) > 0 && t.who(l).Func == t.Culprits[0].Frame.Func }), 0)
	var text string
	var lines []string // where they wait, if only the line that took the lock is named
	for i := range t.Links {
		link := t.Links[(start+i)%len(t.Links)]
		who, before := t.who(link), t.Links[(start+i+len(t.Links)-1)%len(t.Links)]
		does := t.does(link.Group, who)
		if at := t.place(link.Group); at.Func == who.Func && at.Line != who.Line && !slices.Contains(lines, at.String()) {
			lines = append(lines, at.String())
		}
		if isAnother(link) {
			does = strings.Replace(does, objectName(link.Waits), "another "+strings.TrimPrefix(objectName(link.Waits), "a "), 1)
		}
		switch {
		case link.Holder == nil:
			text += fmt.Sprintf("%s%s %s", when(i > 0, ". "), who, does)
		case i == 0 && holdsLock(link):
			text = fmt.Sprintf("%s %s and %s", who, t.has(link, "holds"), does)
		case len(t.Links) == 1:
			text = fmt.Sprintf("%s %s, though it %s that", who, does, t.verbOf(link, ""))
		case i == 0:
			text = fmt.Sprintf("%s %s, and %s only after that", who, does, t.has(link, ""))
		case !holdsLock(link):
			text += fmt.Sprintf(". %s %s that, but %s", who, t.verbOf(link, ""), does)
		case i == len(t.Links)-1 && link.Group.Kind.IsLock() && t.in(before.Group, t.who(before)) == "":
			text += fmt.Sprintf(", which %s %s while it waits%s for the first", who, t.verbOf(link, "holds"), t.in(link.Group, who))
		default:
			text += fmt.Sprintf(". %s %s that, and %s", who, t.verbOf(link, "holds"), does)
		}
	}
	return text + "." + when(lines != nil, " The waits are in "+words.List(lines, len(lines))+".")
}

// unheld tells of a lock that no goroutine was found to hold.
func (t hangText) unheld(object string) string {
	text := "No goroutine was found to hold %s%s."
	if t.Pattern == waitgraph.NeverReleased {
		text = "Nobody is left to unlock %s%s."
	}
	long := when(t.For > 0, ", and it has been locked"+atLeast(t.For))
	if len(t.Culprits) == 0 {
		return fmt.Sprintf(text, object, long)
	}
	var others []string
	for _, c := range t.Culprits[1:] {
		others = append(others, words.FrameOf(c.Frame).String())
	}
	how := "on a path that returns without unlocking"
	if t.Culprits[0].Role == event.LeftByPanic {
		how = "if it panicked and that was recovered, since it unlocks with no defer"
	}
	return fmt.Sprintf("%s may have left %s locked, %s%s. %s", words.FrameOf(t.Culprits[0].Frame), object, how,
		when(others != nil, "; so may "+words.List(others, 3)), fmt.Sprintf(text, "it", long))
}

var verbsByRole = map[event.HolderRole]string{event.WouldReceive: "would receive from", event.WouldSend: "would send on", event.WouldSignal: "would signal"}

// verbOf says what a link has to do with the object that others want. holds is the verb for a lock.
func (t hangText) verbOf(link waitgraph.Link, holds string) string {
	if !holdsLock(link) {
		caller := words.FrameOf(t.Facts.Program.Place(link.Holder.Stack.Frames))
		return when(caller.Func != t.place(link.Group).Func, "runs inside "+caller.String()+", which ") + verbsByRole[link.Holder.Role]
	}
	if link.Holder.Guess {
		holds = strings.Replace("probably "+holds, "probably has", "has probably", 1)
	}
	return holds + when(link.Holder.Role == event.HoldsReadLock, " a read lock on")
}

func (t hangText) has(link waitgraph.Link, holds string) string {
	if link.Holder == nil {
		return "is waited for"
	}
	return t.verbOf(link, holds) + " " + objectName(link.Holds)
}

var verbsByWait = map[event.WaitKind]string{
	event.WaitLock: "waits for", event.WaitReadLock: "waits to read", event.WaitReaders: "waits for the readers of",
	event.WaitSend: "waits to send on", event.WaitReceive: "waits to receive from", event.WaitSelect: "waits in a select on",
	event.WaitGroup: "waits for", event.WaitCond: "waits on", event.WaitRead: "waits to read from", event.WaitWrite: "writes to",
}

// does says what some waiters do, and where unless that is in the function already named.
func (t hangText) does(w *event.Waiters, named model.Frame) string {
	object, in, stack := objectsOf(t.Facts.Waits.Look, w), t.in(w, named), t.Facts.Waits.StackOf(w)
	switch {
	case w.Kind == event.WaitNone:
		return "keeps running" + in
	case w.Queue > 0:
		return fmt.Sprintf("waits%s for an answer to what it sent on %s, where %d lie unread", in, object, t.Facts.Waits.Look.Objects[w.Queue-1].Count)
	case w.Kind == event.WaitSleep:
		return "sleeps" + in
	case w.Kind == event.WaitWrite && len(w.On) == 1 && t.Facts.Waits.Look.Objects[w.On[0].Object].Kind == event.ObjectSocket:
		return "writes to " + object + ", which is not reading" + when(in != "", ","+in)
	case w.Kind == event.WaitWrite && object != "":
		return "writes to " + object + ", which is full because nothing reads it" + when(in != "", ","+in)
	case isIn(stack, "io.(*pipe).write"):
		return "writes to an io.Pipe that nothing reads" + in
	case isIn(stack, "io.(*pipe).read"):
		return "waits to read from an io.Pipe" + in
	case stack.Has(frames.AwaitsConnection):
		return "waits for a connection" + in
	case w.Kind == event.WaitSelect && stack.IsRemote():
		return "waits for an answer" + in // the library's own channels would tell nothing
	case object != "":
		return verbsByWait[w.Kind] + " " + object + in
	case w.Kind == event.WaitSend || w.Kind == event.WaitReceive:
		return verbsByWait[w.Kind] + " a " + when(!w.Rest, "nil ") + "channel" + in
	case w.Kind == event.WaitSelect:
		return "waits in a select" + when(!w.Rest, " with no channel") + in
	case w.Kind == event.WaitSyscall:
		return "is in a system call" + in + when(stack.Library.Name == "" && stack.Called != "", " ("+frames.Short(stack.Called)+")")
	}
	return "waits" + in
}

func isIn(stack *model.Stack, function string) bool {
	return slices.ContainsFunc(stack.Frames, func(f model.Frame) bool { return f.Func == function })
}

// in says where some waiters are, and inside which library.
func (t hangText) in(w *event.Waiters, named model.Frame) string {
	stack := t.Facts.Waits.StackOf(w)
	inside := when(stack.Library.Name != "", " ("+frames.Short(stack.Called)+")")
	if w.Kind.IsLock() && stack.LockOwner() == frames.ThirdParty {
		inside = " (" + frames.Short(stack.LockCaller.Func) + ")"
	}
	return when(stack.Place.Func != "" && stack.Place.Func != named.Func, " in "+stack.Place.String()) + when(stack.Called != "", inside)
}

// behind says who waits because of the root.
func (t hangText) behind() string {
	told := t.place(t.Links[0].Group)
	alone := t.Links[0].Holder == nil && !t.Links[0].Group.Kind.IsLock() // the root's sentence has counted those at its line
	waiters := t.Behind
	if t.Pattern == waitgraph.NeverReleased || t.Pattern == waitgraph.HolderUnknown {
		waiters = t.Waiters
	}
	var work, others int
	noun := "job"
	var places []string
	for _, w := range waiters {
		switch at := t.place(w); {
		case alone && at == told:
			continue
		case !slices.Contains(places, at.String()):
			places = append(places, at.String())
		}
		if t.Facts.IsWork(w) {
			work, noun = work+w.Count, max(noun, t.noun(w))
		} else {
			others += w.Count
		}
	}
	routes := words.Clip(words.List(t.routes(), 3))
	if work+others == 0 {
		return when(routes != "", cmp.Or(when(t.noun(t.Links[0].Group) == "job", "The job is "), "They serve ")+routes+".")
	}
	subjects := slices.DeleteFunc([]string{
		when(work > 0, words.Count(work, noun)+when(routes != "", cmp.Or(when(noun == "job", " of "), " to ")+routes)), when(others > 0, words.Count(others, when(work > 0, "other ")+"goroutine")),
	}, func(s string) bool { return s == "" })
	return fmt.Sprintf("%s wait%s %sbehind %s, in %s.", strings.Join(subjects, " and "), when(work+others == 1, "s"),
		when(t.Instances > 1 && !alone && len(waiters) == len(t.Behind), "in the same way or "), cmp.Or(when(len(t.Links) > 1, "them"), "it"), words.List(places, 3))
}

// routes names the work in the hang, by the requests on record or else by its labels.
func (t hangText) routes() (names []string) {
	for _, w := range t.Waiters {
		name := cmp.Or(routeOf(w), w.Job)
		if g := t.Facts.Waits.GroupOf(w); g != nil && len(g.Requests) > 0 && (name == "" || name == g.Requests[0].Route) && g.Requests[0].Endpoint != nil {
			name = g.Requests[0].Endpoint.Key.String()
		}
		if t.Facts.IsWork(w) && t.noun(w) != "test" && name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
