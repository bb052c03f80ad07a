package diag_test

import (
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

// It runs in a process of its own, to see what importing does too, and has that
// process record the stack of every allocation, since a timer shows nowhere else.
func TestMountedAndUnusedHasNoGoroutineAndNoTimer(t *testing.T) {
	const recordAll = "memprofilerate=1"
	if os.Getenv("GODEBUG") != recordAll {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		child.Env = append(os.Environ(), "GODEBUG="+recordAll)
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v:\n%s", err, out)
		}
		return
	}

	d := diag.Mount(http.NewServeMux())
	defer func() { _ = d.Close() }()
	for id, description := range leaktest.Take() {
		if !strings.HasPrefix(id, "descriptor") {
			t.Errorf("this is running: %s", description)
		}
	}
	if makers := timerMakers(); len(makers) > 0 {
		t.Errorf("timers were made by %v", makers)
	}

	defer time.AfterFunc(time.Hour, func() {}).Stop()
	if len(timerMakers()) == 0 {
		t.Error("this test cannot see a timer")
	}
}

// timerMakers returns the functions of this module that have made a timer or a ticker.
func timerMakers() (makers []string) {
	runtime.GC() // the profile is as of the last collection
	var records []runtime.MemProfileRecord
	n, ok := runtime.MemProfile(nil, true)
	for ; !ok; n, ok = runtime.MemProfile(records, true) {
		records = make([]runtime.MemProfileRecord, 2*n)
	}
	for i := range records[:n] {
		var stack []string
		frames := runtime.CallersFrames(records[i].Stack())
		for f, _ := frames.Next(); f.PC != 0; f, _ = frames.Next() {
			stack = append(stack, f.Function)
		}
		ours := slices.IndexFunc(stack, func(name string) bool { return strings.HasPrefix(name, "github.com/diagpipe/diagpipe/") })
		if ours >= 0 && slices.Contains(stack, "time.newTimer") {
			makers = append(makers, stack[ours])
		}
	}
	return makers
}
