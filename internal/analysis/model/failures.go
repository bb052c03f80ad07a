package model

import (
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Failure is a request that failed.
type Failure struct {
	Request *Request
	Clue    *Clue // nil if nothing went wrong inside it
	// Canceled is the first context that ended under it or its calls, or nil.
	Canceled *Cancellation
}

// Clue is the first thing that went wrong inside a request: a call, a logged error, or else a panic.
type Clue struct {
	Call        *Request // that failed
	Log, Source string   // the message of an error, and the line that logged it
	Panic       bool
	At          Frame // zero if it has no stack
}

// maxClues bounds the clues that wait for their request to end.
const maxClues = 4096

// wentWrong reports whether a record is a failure or a logged error.
func wentWrong(r *event.Record) bool {
	switch r.Schema.Role {
	case event.RoleRequest, event.RoleCall:
		status := int(r.IntField("status", event.KindInt32))
		return Failed(r.Failure, status) || r.Schema.Role == event.RoleCall && outcomeOf(r.Failure, status) == Broken
	case event.RoleLog:
		return r.Schema.Level <= event.Error
	}
	return false
}

// addClue takes a call or a log line that went wrong.
func (m *Model) addClue(r *event.Record) {
	c, owner := &m.catalog, r.Activity
	if r.Ends {
		owner = r.Parent
	}
	if !c.wantsClue(owner) {
		return
	}
	if len(c.clues) == maxClues { // their requests are not in the recording
		for id := range c.clues {
			m.takeClue(id)
		}
	}
	clue := Clue{At: m.stacks.ofRecord(r.Stack).Place}
	if r.Ends {
		clue.Call = requestOf(r)
		clue.Call.Name, clue.Call.Failure = words.Clip(clue.Call.Name), words.Clip(r.Failure)
	} else {
		clue.Log, clue.Source = words.Clip(r.TextField("message")), words.Clip(r.TextField("source"))
	}
	m.keepClue(owner, &clue)
}

// wantsClue reports whether an activity has none, or only a call that found nothing, as a cache's miss does.
func (c *catalog) wantsClue(owner uint64) bool {
	held := c.clues[owner]
	return owner != 0 && (held == nil || held.Call != nil && outcomeOf(held.Call.Failure, held.Call.Status) == Absent)
}

func (m *Model) keepClue(owner uint64, clue *Clue) {
	m.takeClue(owner)
	if m.room.take(sizeOf[Clue]() + clue.texts()) {
		put(m.room, &m.catalog.clues, owner, clue)
	}
}

// passClue gives what went wrong inside an activity that has ended to the one that it was part of.
func (m *Model) passClue(ended, parent uint64) {
	if clue := m.takeClue(ended); clue != nil && m.catalog.wantsClue(parent) {
		m.keepClue(parent, clue)
	}
}

func (c *Clue) texts() int {
	if c.Call != nil {
		return sizeOf[Request]() + c.Call.texts()
	}
	return len(c.Log) + len(c.Source)
}

// takeClue removes a request's clue and returns it, or nil.
func (m *Model) takeClue(request uint64) *Clue {
	clue := m.catalog.clues[request]
	if clue != nil {
		remove(m.room, m.catalog.clues, request)
		m.room.giveBack(sizeOf[Clue]() + clue.texts())
	}
	return clue
}

// addOutcome counts how a request ended. Of its endpoint's failures it keeps the first
// that panicked, or else the first with a clue, or else the first.
func (m *Model) addOutcome(e *Endpoint, r *event.Record, w *event.Work) {
	clue, canceled := m.takeClue(r.Activity), m.Cancellations.ofRequests.take(m.room, r.Activity)
	e.Ended++
	if !Failed(r.Failure, w.Status) {
		return
	}
	if m.stacks.ofRecord(r.Stack).Has(frames.Panicking) {
		clue = &Clue{Panic: true, At: words.FrameOf(m.Program.Place(rt.PanicOrigin(r.Stack.Frames)))}
	} else if canceled != nil && canceled.Reason == event.ClientHungUp && !canceled.Guess {
		return // nobody was left to get that answer
	}
	e.Failed++
	if e.Failure == nil || clue != nil && (e.Failure.Clue == nil || clue.Panic && !e.Failure.Clue.Panic) {
		e.Failure = &Failure{requestOf(r), clue, canceled}
	}
}
