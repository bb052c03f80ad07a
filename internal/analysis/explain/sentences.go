package explain

import (
	"fmt"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// describe says in a sentence or a few what a request did at one site, and why.
func (f *finding) describe() string {
	first := f.sentence
	if first == "" {
		first = f.describeWait()
	}
	return strings.Join(append([]string{first}, f.more...), " ")
}

func (f *finding) describeWait() string {
	own, took := f.steps[0], words.Duration(f.Duration)
	in := ""
	if own.at.Func != "" {
		in = " in " + own.at.String()
	}
	switch f.Kind {
	case Running:
		if in == "" {
			return fmt.Sprintf("It ran for %s, and no CPU sample shows where.", took)
		}
		if own.stack.library.Name != "" {
			in += ", inside " + own.stack.library.Name
		}
		return fmt.Sprintf("It ran for %s, most of all%s.", took, in)
	case Runnable:
		return fmt.Sprintf("It waited %s for a CPU: more goroutines were ready than could run. A CPU profile shows what kept the CPUs busy.", took)
	case GC:
		return fmt.Sprintf("It lost %s to the garbage collector. An allocation profile shows what makes the garbage.", took)
	case Sleep:
		return fmt.Sprintf("It %s%s.", own.didFor(Frame{}), times(f.Count))
	case Syscall:
		return fmt.Sprintf("It spent %s in system calls%s%s.", took, own.under(), in)
	}
	text := "It " + own.didFor(Frame{})
	switch {
	case f.proven > 1:
		return text + f.describeChain()
	case f.Guess && own.because == "" && !isRemote(f.Kind):
		return text + ". " + f.describeGuess()
	case own.unending && own.because == "" && f.Kind != Timeout:
		return text + ", and was still waiting."
	}
	return text + "."
}

// describeAside mentions a site that was not the main cause.
func (f *finding) describeAside() string {
	if own := f.steps[0]; own.deed != "" {
		return "It also " + own.deed + "."
	}
	return fmt.Sprintf("For another %s it %s.", words.Duration(f.Duration), f.steps[0].plainDeed(Frame{}, ""))
}

// describeChain goes on from the request's own wait through the steps that are proven.
func (f *finding) describeChain() string {
	var b strings.Builder
	for i, link := range f.Chain[:f.proven-1] {
		waiter, did := f.steps[i], f.steps[i+1]
		who, named := link.At.String(), link.At
		switch {
		case link.Request != nil && (link.At.Func == "" || link.At.Func == waiter.at.Func):
			who, named = label(link.Request), Frame{}
		case link.Request != nil:
			who += ", in " + label(link.Request) + ","
		case link.At.Func == "":
			who = fmt.Sprintf("goroutine %d", link.Goroutine)
		}
		switch {
		case link.Relation == heldBy:
			fmt.Fprintf(&b, ", which %s held while it %s", who, did.did(named))
		case link.Relation == behind:
			fmt.Fprintf(&b, ", whose next owners %s", did.did(did.at))
		case link.Relation == waitedFor && (link.Kind == Runnable || link.Kind == GC || isRemote(link.Kind) || link.Kind == Pool):
			fmt.Fprintf(&b, ", which %s", did.did(Frame{}))
		default:
			fmt.Fprintf(&b, ": %s %s", who, did.did(named))
		}
	}
	b.WriteByte('.')
	last := f.Chain[f.proven-2]
	switch {
	case f.proven < len(f.steps):
		b.WriteString(" " + f.describeGuess())
	case f.turns > 1 && last.Relation == heldBy && last.Duration < f.explained*9/10:
		fmt.Fprintf(&b, " That was so for %d holders in turn, and %s in all; the longest took %s.", f.turns, words.Duration(f.explained), words.Duration(last.Duration))
	case f.explained < f.Duration*3/4:
		fmt.Fprintf(&b, " That accounts for %s of the wait.", words.Duration(f.explained))
	}
	return b.String()
}

// describeGuess says what may lie behind the last step that is proven.
func (f *finding) describeGuess() string {
	wait, n := f.root(), len(f.Chain)
	if n < max(f.proven, 1) || f.Chain[n-1].At.Func == "" {
		switch {
		case wait.kind == Pool && wait.ender.has(frames.Deadline):
			return "Its context timed out before one came free. Who held the pool is a guess that the trace cannot make."
		case wait.kind == Pool:
			return "Who holds the pool is a guess that the trace cannot make."
		case wait.kind == Lock && wait.unending:
			return "Nobody has unlocked it yet, and the trace does not show who holds it."
		}
		return "The trace does not show what was to blame."
	}
	var doubt string
	switch {
	case wait.kind == Pool:
		doubt = "Who holds the pool is a guess, since the trace shows only who gave something back"
	case wait.kind == Lock && wait.unending:
		doubt = "Nobody has unlocked it yet, so who holds it is a guess"
	case wait.kind == Lock && n == f.proven:
		doubt = "The trace does not prove who held it, so this is a guess"
	default:
		doubt = "The trace shows who woke whom, not what was to blame, so this is a guess"
	}
	at, last := f.Chain[n-1].At, f.steps[n]
	who := at.String()
	if wait.kind == Pool && !isRemote(last.kind) && at == last.stack.place {
		who = callChain(at, last.stack.callers[:min(len(last.stack.callers), 1)])
	}
	if last.request != nil && wait.kind != Lock {
		who += ", in a request for " + words.Clip(last.request.Name) + ","
	}
	return fmt.Sprintf("%s: meanwhile %s %s.", doubt, who, last.did(at))
}

func times(n int) string {
	if n <= 1 {
		return ""
	}
	return fmt.Sprintf(", in %d waits", n)
}

func headline(e *Explanation) string {
	took := words.Duration(e.Request.Duration)
	if e.Request.InFlight {
		return fmt.Sprintf("%s is still in flight after %s. %s", label(e.Request), took, e.Cause.Summary)
	}
	return fmt.Sprintf("%s took %s. %s", label(e.Request), took, e.Cause.Summary)
}
