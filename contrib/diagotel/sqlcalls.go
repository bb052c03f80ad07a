package diagotel

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// sqlCalls makes one call of the spans that otelsql gives one statement: a try that the
// driver declines, a preparation, a run, and the reading of its rows.
//
// Those spans are siblings. All that joins them is their caller's context, and that each
// follows the last at once, so the call is passed on by that context. Goroutines that share
// one may swap calls in that instant, which moves a little time but changes no count.
type sqlCalls struct {
	// covered says that another integration, further in, saw the latest statement. It sees
	// a commit too, but otelsql gives it no context by which it could take that span over.
	covered atomic.Bool

	mu      sync.Mutex // guards the rest, and the work of those in rows
	paused  []*sqlSpan // have ended, and left their call open for the next step
	rows    []*sqlSpan // have begun to read rows, and wait for the call of their query
	refusal refusal
}

// refusal is what is known of a driver's declining statements with no error in the span,
// as MySQL's does under otelsql's DisableErrSkip.
type refusal uint8

const (
	mayBeSilent refusal = iota
	isSilent
	neverSilent
)

const (
	// The next step comes within microseconds. maxPause allows for a busy scheduler.
	maxPause = 200 * time.Millisecond
	// Until a driver has shown whether it declines silently, a try that takes less than maxGuess
	// is paused for up to as long. If it had run after all, it is recorded as that much longer.
	maxGuess = 20 * time.Millisecond
)

// sqlSpan is what a span of one step has beside the usual.
type sqlSpan struct {
	caller context.Context // nil if it cannot be compared
	inside context.Context // of the call
	work   *eventpipe.Span
	began  time.Time

	// While it is paused.
	timer    *time.Timer
	mayBeRun bool // the statement was run, unless a preparation follows
}

// take removes from a list the latest span of a caller, and returns it or nil.
func take(list *[]*sqlSpan, caller context.Context) *sqlSpan {
	for i, s := range slices.Backward(*list) {
		if s.caller == caller {
			*list = slices.Delete(*list, i, i+1)
			return s
		}
	}
	return nil
}

// remove reports whether s was in the list.
func remove(list *[]*sqlSpan, s *sqlSpan) bool {
	i := slices.Index(*list, s)
	if i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
	return i >= 0
}

// begin starts a step's call, or goes on with that of the step before.
func (c *sqlCalls) begin(ctx, caller context.Context, s, parent *span) context.Context {
	step := s.about.step
	if step == readRows && parent != nil && parent.sql != nil {
		caller = parent.sql.caller // otelsql's RowsChildOfQuery
	} else if _, inCall := eventpipe.CurrentCall(ctx); inCall {
		if parent != nil {
			parent.seenInside.Store(true)
		}
		return s.beginCall(ctx, parent) // which finds that it is part of that one
	}
	if step == resetSession || (step == commit || step == rollback) && c.covered.Load() {
		return ctx
	}
	s.sql = &sqlSpan{began: time.Now()}
	if caller != nil && reflect.ValueOf(caller).Comparable() {
		s.sql.caller = caller
	}
	if step == readRows {
		c.awaitQuery(s.sql)
		return ctx
	}
	if before := c.resume(step, s.sql.caller); before != nil {
		ctx, s.work = before.inside, before.work
	} else {
		ctx = s.beginCall(ctx, nil)
	}
	s.sql.inside, s.sql.work = ctx, s.work
	return ctx
}

func (c *sqlCalls) awaitQuery(rows *sqlSpan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if rows.caller != nil {
		c.rows = append(c.rows, rows)
	}
}

// resume returns the paused span whose call a step goes on with, or nil.
func (c *sqlCalls) resume(step step, caller context.Context) *sqlSpan {
	c.mu.Lock()
	defer c.mu.Unlock()
	follows := step == prepareToRun || step == runPrepared
	if !follows && c.refusal != mayBeSilent {
		return nil
	}
	before := take(&c.paused, caller)
	switch {
	case before == nil && step == prepareToRun, before != nil && before.mayBeRun && follows:
		c.refusal = isSilent
	case before != nil && !follows:
		c.giveUp(before)
		return nil
	}
	if before != nil {
		before.timer.Stop()
	}
	return before
}

// pause leaves a call open for the next step.
func (c *sqlCalls) pause(s *sqlSpan) {
	if s.caller == nil {
		c.giveUp(s)
		return
	}
	c.paused = append(c.paused, s)
	wait := maxPause
	if s.mayBeRun && c.refusal == mayBeSilent {
		wait = maxGuess
	}
	s.timer = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if remove(&c.paused, s) {
			c.giveUp(s)
		}
	})
}

// giveUp ends a call whose next step did not come.
func (c *sqlCalls) giveUp(s *sqlSpan) {
	if s.mayBeRun {
		c.refusal = neverSilent
		s.work.End()
	} else {
		s.work.Discard()
	}
}

// end ends a step's call, or passes it on. The caller holds the lock of s.
func (c *sqlCalls) end(s *span, failure error) {
	step, bulk := s.about.step, s.about.isBulkCopy()
	runs := step == runDirectly || step == runPrepared
	if runs && !bulk || step == begin {
		_, open := eventpipe.CurrentCall(s.sql.inside)
		c.covered.Store(!open || s.seenInside.Load())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	var rows *sqlSpan
	if runs && failure == nil {
		rows = take(&c.rows, s.sql.caller)
	}
	switch work := s.sql.work; {
	case rows != nil:
		rows.work = work
	case s.declined:
		c.refusal = neverSilent
		c.pause(s.sql)
	case step == prepareToRun && failure == nil:
		c.pause(s.sql)
	case step == runDirectly && failure == nil && c.mayHaveDeclined(s):
		s.sql.mayBeRun = true
		c.pause(s.sql)
	case step == runPrepared && bulk && (failure == nil || c.covered.Load()):
		work.Discard() // one row. The preparation stands for the copy.
	default:
		remove(&c.rows, s.sql)
		work.Fail(failure)
		work.End()
	}
}

// mayHaveDeclined goes by what MySQL's driver does: it declines at once, if there are arguments.
func (c *sqlCalls) mayHaveDeclined(s *span) bool {
	if c.refusal == neverSilent || !strings.Contains(s.about.statement, "?") {
		return false
	}
	database := s.about.database
	return c.refusal == isSilent || (database == "" || database == "mysql" || database == "mariadb") && time.Since(s.sql.began) < maxGuess
}
