package rt

import "sync/atomic"

// Ticker is the memory that the sampling thread shares with Go code while it is
// inside [Ticker.Run]. There it has no P, so it ticks on time however many
// goroutines are runnable, and the garbage collector never waits for it. The
// loop is in tickloop.h, and knows these fields by their offsets.
//
// On each tick it reads the CPU clocks of Threads, and sends SIGPROF to those
// that are running and have used a Period since their last sample. It writes each
// signal in a ring first, since the runtime's samples say neither which thread
// they come from nor how much time they stand for.
//
// The loop never waits for Go code. While Paused is set it lets ticks pass, and
// while the ring is full it sends nothing. Either way the time adds up in each
// thread's Unsampled, and goes to a later sample.
//
//nolint:unused // the assembly uses the unexported fields
type Ticker struct {
	// Commands. After a change, add one to Command and wake it as a futex.
	Command atomic.Uint64
	Period  atomic.Int64 // nanoseconds; 0 parks the loop
	Quit    atomic.Int64
	// KeepPolicy, unless 0, has the loop leave out its calls of sched_setattr. It needs no wake.
	KeepPolicy atomic.Int64

	// Go code may touch the next group only once it has set Paused and then seen
	// InTick clear.
	Paused atomic.Int64
	InTick atomic.Int64

	Threads  []Thread
	TaskDir  int64 // a descriptor of /proc/self/task
	ColdMask int64 // a cold thread is looked at on one tick in ColdMask+1, a power of two

	// Set before Run.
	PID          int64
	Linger       int64    // how long the loop stays parked before Run returns
	Raise, Lower [64]byte // a struct sched_attr each, for entering and leaving the loop

	// Written by the loop.
	Entered    atomic.Int64 // 1 once RaiseError is known
	RaiseError atomic.Int64 // a negated errno
	WaitError  atomic.Int64 // a negated errno, if Run returned because it cannot sleep
	Ticks      atomic.Uint64
	Missed     atomic.Uint64
	Skipped    atomic.Uint64
	Seen       atomic.Int64 // the CPU time that it has added to the threads' Unsampled

	// The ring of signals. The loop advances Sent, and Go code Taken.
	Sent    atomic.Uint64
	Taken   atomic.Uint64
	signals [SignalRingSize]Signal

	// The loop's own variables.
	command  uint64 // the Command that it last read
	step     int64  // the Period that it last read
	slot     int64  // when the next tick's slot begins
	began    int64  // when this tick began
	random   uint64
	onCPU    int64
	deadline [2]int64 // a struct timespec
	clock    [2]int64 // another
	statFile int64
	stat     [statPrefix]byte
}

const (
	// SignalRingSize is the most signals that may wait for [Ticker.TakeSignals]. It is
	// about what the runtime's buffer holds, so that a late reader makes samples
	// fewer and heavier, and seldom loses any.
	SignalRingSize = 1 << 12

	// ColdAfter is the looks without CPU time after which a thread is cold.
	ColdAfter = 32

	// statPrefix covers "tid (name) S" in a thread's stat file. No later field
	// holds a parenthesis.
	statPrefix = 40 //nolint:unused // as Ticker's fields
)

// Thread is one thread that the loop may signal.
type Thread struct {
	ID        int64
	Clock     int64 // the id of its CPU clock
	Last      int64 // that clock at the last look
	Unsampled int64 // CPU time that no sample stands for yet
	Quiet     int64 // looks since the clock last moved
	// Extra is the CPU time, beyond a Period, that it must use before it is signalled.
	Extra int64
	// StatPath is "ID/stat", ended by a NUL.
	StatPath [24]byte
}

// Signal is one entry of the ring.
type Signal struct {
	At     int64 // by [Now], just before it was sent
	Weight int64 // the CPU time that its sample will stand for
	Thread int64
	OnCPU  int64 // 1 if the thread was on a CPU, 0 if it was waiting for one
}

// TakeSignals moves the ring's entries to the end of dst, oldest first. One
// goroutine at a time may call it.
func (t *Ticker) TakeSignals(dst []Signal) []Signal {
	sent := t.Sent.Load()
	for i := t.Taken.Load(); i < sent; i++ {
		dst = append(dst, t.signals[i%SignalRingSize])
	}
	t.Taken.Store(sent)
	return dst
}
