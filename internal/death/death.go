// Package death says how a process died, from what its black box left behind.
//
// [Judge] turns [Evidence] into a [Death]. It claims no more than the evidence shows: a
// guess is marked as probable, and where several causes look alike it names them all.
// A death travels as the last event of a recording, so that a file tells the same as
// the folder that it came from.
package death

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// Kind is one of the values of [rt.CrashKind], or of those below.
type Kind = rt.CrashKind

// The kinds of death that leave no crash text.
const (
	LoggedError Kind = "logged-error" // an exit just after an error was logged
	Unknown     Kind = "unknown"
)

// TimedOut is the panic with which go test ends tests that have run for too long. Only a dump gives it.
const TimedOut Kind = "test-timeout"

// Doubt says why an [Unknown] end may have been a fault all the same. Its values are stored in files.
type Doubt string

// The doubts.
const (
	Stalled    Doubt = "stalled"     // a request had been in flight for long
	UsualError Doubt = "usual-error" // it had just logged an error, but one that it had outlived before
	NoEvidence Doubt = "no-evidence" // a crash text, or the last events, would not have reached the black box
)

// Death is how a process ended. It is stored in files, so keys are only ever added.
type Death struct {
	Kind Kind `json:"kind"`
	// Probable says that Kind is a guess.
	Probable bool      `json:"probable,omitempty"`
	Doubt    Doubt     `json:"doubt,omitempty"`
	Summary  string    `json:"summary"`
	Time     time.Time `json:"time,omitzero"` // of the last sign of life
	Started  time.Time `json:"started,omitzero"`

	Message string `json:"message,omitempty"`
	At      *Frame `json:"at,omitempty"`
	Text    string `json:"text,omitempty"` // the start of what the runtime printed
	// LastErrors has what was logged just before an exit, oldest first.
	LastErrors []LogLine `json:"lastErrors,omitempty"`

	// Request is the one that crashed the process. Candidates takes its place where
	// any of several may have.
	Request         *Request  `json:"request,omitempty"`
	RequestProbable bool      `json:"requestProbable,omitempty"`
	Candidates      []Request `json:"candidates,omitempty"`
	// InFlight has the oldest of the InFlightTotal requests that had not ended.
	InFlight      []Request `json:"inFlight,omitempty"`
	InFlightTotal int       `json:"inFlightTotal"`
}

// Frame is a place in the code.
type Frame struct {
	Func string `json:"func"`
	File string `json:"file"`
	Line int    `json:"line"`
}

func (f Frame) String() string {
	return fmt.Sprintf("%s (%s:%d)", frames.Short(f.Func), path.Base(f.File), f.Line)
}

// Request is a request as a death names it.
type Request struct {
	ID       uint64        `json:"id"`
	Name     string        `json:"name"`
	Route    string        `json:"route,omitempty"`
	Path     string        `json:"path,omitempty"`
	TraceID  string        `json:"traceId,omitempty"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"durationNs"` // until its end, or the death
	Ended    bool          `json:"ended,omitempty"`
}

func (r Request) String() string { return fmt.Sprintf("%s (request %d)", r.Name, r.ID) }

// IsQuiet reports whether the end shows no sign of a fault, as one by an unhandled SIGTERM does.
func (d *Death) IsQuiet() bool { return d.Kind == Unknown && d.Doubt == "" }

// Signature is the same for deaths of one kind at one place.
func (d *Death) Signature() string {
	if d.Kind == LoggedError {
		return fmt.Sprint(d.Kind, LogLine{Message: d.Message}.kind())
	}
	return fmt.Sprint(d.Kind, d.Doubt, d.At)
}

// MaskSecrets takes the credentials out of a death's texts. Stored ones may have some.
func (d *Death) MaskSecrets() {
	d.Summary, d.Message, d.Text = secret.Text(d.Summary), secret.Text(d.Message), secret.Text(d.Text)
	mask := func(r *Request) { r.Name, r.Path = secret.Text(r.Name), secret.Path(r.Path) }
	if d.Request != nil {
		mask(d.Request)
	}
	for _, list := range [][]Request{d.Candidates, d.InFlight} {
		for i := range list {
			mask(&list[i])
		}
	}
}

// Schema is that of the event which carries a death.
var Schema = &event.Schema{Provider: "go.blackbox", Name: "Death", Level: event.Critical, Fields: []event.Field{
	{Name: "death", Type: event.Type{Kind: event.KindJSON}},
}}

// Record returns d as an event, shortened as far as that needs.
func (d Death) Record() *event.Record {
	for {
		text, _ := json.Marshal(d) // only a time past the year 9999 could fail, and then reads as no death
		payload := event.AppendString(nil, text)
		switch {
		case len(payload) <= event.MaxPayload:
			return &event.Record{Schema: Schema, Time: d.Time.UnixNano(), Payload: payload}
		case len(d.Text) > 2<<10:
			d.Text = clip(d.Text, len(d.Text)*3/4)
		case len(d.InFlight)+len(d.Candidates) > 0:
			d.InFlight, d.Candidates = d.InFlight[:len(d.InFlight)/2], d.Candidates[:len(d.Candidates)/2]
		default:
			d = Death{Kind: Kind(clip(string(d.Kind), 32)), Probable: d.Probable, Doubt: Doubt(clip(string(d.Doubt), 32)), Summary: clip(d.Summary, 1<<10), Time: d.Time, Started: d.Started}
		}
	}
}

// Read undoes [Death.Record], and reports false for any other record.
func Read(r *event.Record) (*Death, bool) {
	if r.Schema.Name != Schema.Name || r.Schema.Provider != Schema.Provider {
		return nil, false
	}
	payload := event.NewDecoder(r.Payload)
	return Parse(payload.Bytes())
}

// Parse reads a death's JSON, and reports false for anything else.
func Parse(text []byte) (*Death, bool) {
	d := new(Death)
	if json.Unmarshal(text, d) != nil || d.Kind == "" {
		return nil, false
	}
	d.MaskSecrets()
	return d, true
}

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
