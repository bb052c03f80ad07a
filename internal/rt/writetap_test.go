package rt

import (
	"errors"
	"runtime"
	"testing"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestAFramelessTapOutlastsCollectionsAndPanics(t *testing.T) {
	var seen, caller string
	full := errors.New("full")
	w := (&WriteTap{
		See: func(data []byte) { underCalls(1000, runtime.GC); seen = string(data) },
		Next: writerFunc(func(data []byte) (int, error) {
			pc, _, _, _ := runtime.Caller(2)
			caller = runtime.FuncForPC(pc).Name()
			underCalls(5000, runtime.GC)
			return int(data[3]), full
		}),
	}).Frameless()
	if (w != nil) != Fast {
		t.Fatalf("got %v", w)
	}
	if w == nil {
		return
	}
	own, _, _, _ := runtime.Caller(0)
	if n, err := w.Write([]byte("line")); n != 'e' || !errors.Is(err, full) || seen != "line" || caller != runtime.FuncForPC(own).Name() {
		t.Errorf("got %d and %v, after %q from %s", n, err, seen, caller)
	}
	defer func() { _ = recover() }()
	_, _ = w.Write(nil)
	t.Error("the writer's panic was lost")
}
