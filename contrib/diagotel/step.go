package diagotel

import (
	"cmp"
	"runtime"
	"strings"

	"github.com/diagpipe/diagpipe/diag/redact"
)

// step is what database/sql asks of a driver. otelsql makes a span of each, and the host
// may give those any names, so the step is read from the stack.
type step uint8

const (
	noStep       step = iota
	runDirectly       // a statement, which the driver may decline to run unless it is prepared
	prepareToRun      // database/sql prepares a statement by itself, to run it once
	prepare
	runPrepared
	readRows
	resetSession
	connect
	ping
	begin
	commit
	rollback
)

// steps is by the function of database/sql that calls the driver, less that package's name.
var steps = map[string]step{
	"ctxDriverExec": runDirectly, "ctxDriverQuery": runDirectly,
	"ctxDriverPrepare": prepare, "ctxDriverStmtExec": runPrepared, "ctxDriverStmtQuery": runPrepared,
	"(*driverConn).resetSession": resetSession, "(*DB).conn": connect, "(*DB).openNewConnection": connect,
	"(*DB).pingDC": ping, "ctxDriverBegin": begin, "(*Tx).Commit": commit, "(*Tx).rollback": rollback,
}

func currentStep() step {
	var pcs [24]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasSuffix(frame.Function, "otelsql.newRows") {
			return readRows
		}
		if function := sqlFunction(frame); function != "" {
			caller, _ := frames.Next()
			if by := sqlFunction(caller); steps[function] == prepare && (by == "(*DB).execDC" || by == "(*DB).queryDC") {
				return prepareToRun
			}
			return steps[function]
		}
	}
	return noStep
}

// sqlFunction returns the function of database/sql that a frame or its closure belongs to, or "".
func sqlFunction(frame runtime.Frame) string {
	name, ok := strings.CutPrefix(frame.Function, "database/sql.")
	if !ok {
		return ""
	}
	name, _, _ = strings.Cut(name, ".func")
	return name
}

// stepNames are the same as diagsql's.
var stepNames = map[step]string{connect: "connect", ping: "ping", begin: "begin", commit: "commit", rollback: "rollback"}

func (a *about) stepName(system string) string {
	if name, ok := stepNames[a.step]; ok {
		return name
	}
	name := redact.SQL(system, cmp.Or(a.statement, a.name))
	if a.step == prepare && !a.isBulkCopy() {
		return "prepare " + name
	}
	return name
}

// isBulkCopy reports whether the statement is lib/pq's COPY, which is run once for each row.
func (a *about) isBulkCopy() bool {
	text := strings.TrimSpace(a.statement)
	return strings.EqualFold(firstWord(text), "copy") && strings.Contains(strings.ToLower(text), " from stdin")
}
