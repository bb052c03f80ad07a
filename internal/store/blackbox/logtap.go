package blackbox

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"reflect"
	"runtime"
	"slices"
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

// isInStockHandler reports whether the handler that slog starts with is among the callers.
func isInStockHandler() bool {
	var pcs [8]uintptr
	return slices.ContainsFunc(pcs[:runtime.Callers(2, pcs[:])], func(pc uintptr) bool {
		return runtime.FuncForPC(pc-1).Name() == "log/slog.(*defaultHandler).Handle"
	})
}

// logTap stands before the log package's output, and passes on every line.
type logTap struct{ next io.Writer }

// tapLog gives the journal the line of log.Fatal, and the messages of slog's errors, in a program that
// logs without diag.LogHandler. An output that the host sets later takes the tap's place.
func tapLog() (remove func()) {
	tap := &logTap{log.Writer()}
	if !canTap(tap.next) {
		return func() {}
	}
	log.SetOutput(tap)
	return func() {
		if log.Writer() == io.Writer(tap) {
			log.SetOutput(tap.next)
		}
	}
}

// canTap reports whether an output is known to work the same behind a tap. One that leads to another
// logger, as after zap.RedirectStdLog, finds a line's source by counting frames, and the tap adds one.
// For io.Discard the log package formats nothing, which a tap would undo.
func canTap(output io.Writer) bool {
	switch fmt.Sprintf("%T", output) {
	case "*io.multiWriter", "*bufio.Writer", "*bytes.Buffer", "*strings.Builder":
		return true
	case "*slog.handlerWriter": // which slog.SetDefault sets
		findsSource := reflect.ValueOf(output).Elem().FieldByName("capturePC")
		return findsSource.Kind() == reflect.Bool && !findsSource.Bool()
	}
	_, isSink := output.(io.Closer) // a file, a rotating one, a pipe or syslog
	return isSink
}

func (t *logTap) Write(line []byte) (int, error) {
	const level = "ERROR "
	if isInLogFatal() {
		pipe.NoteLog(pipe.LogNote{Level: event.Informational, Message: secret.Text(withoutHeader(line))})
	} else if bytes.Contains(line, []byte(level)) && isInStockHandler() {
		if message, isError := strings.CutPrefix(withoutHeader(line), level); isError {
			// The attributes are text by now, so it is too late to leave out a field that is tagged as secret.
			if head, _, hasAttrs := strings.Cut(message, "="); hasAttrs {
				message = head[:max(strings.LastIndexByte(head, ' '), 0)]
			}
			pipe.NoteLog(pipe.LogNote{Level: event.Error, LevelName: "ERROR", Message: secret.Text(message)})
		}
	}
	return t.next.Write(line)
}

// withoutHeader returns a line of the log package's without the prefix, date, time and file.
func withoutHeader(line []byte) string {
	message := strings.TrimPrefix(strings.TrimSuffix(string(line), "\n"), log.Prefix())
	for _, part := range []int{log.Ldate, log.Ltime | log.Lmicroseconds, log.Lshortfile | log.Llongfile} {
		if log.Flags()&part != 0 {
			_, message, _ = strings.Cut(message, " ")
		}
	}
	return strings.TrimPrefix(message, log.Prefix())
}
