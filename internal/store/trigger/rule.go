// Package trigger saves the recent past when something goes wrong, for the
// incident that nobody is watching.
//
// Every session is a flight recorder, so a rule needs little of its own: one
// session, and one goroutine that follows it as any reader would. When an event
// meets the condition, the goroutine copies the window to a capture, following
// the session until the window is over, and then reads on. Writers never wait for any of this.
//
// Whether an event fires goes by the event's own time, never by when it is read.
// So a slow disk or a starved process delays a capture, but does not change which
// captures there are.
package trigger

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
)

// What a rule has unless it says otherwise.
const (
	DefaultBefore   = 30 * time.Second
	DefaultAfter    = 5 * time.Second
	DefaultCooldown = time.Minute
	DefaultLimit    = 10
)

// Rule says what to record, and when to keep it. Zero means none.
type Rule struct {
	Name    string
	Filters []pipe.Filter
	When    *query.Condition // the rule's own, since matching changes it
	// For is how long every event of the condition's type must have met it.
	For time.Duration
	// Before reaches back from when the trouble began: the start of the event, or
	// For earlier. After reaches on from the event's end.
	Before, After time.Duration
	Cooldown      time.Duration // from the end of a window
	Limit         int           // of saved captures

	Buffer, Retain int64 // as a session's
}

// maxSpan keeps sums of times far from overflowing.
const maxSpan = 365 * 24 * time.Hour

func (r *Rule) check() error {
	if r.When == nil {
		return fault.Invalid.Errorf(`a trigger needs a condition in when, such as "go.http/Request duration > 500ms"`)
	}
	if max(r.For, r.Before, r.After, r.Cooldown) > maxSpan {
		return fault.Invalid.Errorf("a trigger's for, before, after and cooldown can each be a year at most")
	}
	return nil
}

// The states of a rule.
const (
	Armed     = "armed"
	Capturing = "capturing" // it has fired, and is saving until After has passed
	Cooling   = "cooldown"
	Done      = "done"    // it has reached its limit, and records no more
	Stopped   = "stopped" // its session has ended or never began; Status.Error says why
)

// Status is a rule and what it has done. It is the trigger object of the HTTP API.
type Status struct {
	ID        string        `json:"id"`
	Name      string        `json:"name,omitempty"`
	Providers string        `json:"providers"`
	When      string        `json:"when"`
	For       time.Duration `json:"forNs"`
	Before    time.Duration `json:"beforeNs"`
	After     time.Duration `json:"afterNs"`
	Cooldown  time.Duration `json:"cooldownNs"`
	Limit     int           `json:"limit"`

	State   string    `json:"state"`
	Created time.Time `json:"created"`
	Session string    `json:"session,omitempty"` // the one that it records into

	Fired      int    `json:"fired"`
	Saved      int    `json:"saved"`
	Failed     int    `json:"failed"`
	Suppressed uint64 `json:"suppressed"` // matches within a window or a cool-down
	Missed     uint64 `json:"missed"`     // events that were lost before the rule could test them

	LastFired     time.Time `json:"lastFired,omitzero"`
	LastCapture   string    `json:"lastCapture,omitempty"`
	CooldownUntil time.Time `json:"cooldownUntil,omitzero"`
	// Error is the last failure. It goes when a later capture is saved.
	Error     string    `json:"error,omitempty"`
	ErrorTime time.Time `json:"errorTime,omitzero"`
}
