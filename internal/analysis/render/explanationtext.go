package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/words"
)

// How much of each thing the text shows. JSON has the rest.
const (
	textGroups  = 3
	textEntries = 40
	textIDs     = 8
	barWidth    = 30
)

var wordsOfKind = map[model.Kind]string{
	model.Runnable: "waiting for a CPU", model.Lock: "locks", model.Channel: "channels", model.Syscall: "system calls",
	model.GC: "garbage collection", model.Unknown: "not known", model.Child: "own goroutines",
}

func kindWords(k model.Kind) string { return cmp.Or(wordsOfKind[k], string(k)) }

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
	p.line("%s", e.headline)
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
		p.line("  %-18s %8s %4.0f%%  %s", kindWords(part.Kind), words.Duration(part.Duration), 100*share, strings.Repeat("#", int(max(share, 0)*barWidth+0.5)))
	}
	if len(e.Canceled) > 0 {
		p.heading("Which context ended first")
		p.line("  %s", e.Canceled[0].Summary)
	}
	if r.Stack != nil {
		p.heading("Where it is now")
		p.stack("    ", r.Stack)
	}
	if e.Cause.Kind == model.Running && e.Cause.Stack != nil {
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

func (p *page) holder(h rules.Holder) {
	who := "outside any request"
	if h.Request != nil {
		who = "in " + label(h.Request)
	}
	if h.Leaked {
		who += ", which has ended"
	}
	p.line("  %d taken here%s; the longest for %s, %s", h.Count, when(h.Count > 1, " at once"), words.Duration(h.Duration), who)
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
	p.line("  %s: %s from +%s%s", kindWords(wait.Kind), words.Duration(wait.Duration), words.Duration(max(wait.Offset, 0)), times(wait.Count))
	if wait.Kind.HasPlace() {
		p.stack("      ", wait.Stack)
	}
	for _, link := range wait.Chain {
		who := fmt.Sprintf("goroutine %d", link.Goroutine)
		if link.Request != nil {
			who = label(link.Request)
		} else if wait.Guess {
			who += " (a guess)"
		}
		p.line("    -> %s %s: %s, %s", link.Relation, who, kindWords(link.Kind), words.Duration(link.Duration))
		p.stack("      ", link.Stack)
	}
}
