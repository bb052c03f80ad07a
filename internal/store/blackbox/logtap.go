package blackbox

import (
	"fmt"
	"io"
	"log"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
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

// loggedBy tells whether a line comes from log.Print or its like, or from the handler that slog starts with.
func loggedBy() (printed, stockHandler bool) {
	var pcs [8]uintptr
	for _, pc := range pcs[:runtime.Callers(3, pcs[:])] {
		name := runtime.FuncForPC(pc - 1).Name()
		printed, stockHandler = strings.HasPrefix(name, "log.Print"), name == "log/slog.(*defaultHandler).Handle"
		if printed || stockHandler {
			break
		}
	}
	return printed, stockHandler
}

// logTap gives the journal the lines of log.Fatal and log.Print, and the messages of slog's errors, in a program that
// logs without diag.LogHandler.
//
// log.SetOutput and slog.SetDefault take the tap away and tell nobody, so it looks now and then, and
// taps the new output. It looks often at first, when a program sets its logging up and may fail to start.
type logTap struct {
	// outermost is the tap that was last seen in place. The host's output may lead to earlier ones.
	outermost    atomic.Pointer[rt.WriteTap]
	stays        atomic.Bool // set before quit is closed, if a death may yet come
	placed, done chan struct{}
}

// tapLog taps the log package until quit is closed.
func tapLog(quit chan struct{}) *logTap {
	t := &logTap{placed: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(t.done)
		_ = fault.Contain("tapping the log", func() { t.follow(quit) }) // GET /info shows a panic
	}()
	return t
}

func (t *logTap) follow(quit chan struct{}) {
	defer rt.ReplaceLogOutput(func(output io.Writer) io.Writer {
		if tap := asTap(output); tap != nil && !t.stays.Load() {
			return tap.Next
		}
		return nil
	})
	rt.ReplaceLogOutput(t.tapFor)
	close(t.placed)
	for began := time.Now(); ; rt.ReplaceLogOutput(t.tapFor) {
		select {
		case <-quit:
			return
		case <-time.After(min(max(time.Since(began)/32, time.Millisecond), writeEvery)):
		}
	}
}

// asTap returns the tap that a writer is, or nil. A type assertion does not know a frameless one.
func asTap(w io.Writer) *rt.WriteTap {
	if v := reflect.ValueOf(w); v.IsValid() && v.Type() == reflect.TypeFor[*rt.WriteTap]() {
		return (*rt.WriteTap)(v.UnsafePointer())
	}
	return nil
}

// tapFor returns a writer that works as an output does and notes its lines, or nil if none is needed or possible.
func (t *logTap) tapFor(output io.Writer) io.Writer {
	if tap := asTap(output); tap != nil {
		t.outermost.Store(tap)
		return nil
	}
	if output == nil || output == io.Discard { // the log package then formats nothing
		return nil
	}
	tap := &rt.WriteTap{Next: output}
	toSink := isSink(output)
	tap.See = func(line []byte) { noteLine(line, t.outermost.Load() == tap, toSink) }
	tapped := tap.Frameless()
	if tapped == nil && (toSink || isSlogWithoutSource(output)) {
		tapped = tap
	}
	if tapped != nil {
		t.outermost.Store(tap)
	}
	return tapped
}

// isSink reports whether an output is known to lead to no other logger. One that does, as after
// zap.RedirectStdLog, finds a line's source by counting frames, and so needs a frameless tap.
func isSink(output io.Writer) bool {
	switch fmt.Sprintf("%T", output) {
	case "*io.multiWriter", "*bufio.Writer", "*bytes.Buffer", "*strings.Builder":
		return true
	}
	_, closes := output.(io.Closer) // a file, a rotating one, a pipe or syslog
	return closes
}

// isSlogWithoutSource reports whether slog.SetDefault has set an output, and it counts no frames.
func isSlogWithoutSource(output io.Writer) bool {
	if fmt.Sprintf("%T", output) != "*slog.handlerWriter" {
		return false
	}
	findsSource := reflect.ValueOf(output).Elem().FieldByName("capturePC")
	return findsSource.Kind() == reflect.Bool && !findsSource.Bool()
}

// noteLine may be given a line by several taps. The journal takes only one of log.Fatal.
func noteLine(line []byte, isOutermost, toSink bool) {
	if isInLogFatal() {
		pipe.NoteLog(pipe.LogNote{Level: event.Informational, Message: secret.Text(withoutHeader(line))})
		return
	}
	if !isOutermost {
		return
	}
	printed, stockHandler := loggedBy()
	if printed && toSink { // a logger records its own lines
		pipe.NoteLog(pipe.LogNote{Level: event.Informational, LevelName: "INFO", Message: secret.Text(withoutHeader(line))})
	} else if message, isError := strings.CutPrefix(withoutHeader(line), "ERROR "); isError && stockHandler {
		// The attributes are text by now, so it is too late to leave out a field that is tagged as secret.
		if head, _, hasAttrs := strings.Cut(message, "="); hasAttrs {
			message = head[:max(strings.LastIndexByte(head, ' '), 0)]
		}
		pipe.NoteLog(pipe.LogNote{Level: event.Error, LevelName: "ERROR", Message: secret.Text(message)})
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
