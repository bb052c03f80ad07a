package activity

import (
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// contextLog is what an activity notes as it goes, so that a cancellation can be explained later.
// A link is a context that can be cancelled. An activity learns of those that have no other
// link between themselves and it, since only for those does package context call it.
type contextLog struct {
	mu    sync.Mutex
	links *notedLink // newest first
	count int

	// The rest is for requests.
	spent *[4]spending
	// verdict is why its own context was cancelled, once that has been judged.
	verdict verdict
	// explained says that the cancellation of a call inside it has been.
	explained bool
}

// maxLinks bounds the log of a request that makes links without end.
const maxLinks = 32

type notedLink struct {
	id                 rt.ContextID
	made, canceled     rt.ContextStack
	madeAt, canceledAt int64 // by rt.Now; canceledAt is 0 until it is
	canceler           uint64
	parentAlive        bool // as it was cancelled
	next               *notedLink
}

// spending is the calls of one name that a request has made under a deadline.
type spending struct {
	method, name string
	calls        int64
	total        time.Duration
	from, to     int64
}

func (a *Activity) lockLog() *contextLog {
	if a.log.Load() == nil {
		a.log.CompareAndSwap(nil, new(contextLog))
	}
	log := a.log.Load()
	log.mu.Lock()
	return log
}

// watchesLinks is false where an activity further out gets the same calls, and for a call,
// whose links are its library's.
func (a *Activity) watchesLinks() bool {
	if a.name.Kind != Span {
		return a.name.Kind == Request
	}
	outer := from(a.scope.Context)
	return outer == nil || outer.scope.Done() != a.scope.Done()
}

// noteLink notes the link that package context is making or cancelling, if it is.
func (a *Activity) noteLink() {
	var call rt.ContextCall
	if !call.Read() {
		return
	}
	now, alive := rt.Now(), call.Step == rt.Canceling && a.scope.Err() == nil
	log := a.lockLog()
	defer log.mu.Unlock()
	if call.Step == rt.Making {
		l := log.makeRoom()
		*l = notedLink{id: call.ID, made: call.Stack, madeAt: now, next: log.links}
		log.links = l
		return
	}
	for l := log.links; l != nil; l = l.next {
		if l.id.Self == call.ID.Self {
			if l.canceledAt == 0 {
				l.canceled, l.canceledAt, l.canceler, l.parentAlive = call.Stack, now, rt.GoroutineID(), alive
			}
			return
		}
	}
}

// makeRoom returns an entry that is not in the list. A full log gives up the oldest
// link that has ended, or else the oldest.
func (log *contextLog) makeRoom() *notedLink {
	if log.count < maxLinks {
		log.count++
		return new(notedLink)
	}
	oldest := &log.links
	for at := &log.links; *at != nil; at = &(*at).next {
		if (*at).canceledAt != 0 || (*oldest).canceledAt == 0 {
			oldest = at
		}
	}
	l := *oldest
	*oldest = l.next
	return l
}

// findLink returns the newest link that matches, of those that a has noted.
func (a *Activity) findLink(matches func(*notedLink) bool) (notedLink, bool) {
	if a.log.Load() == nil {
		return notedLink{}, false
	}
	log := a.lockLog()
	defer log.mu.Unlock()
	for l := log.links; l != nil; l = l.next {
		if matches(l) {
			return *l, true
		}
	}
	return notedLink{}, false
}

// noted returns what the activities above a link know of it.
func noted(link rt.ContextLink) (l notedLink, ok bool) {
	for a := from(link.Parent); a != nil && !ok; a = from(a.scope.Context) {
		l, ok = a.findLink(func(l *notedLink) bool { return l.id == link.ID })
	}
	return l, ok
}

// noteSpent adds a call that has ended to those that may have used up a timeout. The least give way.
func (a *Activity) noteSpent(e Ended) {
	if _, timed := a.Deadline(); !timed || a.request == nil {
		return
	}
	name := a.current()
	log := a.request.lockLog()
	defer log.mu.Unlock()
	if log.spent == nil {
		log.spent = new([4]spending)
	}
	end, least := e.Start+int64(e.Duration), &log.spent[0]
	for i := range log.spent {
		s := &log.spent[i]
		if s.name == name.Route && s.method == name.Method && s.calls > 0 {
			// Calls that overlap use the time up only once.
			s.calls, s.total, s.to = s.calls+1, s.total+time.Duration(max(end-max(e.Start, s.to), 0)), max(end, s.to)
			return
		}
		if s.total < least.total {
			least = s
		}
	}
	if e.Duration > least.total {
		*least = spending{name.Method, name.Route, 1, e.Duration, e.Start, end}
	}
}

// mostSpent returns the calls that took the longest, of those that a request made between two times.
func (a *Activity) mostSpent(from, to int64) (most spending) {
	log := a.lockLog()
	defer log.mu.Unlock()
	if log.spent != nil {
		for _, s := range log.spent {
			if s.from >= from && s.to <= to && s.total > most.total {
				most = s
			}
		}
	}
	return most
}

// contextUse is what a stack says of a use of package context.
type contextUse struct {
	// by is the caller, past errgroup and the runtime. It is zero on a goroutine of theirs.
	by event.Frame
	// ofTimer says that the link being cancelled has a deadline.
	ofTimer bool
	// inGroup is SiblingFailed or GroupFinished, if an errgroup cancels.
	inGroup event.CancelReason
}

func readUse(stack rt.ContextStack) (use contextUse) {
	n := len(stack)
	for n > 0 && stack[n-1] == 0 {
		n--
	}
	frames := runtime.CallersFrames(stack[:n])
	f, more := frames.Next()
	use.ofTimer = f.Function == "context.(*timerCtx).cancel"
	// An inlined function's closure is named after its caller, so only the file is to be trusted.
	for contextFile := f.File; more; {
		f, more = frames.Next()
		switch name := f.Function; {
		case strings.HasSuffix(f.File, "/errgroup/errgroup.go"):
			if strings.HasSuffix(name, ").Wait") {
				use.inGroup = event.GroupFinished
			} else if strings.Contains(name, "Go.func") {
				use.inGroup = event.SiblingFailed
			}
		case f.File == contextFile, strings.HasPrefix(name, "runtime."), strings.HasPrefix(name, "sync."), strings.Contains(name, ".deferwrap"):
		default:
			use.by = event.Frame{Func: name, File: f.File, Line: f.Line}
			return use
		}
	}
	return use
}
