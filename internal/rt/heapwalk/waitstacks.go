//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"hash/maphash"
	"runtime"
	"runtime/debug"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt/lockflow"
)

// waitScratch holds the frames of the goroutine that was read last, and other memory that is used again.
type waitScratch struct {
	bounds extent
	stack  lockflow.Stack
	pcs    []uintptr

	text      []byte
	collector debug.GCStats
}

// waitStack is one list of return addresses, and what that says of a wait.
type waitStack struct {
	pcs  []uintptr
	hash uint64
	kind event.WaitKind
	// object is the kind of a lock, a channel, a WaitGroup or a Cond, and offset leads back to it
	// from the address that the runtime has.
	object          event.ObjectKind
	offset          uintptr
	descriptorFrame int // which frame is a method of the descriptor
	handler, atPool bool
	ours            bool // all of it is the runtime's or diagpipe's

	request      int // see [WaitReader.requestFrame]
	requestKnown bool

	// These are set when holders are searched for.
	searched int   // goroutines
	acting   []int // the frames that have locks, or steps ahead, outermost first
}

// needsWaker reports whether only a goroutine or a timer that reaches its objects can end the wait.
func (s *waitStack) needsWaker() bool { return s.object != "" }

// mayHang reports whether the wait is of a kind that idle goroutines are seldom in.
func (s *waitStack) mayHang() bool { return s.kind.IsLock() || s.kind == event.WaitSend }

// readFrames reads a goroutine's frames into r.scratch, and reports false if it is running.
func (r *WaitReader) readFrames(g uintptr) bool {
	// A collection may move the stack meanwhile, to a smaller one.
	for range 3 {
		if !r.beginFrames(g) {
			return false
		}
		sp, pc, fp := load(g+r.CallSP), load(g+r.CallPC), load(g+r.CallFP)
		if sp == 0 && r.status(g) != r.StatusRunning {
			sp, pc, fp = load(g+r.GSP), load(g+r.GPC), load(g+r.GFP)
		}
		if r.scratch.bounds.has(sp) {
			r.followFrames(sp, pc, fp)
		}
		if len(r.scratch.pcs) > 0 && load(g+r.StackLow) == r.scratch.bounds.start {
			return true
		}
	}
	return false
}

func (r *WaitReader) beginFrames(g uintptr) bool {
	s := &r.scratch
	s.bounds, s.stack.Frames, s.pcs = extent{load(g + r.StackLow), load(g + r.StackHigh)}, s.stack.Frames[:0], s.pcs[:0]
	if s.stack.Load == nil {
		s.stack.Load = r.loadIfMapped
	}
	return s.bounds.start != 0 && s.bounds.end-s.bounds.start <= maxStackBytes
}

// followFrames follows frame pointers, which are laid out as [Walker.splitFrames] says.
func (r *WaitReader) followFrames(sp, pc, fp uintptr) {
	s := &r.scratch
	for r.text.has(pc) && len(s.pcs) < maxFrames {
		s.stack.Frames, s.pcs = append(s.stack.Frames, lockflow.Frame{ReturnAddress: pc, SP: sp}), append(s.pcs, pc)
		if fp%wordSize != 0 || fp+wordSize < sp || !s.bounds.holds(fp, 2*wordSize) {
			return
		}
		sp, pc, fp = waitCallerSP(fp), load(fp+wordSize), load(fp)
	}
}

func waitCallerSP(fp uintptr) uintptr {
	if runtime.GOARCH == "arm64" {
		return max(load(fp), fp) + wordSize
	}
	return fp + 2*wordSize
}

// guessFrames reads the frames of a goroutine that is running, whose registers cannot be had. It
// goes from the outermost frame in, each time to the nearest frame that names the last as its
// caller. The outer frames are real. The innermost are calls that have returned, or have just begun.
func (r *WaitReader) guessFrames(g uintptr) bool {
	if !r.beginFrames(g) {
		return false
	}
	const searched = 64 << 10
	bounds, fp := r.scratch.bounds, uintptr(0)
	for at := bounds.end - 2*wordSize; at >= bounds.start && bounds.end-at < searched; at -= wordSize {
		switch pc := load(at + wordSize); {
		case !r.text.has(pc):
		case fp == 0:
			if pc == r.goexit {
				fp = at
			}
		case load(at) == fp:
			size := fp - at - wordSize
			if runtime.GOARCH == "arm64" {
				size = load(fp) - fp
			}
			if m := r.functionAt(pc).frameMap; m != nil && (m.size == size || runtime.GOARCH == "arm64" && load(fp) == 0) {
				fp = at
			}
		}
	}
	if fp != 0 {
		r.followFrames(waitCallerSP(fp), load(fp+wordSize), load(fp))
	}
	return len(r.scratch.pcs) > 0
}

// loadIfMapped reads a word of the stack in r.scratch, of the heap or of a global, or returns 0.
func (r *WaitReader) loadIfMapped(address uintptr) uintptr {
	if address%wordSize == 0 && (r.scratch.bounds.has(address) || r.globals.has(address) || r.find(address).base != 0) {
		return load(address)
	}
	return 0
}

// resolveStep returns the address that a step of frame i in r.scratch will act on, or 0.
func (r *WaitReader) resolveStep(i int, step *lockflow.Step) uintptr {
	return r.flow.ResolveStep(&r.scratch.stack, i, step, func(offset int32) bool {
		return r.functionAt(r.scratch.pcs[i]).frameMap.isUnused(uintptr(offset))
	})
}

