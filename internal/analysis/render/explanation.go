package render

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Listing is the requests of a recording, slowest first, but with long polls and then streams at the end.
type Listing struct {
	Requests []*model.Request `json:"requests"`
	Total    int              `json:"total"`
	InFlight int              `json:"inFlight"`           // how many of Total have not ended
	Inferred int              `json:"inferred,omitempty"` // and how many nobody declared
	Earlier  []model.Earlier  `json:"earlier,omitempty"`
	Notes    []string         `json:"notes"`
}

// NewListing lists a model's requests.
func NewListing(m *model.Model) *Listing {
	notes := notesOn(m)
	notes.add(m.Total == 0 && len(m.Census.Earlier) == 0, "%s", whyEmpty(m))
	return &Listing{append([]*model.Request{}, m.Requests...), m.Total, m.InFlight, m.Inferred, m.Census.Earlier, notes}
}

// Explanation says why one request took as long as it did.
type Explanation struct {
	Request      *model.Request    `json:"request"`
	Cause        Cause             `json:"cause"`
	Time         []model.Part      `json:"time"` // adds up to the request's duration
	Waits        []Wait            `json:"waits"`
	Timeline     []Entry           `json:"timeline"`
	Calls        []model.CallEntry `json:"calls"` // by offset
	CallsOmitted int               `json:"callsOmitted,omitempty"`
	Traced       bool              `json:"traced"`
	Notes        []string          `json:"notes"`
	// Canceled says why the contexts of the request and of its calls ended, if they did.
	Canceled []Cancellation `json:"canceled,omitempty"`
	// Downstream explains the request that answered the slow call, in another service.
	Downstream *Explanation `json:"downstream,omitempty"`
	// These are set when this is the whole answer. Lanes are the goroutines that it ran on or waited for.
	Lanes        []model.Lane  `json:"lanes,omitempty"`
	LanesOmitted int           `json:"lanesOmitted,omitempty"`
	Process      event.Process `json:"process,omitzero"`

	headline string
}

// Cause is what took the most time.
type Cause struct {
	Kind     model.Kind    `json:"kind"`
	Summary  string        `json:"summary"`
	Duration time.Duration `json:"durationNs"`
	Guess    bool          `json:"guess,omitempty"`
	At       *model.Frame  `json:"at,omitempty"`
	Stack    []model.Frame `json:"stack,omitempty"`
	Culprit  *rules.Blame  `json:"culprit,omitempty"`

	// These describe the call to another system that the time went to, if it did.
	Library   string `json:"library,omitempty"`
	System    string `json:"system,omitempty"`
	Operation string `json:"operation,omitempty"`
	Count     int    `json:"count,omitempty"` // of calls or round trips

	Pattern rules.Pattern `json:"pattern,omitempty"`
	// Holders had what the request waited for: a pool's connections, or a table's rows.
	Holders []rules.Holder `json:"holders,omitempty"`
}

// Wait is all the time that a request spent at one place.
type Wait struct {
	Kind     model.Kind    `json:"kind"`
	Offset   time.Duration `json:"offsetNs"`
	Duration time.Duration `json:"durationNs"`
	Count    int           `json:"count"`
	Stack    []model.Frame `json:"stack,omitempty"`
	Summary  string        `json:"summary"`
	Guess    bool          `json:"guess,omitempty"`
	Chain    []Link        `json:"chain,omitempty"`
}

// Link is one goroutine on the way from a wait to its cause, and what it did.
type Link struct {
	Relation  model.Relation `json:"relation"`
	Kind      model.Kind     `json:"kind"`
	Duration  time.Duration  `json:"durationNs"`
	Goroutine uint64         `json:"goroutine"`
	At        model.Frame    `json:"at"`
	Stack     []model.Frame  `json:"stack,omitempty"`
	Request   *model.Request `json:"request,omitempty"`
}

// NewExplanation gives one request's explanation as a whole answer.
func NewExplanation(m *model.Model, e *rules.Explanation) *Explanation {
	answer := explanationOf(func(*rules.Explanation) *model.Model { return m }, e)
	answer.Process, answer.Notes = m.Info.Process, append(answer.Notes, notesOn(m)...)
	answer.Lanes, answer.LanesOmitted = e.Lanes, e.LanesOmitted
	return answer
}

// explanationOf is told which model each explanation is of.
func explanationOf(modelOf func(*rules.Explanation) *model.Model, e *rules.Explanation) *Explanation {
	answer := &Explanation{
		Request: e.Request, Cause: causeOf(e), Time: e.Time, Waits: []Wait{}, Timeline: []Entry{}, Calls: []model.CallEntry{},
		Traced: e.Traced, Notes: delayNotes(modelOf(e), e.Delay), headline: headline(e),
	}
	for _, c := range e.Causes {
		if c.Wait != nil && c.Wait.Own().Kind != model.Running {
			answer.Waits = append(answer.Waits, waitOf(c))
		}
	}
	if t := e.Timeline; t != nil {
		answer.Calls, answer.CallsOmitted = t.Calls, t.CallsOmitted
		for _, entry := range t.Entries {
			answer.Timeline = append(answer.Timeline, entryOf(entry))
			if entry.Canceled != nil {
				answer.Canceled = append(answer.Canceled, cancellationOf(entry.Canceled))
			}
		}
	}
	if e.Downstream != nil {
		answer.Downstream = explanationOf(modelOf, e.Downstream)
	}
	return answer
}

func causeOf(e *rules.Explanation) Cause {
	c := e.Cause()
	cause := Cause{
		Kind: c.Kind, Summary: why(e), Duration: c.Duration, Guess: c.Guess, At: pointer(c.At), Stack: c.Stack.Frames,
		Culprit: c.Blame, Pattern: c.Pattern, Holders: c.Holders,
	}
	if e.LongPoll {
		cause.Pattern = rules.LongPoll
	}
	if c.Wait == nil {
		return cause
	}
	if root := tell(c).root; root.Kind.IsRemote() || root.Kind == model.Pool {
		cause.Library, cause.System, cause.Count = root.Library(), root.system(), root.RoundTrips
		if root.Call != nil {
			cause.Operation = root.Call.Name
		}
	}
	return cause
}

func waitOf(c *rules.Cause) Wait {
	w := Wait{Kind: c.Wait.Own().Kind, Offset: c.Wait.Offset, Duration: c.Duration, Count: c.Wait.Count, Stack: c.Stack.Frames, Summary: tell(c).String(), Guess: c.Guess}
	for _, s := range c.Wait.Steps[1:] {
		link := Link{s.Relation, s.Kind, s.Total, s.Goroutine(), s.Who, s.Stack.Frames, nil}
		if s.Blamed {
			link.Request = s.Request
		}
		w.Chain = append(w.Chain, link)
	}
	if s := c.Behind; c.Pattern == rules.BusyWorker && w.Chain == nil {
		w.Chain = []Link{{model.WaitedFor, s.Kind, s.Total, s.Goroutine(), s.At, s.Stack.Frames, nil}}
	}
	return w
}
