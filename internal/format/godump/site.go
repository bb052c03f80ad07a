package godump

import (
	"regexp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gosource"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// site is the goroutines of one dump at one stack, and what the stack and the source say of them.
type site struct {
	*stack
	members []*goroutine
	total   int
	shown   *event.Stack

	// kind is how they wait. wants is the same, but is also set for those that were woken and have yet to run.
	kind, wants event.WaitKind
	// top is the index of the frame that asked to wait, or -1.
	top int
	// on names what they wait for. A wrapper of a lock gives it several names, innermost first.
	on []reference
	// claims is what they hold, or would serve.
	claims []claim
	// lacksSource says that a frame which might hold a lock could not be read.
	hasSource, lacksSource bool
	hasTimer               bool
}

// reference is an expression in one frame.
type reference struct {
	gosource.Ref
	frame int
	timer bool
}

// claim is a lock that a frame holds, or an operation of its function that would end a wait.
type claim struct {
	reference
	role           event.HolderRole
	ends           event.WaitKind // of an operation
	line           int
	always, proved bool
	index          *claimIndex
}

const (
	onceFunc = "sync.(*Once).doSlow"
	parkFunc = "runtime.gopark"
)

// addressed has the functions whose first argument is what they wait for.
var addressed = map[string]bool{
	"internal/sync.(*Mutex).lockSlow": true, "sync.(*Mutex).lockSlow": true, "sync.(*RWMutex).Lock": true, "sync.(*RWMutex).RLock": true,
	"sync.(*WaitGroup).Wait": true, onceFunc: true, "runtime.semacquire1": true,
}

// semaphoreOffsets says where in an RWMutex each kind of waiter sleeps.
var semaphoreOffsets = map[event.WaitKind]uint64{event.WaitReaders: 8, event.WaitReadLock: 12}

// kindsByFunc is tried from the top of a stack.
var kindsByFunc = map[string]event.WaitKind{
	"internal/sync.(*Mutex).lockSlow": event.WaitLock, "sync.(*Mutex).lockSlow": event.WaitLock, "sync.(*Mutex).Lock": event.WaitLock,
	"sync.(*RWMutex).Lock": event.WaitReaders, "sync.(*RWMutex).RLock": event.WaitReadLock,
	"sync.(*WaitGroup).Wait": event.WaitGroup, "sync.(*Cond).Wait": event.WaitCond,
	"internal/poll.(*pollDesc).waitRead": event.WaitRead, "internal/poll.(*pollDesc).waitWrite": event.WaitWrite, "time.Sleep": event.WaitSleep,
}

var kindsByStatus = map[string]event.WaitKind{
	"running": event.WaitNone, "runnable": event.WaitNone, "preempted": event.WaitNone, "copystack": event.WaitNone,
	"GC assist marking": event.WaitNone, "GC assist wait": event.WaitNone,
	"syscall": event.WaitSyscall, "sleep": event.WaitSleep,
	"chan send": event.WaitSend, "chan receive": event.WaitReceive, "select": event.WaitSelect,
}

// hiddenFuncs has the frame that tells each kind of wait in a profile, and that most dumps leave out.
var hiddenFuncs = map[event.WaitKind]string{event.WaitSend: "runtime.chansend1", event.WaitReceive: "runtime.chanrecv1", event.WaitSelect: "runtime.selectgo"}

func newSite(s *stack) *site {
	at := &site{stack: s, kind: kindsByStatus[s.status], top: frames.Caller(s.frames)}
	for i := 0; i < len(s.frames) && (at.top < 0 || i <= at.top) && at.wants == ""; i++ {
		at.wants = kindsByFunc[s.frames[i].Func]
	}
	// A profile shows the function that parks for the sync package, the poller and Sleep, whoever has been woken since.
	switch isProfiled := s.creator.Func == "" && len(s.frames) > 0; {
	case isProfiled && frames.StateOf(s.frames) == frames.Syscall, s.status == "" && s.has("os/signal.signal_recv"):
		at.kind = event.WaitSyscall
	case at.kind == "" && at.wants != "":
		at.kind = at.wants
	case at.kind == "":
		at.kind = event.WaitOther
	}
	return at
}

// isAtWork reports whether the user's code here runs, or will go on with no help from another goroutine.
func (s *site) isAtWork() bool {
	site := frames.Program{}.Site(s.frames)
	if site.Index < 0 {
		return len(s.frames) == 0 // on another thread
	}
	switch s.kind {
	case event.WaitNone, event.WaitSleep, event.WaitSyscall, event.WaitWrite:
		return true
	case event.WaitRead:
		return !frames.TraitsOf(s.frames[:site.Index]).Has(frames.AwaitsTraffic)
	}
	return s.hasTimer || site.Library.System != "" || s.kind == event.WaitOther
}

// read finds in the source what the site waits for, holds and would serve.
func (s *site) read(source *gosource.Tree) {
	places := make([]*gosource.Place, len(s.frames))
	for i, f := range s.frames {
		if !isWrapper(f) {
			places[i] = source.At(f)
		}
		isOwn := frames.Program{}.Owner(f) == frames.User && !isWrapper(f) && !strings.HasSuffix(f.File, "_testmain.go")
		s.hasSource, s.lacksSource = s.hasSource || places[i] != nil, s.lacksSource || isOwn && places[i] == nil
	}
	s.readWait(places)
	for i, place := range slices.Backward(places) {
		s.readLocks(i, place)
		if place != nil {
			s.readOperations(i, place)
		}
	}
	// Wait gives up the lock of its Cond, which is most likely the last that was taken.
	if last := lastIndex(s.claims, claim.isLock); last >= 0 && s.has("sync.(*Cond).Wait") {
		if s.wants.IsLock() {
			s.on = []reference{s.claims[last].reference}
		}
		s.claims = slices.Delete(s.claims, last, last+1)
		s.doubt()
	}
	if s.hasUnseen || s.has("runtime.gopanic") || s.has("runtime.Goexit") {
		s.doubt()
	}
}

func lastIndex[T any](all []T, is func(T) bool) int {
	for i, item := range slices.Backward(all) {
		if is(item) {
			return i
		}
	}
	return -1
}

func (c claim) isLock() bool { return c.ends == "" }

func (s *site) doubt() {
	for i := range s.claims {
		s.claims[i].proved = false
	}
}

func (s *site) readWait(places []*gosource.Place) {
	if s.top < 0 {
		return
	}
	if once := s.index(onceFunc); s.wants == event.WaitLock && once >= 0 && once < s.top {
		s.on = []reference{onceAt(once)}
		return
	}
	for i := s.top; i < len(places) && (i == s.top || s.wants.IsLock() && isLockMethod(s.frames[i-1].Func)); i++ {
		if places[i] == nil {
			continue
		}
		here := places[i].Here
		s.hasTimer = s.hasTimer || slices.ContainsFunc(here, func(op gosource.Op) bool { return op.Timer })
		if s.kind == event.WaitOther && s.status == "" && len(here) > 0 { // a profile does not say
			if s.kind = event.WaitSelect; !slices.ContainsFunc(here, func(op gosource.Op) bool { return op.InSelect }) {
				s.kind = map[bool]event.WaitKind{true: event.WaitSend, false: event.WaitReceive}[here[0].Waits == event.WaitSend]
			}
		}
		j := slices.IndexFunc(here, func(op gosource.Op) bool {
			return op.Waits == s.kind || op.Waits.IsLock() && s.wants.IsLock() || op.Waits == event.WaitGroup && s.kind == event.WaitCond
		})
		if j < 0 {
			continue
		}
		if s.on = append(s.on, reference{here[j].Ref, i, here[j].Timer}); s.wants.IsLock() {
			before := *places[i]
			before.Held, places[i] = here[j].Before, &before
		}
	}
}

func isLockMethod(function string) bool {
	return strings.HasSuffix(function, ".Lock") || strings.HasSuffix(function, ".RLock") || strings.HasSuffix(function, ".Lock-fm")
}

// onceAt is the Once that a frame of doSlow has as its receiver.
func onceAt(frame int) reference {
	return reference{Ref: gosource.Ref{Param: 1, Path: onceFunc, Direct: true}, frame: frame}
}

func (r reference) isOnce() bool { return r.Path == onceFunc }

// readLocks takes the frames from the root up.
func (s *site) readLocks(i int, place *gosource.Place) {
	if s.frames[i].Func == onceFunc && i > s.top && s.top >= 0 {
		s.claims = append(s.claims, claim{reference: onceAt(i), role: event.HoldsLock, line: s.frames[i].Line, always: true, proved: true})
	}
	if place == nil {
		if f := s.frames[i]; (frames.Program{}).Owner(f) == frames.User && !isWrapper(f) {
			s.doubt() // it may have unlocked what its caller holds
		}
		return
	}
	for _, released := range place.Released {
		if j := lastIndex(s.claims, func(c claim) bool { return c.isLock() && c.Is(released) }); j >= 0 {
			s.claims = slices.Delete(s.claims, j, j+1)
		} else {
			s.doubt()
		}
	}
	for _, h := range place.Held {
		c := claim{reference: reference{Ref: h.Ref, frame: i}, role: event.HoldsLock, line: h.Line, always: h.Always, proved: h.Proved}
		if h.Read {
			c.role = event.HoldsReadLock
		}
		s.claims = append(s.claims, c)
	}
}

var rolesByEnd = map[event.WaitKind]event.HolderRole{
	event.WaitSend: event.WouldReceive, event.WaitReceive: event.WouldSend, event.WaitGroup: event.WouldSignal, event.WaitCond: event.WouldSignal,
}

func (s *site) readOperations(i int, place *gosource.Place) {
	for _, op := range place.All {
		// One that waits at that very operation has another object, or else neither would wait.
		isWaiting := i == s.top && s.kind != event.WaitNone && slices.ContainsFunc(place.Here, func(here gosource.Op) bool { return here.Is(op.Ref) && here.Waits != "" && here.Ends == op.Ends })
		if op.Ends != "" && !op.Timer && !isWaiting {
			s.claims = append(s.claims, claim{reference: reference{Ref: op.Ref, frame: i}, role: rolesByEnd[op.Ends], ends: op.Ends, line: op.Line})
		}
	}
}

var wrapperName = regexp.MustCompile(`(\.(go|defer)wrap\d+|-fm)$`)

// isWrapper reports whether a frame is one that the compiler or the runtime adds, and that only some dumps show.
func isWrapper(f event.Frame) bool {
	return f.File == "<autogenerated>" || f.Func == "runtime.goexit" || (strings.Contains(f.Func, "wrap") || strings.HasSuffix(f.Func, "-fm")) && wrapperName.MatchString(f.Func)
}

// show returns the stack as go.goroutines would have it, whose top tells the state.
func (s *site) show() *event.Stack {
	if s.shown != nil {
		return s.shown
	}
	all := slices.DeleteFunc(slices.Clone(s.frames), isWrapper)
	if len(all) == 0 && s.creator.Func != "" { // it ran on another thread
		all = []event.Frame{s.creator}
	}
	var top []event.Frame
	switch isParked := len(all) > 0 && all[0].Func == parkFunc; {
	case s.kind == event.WaitNone && isParked:
		all = all[1:]
	case s.kind == event.WaitNone, isParked, len(all) == 0, s.status == "coroutine":
	case s.kind == event.WaitSyscall && all[0].Func == "os/signal.signal_recv":
		top = []event.Frame{{Func: "runtime.notetsleepg"}}
	case s.kind == event.WaitSyscall && strings.Contains(all[0].Func, "._Cfunc_"):
		top = []event.Frame{{Func: "runtime.cgocall"}}
	case s.kind == event.WaitSyscall:
	case hiddenFuncs[s.kind] != "":
		top = []event.Frame{{Func: parkFunc}, {Func: hiddenFuncs[s.kind]}}
	default:
		top = []event.Frame{{Func: parkFunc}}
	}
	s.shown = &event.Stack{Frames: append(top, all...)}
	return s.shown
}
