package sampler

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

func TestAFilterThatKillsIsNotProvoked(t *testing.T) {
	setUpSignal(t)
	when := os.Getenv(confinementVariable)
	if when == "" {
		for _, when := range []string{"from the start", "in mid-session"} {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
			child.Env = append(os.Environ(), confinementVariable+"="+when, safeCallsVariable+"=", "GORACE=atexit_sleep_ms=0")
			if out, err := child.CombinedOutput(); err != nil {
				t.Errorf("with a filter %s: %v\n%s", when, err, out)
			}
		}
		return
	}
	stopEarlier := func() {}
	if when == "in mid-session" {
		stopEarlier = open(t).stop
	}
	// What systemd kills for under @system-service and ~@resources.
	if err := filterCalls(unix.SECCOMP_RET_KILL_PROCESS, unix.SYS_PERF_EVENT_OPEN, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETSCHEDULER,
		unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET); err != nil {
		t.Fatal(err)
	}
	stopEarlier()
	EndThread(pipe.Key{})

	endless := openWith(t, pipe.Policy{LongLived: true})
	wantText(t, "the notes", endless.allNotes(), "no CPU samples", "seccomp filter", safeCallsVariable)
	if _, err := tryOpen(pipe.Policy{}, "engine=perf"); err == nil {
		t.Error("the perf engine ran")
	}
	s := open(t, "hz=1000")
	waitFor(t, "samples", func() bool { burn(10 * time.Millisecond); return s.total() > 0 })
	wantText(t, "the reason for the policy", status().PolicyReason, "seccomp filter", schedSetattr)
	s.stop()
	EndThread(pipe.Key{})
}
