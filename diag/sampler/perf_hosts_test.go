//go:build linux && (amd64 || arm64)

package sampler

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/rt"
)

const childVariable = "DIAG_TEST_CHILD"

// inChild reports whether this is the test's own process. If not, it runs that, after a
// command that sets it up.
func inChild(t *testing.T, command ...string) bool {
	if os.Getenv(childVariable) != "" {
		return true
	}
	if out, err := exec.Command(command[0], append(command[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("%v does not work here: %v\n%s", command, err, out)
	}
	child := exec.CommandContext(t.Context(), command[0], append(command[1:], os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")...)
	child.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0")
	if out, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

var hashed = make([]byte, 64<<10)

//go:noinline
func perfHash() {
	_, _, _, _ = sha256.Sum256(hashed), sha512.Sum512(hashed), sha1.Sum(hashed), md5.Sum(hashed)
}

// On amd64 these compute in the frame pointer's register, unless the CPU has SHA instructions.
func TestPerfFindsTheCallersOfHashes(t *testing.T) {
	needPerf(t)
	if !inChild(t, "env", "GODEBUG=cpu.sha=off") {
		return
	}
	measure(t, func(t *testing.T) {
		e, out := startTestPerf(t, 1000, nil)
		used := perfBurn(500*time.Millisecond, perfHash)
		e.flush()
		wantAbout(t, "hashing, under its callers", out.timeIn("perfHash<perfBurn<"), used)
		if whole, all := out.timeIn("tRunner<"), out.timeIn("perfHash<"); whole < all*9/10 {
			miss(t, "of %v, only %v reaches the root", all, whole)
		}
		if runtime.GOARCH == "amd64" {
			e.mu.Lock()
			defer e.mu.Unlock()
			wantText(t, "the caveat", out.said, "overwrites the frame pointer")
		}
	})
}

func TestPerfDatesSamplesInATimeNamespace(t *testing.T) {
	needPerf(t)
	if !inChild(t, "unshare", "--map-root-user", "--time", "--monotonic=86400", "--fork") {
		return
	}
	began := rt.Now()
	e, out := startTestPerf(t, 1000, nil)
	perfBurn(100*time.Millisecond, perfCaller)
	e.flush()
	if out.timeIn("perfBurn<") == 0 {
		t.Error("there is no sample")
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	for _, s := range out.samples {
		if s.at < began || s.at > rt.Now() {
			t.Fatalf("a sample is dated %v after the start", time.Duration(s.at-began))
		}
	}
}

func TestPerfWatchesOnlyBusyRings(t *testing.T) {
	e, _ := startTestPerf(t, 1000, nil)
	watched := func(tid int) bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.threads[tid] != nil && e.threads[tid].watch != nil
	}
	tids, leave := make(chan int), make(chan bool)
	var worker sync.WaitGroup
	worker.Go(func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		perfEventually(t, "a busy thread is watched", func() bool { perfBurn(5*time.Millisecond, perfCaller); return watched(unix.Gettid()) })
		tids <- unix.Gettid()
		<-leave
	})
	tid := <-tids
	perfEventually(t, "an idle thread is left to the timer", func() bool { return !watched(tid) })
	close(leave)
	worker.Wait()
}
