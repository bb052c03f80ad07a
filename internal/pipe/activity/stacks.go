package activity

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

const (
	// A dump stops the world for as long as it takes to print every goroutine.
	maxDumpGoroutines = 2000
	maxDumpBytes      = 32 << 20

	runFunc = "internal/pipe/activity.(*Activity).Run"
)

// Run calls fn, which serves the request a. Its frame is how [Stacks] knows the
// goroutine, at no cost to the request: a traceback prints a's address.
//
//go:noinline
func (a *Activity) Run(fn func()) {
	fn()
	runtime.KeepAlive(a)
}

// Stacks returns the current stack of each request in flight, by id. If some
// are missing, the error may say why. It looks at every goroutine, so call it
// once for an answer, not once for a request.
func Stacks() (map[uint64]*event.Stack, error) {
	stacks := make(map[uint64]*event.Stack)
	byLabel := make(map[string]uint64)
	byAddress := make(map[string]uint64)
	for _, a := range openActivities() {
		if a.request != nil && a.request.isOpen() {
			byLabel[strconv.FormatUint(a.id, 10)] = a.request.id
			byAddress[fmt.Sprintf("%p", a.request)] = a.request.id
		}
	}
	// The goroutine profile hardly pauses the process, but needs ids in labels.
	if len(byAddress) > 0 && Labelling() {
		var profile strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
			return stacks, err
		}
		readProfile(profile.String(), byLabel, stacks)
	}
	if len(stacks) == len(byAddress) {
		return stacks, nil
	}
	n := runtime.NumGoroutine()
	if n <= maxDumpGoroutines {
		readDump(dump(n), byAddress, stacks)
	} else if len(stacks) == 0 {
		return stacks, fault.Limit.Errorf("finding these stacks among %d goroutines would pause the process; "+
			"requests that begin while go.cpu runs on the runtime's profiler are found without a pause", n)
	}
	return stacks, nil
}

func dump(goroutines int) string {
	buf := make([]byte, 64<<10+goroutines*4<<10)
	n := runtime.Stack(buf, true)
	if n == len(buf) {
		buf = make([]byte, maxDumpBytes)
		n = runtime.Stack(buf, true)
	}
	return string(bytes.TrimSpace(buf[:n]))
}

// readProfile reads the text form of a goroutine profile, whose entries are:
//
//	1 @ 0x47d1ce 0x4815a5
//	# labels: {"diag.activity":"7"}
//	#	0x4815a4	time.Sleep+0x164	/go/src/runtime/time.go:363
func readProfile(text string, byLabel map[string]uint64, stacks map[uint64]*event.Stack) {
	for entry := range strings.SplitSeq(text, "\n\n") {
		_, rest, _ := strings.Cut(entry, `"`+Label+`":"`)
		label, _, _ := strings.Cut(rest, `"`)
		id := byLabel[label]
		if id == 0 {
			continue
		}
		var frames []event.Frame
		for line := range strings.SplitSeq(rest, "\n") {
			if f := strings.FieldsFunc(line, func(r rune) bool { return r == '\t' }); len(f) == 4 && f[0] == "#" {
				name, _ := cutLast(f[2], "+0x")
				frames = append(frames, frameAt(name, f[3]))
			}
		}
		// Goroutines that the handler started carry the label too.
		if slices.ContainsFunc(frames, func(f event.Frame) bool { return strings.HasSuffix(f.Func, runFunc) }) {
			stacks[id] = &event.Stack{Frames: frames}
		}
	}
}

// readDump reads what runtime.Stack prints, whose entries are:
//
//	goroutine 7 [sleep]:
//	time.Sleep(0x3b9aca00)
//		/go/src/runtime/time.go:363 +0x165
func readDump(text string, byAddress map[string]uint64, stacks map[uint64]*event.Stack) {
	for entry := range strings.SplitSeq(text, "\n\n") {
		_, rest, _ := strings.Cut(entry, runFunc+"(")
		address, _, _ := strings.Cut(rest, ",")
		id := byAddress[address]
		if id == 0 {
			continue
		}
		entry, _, _ = strings.Cut(entry, "\ncreated by ")
		var frames []event.Frame
		var name string
		for line := range strings.SplitSeq(entry, "\n") {
			if place, ok := strings.CutPrefix(line, "\t"); ok {
				place, _ = cutLast(place, " +0x")
				frames = append(frames, frameAt(name, place))
			} else if strings.HasSuffix(line, " frames elided...") {
				frames = append(frames, event.Frame{Func: event.TruncatedFunc})
			} else {
				name, _ = cutLast(line, "(")
			}
		}
		stacks[id] = &event.Stack{Frames: frames}
	}
}

func frameAt(name, place string) event.Frame {
	file, lineText := cutLast(place, ":")
	line, _ := strconv.Atoi(lineText)
	return event.Frame{Func: name, File: file, Line: line}
}

func cutLast(s, sep string) (before, after string) {
	if i := strings.LastIndex(s, sep); i >= 0 {
		return s[:i], s[i+len(sep):]
	}
	return s, ""
}
