package rules

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// repeatedCalls finds time that went to many small calls, and not to a slow one.
func repeatedCalls(_ *Facts, _ *model.Delay, c Cause) (Cause, bool) {
	st := c.Wait.Root()
	longest := st.Length()
	if st.Call != nil {
		longest = st.Call.Length()
	}
	c.Pattern = NPlusOne
	return c, st.Kind.IsRemote() && st.RoundTrips >= threshold.ManyCalls && longest <= st.Total/2 && (st.Call == nil || !st.Call.Group.Work.Stream)
}

// RowsLocked is a statement that ran while another request's transaction had locked in its table.
type RowsLocked struct {
	Transaction *model.Hold
	Lock        model.TableLock
}

// lockedRows guesses that a slow statement waited for a lock. Only the database knows.
func lockedRows(f *Facts, d *model.Delay, c Cause) (Cause, bool) {
	wait := c.Wait.Root()
	if wait.Kind != model.InCall || wait.Call == nil || wait.Call.Group.Count == 0 || len(f.Holds.Transactions) == 0 {
		return c, false
	}
	waiting := model.ParseStatement(wait.Call.Name)
	var found RowsLocked
	var longest time.Duration
	var blocked []model.Interval
	for _, tx := range f.Holds.Transactions {
		if tx.Request == nil || tx.Request.ID == d.Request.ID || tx.Request == wait.Request {
			continue
		}
		for _, l := range tx.Locks {
			held := model.Interval{From: l.Ended, To: tx.To}.Overlap(wait.Call.Interval)
			if !l.Blocks(waiting) || held.Length() == 0 {
				continue
			}
			blocked = append(blocked, held)
			if held.Length() > longest {
				found, longest = RowsLocked{tx, l}, held.Length()
			}
		}
	}
	tx := found.Transaction
	if tx == nil || model.Merge(blocked).Within(wait.Call.Interval) < wait.Call.Length()/2 {
		return c, false
	}
	during := model.Interval{From: found.Lock.Ended, To: tx.To}.Overlap(wait.Call.Interval).Overlap(tx.Request.Interval())
	c.Pattern, c.Detail, c.Behind = OpenTransaction, found, f.Doing(tx.Request, during)
	c.Guess, c.Holders = c.Guess || wait == c.Wait.Own(), []Holder{holderOf(tx, 1, tx.Leaked())}
	c.key = CauseKey{Pattern: OpenTransaction, Object: found.Lock.Table, Culprit: tx.Stack.Place.Func, Path: tx.Stack.Path}
	return c, true
}

// Outbound is the call to another service that a request's time went to.
type Outbound struct {
	Trace    string
	Span     string // "" unless the call sent a trace context
	Duration time.Duration
	Cut      bool // the caller gave up, or was still waiting
}

// Outbound returns the zero value for a request that no service of ours can have held up.
func (e *Explanation) Outbound() Outbound {
	c := e.Cause()
	if c.Wait == nil {
		return Outbound{}
	}
	st := c.Wait.Root()
	if _, ok := c.Detail.(ChildUnfinished); ok && st.Kind == model.Timeout {
		st = c.Behind
	}
	system, traced := st.System(), st.Call != nil && st.Call.Traceparent != ""
	if !st.Kind.IsRemote() || !traced && system != "" && system != frames.SystemHTTP && system != frames.SystemGRPC {
		return Outbound{}
	}
	o := Outbound{Trace: e.Request.TraceID, Duration: st.Length(), Cut: st.Unending || st.Ender.Has(frames.Cancel)}
	if call := st.Call; call != nil {
		if w := (event.Work{Traceparent: call.Traceparent}); traced {
			o.Trace, o.Span = w.TraceID(), w.SpanID()
		}
		o.Cut = o.Cut || call.Failure != ""
		if call.Group.Count > 0 {
			o.Duration = call.Length()
		}
	}
	return o
}

// ServedQuickly reports whether the service that answered e's call took only a small part of it.
func (e *Explanation) ServedQuickly() bool {
	return e.Downstream.Request.Duration < e.Outbound().Duration/2
}
