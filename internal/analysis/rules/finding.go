package rules

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Finding is one thing that is wrong.
type Finding struct {
	Kind     Kind
	Severity Severity
	Basis    Basis
	Key      CauseKey
	// Fault has the figures. Its type says which sort of fault it is, and is one of this package's.
	Fault any
	// At is where the trouble showed, and Culprits the code to change, most likely first.
	At       model.Frame
	Culprits []Culprit
	// Victims are the slow requests that it accounts for.
	Victims []*SlowGroup
	// Root, if set, is the finding that this one follows from.
	Root *Finding
	// Peers is set where it tells of calls that get no answer.
	Peers Peers

	leadsTo []Kind
	// busyIn is where the goroutines that it tells of wait for another system, if they do.
	busyIn *model.Stack
}

// IsFault reports whether the finding is more than a note.
func (f *Finding) IsFault() bool { return f.Severity != Note }

// Culprit is a line of the code to change. Answers give it as it is.
type Culprit struct {
	Func string `json:"func"`
	File string `json:"file"`
	Line int    `json:"line"`
	// Guess is true unless the evidence proves it.
	Guess bool `json:"guess"`
}

// Frame returns the culprit's line.
func (c Culprit) Frame() model.Frame { return model.Frame{Func: c.Func, File: c.File, Line: c.Line} }

func proven(at ...model.Frame) []Culprit  { return culprits(false, at...) }
func guessed(at ...model.Frame) []Culprit { return culprits(true, at...) }

func culprits(guess bool, at ...model.Frame) (all []Culprit) {
	for _, f := range at {
		all = append(all, Culprit{f.Func, f.File, f.Line, guess})
	}
	return all
}

// changeable returns the culprits that are the user's or a library's code, each function once.
func (f *Facts) changeable(all []Culprit) []Culprit {
	kept := []Culprit{}
	for _, c := range all {
		owner := f.Program.Owner(event.Frame{Func: c.Func, File: c.File})
		if (owner == frames.User || owner == frames.ThirdParty) && !slices.ContainsFunc(kept, func(k Culprit) bool { return k.Func == c.Func }) {
			kept = append(kept, c)
		}
	}
	return kept
}

// Severity says how soon someone should act. Answers give it as it is.
type Severity string

// The severities.
const (
	Critical Severity = "critical" // requests fail or hang, or the process is about to die
	Warning  Severity = "warning"
	Note     Severity = "note"
)

// Rank is higher for what is more severe.
func (s Severity) Rank() int { return slices.Index([]Severity{Note, Warning, Critical}, s) }

func worse(a, b Severity) Severity {
	if b.Rank() > a.Rank() {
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

func warningIf(condition bool) Severity {
	if condition {
		return Warning
	}
	return Note
}

// Basis is what a finding rests on. Answers give it as it is.
type Basis string

// The bases.
const (
	Declared Basis = "declared" // events that the host or an integration wrote
	Traced   Basis = "traced"   // the execution trace
	Measured Basis = "measured" // counters and samples
	Read     Basis = "read"     // the process's memory, or what it left behind
	Inferred Basis = "inferred" // evidence that fits, and does not prove it
	ByName   Basis = "by-name"  // the name of a function
)

// CauseKey is the same for the findings of one cause, and for no others. Each rule fills what it needs.
type CauseKey struct {
	Wait    model.Kind
	Pattern Pattern
	// Func is where it happens, and Culprit the function that is to blame.
	Func, Culprit string
	// Object is a statement, a pool, a table or a limit.
	Object string
	Work   model.WorkKey
	// Downstream is the key of the cause in the service that answered.
	Downstream string

	// These hold only within one build, and one recording.
	Path  uint64
	Guess bool
}

// Shared returns a text that is the same for one cause on any host, also in another build.
func (k CauseKey) Shared() string {
	k.Path, k.Guess = 0, false
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", k))
	return fmt.Sprintf("%x", sum[:8])
}
