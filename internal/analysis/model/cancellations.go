package model

import (
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Cancellation says why the context of a request or a call ended.
type Cancellation struct {
	event.Cancellation
	// Made and Canceled are the lines that did so to the context, and At is where the call began. Each may be zero.
	Made, Canceled, At Frame
}

// IsTimeout reports whether a deadline passed.
func (c *Cancellation) IsTimeout() bool {
	return c.Reason == event.TimedOut || c.Reason == event.ClientTimeout || c.Reason == event.CallerDeadline
}

// WasLeftRunning reports whether a call's context ended only because its handler or its errgroup was done.
func (c *Cancellation) WasLeftRunning() bool {
	return c.Call != "" && (c.Reason == event.HandlerReturned || c.Reason == event.GroupFinished)
}

func (c *Cancellation) key() cancelKey {
	key := cancelKey{reason: c.Reason, made: c.Made, canceled: c.Canceled, route: c.Route, isCall: c.Call != ""}
	if c.Made.Func == "" {
		key.at = c.At
	}
	return key
}

func (c *Cancellation) size() int {
	return sizeOf[Cancellation]() + len(c.Cause) + len(c.Call) + len(c.Route) + len(c.SpentOn) + len(c.MadeFunc) + len(c.MadeFile) + len(c.CanceledFunc) + len(c.CanceledFile)
}

func isCancellation(r *event.Record) bool { return r.Schema.Provider == event.ContextProvider }

func (t *stackTable) cancellationOf(r *event.Record) *Cancellation {
	c := &Cancellation{Cancellation: r.Cancellation()}
	c.Cause, c.Call, c.Route, c.SpentOn = words.Clip(c.Cause), words.Clip(c.Call), words.Clip(c.Route), words.Clip(c.SpentOn)
	c.Made = Frame{Func: c.MadeFunc, File: c.MadeFile, Line: int(c.MadeLine)}
	c.Canceled = Frame{Func: c.CanceledFunc, File: c.CanceledFile, Line: int(c.CanceledLine)}
	if c.Call != "" {
		c.At = t.ofRecord(r.Stack).Place
	}
	return c
}

// CancelGroup is the calls, or else the requests, whose contexts ended in one way.
type CancelGroup struct {
	First *Cancellation
	// Count has them all, and Early those of which [event.Cancellation.Early] is true.
	Count, Early int
	// Outrun counts the calls that were left running when the last to succeed in their request came from the same stack.
	Outrun int
}

const maxCancelGroups = 256

type cancelKey struct {
	reason             event.CancelReason
	made, canceled, at Frame
	route              string
	isCall             bool
}

// Cancellations is the contexts that ended under requests and calls.
type Cancellations struct {
	Groups []*CancelGroup // in the order of their first

	byKey map[cancelKey]*CancelGroup
	// ofRequests has the first in each request.
	ofRequests awaitedCancellations
	// leftRunning says that some call outlived what began it. Only then has answered the stack of each request's last success.
	leftRunning bool
	answered    map[uint64]*Stack
}

func (m *Model) addCancellation(r *event.Record) {
	all, c := &m.Cancellations, m.stacks.cancellationOf(r)
	all.ofRequests.keep(m.room, c.Request, c)
	all.leftRunning = all.leftRunning || c.WasLeftRunning()
	key := c.key()
	g := all.byKey[key]
	if g == nil {
		if len(all.Groups) == maxCancelGroups {
			return
		}
		if g = allocate(m.room, CancelGroup{First: c}, c.size()); g == nil || !put(m.room, &all.byKey, key, g) {
			return
		}
		all.Groups = append(all.Groups, g)
	}
	g.Count++
	if c.Early {
		g.Early++
	}
}

// noteAnswer takes a call that succeeded, in the pass that reads trouble.
func (m *Model) noteAnswer(request uint64, r *event.Record) {
	if all := &m.Cancellations; all.leftRunning && request != 0 {
		if len(all.answered) == maxAwaited {
			for id := range all.answered {
				remove(m.room, all.answered, id)
			}
		}
		put(m.room, &all.answered, request, m.stacks.ofRecord(r.Stack))
	}
}

// countOutrun takes a cancellation in that pass.
func (m *Model) countOutrun(c *Cancellation, r *event.Record) {
	all := &m.Cancellations
	if g, winner := all.byKey[c.key()], all.answered[c.Request]; g != nil && winner != nil && winner != NoStack && winner.Path == m.stacks.ofRecord(r.Stack).Path {
		g.Outrun++
	}
}

// awaitedCancellations holds cancellations until the records that end their activities.
type awaitedCancellations map[uint64]*Cancellation

// maxAwaited bounds those whose records have passed already, or were lost.
const maxAwaited = 1024

func (all *awaitedCancellations) keep(r *room, id uint64, c *Cancellation) {
	if len(*all) == maxAwaited {
		for id := range *all {
			all.take(r, id)
		}
	}
	if id != 0 && (*all)[id] == nil && r.take(c.size()) {
		put(r, (*map[uint64]*Cancellation)(all), id, c)
	}
}

// take returns nil if an activity has none.
func (all *awaitedCancellations) take(r *room, id uint64) *Cancellation {
	c := (*all)[id]
	if c != nil {
		remove(r, *all, id)
		r.giveBack(c.size())
	}
	return c
}
