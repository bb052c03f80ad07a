package eventpipe_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
)

type stackWriter struct {
	e    *eventpipe.Event[int]
	want []event.Frame
}

// leaf is small enough to be inlined.
func (w *stackWriter) leaf() { w.both() }

//go:noinline
func (w *stackWriter) both() {
	pcs := make([]uintptr, 512)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs)])
	w.e.Write(1)
	w.want = nil
	for f, more := frames.Next(); more; f, more = frames.Next() { // all but runtime.goexit
		w.want = append(w.want, event.Frame{Func: f.Function, File: f.File, Line: f.Line})
	}
	w.want[0].Line++
}

//go:noinline
func (w *stackWriter) descend(depth int) {
	if depth == 0 {
		w.leaf()
		return
	}
	w.descend(depth - 1)
}

func TestStackIsWhatTheRuntimeSees(t *testing.T) {
	e, k := tapped[int](t, eventpipe.Options{Stack: true})
	w := &stackWriter{e: e}
	for name, call := range map[string]func(){
		"plain":        func() { w.descend(40) },
		"method value": w.leaf,
		"deferred":     func() { defer w.descend(1) },
	} {
		call()
		k.Flush()
		got := slices.Clone(k.records[len(k.records)-1].Stack.Frames)
		for i := range got {
			got[i].Inlined = false
		}
		if !slices.Equal(got, w.want) {
			t.Errorf("%s:\ngot  %v\nwant %v", name, got, w.want)
		}
	}
}

// golang/go#43669: stacks stopped at 32 frames, with no sign of it.
func TestDeepStackIsMarkedAsCut(t *testing.T) {
	e, k := tapped[int](t, eventpipe.Options{Stack: true})
	(&stackWriter{e: e}).descend(300)
	k.stop()
	frames := k.records[0].Stack.Frames
	if len(frames) < 120 || frames[len(frames)-1].Func != event.TruncatedFunc {
		t.Errorf("got %d frames, the last %v", len(frames), frames[len(frames)-1])
	}
}

//go:noinline
func dereference(p *int) int { return *p }

// golang/go#61766: a frame-pointer walk crashed after a fault.
func TestStackDuringAndAfterAFault(t *testing.T) {
	e, k := tapped[int](t, eventpipe.Options{Stack: true})
	for _, fault := range []func(){func() { dereference(nil) }, nil} {
		func() {
			defer e.Write(2)
			defer func() {
				e.Write(1)
				_ = recover()
			}()
			fault()
		}()
	}
	k.stop()
	for _, r := range k.records {
		if !slices.ContainsFunc(r.Stack.Frames, func(f event.Frame) bool { return strings.HasSuffix(f.Func, t.Name()) }) {
			t.Errorf("the test is not in %v", r.Stack.Frames)
		}
	}
	if len(k.records) != 4 {
		t.Errorf("got %d records, want 4", len(k.records))
	}
}
