package blackbox

import (
	"io"
	"log"
	"reflect"
	"runtime"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
)

var fatalFuncs = [...]any{log.Fatal, log.Fatalf, log.Fatalln, (*log.Logger).Fatal, (*log.Logger).Fatalf, (*log.Logger).Fatalln}

// isInLogFatal reports whether log.Fatal or one of its like is among the callers. Only the stack
// tells: its line has no level, and gets that of information when it passes through slog.
func isInLogFatal() bool {
	const longestFunc = 2 << 10 // so that hardly any frame has to be looked up
	var pcs [32]uintptr
	n, _ := rt.Callers(pcs[:])
	for _, fn := range fatalFuncs {
		entry := reflect.ValueOf(fn).Pointer()
		for _, pc := range pcs[:n] {
			if pc-entry < longestFunc && runtime.FuncForPC(pc-1).Entry() == entry {
				return true
			}
		}
	}
	return false
}

// fatalTap stands before the log package's output. It passes on every line, and takes only that of log.Fatal.
type fatalTap struct{ next io.Writer }

// tapLogFatal gives log.Fatal's line to the journal, in a program that has no diag.LogHandler behind
// the log package. An output that the host sets later takes the tap's place.
func tapLogFatal() (remove func()) {
	tap := &fatalTap{log.Writer()}
	if tap.next == io.Discard { // the log package then formats nothing
		return func() {}
	}
	log.SetOutput(tap)
	return func() {
		if log.Writer() == io.Writer(tap) {
			log.SetOutput(tap.next)
		}
	}
}

func (t *fatalTap) Write(line []byte) (int, error) {
	if isInLogFatal() {
		message := strings.TrimPrefix(strings.TrimSuffix(string(line), "\n"), log.Prefix())
		for _, stamp := range []int{log.Ldate, log.Ltime | log.Lmicroseconds} {
			if log.Flags()&stamp != 0 {
				_, message, _ = strings.Cut(message, " ")
			}
		}
		pipe.NoteLog(pipe.LogNote{Level: event.Informational, Message: secret.Text(message)})
	}
	return t.next.Write(line)
}
