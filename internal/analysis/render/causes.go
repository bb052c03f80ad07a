package render

import (
	"fmt"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// headline names a request, and says why it was slow.
func headline(e *rules.Explanation) string {
	if e.Request.InFlight {
		return fmt.Sprintf("%s is still in flight after %s. %s", label(e.Request), words.Duration(e.Request.Duration), why(e))
	}
	return fmt.Sprintf("%s took %s. %s", label(e.Request), words.Duration(e.Request.Duration), why(e))
}

// why says in a few sentences where a request's time went, also in the services that it called.
func why(e *rules.Explanation) string {
	if e.Cause().Wait == nil {
		return whyUntraced(e)
	}
	text := tell(e.Cause()).String()
	if len(e.Causes) > 1 && e.Causes[1].Duration > e.Request.Duration/4 && (e.Cause().Pattern != rules.Retry || e.Causes[1].Pattern != rules.Retry) {
		text += " " + tell(e.Causes[1]).aside()
	}
	if e.Cause().NamedPoll && !e.LongPoll {
		text += " Its name suggests a long poll; if it is one, declare it a stream."
	}
	next := e.Downstream
	if next == nil {
		return text
	}
	served, took := fmt.Sprintf("%s #%d", words.Clip(next.Request.Name), next.Request.ID), words.Duration(next.Request.Duration)
	if e.ServedQuickly() {
		return fmt.Sprintf("%s But %s served that call as %s in %s, so the rest went to the network, a proxy, or a queue before its handler.",
			text, next.Request.Service, served, took)
	}
	return fmt.Sprintf("%s %s served that call as %s, which took %s. %s", text, next.Request.Service, served, took, why(next))
}

func whyUntraced(e *rules.Explanation) string {
	c := e.Cause()
	if e.Traced {
		return "It took no time that could be measured."
	}
	if retrying, ok := e.MainRetries(); ok {
		return fmt.Sprintf("It %s. %s", attemptsMade(retrying), howRetriesMultiply(retrying))
	}
	text := fmt.Sprintf("Events and samples do not show where %s of it went.", words.Duration(c.Duration))
	switch detail := c.Detail.(type) {
	case rules.SampledRunning:
		return fmt.Sprintf("By its CPU samples it ran for about %s, most of all in %s.", words.Duration(c.Duration), c.At)
	case rules.SampledWaiting:
		text = fmt.Sprintf("Wall samples found it most often in %s. They do not show why.", c.At)
	case *rules.Hang:
		return fmt.Sprintf("It is now in %s. %s", c.At, hangText{detail}.root())
	case rules.Placed:
		if like := detail.Like; like != nil {
			text += fmt.Sprintf(" As a guess: %s is now in %s%s.", label(like), c.At, waitingFor(like.State, like.Now))
		} else {
			text = fmt.Sprintf("It is now in %s%s. Events and samples do not show for how long, or why.", c.At, waitingFor(e.Request.State, e.Request.Now))
		}
	default:
		if span := e.LongestSpan; span != nil {
			text += fmt.Sprintf(" Its longest activity, at %s, was %s.", words.Duration(span.Duration), span.Name)
		}
	}
	return text + when(e.OlderThanTrace, " It is older than the execution trace.")
}

// account is a cause on its way into sentences.
type account struct {
	*rules.Cause
	steps []step
	root  *step // the last that is proven
	// first, if set, takes the place of the usual sentence about the wait and its chain. more follow it.
	first string
	more  []string
}

// tell words what was recognized in a wait.
func tell(c *rules.Cause) *account {
	a := &account{Cause: c}
	for _, s := range c.Wait.Steps {
		a.steps = append(a.steps, step{Step: s})
	}
	a.root = &a.steps[max(c.Wait.Proven, 1)-1]
	if c.Pattern == rules.NPlusOne {
		a.repeatedCalls()
	}
	switch detail := c.Detail.(type) {
	case rules.Retrying:
		a.first = fmt.Sprintf("It %s. %s", attemptsMade(detail), howRetriesMultiply(detail))
	case rules.PoolHeld:
		a.poolHeld(detail)
	case rules.PoolDrained:
		a.poolDrained(detail)
	case rules.RowsLocked:
		a.rowsLocked(detail)
	case *rules.Hang:
		a.first = fmt.Sprintf("It %s.", a.steps[0].didFor(model.Frame{}))
		a.add("%s", hangText{detail}.root())
	case *rules.HungLocks:
		a.hungLocks(detail)
	case rules.ChildUnfinished:
		if c.Wait.Own().Kind == model.Timeout {
			a.add("Until then, a goroutine that it had started %s.", did(c.Behind))
		} else {
			a.add("A goroutine that it had started %s.", did(c.Behind))
		}
	case rules.WorkerBusy:
		worker := c.Behind.Stack.Main()
		a.first = fmt.Sprintf("It %s, while the worker %s %s.", a.root.didFor(model.Frame{}), worker, step{Step: c.Behind}.did(worker))
		a.add("That it waited for that worker is a guess, since the trace does not name channels.")
	}
	return a
}

func (a *account) add(format string, args ...any) {
	a.more = append(a.more, fmt.Sprintf(format, args...))
}

func (a *account) repeatedCalls() {
	st := a.root
	times, took, system := words.Number(st.RoundTrips), words.Duration(st.Total), st.system()
	switch {
	case st.Call == nil && st.Library() == "":
		st.deed = fmt.Sprintf("spent %s in %s round trips over the network%s", took, times, st.origin())
	case st.Call == nil:
		st.deed = fmt.Sprintf("spent %s in %s round trips to %s%s", took, times, st.peer(), st.origin())
	case st.Call.Group.IsHTTP() || system == frames.SystemHTTP:
		st.deed = fmt.Sprintf("spent %s in %s outbound calls such as %s%s", took, times, words.Clip(st.Call.Name), st.origin())
	case st.isRPC():
		st.deed = fmt.Sprintf("called %s %s times, for %s%s", st.operation(), times, took, st.origin())
	default:
		st.deed = fmt.Sprintf("ran %s on %s %s times, for %s%s", st.operation(), st.peer(), times, took, st.origin())
	}
	if system == "" || system == frames.SystemHTTP || system == frames.SystemGRPC {
		a.add("That looks like an N+1: a call for each item, where one call might fetch them all.")
	} else {
		a.add("That looks like an N+1 query.")
	}
}

func (a *account) poolHeld(held rules.PoolHeld) {
	h, taker := held.Worst.Longest, "code whose place was not recorded"
	if h.Stack != model.NoStack {
		taker = callChain(h.Stack.Place, h.Stack.Callers)
	}
	if h.Request != nil {
		taker += ", in " + label(h.Request) + ","
	}
	a.root.knownSystem = held.System
	if n := held.Worst.Leaked; n > 0 {
		a.root.because = fmt.Sprintf("%s took %s and never gave %s back", taker, words.Count(n, "connection"), them(n))
		a.add("That request has ended, so this is a leak: look there for a path with no Rollback, Commit, Close or Release.")
		if a.Guess {
			a.add("That those came from this pool is a guess.")
		}
		return
	}
	if h.Earlier {
		a.root.because = fmt.Sprintf("%s took %s before the recording began, and never gave %s back", taker, words.Count(held.Worst.AtOnce, "connection"), them(held.Worst.AtOnce))
		return
	}
	a.root.because = fmt.Sprintf("%s held one for %s", taker, words.Duration(h.Length()))
	if a.Behind != nil {
		a.root.because += " while it " + step{Step: a.Behind}.did(h.Stack.Place)
	}
	if held.Worst.AtOnce > 1 {
		a.add("That code had %s at once during the wait.", words.Count(held.Worst.AtOnce, "connection"))
	}
	if next := held.Next; next != nil {
		a.add("%s had %s too.", next.Longest.Stack.Place, words.Count(next.AtOnce, "connection"))
	}
}

func (a *account) poolDrained(drained rules.PoolDrained) {
	a.root.because = "nobody gave one back"
	if drained.Older > 0 {
		a.root.because += fmt.Sprintf(", and %s that began before the recording stayed open", words.Count(drained.Older, "transaction"))
		a.add("That looks like a leak: a path with no Commit or Rollback.")
	}
	a.add("Who took the connections is a guess that this recording cannot make: that takes diagsql or diagpgx.")
}

func (a *account) rowsLocked(locked rules.RowsLocked) {
	tx, meanwhile := locked.Transaction, ""
	a.root.because = fmt.Sprintf("it probably waited for a lock, since %s had a transaction on %s open%s",
		label(tx.Request), locked.Lock.Table, when(tx.Leaked(), ", and ended without closing it"))
	if a.Behind != nil {
		meanwhile = " while its request " + did(a.Behind)
	}
	a.add("That is a guess. The transaction began in %s, ran `%s`, and was open for %s%s.",
		tx.Stack.Place, words.Clip(locked.Lock.Text), words.Duration(tx.Length()), meanwhile)
}

func (a *account) hungLocks(locks *rules.HungLocks) {
	const mostPlaces = 6
	var lines []model.Frame
	for _, l := range lockLines(locks.Groups) {
		lines = append(lines, l.Frame)
	}
	all := words.List(frameNames(lines), mostPlaces)
	if locks.Nested == nil {
		a.add("Goroutines are stuck on mutexes at %s, which may be a deadlock.", all)
		return
	}
	a.first = fmt.Sprintf("It %s, in what looks like a deadlock: %s each wait for a mutex while they seem to hold another.",
		a.steps[0].didFor(model.Frame{}), words.List(frameNames(locks.Nested), mostPlaces))
	a.add("That is a guess, since the trace does not name mutexes. Goroutines are stuck at %s.", all)
}

// String says what a request did at one place, and why.
func (a *account) String() string {
	first := a.first
	if first == "" {
		first = a.wait()
	}
	return strings.Join(append([]string{first}, a.more...), " ")
}

// aside mentions a place that was not the main cause.
func (a *account) aside() string {
	if own := a.steps[0]; own.deed != "" {
		return "It also " + own.deed + "."
	}
	return fmt.Sprintf("For another %s it %s.", words.Duration(a.Duration), a.steps[0].plainDeed(model.Frame{}, ""))
}

func (a *account) wait() string {
	own, took := a.steps[0], words.Duration(a.Duration)
	in := when(own.At.Func != "", " in "+own.At.String())
	switch own.Kind {
	case model.Running:
		if in == "" {
			return fmt.Sprintf("It ran for %s, and no CPU sample shows where.", took)
		}
		return fmt.Sprintf("It ran for %s, most of all%s%s.", took, in, when(own.Stack.Library.Name != "", ", inside "+own.Stack.Library.Name))
	case model.Runnable:
		return fmt.Sprintf("It waited %s for a CPU: more goroutines were ready than could run. A CPU profile shows what kept the CPUs busy.", took)
	case model.GC:
		return fmt.Sprintf("It lost %s to the garbage collector. An allocation profile shows what makes the garbage.", took)
	case model.Sleep:
		return fmt.Sprintf("It %s%s.", own.didFor(model.Frame{}), times(a.Wait.Count))
	case model.Syscall:
		return fmt.Sprintf("It spent %s in system calls%s%s.", took, own.under(), in)
	}
	text := "It " + own.didFor(model.Frame{})
	switch {
	case a.Wait.Proven > 1:
		return text + a.chain()
	case a.Guess && own.because == "" && !own.Kind.IsRemote():
		return text + ". " + a.guess()
	case own.Unending && own.because == "" && own.Kind != model.Timeout:
		return text + ", and was still waiting."
	}
	return text + "."
}

// chain goes on from the request's own wait through the steps that are proven.
func (a *account) chain() string {
	var b strings.Builder
	w := a.Wait
	for i, s := range a.steps[1:w.Proven] {
		who, named := s.Who.String(), s.Who
		switch blamed := s.Blamed && s.Request != nil; {
		case blamed && (s.Who.Func == "" || s.Who.Func == a.steps[i].At.Func):
			who, named = label(s.Request), model.Frame{}
		case blamed:
			who += ", in " + label(s.Request) + ","
		case s.Who.Func == "":
			who = fmt.Sprintf("goroutine %d", s.Goroutine())
		}
		switch {
		case s.Relation == model.HeldBy:
			fmt.Fprintf(&b, ", which %s held while it %s", who, s.did(named))
		case s.Relation == model.Behind:
			fmt.Fprintf(&b, ", whose next owners %s", s.did(s.At))
		case s.Relation == model.WaitedFor && (s.Kind.IsAmbient() || s.Kind.IsRemote() || s.Kind == model.Pool):
			fmt.Fprintf(&b, ", which %s", s.did(model.Frame{}))
		default:
			fmt.Fprintf(&b, ": %s %s", who, s.did(named))
		}
	}
	b.WriteByte('.')
	switch last := w.Root(); {
	case last != w.Last():
		b.WriteString(" " + a.guess())
	case w.Turns > 1 && last.Relation == model.HeldBy && last.Total < w.Explained*9/10:
		fmt.Fprintf(&b, " That was so for %d holders in turn, and %s in all; the longest took %s.", w.Turns, words.Duration(w.Explained), words.Duration(last.Total))
	case w.Explained < a.Duration*3/4:
		fmt.Fprintf(&b, " That accounts for %s of the wait.", words.Duration(w.Explained))
	}
	return b.String()
}

// guess says what may lie behind the last step that is proven.
func (a *account) guess() string {
	wait, last := a.Wait.Root(), a.steps[len(a.steps)-1]
	if last.Step == wait || last.Who.Func == "" {
		switch {
		case wait.Kind == model.Pool && wait.Ender.Has(frames.Deadline):
			return "Its context timed out before one came free. Who held the pool is a guess that the trace cannot make."
		case wait.Kind == model.Pool:
			return "Who holds the pool is a guess that the trace cannot make."
		case wait.Kind == model.Lock && wait.Unending:
			return "Nobody has unlocked it yet, and the trace does not show who holds it."
		}
		return "The trace does not show what was to blame."
	}
	doubt := "The trace shows who woke whom, not what was to blame, so this is a guess"
	switch {
	case wait.Kind == model.Pool:
		doubt = "Who holds the pool is a guess, since the trace shows only who gave something back"
	case wait.Kind == model.Lock && wait.Unending:
		doubt = "Nobody has unlocked it yet, so who holds it is a guess"
	case wait.Kind == model.Lock && len(a.steps)-1 == a.Wait.Proven:
		doubt = "The trace does not prove who held it, so this is a guess"
	}
	who := last.Who.String()
	if wait.Kind == model.Pool && !last.Kind.IsRemote() && last.Who == last.Stack.Place {
		who = callChain(last.Who, last.Stack.Callers[:min(len(last.Stack.Callers), 1)])
	}
	if last.Request != nil && wait.Kind != model.Lock {
		who += ", in a request for " + words.Clip(last.Request.Name) + ","
	}
	return fmt.Sprintf("%s: meanwhile %s %s.", doubt, who, last.did(last.Who))
}

func times(n int) string { return when(n > 1, fmt.Sprintf(", in %d waits", n)) }
