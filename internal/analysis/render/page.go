// Package render has all the English of the answers. It turns a judged model into the types that
// are sent as JSON, and writes those as text. Nothing here decides what is wrong, and no code
// elsewhere reads what it writes.
//
// Each answer has a type with a WriteText method: [Diagnosis], [Report] and [Explanation],
// [GoroutineReport], [FleetDiagnosis], [Comparison] and [Profiles].
package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// page is text on its way to a terminal.
type page struct{ strings.Builder }

// line adds a line. Whatever a path or a log message holds stays on it, as plain text.
func (p *page) line(format string, args ...any) {
	p.WriteString(words.Printable(strings.TrimRight(fmt.Sprintf(format, args...), " ")))
	p.WriteByte('\n')
}

func (p *page) lines(all []string) {
	for _, text := range all {
		p.line("%s", text)
	}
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
func (p *page) stack(indent string, stack []model.Frame) {
	const mostFrames = 16
	isUser := func(f model.Frame) bool { return f.User }
	if !slices.ContainsFunc(stack, isUser) {
		for _, f := range stack[:min(len(stack), mostFrames/2)] {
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
		if shown == mostFrames {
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
func fold(run []model.Frame, leaf bool) string {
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

// when returns text if a condition holds, and else "".
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// pointer returns nil for a frame that is not known.
func pointer(f model.Frame) *model.Frame {
	if f.Func == "" {
		return nil
	}
	return &f
}

func frameNames(all []model.Frame) (names []string) {
	for _, f := range all {
		names = append(names, f.String())
	}
	return names
}

func label(r *model.Request) string {
	return fmt.Sprintf("%s #%d", words.Clip(r.Name), r.ID) + when(r.Inferred, " (inferred)") + when(r.Service != "", " on "+r.Service)
}

// them returns the pronoun for so many things, as an object.
func them(n int) string {
	if n == 1 {
		return "it"
	}
	return "them"
}

// bracketed joins the remarks that are not empty, to follow a row of a table.
func bracketed(remarks ...string) string {
	remarks = slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" })
	return when(len(remarks) > 0, "  ["+strings.Join(remarks, "; ")+"]")
}

// are writes a count as the subject of "to be".
func are(n int64, noun string) string {
	if n == 1 {
		return words.Count(n, noun) + " is"
	}
	return words.Count(n, noun) + " are"
}
