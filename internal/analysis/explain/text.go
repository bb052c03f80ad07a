package explain

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/event"
)

// How much of each thing the text shows. JSON has the rest.
const (
	textGroups  = 3
	textFrames  = 8
	textEntries = 40
	textIDs     = 8
	barWidth    = 30
)

var kindWords = map[Kind]string{
	Runnable: "waiting for a CPU", Lock: "locks", Channel: "channels", Syscall: "system calls", GC: "garbage collection",
	Unknown: "not known", Call: "outbound call", Child: "own goroutines",
}

func (k Kind) words() string {
	if words, ok := kindWords[k]; ok {
		return words
	}
	return string(k)
}

// page is text on its way to a terminal.
type page struct{ strings.Builder }

// line adds a line. Whatever a path or a log message holds stays on it, as plain text.
func (p *page) line(format string, args ...any) {
	for _, r := range strings.TrimRight(fmt.Sprintf(format, args...), " ") {
		if unicode.IsPrint(r) {
			p.WriteRune(r)
		} else {
			fmt.Fprintf(p, `\u%04x`, r)
		}
	}
	p.WriteByte('\n')
}

func (p *page) heading(text string) {
	p.line("")
	p.line("%s", text)
}

func (p *page) flush(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}

// stack shows the program's own frames, and the library calls that they made.
func (p *page) stack(indent string, stack []Frame) {
	frames := eventFrames(stack)
	own := func(f event.Frame) bool { return !isPlumbing(f) }
	if first := slices.IndexFunc(frames, own); first >= 0 {
		frames = append(frames[max(first-1, 0):first:first], slices.DeleteFunc(slices.Clone(frames[first:]), isPlumbing)...)
	}
	shown := frames[:min(len(frames), textFrames)]
	width := 0
	for _, f := range shown {
		width = max(width, len(shortFunc(f.Func)))
	}
	for _, f := range shown {
		if own(f) {
			p.line("%s%-*s  %s:%d", indent, width, shortFunc(f.Func), f.File, f.Line)
		} else {
			p.line("%s%s", indent, shortFunc(f.Func))
		}
	}
	if len(frames) > len(shown) {
		p.line("%s… %s more", indent, count(len(frames)-len(shown), "frame"))
	}
}

func (p *page) notes(notes []string) {
	if len(notes) > 0 {
		p.heading("Notes")
	}
	for _, note := range notes {
		p.line("  - %s", note)
	}
}

func headline(e *Explanation) string {
	if e.Request.InFlight {
		return fmt.Sprintf("%s is still in flight after %s. %s", label(e.Request), short(e.Request.Duration), e.Cause.Summary)
	}
	return fmt.Sprintf("%s took %s. %s", label(e.Request), short(e.Request.Duration), e.Cause.Summary)
}

// WriteText writes the explanation for a person: the cause, then the evidence.
func (e *Explanation) WriteText(w io.Writer) error {
	var p page
	p.line("%s", headline(e))
	p.evidence(e)
	p.notes(e.Notes)
	return p.flush(w)
}

func (p *page) evidence(e *Explanation) {
	r := e.Request
	began := "began " + r.Start.Format("15:04:05.000 MST")
	if r.Status != 0 {
		began += fmt.Sprintf(", answered %d", r.Status)
	}
	if r.Failure != "" {
		began += ", failed: " + clip(r.Failure)
	}
	p.heading(fmt.Sprintf("Where the time of #%d went (%s)", r.ID, began))
	for _, part := range e.Time {
		share := min(float64(part.Duration)/float64(r.Duration), 1)
		p.line("  %-18s %8s %4.0f%%  %s", part.Kind.words(), short(part.Duration), 100*share, strings.Repeat("#", int(max(share, 0)*barWidth+0.5)))
	}
	if r.Stack != nil {
		p.heading("Where it is now")
		p.stack("    ", r.Stack)
	}
	if e.Cause.Kind == Running && e.Cause.Stack != nil {
		p.heading("Where it ran most")
		p.stack("    ", e.Cause.Stack)
	}
	if len(e.Waits) > 0 {
		p.heading("Longest waits")
	}
	for _, wait := range e.Waits {
		p.wait(wait)
	}
	if len(e.Timeline) > 0 {
		p.heading("What it did")
	}
	for _, entry := range e.Timeline[:min(len(e.Timeline), textEntries)] {
		took := ""
		if entry.Duration > 0 {
			took = " (" + short(entry.Duration) + ")"
		}
		p.line("  %9s  %-8s %s%s", "+"+short(max(entry.Offset, 0)), entry.Type, entry.Summary, took)
	}
	if more := len(e.Timeline) - textEntries; more > 0 {
		p.line("  … and %d more in format=json", more)
	}
}

