package sampler

import (
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

func TestLedgerPairsSamplesWithSignals(t *testing.T) {
	const us, ms = int64(time.Microsecond), int64(time.Millisecond)
	inGo, inKernel := reflect.ValueOf(arithmetic).Pointer()+1, reflect.ValueOf(syscall.RawSyscall6).Pointer()+1
	l := ledger{open: []rt.Signal{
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
		if got := l.settle(step.at, step.leaf); got != step.want {
			t.Errorf("the sample at %v weighs %d, want %d", time.Duration(step.at), got, step.want)
		}
	}
	if got := l.expire(5 * ms); got != 1+128 || len(l.open) != 1 {
		t.Errorf("%d expired, and %v is left", got, l.open)
	}
	if at, weight := l.settleOldest(10 * ms); at != 9*ms || weight != 64 {
		t.Errorf("a sample with no time gets %d, at %v", weight, time.Duration(at))
	}
}

func TestLedgerBlamesNoSystemCallForABlockedThread(t *testing.T) {
	const ms = int64(time.Millisecond)
	var l ledger
	for i := range int64(20) {
		l.open = append(l.open, rt.Signal{At: i * ms, Weight: 1, Thread: 10, OnCPU: 1})
	}
	l.open = append(l.open, rt.Signal{At: 19*ms + 1, Weight: 1, Thread: 11})
	if got := l.settle(19*ms+2, reflect.ValueOf(syscall.RawSyscall6).Pointer()+1); got != 1 {
		t.Errorf("thread 11's one sample weighs %d", got)
	}
}
