package explain

import (
	"fmt"
	"path"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// describe says in a sentence or two what a request did at one site, and why.
func (f *finding) describe() string {
	own, took := f.own, short(f.Duration)
	in := " in " + where(own.at)
	if own.at.Func == "" {
		in = ""
	}
	switch f.Kind {
	case Running:
		if in == "" {
			return fmt.Sprintf("It ran for %s, and no CPU sample shows where.", took)
		}
		return fmt.Sprintf("It ran for %s, most of all%s.", took, in)
	case Runnable:
		return fmt.Sprintf("It waited %s for a CPU: more goroutines were ready than could run. A CPU profile shows what kept the CPUs busy.", took)
	case GC:
		return fmt.Sprintf("It lost %s to the garbage collector. An allocation profile shows what makes the garbage.", took)
	case Sleep:
		return fmt.Sprintf("It slept %s%s%s.", took, in, times(f.Count))
	case Syscall:
		return fmt.Sprintf("It spent %s in system calls%s%s.", took, under(own), in)
	case Timeout:
		text := fmt.Sprintf("It waited %s%s until %s.", took, in, deadline(own))
		if f.unfinished != nil {
			text += fmt.Sprintf(" Until then, a goroutine that it had started %s.", f.unfinished.verb(Frame{}))
		}
		return text
	case Call:
		if f.Count > 1 && own.call != nil {
			return fmt.Sprintf("It waited %s%s for %d outbound calls, longest for %s%s.", took, in, f.Count, object(own), callOutcome(own))
		}
		return fmt.Sprintf("It waited %s%s for %s%s.", took, in, object(own), callOutcome(own))
	}
	text := fmt.Sprintf("It waited %s%s for %s", took, in, object(own))
	switch {
	case f.Guess:
		return text + ". " + f.describeGuess()
	case f.unfinished != nil:
		return fmt.Sprintf("%s, and was still waiting. A goroutine that it had started %s.", text, f.unfinished.verb(Frame{}))
	case len(f.Chain) == 0 && own.unending:
		return text + ", and was still waiting."
	case len(f.Chain) == 0:
		return text + "."
	}
	return text + f.describeChain()
}

// describeAside mentions a site that was not the main cause.
func (f *finding) describeAside() string {
	return fmt.Sprintf("For another %s it %s.", short(f.Duration), f.own.verb(Frame{}))
}

func (f *finding) describeChain() string {
	var b strings.Builder
	waiter := f.own.at
	for i, link := range f.Chain {
		who, did := where(link.At), f.links[i]
		switch {
		case link.Request != nil && (link.At.Func == "" || link.At.Func == waiter.Func):
			who = label(link.Request)
		case link.Request != nil:
			who += ", in " + label(link.Request) + ","
		case link.At.Func == "":
			who = fmt.Sprintf("goroutine %d", link.Goroutine)
		}
		named := link.At
		if !strings.Contains(who, where(named)) {
			named = Frame{}
		}
		switch link.Relation {
		case waitedFor:
			if link.Kind == Runnable || link.Kind == GC { // where it was is beside the point
				fmt.Fprintf(&b, ", which %s", did.verb(named))
			} else {
				fmt.Fprintf(&b, ": %s %s", who, did.verb(named))
			}
		case heldBy:
			fmt.Fprintf(&b, ", which %s held while it %s", who, did.verb(named))
		case behind:
			fmt.Fprintf(&b, ", whose next owners %s", did.verb(did.at))
		default:
			fmt.Fprintf(&b, ": %s %s", who, did.verb(named))
		}
		waiter = did.at
	}
	b.WriteByte('.')
	if last := f.Chain[len(f.Chain)-1]; f.holders > 1 && last.Relation == heldBy && last.Duration < f.heldFor*9/10 {
		fmt.Fprintf(&b, " That was so for %d holders in turn, and %s in all; the longest took %s.", f.holders, short(f.heldFor), short(last.Duration))
	} else if f.heldFor < f.Duration*3/4 {
		fmt.Fprintf(&b, " That accounts for %s of the wait.", short(f.heldFor))
	}
	return b.String()
}

func (f *finding) describeGuess() string {
	n := len(f.Chain)
	if n == 0 || f.Chain[n-1].At.Func == "" {
		switch {
		case f.Kind == Pool && f.own.ender != nil && f.own.ender.deadline:
			return "Its context timed out before one came free. Who held the pool is a guess that the trace cannot make."
		case f.Kind == Pool:
			return "Who holds the pool is a guess that the trace cannot make."
		case f.Kind == Lock && f.own.unending:
			return "Nobody has unlocked it yet, and the trace does not show who holds it."
		}
		return "The trace does not show what was to blame."
	}
	var doubt string
	switch {
	case f.Kind == Pool:
		doubt = "Who holds the pool is a guess, since the trace shows only who gave something back"
	case f.Kind == Lock && f.own.unending:
		doubt = "Nobody has unlocked it yet, so who holds it is a guess"
	case f.Kind == Lock && n == 1:
		doubt = "The trace does not prove who held it, so this is a guess"
	default:
		doubt = "The trace shows who woke whom, not what was to blame, so this is a guess"
	}
	at := f.Chain[n-1].At
	return fmt.Sprintf("%s: meanwhile %s %s.", doubt, where(at), f.links[n-1].verb(at))
}

// verb says what a goroutine did, and where unless that is the place already named.
func (d doing) verb(named Frame) string {
	in := ""
	if d.at.Func != "" && d.at.Func != named.Func {
		in = " in " + where(d.at)
	}
	switch d.kind {
	case Running:
		if d.via.Func != "" {
			in += ", under " + where(d.via)
		}
		return "ran on a CPU" + in
	case Runnable:
		return "waited for a CPU"
	case GC:
		return "was held up by the garbage collector"
	case Sleep:
		return "slept" + in
	case Syscall:
		return "was in a system call" + under(d) + in
	case Timeout:
		return "waited" + in + " until " + deadline(d)
	}
	return "waited" + in + " for " + object(d)
}

// object names what a goroutine waited for.
func object(d doing) string {
	switch {
	case d.kind == Lock && strings.Contains(d.callee, "RWMutex"):
		return "an RWMutex"
	case d.kind == Lock && strings.HasPrefix(d.callee, "sync."):
		return "a mutex"
	case d.kind == Lock:
		return "a mutex" + under(d)
	case d.kind == Child:
		return "a goroutine that it started"
	case d.kind == Call:
		name := "an outbound HTTP call"
		if d.call != nil {
			name = "the outbound call " + d.call.Name
		}
		if d.dial {
			return "a connection for " + name
		}
		return name
	case d.kind == Pool && strings.HasPrefix(d.callee, "database/sql."):
		return "a connection from the database/sql pool"
	case d.kind == Pool && strings.HasPrefix(d.callee, "runtime."):
		return "a channel that other requests use as a pool"
	case d.kind == Pool:
		return "a free slot of a pool" + under(d)
	case d.kind == Network:
		return "the network" + under(d)
	case d.state == gotrace.Sync:
		return "other goroutines" + under(d)
	case d.state == gotrace.Send:
		return "room on a channel"
	}
	return "a channel"
}

// under names the library call that a wait was in.
func under(d doing) string {
	if d.callee == "" || strings.HasPrefix(d.callee, "runtime.") {
		return ""
	}
	return " (" + shortFunc(d.callee) + ")"
}

func deadline(d doing) string {
	switch {
	case d.ender == nil:
		return "a timer ended the wait, as a timeout does"
	case d.ender.deadline:
		return "its context's timeout expired"
	case d.ender.hangUp:
		return "the client hung up"
	}
	return "its context was canceled"
}

// callOutcome says how an outbound call ended.
func callOutcome(d doing) string {
	switch {
	case d.ender != nil && d.ender.cancel && (d.ender.deadline || d.ender.hangUp):
		return ", until " + deadline(d)
	case d.call != nil && d.call.Failure != "":
		return "; it failed: " + clip(d.call.Failure)
	case d.call != nil && d.call.Status != 0:
		return fmt.Sprintf("; it answered %d", d.call.Status)
	}
	return ""
}

// callee returns the method and host of a call.
func callee(call *Request) string {
	name, _, _ := strings.Cut(call.Name, "/")
	return name
}

func label(r *Request) string { return fmt.Sprintf("%s #%d", clip(r.Name), r.ID) }

func where(f Frame) string {
	if f.File == "" {
		return shortFunc(f.Func)
	}
	return fmt.Sprintf("%s (%s:%d)", shortFunc(f.Func), path.Base(f.File), f.Line)
}

// shortFunc drops the directories of a function's package.
func shortFunc(name string) string {
	plain, _, _ := strings.Cut(name, "[")
	return name[strings.LastIndexByte(plain, '/')+1:]
}

// short gives a duration to three digits.
func short(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func times(n int) string {
	if n <= 1 {
		return ""
	}
	return fmt.Sprintf(", in %d waits", n)
}

// clip keeps a user's text to a line's length.
func clip(s string) string {
	const limit = 160
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

// sentence turns an error's text into one.
func sentence(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	return string(unicode.ToUpper(first)) + s[size:] + "."
}
