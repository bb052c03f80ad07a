//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const waitStatusSyscall = 3 // a value of g.atomicstatus

// waitLayout has the offsets that waits are read by. The binary describes them all.
type waitLayout struct {
	gID, gParent, gStops, gSince, gCreator, gLabels, gThread, threadCalls    uintptr
	sudogIsSelect                                                            uintptr
	chanLength, chanCapacity, chanTimer, chanSenders, chanNext, chanPosition uintptr

	mutexSemaphore, writerSemaphore, readerSemaphore, readersLeft uintptr
	groupState, groupSemaphore, condList                          uintptr
	descriptorNumber                                              uintptr

	goexit uintptr // the return address of each goroutine's outermost call
}

func (r *WaitReader) readLayout() (err error) {
	in := func(t *goType) func(string) uintptr {
		return func(fields string) uintptr { return offsetOf(t, "a struct that waits are read by, at ", fields, &err) }
	}
	behind := func(t *goType, name string) *goType {
		if f := t.field(name); f != nil {
			return f.typ.elem()
		}
		return nil
	}
	of := func(pointer any) *goType { return r.types.at(typeAddress(pointer)).elem() }
	g, channel, rw, group := in(r.gType), in(r.chanType), in(of(new(sync.RWMutex))), in(of(new(sync.WaitGroup)))
	file := in(behind(of(new(os.File)), "file"))
	r.waitLayout = waitLayout{
		gID: g("goid"), gParent: g("parentGoid"), gStops: g("trackingSeq"), gSince: g("waitsince"), gCreator: g("gopc"), gLabels: g("labels"), gThread: g("m"),
		threadCalls: in(behind(r.gType, "m"))("syscalltick"), sudogIsSelect: in(behind(r.gType, "waiting"))("isSelect"),
		chanLength: channel("qcount"), chanCapacity: channel("dataqsiz"), chanTimer: channel("timer"), chanSenders: channel("sendq.first"),
		chanNext:       channel("recvx"),
		chanPosition:   channel("recvx"),
		mutexSemaphore: rw("w.mu.sema"), writerSemaphore: rw("writerSem"), readerSemaphore: rw("readerSem"), readersLeft: rw("readerWait"),
		groupState: group("state"), groupSemaphore: group("sema"), condList: in(of(new(sync.Cond)))("notify"),
		descriptorNumber: file("pfd.Sysfd") - file("pfd"),
		goexit:           goexit() + 1,
	}
	return err
}

// waitProbe is a hang that is set up to be read, and then undone.
type waitProbe struct {
	_       *int
	mu      sync.Mutex
	rw      sync.RWMutex
	group   sync.WaitGroup
	cond    sync.Cond
	queue   chan int
	release chan struct{}
}

//go:noinline
func (p *waitProbe) hold(held chan<- struct{}) {
	p.mu.Lock()
	p.rw.RLock()
	defer p.rw.RUnlock()
	close(held)
	<-p.release
	p.mu.Unlock()
}

// start starts a goroutine for each kind of wait, and returns their ids. undo ends them all.
func (p *waitProbe) start(in, out *os.File) (ids []uint64, undo func()) {
	var running sync.WaitGroup
	started, held := make(chan uint64), make(chan struct{})
	start := func(fn func()) {
		running.Go(func() {
			scope := rt.LabelScope{Context: context.Background()}
			scope.Push(rt.Labels{Owner: waitProbeOwner})
			started <- rt.GoroutineID()
			fn()
		})
		ids = append(ids, <-started)
	}
	start(func() { p.hold(held) })
	<-held
	start(func() { p.mu.Lock(); defer p.mu.Unlock() })
	start(func() { p.rw.Lock(); defer p.rw.Unlock() })
	for p.rw.TryRLock() { // until the writer has its turn
		p.rw.RUnlock()
		runtime.Gosched()
	}
	start(func() { p.rw.RLock(); defer p.rw.RUnlock() })
	p.group.Add(2)
	start(p.group.Wait)
	p.cond.L.Lock()
	start(func() { p.cond.Wait(); p.cond.L.Unlock() })
	p.queue <- 0
	start(func() {
		select {
		case p.queue <- 0:
		case <-p.release:
		}
	})
	start(func() { _, _ = in.Read(make([]byte, 1)) }) // it ends with the pipe
	return ids, func() {
		close(p.release)
		p.group.Add(-2)
		p.cond.L.Lock()
		p.cond.Signal()
		p.cond.L.Unlock()
		_ = out.Close() // nothing was written
		running.Wait()
	}
}

