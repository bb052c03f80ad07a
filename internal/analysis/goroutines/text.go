package goroutines

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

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

func are(n int64, noun string) string {
	if n == 1 {
		return words.Count(n, noun) + " is"
	}
	return words.Count(n, noun) + " are"
}

// RouteNames returns the routes behind the group, the commonest first.
func (g *Group) RouteNames() (names []string) {
	for _, r := range g.Routes {
		names = append(names, r.Route)
	}
	return names
}

func (g *Group) summary(watched time.Duration) string {
	noun := "goroutine"
	if g.Serving {
		noun = "handler"
	}
	text := fmt.Sprintf("%s %s in %s", are(g.Count, noun), cmp.Or(doing[g.state], "waiting"), g.At)
	if g.Library != "" {
		text += ", inside " + g.Library
	}
	if g.Growing && g.AwaitsBody() {
		text = fmt.Sprintf("%s waiting for the body of an HTTP response to be read or closed, in %s", are(g.Count, noun), g.At)
	}
	if g.Stuck && g.AtLeast > 0 {
		text += fmt.Sprintf(", and %s did not move for at least %s", words.Number(g.Unmoved), words.Duration(g.AtLeast))
	}
	text += "."
	if g.Growing {
		text += fmt.Sprintf(" They grew by %s in %s, %.1f a second.", words.Number(g.Growth), words.Duration(watched), g.PerSecond)
	}
	routes := words.List(g.RouteNames(), 3)
	switch {
	case g.Serving && routes != "":
		text += " They serve " + routes + "."
	case g.Serving && g.Entry.Func != g.At.Func:
		text += " They serve requests to " + frames.Short(g.Entry.Func) + "."
	case g.Serving:
	case g.StartedBy != nil && routes != "":
		text += fmt.Sprintf(" They were started by %s, in requests to %s.", g.StartedBy, routes)
	case g.StartedBy != nil:
		text += fmt.Sprintf(" They were started by %s.", g.StartedBy)
	case routes != "":
		text += " They were started in requests to " + routes + "."
	}
	return text
}

func (d *Deadlock) summary(atLeast time.Duration, routes []string) string {
	var total int64
	var lines []string
	for _, l := range d.Locks {
		total += l.Count
		lines = append(lines, fmt.Sprintf("%s in %s", words.Number(l.Count), l.Frame))
	}
	evidence := "none has got it for at least " + words.Duration(atLeast)
	if d.Guess {
		evidence = "their number never fell in " + words.Duration(atLeast) + ", though a very busy mutex can look the same"
	}
	text := fmt.Sprintf("Probably a deadlock: %s waiting for a mutex, and %s. They lock at: %s.", are(total, "goroutine"), evidence, words.List(lines, 20))
	if len(routes) > 0 {
		text += " Requests to " + words.List(routes, 5) + " are among them."
	}
	return text
}

func (r *Report) summary() string {
	var sentences []string
	if r.Deadlock != nil {
		sentences = append(sentences, r.Deadlock.Summary)
	}
	for _, g := range r.Groups {
		if (g.Growing || g.Stuck) && !g.IsDeadlocked() && !g.companion && len(sentences) < 3 {
			sentences = append(sentences, g.Summary)
		}
	}
	switch {
	case r.Counts == 0:
		return "This recording does not say where goroutines were."
	case len(sentences) > 0:
		return strings.Join(sentences, " ")
	case r.Counts < trend.MinPoints:
		return fmt.Sprintf("There %s, counted too few times to tell whether they grow.", thereAre(r.Total))
	}
	return fmt.Sprintf("Nothing stands out: there %s, and in %s no group of them grew steadily or was stuck.", thereAre(r.Total), words.Duration(r.Duration))
}

func thereAre(n int64) string {
	if n == 1 {
		return "is 1 goroutine"
	}
	return "are " + words.Count(n, "goroutine")
}

func (c *Counts) notes(r *Report, info event.Info, h *histories) []string {
	notes := []string{}
	for _, n := range info.Notes {
		if n.Aspect() != event.AspectEngine {
			notes = append(notes, n.Text)
		}
	}
	switch {
	case c.meter.Refused:
		notes = append(notes, "The memory limit had no room for all of the goroutines, so some are left out.")
	case r.Counts == 0:
		notes = append(notes, "Record with go.goroutines or go.sched among the providers.")
	case h.problem != nil:
		notes = append(notes, fmt.Sprintf("Some waits may be longer than shown, since %v.", h.problem))
	}
	if r.Counts > 0 && !r.Traced {
		notes = append(notes, "Goroutines were only counted, not traced, so this does not say how long they have waited or who started them.")
	}
	if len(r.Groups) > maxGroups {
		notes = append(notes, fmt.Sprintf("The smallest %s are left out.", words.Count(len(r.Groups)-maxGroups, "group")))
	}
	return notes
}

// maxListed is how many groups that are neither growing nor stuck a text shows.
const maxListed = 30

// WriteText writes the answer, and then the groups.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(words.Printable(fmt.Sprintf(format, args...)) + "\n") }
	line("%s", r.Summary)
	line("")
	line("%s: %s, %+d in %s.", words.Process(r.Process), words.Count(r.Total, "goroutine"), r.Growth, words.Duration(r.Duration))
	if len(r.Groups) > 0 {
		line("")
		line("%8s %7s  %-13s %-9s %s", "count", "growth", "state", "at least", "where")
	}
	ordinary := 0
	for i, g := range r.Groups {
		suspect := g.Growing || g.Stuck
		if !suspect {
			if ordinary++; ordinary > maxListed {
				line("%s more; format=json has them.", words.Count(len(r.Groups)-i, "group"))
				break
			}
		}
		atLeast := ""
		if g.AtLeast > 0 {
			atLeast = words.Duration(g.AtLeast)
		}
		line("%8s %+7d  %-13s %-9s %s%s", words.Number(g.Count), g.Growth, g.State, atLeast, g.At, g.remarks())
		if suspect {
			for _, f := range g.Stack {
				if f.User && (f.Func != g.At.Func || f.Line != g.At.Line) {
					line("%42scalled by %s", "", f)
				}
			}
		}
	}
	for i, note := range r.Notes {
		if i == 0 {
			line("")
		}
		line("%s", note)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// remarks returns what follows a group's place in the table.
func (g *Group) remarks() string {
	var all []string
	for _, remark := range []struct {
		holds bool
		text  string
	}{
		{g.Growing, "growing"}, {g.Stuck, "stuck"}, {g.Idle, "idle"},
		{g.Library != "" && g.At != g.Entry, "inside " + g.Library},
		{len(g.Routes) > 0, words.List(g.RouteNames(), 3)},
		{g.StartedBy != nil && !g.Serving, fmt.Sprint("started by ", g.StartedBy)},
	} {
		if remark.holds {
			all = append(all, remark.text)
		}
	}
	if len(all) == 0 {
		return ""
	}
	return "  [" + strings.Join(all, "; ") + "]"
}