func (p *page) wait(wait Wait) {
	p.line("  %s: %s from +%s%s", wait.Kind.words(), short(wait.Duration), short(max(wait.Offset, 0)), times(wait.Count))
	if hasPlace(wait.Kind) {
		p.stack("      ", wait.Stack)
	}
	for _, link := range wait.Chain {
		who := fmt.Sprintf("goroutine %d", link.Goroutine)
		if link.Request != nil {
			who = label(link.Request)
		} else if wait.Guess {
			who += " (a guess)"
		}
		p.line("    -> %s %s: %s, %s", link.Relation, who, link.Kind.words(), short(link.Duration))
		p.stack("      ", link.Stack)
	}
}

// WriteText writes the report for a person: the causes, then the evidence for each.
func (r *Report) WriteText(w io.Writer) error {
	var p page
	shown := r.Groups[:min(len(r.Groups), 2*textGroups)]
	if i := slices.IndexFunc(shown, func(g *Group) bool { return g.Minor }); i >= 0 {
		shown = shown[:i]
	}
	for i, g := range shown {
		if i > 0 {
			p.line("")
		}
		p.line("%d. %s", i+1, headline(g.Slowest))
		if g.Count > 1 {
			// Those that were not among the slowest have not been looked at.
			least := ""
			if r.Explained < r.Total {
				least = "at least "
			}
			p.line("   The same cause cost %s%d requests %s in all: %s", least, g.Count, short(g.Total), ids(g.Requests))
		}
		if len(g.Culprits) > 1 {
			p.line("   It came from %s: %s", count(len(g.Culprits), "request"), ids(g.Culprits))
		}
	}
	if len(r.Groups) > 0 {
		p.heading(fmt.Sprintf("%s in %s: the median took %s, and the 99th percentile %s.",
			count(r.Total, "request"), short(r.Duration), short(r.Median), short(r.P99)))
		if rest := len(r.Groups) - len(shown); rest > 0 {
			p.line("format=json also has %s.", count(rest, "lesser cause"))
		}
	} else {
		p.line("No request to explain in these %s.", short(r.Duration))
	}
	p.earlier(r.Earlier)
	p.inFlight(r.InFlight)

	notes := slices.Clone(r.Notes)
	for i, g := range shown[:min(len(shown), textGroups)] {
		p.heading(fmt.Sprintf("===== Cause %d, as %s met it =====", i+1, label(g.Slowest.Request)))
		p.evidence(g.Slowest)
		for _, note := range g.Slowest.Notes {
			if note = fmt.Sprintf("#%d: %s", g.Slowest.Request.ID, note); !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	p.notes(notes)
	return p.flush(w)
}

func ids(requests []*Request) string {
	var b strings.Builder
	for _, r := range requests[:min(len(requests), textIDs)] {
		fmt.Fprintf(&b, "#%d ", r.ID)
	}
	if len(requests) > textIDs {
		b.WriteString("…")
	}
	return b.String()
}

func (p *page) earlier(all []Earlier) {
	if len(all) > 0 {
		p.heading("Handlers that began before the recording, and are still waiting")
	}
	for _, e := range all[:min(len(all), textIDs)] {
		p.line("  %d in %s (%s)", e.Count, where(place(eventFrames(e.Stack))), e.State.words())
		p.stack("      ", e.Stack)
	}
}

// inFlight shows the oldest request at each place.
func (p *page) inFlight(requests []*Request) {
	var places []Frame
	byPlace := map[Frame][]*Request{}
	for _, r := range requests {
		at := place(eventFrames(r.Stack))
		if byPlace[at] == nil {
			places = append(places, at)
		}
		byPlace[at] = append(byPlace[at], r)
	}
	if len(places) > 0 {
		p.heading("Still in flight")
	}
	for _, at := range places[:min(len(places), textIDs)] {
		oldest, others := byPlace[at][0], ""
		if n := len(byPlace[at]) - 1; n > 0 {
			others = fmt.Sprintf(", and %d more at the same place", n)
		}
		p.line("  %s, for %s%s", label(oldest), short(oldest.Duration), others)
		p.stack("      ", oldest.Stack)
	}
}
