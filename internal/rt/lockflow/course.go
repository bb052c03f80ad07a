package lockflow

import (
	"slices"
	"strings"
)

// Course is what a function does before and after a call in which it waits.
type Course struct {
	// Once says that it does not come back to the call, unless for another job. An idle worker would.
	Once bool
	// HasConnection says that the call is inside a loop over the rows of database/sql, or between
	// the Begin and the Commit of a transaction.
	HasConnection bool
	// Sent has the channels that it may have sent on before, and never receives from.
	Sent []Value
}

// Each list has the ends of some functions' names.
var (
	jobBounds    = []string{"/diag.StartJob", ").StartBackground", "/eventpipe.(*Span).End", requestStart[0]}
	requestStart = []string{"/eventpipe.(*Request[...]).Start"}
	// Amend may make a stream of it.
	requestEnd = []string{"/eventpipe.(*Span).End", "/eventpipe.(*Span).Amend"}
	rowsNext   = []string{"database/sql.(*Rows).Next"}
	txBegin    = []string{"database/sql.(*DB).Begin", "database/sql.(*DB).BeginTx"}
	txCommit   = []string{"database/sql.(*Tx).Commit"}
)

// CourseAt returns the course round a return address. It is zero if the code cannot be followed.
func (a *Analyzer) CourseAt(returnAddress uintptr) Course {
	course, known := a.courses[returnAddress]
	if known {
		return course
	}
	if _, entry := a.program.Function(returnAddress - 1); entry != 0 {
		a.read(a.callee(entry), func(f *function) { course = f.course(f.indexOf(returnAddress) - 1) })
	}
	a.courses[returnAddress] = course
	return course
}

// RequestAt takes a return address in a function that starts a declared request. If that may be open there, and
// is never ended or amended on the way, it returns the return address of the call that starts it. Otherwise it returns 0.
func (a *Analyzer) RequestAt(returnAddress uintptr) uintptr {
	start, known := a.requests[returnAddress]
	if known {
		return start
	}
	if _, entry := a.program.Function(returnAddress - 1); entry != 0 {
		f := a.decode(a.callee(entry))
		defer f.done()
		start = f.requestAt(f.indexOf(returnAddress) - 1)
	}
	a.requests[returnAddress] = start
	return start
}

func (f *function) requestAt(at int) uintptr {
	starts, ends := f.calls(requestStart), f.calls(requestEnd)
	here := func(i int) bool { return i == at }
	for i := range f.code {
		if i == at || !starts(i) {
			continue
		}
		if len(f.blocks) == 0 {
			f.link()
		}
		// A worker that is back at the top of its loop has passed an End, unless that was deferred or handed on.
		if b := f.blockOf[i]; b.order > 0 && b.order <= f.blockOf[at].order && (b != f.blockOf[at] || i < at) && f.leadsTo(i, here, ends) {
			if f.endsBefore(at, starts, ends) {
				return 0
			}
			return f.code[i].next
		}
	}
	return 0
}

// endsBefore reports whether an instruction can be reached from an end with no start between.
func (f *function) endsBefore(at int, starts, ends func(int) bool) bool {
	for i := range f.code {
		if i != at && ends(i) && f.blockOf[i].order > 0 && f.leadsTo(i, func(n int) bool { return n == at }, starts) {
			return true
		}
	}
	return false
}

func (f *function) course(at int) (c Course) {
	if f.blockOf[at].order == 0 {
		return c
	}
	here := func(i int) bool { return i == at }
	c.Once = !f.leadsTo(at, here, f.calls(jobBounds))
	for i, next, begins := 0, f.calls(rowsNext), f.calls(txBegin); i < len(f.code) && !c.HasConnection; i++ {
		switch {
		case i == at || f.blockOf[i].order == 0:
		case next(i):
			// What follows the loop, in a loop round it, comes back only through blocks that are ordered before it.
			before := func(n int) bool { return f.blockOf[n].order < f.blockOf[i].order }
			c.HasConnection = f.leadsTo(i, here, before) && f.leadsTo(at, func(n int) bool { return n == i }, before)
		case begins(i):
			c.HasConnection = f.leadsTo(i, here, f.calls(txCommit)) && f.leadsTo(at, f.calls(txCommit), begins)
		}
	}

	var received []Value
	for _, b := range f.blocks {
		for _, e := range b.effects {
			if e.action == Receive {
				received = append(received, e.Address)
			} else if e.action == Send && !e.deferred && e.index != at && len(c.Sent) < maxSignals && f.leadsTo(e.index, here, here) {
				c.Sent = append(c.Sent, e.Address)
			}
		}
	}
	c.Sent = slices.DeleteFunc(c.Sent, func(v Value) bool { return slices.Contains(received, v) })
	return c
}

// calls returns a test for whether the instruction at an index calls one of some functions.
func (f *function) calls(names []string) func(int) bool {
	return func(i int) bool {
		return f.code[i].op == opCall && slices.ContainsFunc(names, func(end string) bool { return strings.HasSuffix(f.callee(f.code[i].target()).name, end) })
	}
}

// leadsTo reports whether a path from the instruction at an index comes to a goal before any barrier.
func (f *function) leadsTo(from int, isGoal, isBarrier func(int) bool) bool {
	seen := make([]bool, len(f.blocks)+1)
	var follow func(b *block, start int) bool
	follow = func(b *block, start int) bool {
		for i := start; i < b.end; i++ {
			if isGoal(i) || isBarrier(i) {
				return isGoal(i)
			}
		}
		return slices.ContainsFunc(b.next, func(next *block) bool {
			first := !seen[next.order]
			seen[next.order] = true
			return first && follow(next, next.start)
		})
	}
	return follow(f.blockOf[from], from+1)
}
