package sampler

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

// The system calls of ours that hardened services forbid. All others are in systemd's
// @system-service, and outside its @resources and @privileged.
const (
	perfEventOpen = "perf_event_open"
	schedSetattr  = "sched_setattr"
)

// safeCallsVariable lists those of them that the host's filter allows or refuses with an error.
const safeCallsVariable = "DIAG_SAFE_SYSCALLS"

// ifSafe runs fn, which makes the named system call, unless that could get the process killed.
func ifSafe(call string, fn func()) error {
	runtime.LockOSThread() // a filter is a thread's
	defer runtime.UnlockOSThread()
	if err := whyUnsafe(call, "/proc/thread-self"); err != nil {
		return err
	}
	fn()
	return nil
}

// whyUnsafe returns why the thread with this directory in /proc must not make a call, or nil.
// The kernel says that there is a filter, but not what it does. A host may add one at any time.
func whyUnsafe(call, thread string) error {
	if slices.Contains(strings.Fields(strings.ReplaceAll(os.Getenv(safeCallsVariable), ",", " ")), call) {
		return nil
	}
	status, err := os.ReadFile(thread + "/status")
	if err != nil {
		return fmt.Errorf("there is no telling whether a seccomp filter would kill the process for %s (%w)", call, err)
	}
	if _, mode, found := bytes.Cut(status, []byte("\nSeccomp:\t")); found && !bytes.HasPrefix(mode, []byte("0")) {
		return fmt.Errorf("the process has a seccomp filter, which may kill it for %s (if it does not, add that call to %s)", call, safeCallsVariable)
	}
	return nil
}
