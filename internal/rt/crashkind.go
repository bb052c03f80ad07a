package rt

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// CrashKind says how the runtime ended a process. Its values are stored in files.
type CrashKind string

// The kinds of crash.
const (
	CrashPanic         CrashKind = "panic"
	CrashStackOverflow CrashKind = "stack-overflow"
	CrashOutOfMemory   CrashKind = "out-of-memory"
	CrashFatal         CrashKind = "fatal"  // any other fatal error
	CrashFault         CrashKind = "fault"  // a bad access or an abort, in C or in unsafe code
	CrashSignal        CrashKind = "signal" // SIGQUIT or the like, from outside
	CrashAsleep        CrashKind = "asleep" // no goroutine could run
)

// fatalError is a row of [fatalErrors].
type fatalError struct {
	prefix  string // of a function's name
	kind    CrashKind
	message string
	// byBystander says that the goroutine which met the error may not have caused it.
	byBystander bool
}

const outOfMemory = "out of memory"

// fatalErrors names a fatal error by the function that raised it. The runtime prints the
// line "fatal error: …" before it turns to the crash output, so that never has it.
var fatalErrors = []fatalError{
	{"internal/runtime/maps.", CrashFatal, "concurrent use of a map that is being written", false},
	{"internal/sync.", CrashFatal, "unlock of a mutex that is not locked", false},
	{"sync.", CrashFatal, "misuse of a lock, such as an unlock of one that is not locked", false},
	{"runtime.newstack", CrashStackOverflow, "stack overflow", false},
	{"runtime.sysMap", CrashOutOfMemory, outOfMemory, true},
	{"runtime.sysUsed", CrashOutOfMemory, outOfMemory, true},
	{"runtime.(*mcache).allocLarge", CrashOutOfMemory, outOfMemory, true},
	{"runtime.(*mcache).refill", CrashOutOfMemory, outOfMemory, true},
	{"runtime.(*mheap).sysAlloc", CrashOutOfMemory, outOfMemory, true},
	{"runtime.(*pageAlloc).grow", CrashOutOfMemory, outOfMemory, true},
	{"runtime.(*spanSetBlockAlloc)", CrashOutOfMemory, outOfMemory, true},
	{"runtime.persistentalloc", CrashOutOfMemory, outOfMemory, true},
	{"runtime.newArenaMayUnlock", CrashOutOfMemory, outOfMemory, true},
	{"runtime.getempty", CrashOutOfMemory, outOfMemory, true},
	{"runtime.stackalloc", CrashOutOfMemory, outOfMemory, true},
	{"runtime.stackpoolalloc", CrashOutOfMemory, outOfMemory, true},
	{"runtime.checkmcount", CrashFatal, "too many threads", true},
	{"runtime.newosproc", CrashFatal, "the system refused another thread", true},
	{"runtime.sigpanic", CrashFault, "a bad memory access", false},
}

// MayBeBystander reports whether the goroutine in the text may only have been the one
// that ran when the process failed.
func (c *Crash) MayBeBystander() bool {
	return c.Kind == CrashSignal || slices.ContainsFunc(fatalErrors, func(e fatalError) bool {
		return e.byBystander && e.kind == c.Kind && e.message == c.Message
	}) || c.Kind == CrashFatal && c.Message == ""
}

// classifyCrash takes the lines before the first stack, and the frames of the thread that failed.
// For a panic, the message is all that follows the first "panic: ".
func classifyCrash(preamble []string, stack []event.Frame) (kind CrashKind, message string) {
	all := strings.Join(preamble, "\n")
	for i, line := range preamble {
		if value, ok := strings.CutPrefix(line, "panic: "); ok {
			// The runtime indents the rest of a value, and the panics that followed.
			rest := preamble[i+1:]
			if end := slices.IndexFunc(rest, func(more string) bool { return !strings.HasPrefix(more, "\t") }); end >= 0 {
				rest = rest[:end]
			}
			return CrashPanic, strings.ReplaceAll(strings.Join(append([]string{value}, rest...), "\n"), "\n\t", "\n")
		}
		if code, ok := strings.CutPrefix(line, "Exception 0x"); ok { // on Windows
			code, _, _ = strings.Cut(code, " ")
			return CrashFault, "exception 0x" + code
		}
		if name, _, ok := strings.Cut(line, ": "); ok && strings.HasPrefix(name, "SIG") {
			// A code of 0 says that kill sent it.
			if name == "SIGQUIT" || strings.Contains(all+"\n", "sigcode=0\n") || strings.Contains(all, "sigcode=0 ") {
				return CrashSignal, line
			}
			if strings.Contains(all, "during cgo execution") {
				line += ", in C code"
			}
			return CrashFault, line
		}
	}
	if len(stack) == 0 {
		return "", ""
	}
	// Only standard error has this line.
	_, printed, _ := strings.Cut("\n"+all, "\nfatal error: ")
	printed, _, _ = strings.Cut(printed, "\n")
	if strings.HasPrefix(printed, "all goroutines are asleep") {
		return CrashAsleep, printed
	}
	raiser := slices.IndexFunc(stack, func(f event.Frame) bool { return f.Func != "runtime.throw" && f.Func != "runtime.fatal" })
	for _, e := range fatalErrors {
		if raiser >= 0 && strings.HasPrefix(stack[raiser].Func, e.prefix) {
			return e.kind, e.message
		}
	}
	if strings.Contains(all, "[signal SIG") {
		return CrashFault, "a bad memory access"
	}
	return CrashFatal, printed
}
