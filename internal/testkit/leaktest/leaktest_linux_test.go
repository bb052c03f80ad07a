package leaktest

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestCensusSeesEachKindOfLeak(t *testing.T) {
	before := Take()

	f, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	named, leave := make(chan error), make(chan bool)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		const path = "/proc/thread-self/comm"
		named <- os.WriteFile(path, []byte("diag-leak"), 0)
		<-leave
		named <- os.WriteFile(path, []byte("plain"), 0)
	}()
	if err := <-named; err != nil {
		t.Fatal(err)
	}

	left := strings.Join(before.Wait(0), "\n")
	for _, want := range []string{os.DevNull, "TestCensusSeesEachKindOfLeak.func1", "diag-leak"} {
		if !strings.Contains(left, want) {
			t.Errorf("%q is not among:\n%s", want, left)
		}
	}

	close(leave)
	_, _ = <-named, f.Close()
	if left := before.Wait(10 * time.Second); len(left) > 0 {
		t.Errorf("still there: %q", left)
	}
}
