// Package deathtext words the summary of a death. A summary is stored with its death, so
// this one part of the renderer comes before the stores.
package deathtext

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Summarized returns d with its summary. It takes the results of [death.Judge].
func Summarized(d *death.Death, g *death.Grounds) *death.Death {
	switch {
	case g.Crashed:
		d.Summary = crash(d, g) + request(d, g)
	case d.Kind == death.Unknown:
		d.Summary = unknown(d, g)
	default:
		d.Summary = silence(d, g)
	}
	if g.Unrecorded > 0 {
		d.Summary += fmt.Sprintf(" Its last %v did not reach the disk.", g.Unrecorded.Round(time.Second))
	}
	return d
}

func crash(d *death.Death, g *death.Grounds) string {
	var where string
	if d.At != nil {
		where = " in " + d.At.String()
	} else if g.Bystander != nil {
		where = fmt.Sprintf(" while %s was running, which need not be the cause", g.Bystander)
	}
	switch message, _, _ := strings.Cut(d.Message, "\n"); {
	case d.Kind == rt.CrashPanic:
		return fmt.Sprintf("The process died of a panic%s: %s.", where, strings.TrimSuffix(message, "."))
	case d.Kind == rt.CrashStackOverflow:
		return fmt.Sprintf("The process died of a stack overflow%s.", where)
	case g.HugeAllocation > 0:
		return fmt.Sprintf("The process ran out of memory%s, which asked for %s at once.", where, size(g.HugeAllocation))
	case d.Kind == rt.CrashOutOfMemory:
		return fmt.Sprintf("The process ran out of memory%s.", where)
	case d.Kind == rt.CrashSignal:
		return fmt.Sprintf("The process was ended by a signal from outside (%s).", message)
	case d.Kind == rt.CrashFault:
		return fmt.Sprintf("The process died of a fault (%s)%s.", message, where)
	case message == "":
		return fmt.Sprintf("The process died of a fatal error%s. The runtime names the error only on standard error.", where)
	default:
		return fmt.Sprintf("The process died of a fatal error (%s)%s.", message, where)
	}
}

// request names the request behind a crash, as surely as the death does.
func request(d *death.Death, g *death.Grounds) string {
	const cannotTell = ", but the black box cannot tell which"
	unnamed := "a request"
	if g.Route != "" {
		unnamed += " to " + g.Route
	}
	switch serving := g.Involvement == death.Serving; {
	case g.Involvement == death.Uninvolved:
		return ""
	case serving && d.Request == nil:
		return " It was serving " + unnamed + cannotTell + "."
	case serving && d.RequestProbable:
		return fmt.Sprintf(" It was probably serving %s.", d.Request)
	case serving:
		return fmt.Sprintf(" It was serving %s.", d.Request)
	case d.Request != nil && d.Request.Ended:
		return fmt.Sprintf(" Its goroutine was probably started by %s, which had ended.", d.Request)
	case d.Request != nil:
		return fmt.Sprintf(" Its goroutine was probably started by %s.", d.Request)
	case d.Candidates == nil:
		return " Its goroutine was started by " + unnamed + cannotTell + "."
	}
	var names []string
	for _, r := range d.Candidates {
		names = append(names, r.Name)
	}
	return " Its goroutine was probably started by a request" + cannotTell + ": it may have been " +
		strings.Join(names, ", or ") + ", or an earlier one on that connection."
}

// silence is for an end with a cause but no crash text.
func silence(d *death.Death, g *death.Grounds) string {
	const probably = "The process probably ran out of memory and was killed: "
	switch {
	case d.Kind == death.LoggedError:
		return "The process exited just after it logged " + quote(d.LastErrors) + ", which is the likely cause."
	case d.Kind == rt.CrashPanic:
		return "The process probably died of a panic, which was under way as its diagnostics server was closed. The black box has no text of it, since " + g.WhyNoText + "."
	case g.AtLimit == nil:
		return probably + "its cgroup has counted such a kill, though that may have been of another process."
	case d.Probable:
		return probably + lastUse(g.AtLimit) + "."
	}
	return "The process ran out of memory, and the kernel killed it: " + lastUse(g.AtLimit) + ", and its cgroup has counted the kill."
}

func lastUse(m *death.AtLimit) string {
	clause := fmt.Sprintf("it last used %s of its limit of %s", size(m.Used), size(m.Limit))
	switch {
	case m.PerSecond > 0:
		clause += fmt.Sprintf(", growing by %s a second", size(m.PerSecond))
	case m.JustTaken > 0:
		clause += ", and had just allocated " + size(m.JustTaken)
	}
	return clause
}

func unknown(d *death.Death, g *death.Grounds) string {
	text := "The process ended without closing its diagnostics server"
	switch r := g.StalledRequest; {
	case d.Doubt == death.Stalled:
		text += fmt.Sprintf(", and may have been killed because it hung: %s had been in flight for %v.", r, r.Duration.Round(time.Second))
	case d.Doubt == death.UsualError:
		text += ", just after it logged " + quote(d.LastErrors) + ". It had outlived that error before, so the black box cannot tell whether it is the cause."
	case g.WhyNoText != "":
		text += "."
	default:
		text += ", with no crash text and no error logged just before. The black box cannot tell why: " +
			"an unhandled SIGTERM, SIGKILL, os.Exit, a return from main and a fault on a thread of C's all look alike."
	}
	if g.WhyNoText != "" {
		text += " The black box cannot tell a crash from a kill or os.Exit, since " + g.WhyNoText + "."
	}
	if g.Rebooted {
		text += " The machine has been restarted since."
	}
	return text
}

func quote(lines []death.LogLine) string {
	var quotes []string
	for _, l := range lines {
		quotes = append(quotes, strings.TrimSpace(strconv.Quote(l.Message)+" "+l.Attrs))
	}
	return strings.Join(quotes, " and then ")
}

// size rounds to whole MiB.
func size(bytes int64) string { return parse.FormatSize((bytes + 1<<19) >> 20 << 20) }
