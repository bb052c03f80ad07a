package gowall

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/sampler"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/gosched"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	traceEngine = "trace"
	// traceLimit is how long a session waits for the tracer, to start and to stop.
	traceLimit = 3 * time.Second
)

// traceListener writes one session's samples, a generation at a time.
type traceListener struct {
	*pipe.Listener
	hz int
	// mayFallBack says that the session left the choice of engine to us.
	mayFallBack bool

	mu            sync.Mutex // held while it parses
	follower      *follower
	gaps          gosched.Gaps
	subscription  *gosched.Subscription // nil until the engine has started
	failure       error                 // before then
	stopSnapshots func()                // set once it has fallen back to them
	stopped       bool
}

func startTrace(session *pipe.Listener, hz int) (stop func(), err error) {
	l := &traceListener{Listener: session, hz: hz, mayFallBack: isAuto(session.Arguments["engine"])}
	// While the runtime's profiler runs, for whomever, its samples go into the trace.
	// Without it the engine still knows how long goroutines ran, and says that it
	// does not know where.
	release, holdErr := sampler.SampleIntoTrace(pipe.Key{}, session, hz)
	subscription, err := gosched.Subscribe(l, gosched.RoomOf(l.Listener), traceLimit)
	if err == nil {
		// The first generation shows whether this build can read the trace, and has room to.
		err = subscription.Flush(rt.Now(), traceLimit)
		l.mu.Lock()
		if err = cmp.Or(err, l.failure); err == nil {
			l.subscription = subscription
		}
		l.mu.Unlock()
	}
	leave := func(limit time.Duration) {
		err := subscription.Close(limit)
		if holdErr == nil {
			release()
		}
		l.finish(err)
	}
	if err != nil {
		leave(0)
		return nil, err
	}
	if holdErr != nil {
		l.Note("go.wall running", fmt.Sprintf("go.wall knows where running time went only while the host profiles, and else shows it as %s: %v.", notSampled, holdErr))
	}
	return func() { leave(traceLimit) }, nil
}

// finish ends the session's samples. err says why the last of them did not come.
func (l *traceListener) finish(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.dropFollower()
	if l.stopSnapshots != nil {
		l.stopSnapshots()
	} else if err != nil && l.subscription != nil {
		l.Note("go.wall end", fmt.Sprintf("The last of the time is missing from go.wall: %v.", err))
	}
}

func (l *traceListener) dropFollower() {
	if l.follower != nil {
		l.follower.memory.Close()
		l.follower = nil
	}
}

// Take implements gosched.Subscriber.
func (l *traceListener) Take(g *gotrace.Generation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped || l.stopSnapshots != nil {
		return
	}
	if l.follower == nil || !l.follower.continuesWith(g) {
		l.dropFollower()
		l.follower = newFollower(l.Memory(), l.Limit.Room()/3)
	}
	entries, err := l.follower.add(g)
	if err != nil {
		l.dropFollower()
		l.missing(gosched.Gap{From: g.From, To: g.To, Why: err})
	}
	for i := range entries {
		e := &entries[i]
		sampleEvent.Emit(pipe.Key{}, e.sample, &pipe.Extra{Slots: l.Bit, Start: g.From + (g.To-g.From)/2, Labels: e.labels, Stack: e.stack})
	}
}

// Missing implements gosched.Subscriber.
func (l *traceListener) Missing(gap gosched.Gap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.missing(gap)
}

// missing changes to the snapshot engine if it may, and else notes the gap.
func (l *traceListener) missing(gap gosched.Gap) {
	switch {
	case l.stopped || l.stopSnapshots != nil:
	case l.subscription == nil:
		l.failure = gap.Why
	case l.mayFallBack && checkSnapshotRoom(l.Listener) == nil:
		l.dropFollower()
		l.stopSnapshots = joinSnapshots(newListener(l.Listener, l.hz, gap.From))
		_ = l.subscription.Close(0) // the keeper is our caller, so this cannot wait for it
		l.Note("go.wall engine", fmt.Sprintf("Wall samples are taken by the trace engine, and from %s UTC by the snapshot engine: %v.",
			time.Unix(0, gap.From+l.Epoch).UTC().Format("15:04:05.000"), gap.Why))
	default:
		l.gaps.Add(gap)
		l.Note("go.wall gap", l.gaps.Describe("Some of the time is missing from go.wall", l.Epoch))
	}
}
