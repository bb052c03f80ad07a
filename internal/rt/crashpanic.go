package rt

import (
	"runtime"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

const panicFunc = "runtime.gopanic"

// PanicOrigin returns the part of a stack, leaf first, at which its first panic began. Deferred
// calls run on top of a panic, so one that panics again hides that place under its own frames.
func PanicOrigin(stack []event.Frame) []event.Frame {
	for i, f := range slices.Backward(stack) {
		if f.Func == panicFunc {
			return stack[i:]
		}
	}
	return stack
}

// firstPanic takes what follows "panic: " in a crash's text, less the runtime's indent. It returns
// the value of the first panic there, and the stack that the value carries, if it does.
//
// A panic can reach another goroutine only as a value. singleflight, conc and the like put the
// stack on which they recovered it after its text.
func firstPanic(values string) (message string, carried []event.Frame) {
	value, _, _ := strings.Cut(values, "\npanic: ")
	value = strings.TrimSuffix(strings.TrimSuffix(value, " [recovered, repanicked]"), " [recovered]")
	lines := strings.Split(value, "\n")
	begin, carried := carriedStack(lines)
	if carried == nil {
		return value, nil
	}
	message = strings.TrimSpace(strings.Join(lines[:begin], "\n"))
	if i := strings.LastIndex(message, "goroutine "); i >= 0 && strings.HasSuffix(message, ":") {
		if _, isHeader := ParseGoroutineHeader(message[i:]); isHeader {
			message = message[:i]
		}
	}
	message = strings.TrimSuffix(strings.TrimRight(message, ": \n"), "\nstacktrace") // conc's
	for _, wrapper := range []string{"panic: ", "recovered from errgroup.Group: "} {
		for strings.HasPrefix(message, wrapper) {
			message = message[len(wrapper):]
		}
	}
	return message, carried
}

// carriedStack finds the first stack among some lines that was taken during a panic, and the line
// where that begins. A frame is any line that an indented file and line number follow.
func carriedStack(lines []string) (begin int, stack []event.Frame) {
	for begin < len(lines) {
		var g Traceback
		next := begin
		for ; next+1 < len(lines) && g.CreatedBy.Func == ""; next += 2 {
			if strings.HasSuffix(lines[next], " frames elided...") {
				next--
				continue
			}
			place, indented := strings.CutPrefix(lines[next+1], "\t")
			file, line := ParseFileLine(place)
			if !indented || line == 0 {
				break
			}
			frame, _ := g.AddCall(lines[next])
			if frame == nil { // pkg/errors and others print no arguments
				frame, _ = g.AddCall(lines[next] + "()")
			}
			if frame != nil {
				frame.File, frame.Line = file, line
			}
		}
		if origin := PanicOrigin(g.Stack); len(origin) > 0 && origin[0].Func == panicFunc {
			return begin, append(origin, g.CreatedBy)
		}
		begin = max(next, begin+1)
	}
	return 0, nil
}

// PanicState says whether a panic is under way in the process.
type PanicState int

// The answers of [FindPanic].
const (
	NoPanic PanicState = iota
	MaybePanic
	Panicking
)

// FindPanic tells whether any goroutine is running the deferred calls of a panic. One of those,
// such as WaitGroup.Done, may be what woke the caller. If a crash is already being printed,
// FindPanic does not return, since it waits for the other goroutines to stop.
//
// It sees the innermost 128 calls of another goroutine. Deferred calls run on top of their panic,
// so that nearly always shows one. With a stack that is cut, or no room to look, it cannot rule one out.
func FindPanic(limit *memory.Limit) PanicState {
	inPanic := func(pc uintptr) bool { return runtime.FuncForPC(pc-1).Name() == panicFunc }
	own := make([]uintptr, 1024)
	if slices.ContainsFunc(own[:runtime.Callers(1, own)], inPanic) {
		return Panicking
	}
	state := NoPanic
	profile := GoroutineProfile{Garbage: memory.Garbage{Limit: limit}}
	err := profile.Take(func(stack []uintptr, _ []event.Label, _ int) {
		if slices.ContainsFunc(stack, inPanic) {
			state = Panicking
		} else if len(stack) >= 127 {
			state = max(state, MaybePanic)
		}
	})
	if err != nil {
		return MaybePanic
	}
	return state
}