var waitSeed = maphash.MakeSeed()

// internStack returns the stack in r.scratch, or nil if there are too many.
func (r *WaitReader) internStack() *waitStack {
	pcs := r.scratch.pcs
	key := unsafe.Slice((*byte)(unsafe.Pointer(&pcs[0])), len(pcs)*wordSize)
	s := r.stacks[string(key)]
	if s == nil && len(r.stacks) < maxWaitPlaces {
		s = &waitStack{pcs: slices.Clone(pcs), hash: maphash.Bytes(waitSeed, key)}
		r.classify(s)
		r.stacks[string(key)] = s
	}
	r.cut = r.cut || s == nil
	return s
}

type waitCall struct{ Function, File string }

// callsAt returns the functions at a return address: those that were inlined, and then their host.
func (r *WaitReader) callsAt(returnAddress uintptr) []waitCall {
	names, known := r.calls[returnAddress]
	if !known {
		// The runtime expands an address into its inlined calls only if another address follows.
		for calls, more := runtime.CallersFrames([]uintptr{returnAddress, 0}), true; more; {
			var call runtime.Frame
			if call, more = calls.Next(); call.Function != "" {
				names = append(names, waitCall{call.Function, call.File})
			}
		}
		r.calls[returnAddress] = names
	}
	return names
}

// classify tells the wait from the functions of the runtime and the standard library at the top of a stack.
func (r *WaitReader) classify(s *waitStack) {
	s.kind, s.ours = event.WaitOther, true
	set := func(kind event.WaitKind, object event.ObjectKind, offset uintptr) {
		if s.kind == event.WaitOther {
			s.kind, s.object, s.offset = kind, object, offset
		}
	}
	atTop := true
	for i, pc := range s.pcs {
		for _, call := range r.callsAt(pc) {
			name := call.Function
			s.handler, s.atPool = s.handler || frames.Is(name, frames.Handler), s.atPool || frames.Is(name, frames.Pool)
			s.ours = s.ours && r.options.Owner(name) >= Ours
			switch path := lockflow.Package(name); {
			case !atTop:
			case name == "runtime.chansend":
				set(event.WaitSend, event.ObjectChannel, 0)
			case name == "runtime.chanrecv":
				set(event.WaitReceive, event.ObjectChannel, 0)
			case name == "runtime.selectgo", name == "runtime.block":
				set(event.WaitSelect, event.ObjectChannel, 0)
			case name == "internal/sync.runtime_SemacquireMutex":
				set(event.WaitLock, event.ObjectMutex, r.mutexSemaphore)
			case name == "sync.runtime_SemacquireRWMutexR":
				set(event.WaitReadLock, event.ObjectRWMutex, r.readerSemaphore)
			case name == "sync.runtime_SemacquireRWMutex":
				set(event.WaitReaders, event.ObjectRWMutex, r.writerSemaphore)
			case name == "sync.runtime_SemacquireWaitGroup":
				set(event.WaitGroup, event.ObjectWaitGroup, r.groupSemaphore)
			case name == "sync.runtime_notifyListWait":
				set(event.WaitCond, event.ObjectCond, r.condList)
			case name == "time.Sleep":
				set(event.WaitSleep, "", 0)
			case name == "sync.(*RWMutex).Lock" && s.object == event.ObjectMutex: // its first field keeps other writers out
				s.object = event.ObjectRWMutex
			case name == "sync.(*Once).doSlow" && s.object == event.ObjectMutex:
				s.object = event.ObjectOnce
			case strings.HasPrefix(name, "internal/poll.(*FD).") && s.object == "" && s.descriptorFrame == 0:
				if s.kind, s.descriptorFrame = event.WaitRead, i; strings.Contains(name, "Write") {
					s.kind = event.WaitWrite
				} else if !strings.Contains(name, "Read") && !strings.Contains(name, "Accept") {
					s.kind, s.descriptorFrame = event.WaitOther, 0
				}
			case path == "syscall", name == "runtime.cgocall":
				set(event.WaitSyscall, "", 0)
			case path != "runtime" && path != "sync" && !strings.HasPrefix(path, "internal/"):
				atTop = false
			}
		}
	}
}

// waitProgram gives package lockflow this process's code.
type waitProgram struct{ *process }

func (p waitProgram) Function(pc uintptr) (name string, entry uintptr) {
	if f := p.function(pc); f != nil {
		return f.Name(), f.Entry()
	}
	return "", 0
}

func (p waitProgram) Code(buffer []byte, entry uintptr, most int) []byte {
	table := p.functionTable
	startOf := func(i int) uintptr { return p.text.start + uintptr(load32(table.start+8*uintptr(i))) }
	next := sort.Search(int(table.words()), func(i int) bool { return startOf(i) > entry })
	if next == int(table.words()) || startOf(next)-entry > uintptr(most) || !p.text.holds(entry, startOf(next)-entry) {
		return buffer
	}
	for at, end := entry, startOf(next); at < end; at++ {
		buffer = append(buffer, load8(at))
	}
	return buffer
}

func (p waitProgram) Word(address uintptr) (word uintptr) {
	if address%wordSize == 0 && p.text.end <= address && address < p.data.start {
		faulted(func() { word = load(address) })
	}
	return word
}
