package diagnose

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Report is a diagnosis.
type Report struct {
	Summary  string        `json:"summary"`
	Process  event.Process `json:"process"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"durationNs"`
	// Findings has the worst first, and a cause before its effects.
	Findings []*Finding `json:"findings"`
	// Checked lists the kinds that could be judged, whether or not they were found.
	Checked []string  `json:"checked"`
	Unknown []Unknown `json:"unknown"`
	Notes   []string  `json:"notes"`
}

// Finding is one thing that is wrong.
type Finding struct {
	Kind     string   `json:"kind"`
	Severity Severity `json:"severity"`
	// Summary stands alone: it has the figures, and names the functions and requests.
	Summary string `json:"summary"`
	Advice  string `json:"advice"`
	// Command digs deeper.
	Command  string       `json:"command,omitempty"`
	At       *words.Frame `json:"at,omitempty"`
	Evidence Evidence     `json:"evidence"`
	// Details is evidence as lines of text, such as a crash's.
	Details []string `json:"details,omitempty"`
}

// Evidence is the figures behind a finding. The keys route, func, request and traceId
// mean the same in every kind, and link is the route that shows more.
type Evidence map[string]any

// Unknown is a kind that could not be judged.
type Unknown struct {
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
}

// Severity says how soon someone should act.
type Severity string

// The severities.
const (
	Critical Severity = "critical" // requests fail or hang, or the process is about to die
	Warning  Severity = "warning"
	Note     Severity = "note"
)

func (s Severity) rank() int { return slices.Index([]Severity{Note, Warning, Critical}, s) }

func worse(a, b Severity) Severity {
	if b.rank() > a.rank() {
		return b
	}
	return a
}

func criticalIf(condition bool) Severity {
	if condition {
		return Critical
	}
	return Warning
}

// placed sets where in the code the finding is, unless that is not known.
func (f *Finding) placed(at words.Frame) *Finding {
	if at.Func != "" {
		f.At, f.Evidence["func"] = &at, at.Func
	}
	return f
}

// hasFault reports whether any finding is more than a note.
func (r *Report) hasFault() bool { return len(r.Findings) > 0 && r.Findings[0].Severity != Note }

func (r *Report) summary() string {
	switch {
	case r.hasFault():
		return r.Findings[0].Summary
	case len(r.Checked) == 0:
		return "This recording has nothing to diagnose by."
	case len(r.Unknown) > 0:
		return fmt.Sprintf("Nothing stands out in %s, though %d of %s could not be made.",
			words.Duration(r.Duration), len(r.Unknown), words.Count(len(r.Unknown)+len(r.Checked), "check"))
	}
	return fmt.Sprintf("Nothing stands out in %s.", words.Duration(r.Duration))
}

// WriteText writes the answer, each finding, and then what was and was not checked.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(words.Printable(fmt.Sprintf(format, args...)) + "\n") }
	if !r.hasFault() {
		line("%s", r.Summary)
		line("")
	}
	for _, f := range r.Findings {
		line("[%s] %s: %s", f.Severity, f.Kind, f.Summary)
		line("  %s", f.Advice)
		if f.Command != "" {
			line("  $ %s", f.Command)
		}
		for _, detail := range f.Details {
			line("%s", strings.TrimRight("  "+detail, " "))
		}
		line("")
	}
	line("This is %s, for %s from %s.", words.Process(r.Process), words.Duration(r.Duration), r.Start.Format(time.RFC3339))
	if len(r.Checked) > 0 {
		line("Checked: %s.", strings.Join(r.Checked, ", "))
	}
	for i, u := range r.Unknown {
		var kinds []string // those with one reason share a line
		for _, other := range r.Unknown {
			if other.Reason == u.Reason {
				kinds = append(kinds, other.Kind)
			}
		}
		if r.Unknown[i].Kind == kinds[0] {
			line("Cannot tell %s: %s", strings.Join(kinds, ", "), u.Reason)
		}
	}
	for _, note := range r.Notes {
		line("%s", note)
	}
	_, err := io.WriteString(w, b.String())
	return err
}
