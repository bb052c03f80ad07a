package sampler

import (
	"reflect"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

func TestPendingPairsSamplesWithSignals(t *testing.T) {
	const us, ms = int64(time.Microsecond), int64(time.Millisecond)
	inGo, inKernel := reflect.ValueOf(arithmetic).Pointer()+1, reflect.ValueOf(syscall.RawSyscall6).Pointer()+1
	l := pendingSignals{open: []rt.Signal{
		{At: 1 * ms, Weight: 1, Thread: 10, OnCPU: 1}, // never answered
		{At: 1*ms + 500*us, Weight: 128, Thread: 10, OnCPU: 1},
		{At: 2 * ms, Weight: 2, Thread: 11}, // pushed off its CPU by the tick
		{At: 2*ms + 5*us, Weight: 4, Thread: 12, OnCPU: 1},
		{At: 2*ms + 9*us, Weight: 8, Thread: 13, OnCPU: 1},
		{At: 3 * ms, Weight: 16, Thread: 12, OnCPU: 1}, // two during one system call
		{At: 4 * ms, Weight: 32, Thread: 12, OnCPU: 1},
		{At: 9 * ms, Weight: 64, Thread: 12, OnCPU: 1}, // still on its way
	}}
	for _, step := range []struct {
		at   int64
		leaf uintptr
		want time.Duration
	}{
		{ms / 2, inGo, 0}, // from the runtime's own timer
		{2*ms + 12*us, inGo, 4},
		{2*ms + 15*us, inGo, 8},
		{2*ms + 40*us, inGo, 2},
		{4*ms + 500*us, inKernel, 16 + 32},
	} {
		if got := l.weigh(step.at, []uintptr{step.leaf}); got != step.want {
			t.Errorf("the sample at %v weighs %d, want %d", time.Duration(step.at), got, step.want)
		}
	}
	if got := l.expire(5 * ms); got != 1+128 || len(l.open) != 1 {
		t.Errorf("%d expired, and %v is left", got, l.open)
	}
	if at, weight := l.weighUntimed(10 * ms); at != 9*ms || weight != 64 {
		t.Errorf("a sample with no time gets %d, at %v", weight, time.Duration(at))
	}
}

func TestPendingBlamesNoSystemCallForABlockedThread(t *testing.T) {
	const ms = int64(time.Millisecond)
	var l pendingSignals
	for i := range int64(20) {
		l.open = append(l.open, rt.Signal{At: i * ms, Weight: 1, Thread: 10, OnCPU: 1})
	}
	l.open = append(l.open, rt.Signal{At: 19*ms + 1, Weight: 1, Thread: 11})
	if got := l.weigh(19*ms+2, []uintptr{reflect.ValueOf(syscall.RawSyscall6).Pointer() + 1}); got != 1 {
		t.Errorf("thread 11's one sample weighs %d", got)
	}
}

func TestPendingSetsAsideTheSampleOfAThreadThatQueuedAfterASleep(t *testing.T) {
	const ms = int64(time.Millisecond)
	inGo, asleep := reflect.ValueOf(arithmetic).Pointer()+1, reflect.ValueOf(runtime.Gosched).Pointer()-1<<20
	for ; funcName(asleep) != "runtime.futexsleep"; asleep += 16 {
		if asleep > inGo {
			t.Fatal("the runtime has no futexsleep")
		}
	}
	for _, c := range []struct {
		onCPU  int64
		leaf   uintptr
		wasted int
	}{{0, asleep, 1}, {1, asleep, 0}, {0, inGo, 0}} {
		l := pendingSignals{open: []rt.Signal{{At: ms, Weight: 1, Thread: 10, OnCPU: c.onCPU}}}
		if got := l.weigh(2*ms, []uintptr{c.leaf}); int(got) != 1-c.wasted || len(l.wasted) != c.wasted || l.expire(9*ms) != 0 {
			t.Errorf("%+v weighs %d, and %v is wasted", c, got, l.wasted)
		}
	}
}

func TestCarryOverKeepsAllTheTime(t *testing.T) {
	if !rt.Fast {
		t.Skip("this build has no sampling thread")
	}
	targets, err := openTargets()
	if err != nil {
		t.Fatal(err)
	}
	defer endParkedThread()
	defer targets.close()
	targets.start(1000 * time.Hour) // so that no tick changes the unsampled time
	before := targets.list[0]
	left := targets.carryOver([]rt.Signal{{Thread: before.ID, Weight: 1}, {Thread: before.ID, Weight: 2}, {Thread: -1, Weight: 4}})
	if grown := targets.list[0].Unsampled - before.Unsampled; grown != 3 || left != 4 {
		t.Errorf("the unsampled time grew by %d, and %d is left", grown, left)
	}
}
