package explain

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// How much of each thing the text shows. JSON has the rest.
const (
	textGroups  = 3
	textFrames  = 16
	textEntries = 40
	textIDs     = 8
	barWidth    = 30
)

var kindWords = map[Kind]string{
	Runnable: "waiting for a CPU", Lock: "locks", Channel: "channels", Syscall: "system calls", GC: "garbage collection",
	Unknown: "not known", Call: "call", Child: "own goroutines",
}

func (k Kind) inWords() string {
	if text, ok := kindWords[k]; ok {
		return text
	}
	return string(k)
}

// page is text on its way to a terminal.
type page struct{ strings.Builder }

// line adds a line. Whatever a path or a log message holds stays on it, as plain text.
func (p *page) line(format string, args ...any) {
	p.WriteString(words.Printable(strings.TrimRight(fmt.Sprintf(format, args...), " ")))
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

// stack shows the user's frames. What they called is folded into a line, and so is any
// library between them.
func (p *page) stack(indent string, stack []Frame) {
	isUser := func(f Frame) bool { return f.User }
	if !slices.ContainsFunc(stack, isUser) {
		for _, f := range stack[:min(len(stack), textFrames/2)] {
			p.line("%s%s", indent, frames.Short(f.Func))
		}
		return
	}
	width, shown := 0, 0
	for _, f := range stack {
		if f.User {
			width = max(width, len(frames.Short(f.Func)))
		}
	}
	for rest := stack; slices.ContainsFunc(rest, isUser); shown++ {
		if shown == textFrames {
			p.line("%s… more in format=json", indent)
			return
		}
		n := slices.IndexFunc(rest, isUser)
		if folded := fold(rest[:n], shown == 0); folded != "" {
			p.line("%s%s", indent, folded)
		}
		p.line("%s%-*s  %s:%d", indent, width, frames.Short(rest[n].Func), rest[n].File, rest[n].Line)
		rest = rest[n+1:]
	}
}

// fold returns the line for a run of frames that are not the user's, or "" if it needs none.
func fold(run []Frame, leaf bool) string {
	for i, f := range slices.Backward(run) {
		switch owner := (frames.Program{}).Owner(event.Frame{Func: f.Func, File: f.File}); {
		case owner == frames.Ours, owner == frames.Nobody, owner == frames.Standard && !leaf:
		case i == 0:
			return frames.Short(f.Func)
		default:
			return fmt.Sprintf("%s (and %s in it)", frames.Short(f.Func), words.Count(i, "frame"))
		}
	}
	return ""
}

func (p *page) notes(notes []string) {
	if len(notes) > 0 {
		p.heading("Notes")
	}
	for _, note := range notes {
		p.line("  - %s", note)
	}
}

// WriteText writes the explanation for a person: the cause, then the evidence.
func (e *Explanation) WriteText(w io.Writer) error {
	var p page
	p.line("%s", headline(e))
	p.evidence(e)
	p.processes(e.Process, nil)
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
		began += ", failed: " + words.Clip(r.Failure)
	}
	if r.TraceID != "" {
		began += ", trace " + r.TraceID
	}
	p.heading(fmt.Sprintf("Where the time of #%d went (%s)", r.ID, began))
	for _, part := range e.Time {
		share := min(float64(part.Duration)/float64(r.Duration), 1)
		p.line("  %-18s %8s %4.0f%%  %s", part.Kind.inWords(), words.Duration(part.Duration), 100*share, strings.Repeat("#", int(max(share, 0)*barWidth+0.5)))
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
	if len(e.Cause.Holders) > 0 {
		p.heading("Who held what it waited for")
	}
	for _, h := range e.Cause.Holders {
		p.holder(h)
	}
	p.timeline(e.Timeline)
	if next := e.Downstream; next != nil {
		p.heading(fmt.Sprintf("----- The call, as %s served it -----", label(next.Request)))
		p.evidence(next)
	}
}

func (p *page) holder(h Holder) {
	who := "outside any request"
	if h.Request != nil {
		who = "in " + label(h.Request)
	}
	if h.Leaked {
		who += ", which has ended"
	}
	p.line("  %d taken here; the longest for %s, %s", h.Count, words.Duration(h.Duration), who)
	p.stack("      ", h.Stack)
}

// timeline gives a run of equal entries one line.
func (p *page) timeline(entries []Entry) {
	if len(entries) > 0 {
		p.heading("What it did")
	}
	for lines := 0; len(entries) > 0 && lines < textEntries; lines++ {
		first, n, total := entries[0], 0, time.Duration(0)
		for ; n < len(entries) && entries[n].Type == first.Type && entries[n].Summary == first.Summary; n++ {
			total += entries[n].Duration
		}
		var figures []string
		if n > 1 {
			figures = append(figures, fmt.Sprintf("%d times", n))
		}
		if total > 0 {
			figures = append(figures, words.Duration(total))
		}
		text := first.Summary
		if figures != nil {
			text += " (" + strings.Join(figures, ", ") + ")"
		}
		p.line("  %9s  %-8s %s", "+"+words.Duration(max(first.Offset, 0)), first.Type, text)
		entries = entries[n:]
	}
	if len(entries) > 0 {
		p.line("  … and %d more in format=json", len(entries))
	}
}

func (p *page) wait(wait Wait) {
	p.line("  %s: %s from +%s%s", wait.Kind.inWords(), words.Duration(wait.Duration), words.Duration(max(wait.Offset, 0)), times(wait.Count))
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
		p.line("    -> %s %s: %s, %s", link.Relation, who, link.Kind.inWords(), words.Duration(link.Duration))
		p.stack("      ", link.Stack)
	}
}