// waitProbeOwner is the id of no activity.
const waitProbeOwner = 1<<63 + 1

// probeWaits reads a hang of its own making. If all is right but the holders, it sets NoHolders.
func (r *WaitReader) probeWaits() error {
	in, out, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("reading waits needs a pipe: %w", err)
	}
	defer in.Close()
	descriptor := -1
	if conn, err := in.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { descriptor = int(fd) }) // a failure fails the check
	}
	p := &waitProbe{cond: sync.Cond{L: new(sync.Mutex)}, queue: make(chan int, 1), release: make(chan struct{})}
	ids, undo := p.start(in, out)
	defer undo()

	var own []uintptr
	moves := false
	for g := range r.goroutines {
		if slices.Contains(ids, uint64(load(g+r.gID))) {
			own = append(own, g)
		} else if r.isCurrent(g) {
			before := load8(g + r.gStops)
			runtime.Gosched()
			moves = load8(g+r.gStops) != before
		}
	}
	if len(own) != len(ids) || !moves {
		return failed("a goroutine's id and its count of stops")
	}
	owner := r.options.Owner
	r.options.Owner = func(string) Owner { return User } // or they would be passed over
	defer func() { r.options.Owner = owner; clear(r.functions) }()
	// On a busy host a goroutine may stand still on the way to its wait, so one failure proves nothing.
	const maxLooks, maxFailures = 5000, 20
	err = failed("goroutines that do not move")
	for looks, failures := 0, 0; looks < maxLooks && failures < maxFailures; looks++ {
		time.Sleep(time.Duration(min(looks, 10)) * 100 * time.Microsecond)
		if err := r.look(slices.Values(own)); err != nil {
			return err
		}
		if len(r.waiters) == len(ids) {
			if err = r.checkProbe(r.describe(context.Background(), true, slices.Values(own)), ids, descriptor); err == nil && r.NoHolders == nil {
				break
			}
			failures++
		}
	}
	return err
}

func (r *WaitReader) checkProbe(w *Waits, ids []uint64, descriptor int) error {
	groupOf := func(n int) int {
		return slices.IndexFunc(w.Groups, func(g event.Waiters) bool { return slices.Equal(g.IDs, ids[n:n+1]) })
	}
	// waits returns the index of an object that the nth goroutine waits for, or -1.
	waits := func(n int, how event.WaitKind, want event.WaitObject) int {
		if i := groupOf(n); i >= 0 {
			for _, on := range w.Groups[i].On {
				got := w.Objects[on.Object]
				if got.Name, got.Quiet = "", 0; got == want && on.Kind == how {
					return on.Object
				}
			}
		}
		return -1
	}
	mutex := waits(1, event.WaitLock, event.WaitObject{Kind: event.ObjectMutex})
	rw := waits(2, event.WaitReaders, event.WaitObject{Kind: event.ObjectRWMutex, Count: 1})
	cond := waits(5, event.WaitCond, event.WaitObject{Kind: event.ObjectCond})
	holder := func(object int, role event.HolderRole) bool {
		return slices.Contains(w.Holders, event.Holder{Object: object, Group: groupOf(0), Role: role})
	}
	r.NoHolders = check("the code that holds a lock", holder(mutex, event.HoldsLock) && holder(rw, event.HoldsReadLock))
	return cmp.Or(
		check("a wait for a Mutex", mutex >= 0 && w.Objects[mutex].Name == "heapwalk.waitProbe.mu"),
		check("a wait for an RWMutex", rw >= 0 && waits(3, event.WaitReadLock, event.WaitObject{Kind: event.ObjectRWMutex, Count: 1}) == rw),
		check("a wait for a WaitGroup", waits(4, event.WaitGroup, event.WaitObject{Kind: event.ObjectWaitGroup, Count: 2}) >= 0),
		check("a wait for a Cond", cond >= 0 && w.Objects[cond].Name == "heapwalk.waitProbe.cond"),
		check("a wait for a channel", waits(6, event.WaitSend, event.WaitObject{Kind: event.ObjectChannel, Count: 1, Capacity: 1, Elem: "int"}) >= 0),
		check("a wait for a descriptor", waits(7, event.WaitRead, event.WaitObject{Kind: event.ObjectPipe, Descriptor: descriptor}) >= 0),
		check("a goroutine's labels", groupOf(0) >= 0 && slices.Equal(w.Groups[groupOf(0)].Activities, []uint64{waitProbeOwner})),
	)
}
