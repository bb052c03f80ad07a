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
	var pcs [10]uintptr
	return slices.ContainsFunc(pcs[:runtime.Callers(2, pcs[:])], func(pc uintptr) bool {
		return runtime.FuncForPC(pc-1).Name() == "log/slog.(*defaultHandler).Handle"
	})
}

// tapLog gives the journal the line of log.Fatal, and the messages of slog's errors, in a program that
// logs without diag.LogHandler. An output that the host sets later takes the tap's place.
func tapLog() (remove func()) {
	next := log.Writer()
	tap := tapFor(next)
	if tap == nil {
		return func() {}
	}
	log.SetOutput(tap)
	return func() {
		if log.Writer() == tap {
			log.SetOutput(next)
		}
	}
}

// tapFor returns a writer that works as an output does and notes its lines, or nil if there is none.
func tapFor(output io.Writer) io.Writer {
	if output == io.Discard { // the log package then formats nothing, which a tap would undo
		return nil
	}
	tap := &rt.WriteTap{See: noteLine, Next: output}
	if frameless := tap.Frameless(); frameless != nil || !countsNoFrames(output) {
		return frameless
	}
	return tap
}

// countsNoFrames reports whether an output is known to work the same under one more frame. One that
// leads to another logger, as after zap.RedirectStdLog, finds a line's source by counting them.
func countsNoFrames(output io.Writer) bool {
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

func noteLine(line []byte) {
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
