package diagsql

import (
	"runtime"
	"slices"
	"strings"
)

// database/sql does not tell a driver why it is called, but its frames do.
const (
	// These two prepare a statement that the driver will not run directly, run it and close it.
	execFunc  = "database/sql.(*DB).execDC"
	queryFunc = "database/sql.(*DB).queryDC"
	// This one tries another connection after a driver.ErrBadConn.
	retryFunc = "database/sql.(*DB).retry"
	// This one closes rows whose context has ended before their caller was done with them.
	awaitFunc = "database/sql.(*Rows).awaitDone"
)

// calledBy reports whether one of some functions is among the nearest run of database/sql's frames.
func calledBy(functions ...string) bool {
	var pcs [32]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for entered := false; ; {
		frame, more := frames.Next()
		if slices.Contains(functions, frame.Function) {
			return true
		}
		inside := strings.HasPrefix(frame.Function, "database/sql.")
		if !more || entered && !inside {
			return false
		}
		entered = inside
	}
}
