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

// tracer is shared by the trace engine's sessions, so that each generation is parsed once.
var tracer struct {
	sync.Mutex
	listeners int
	account   *account
	latest    *gotrace.Generation
	entries   []entry // of latest
	err       error
}

// traceListener writes one session's samples, a generation at a time.
type traceListener struct {
	*pipe.Listener
	mu      sync.Mutex
	stopped bool
	version error
}

func (l *traceListener) unreadable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version
}

func startTrace(session *pipe.Listener, hz int) (stop func(), err error) {
	l := &traceListener{Listener: session}
	countTraceListener(+1)
	// While the runtime's profiler runs, for whomever, its samples go into the trace.
	// Without it the engine still knows how long goroutines ran, and says that it
	// does not know where.
	release, holdErr := sampler.SampleIntoTrace(pipe.Key{}, session, hz)
	subscription, err := gosched.Subscribe(l, traceLimit)
	if err == nil {
		// The first generation shows whether this build can read the runtime's trace.
		err = cmp.Or(subscription.Flush(rt.Now(), traceLimit), l.unreadable())
	}
	leave := func(limit time.Duration) error {
		err := subscription.Close(limit)
		l.mu.Lock()
		l.stopped = true
		l.mu.Unlock()
		if holdErr == nil {
			release()
		}
		countTraceListener(-1)
		return err
	}
	if err != nil {
		_ = leave(0) // err says all there is to say
		return nil, err
	}
	if holdErr != nil {
		l.Note("go.wall running", fmt.Sprintf("go.wall knows where running time went only while the host profiles, and else shows it as %s: %v.", notSampled, holdErr))
	}
	return func() {
		if err := leave(traceLimit); err != nil {
			l.Trouble(err)
		}
	}, nil
}

func countTraceListener(n int) {
	tracer.Lock()
	defer tracer.Unlock()
	if tracer.listeners += n; tracer.listeners == 0 {
		tracer.account, tracer.latest, tracer.entries = nil, nil, nil
	}
}

// entriesOf is called on the keeper's goroutine only, so the account needs no lock while it parses.
func entriesOf(g *gotrace.Generation) ([]entry, error) {
	tracer.Lock()
	a, done, entries, err := tracer.account, tracer.latest == g, tracer.entries, tracer.err
	tracer.Unlock()
	if done {
		return entries, err
	}
	if a == nil || !a.continuesWith(g) {
		a = newAccount()
	}
	entries, err = a.add(g)
	tracer.Lock()
	defer tracer.Unlock()
	if tracer.listeners > 0 {
		tracer.account, tracer.latest, tracer.entries, tracer.err = a, g, entries, err
	}
	return entries, err
}

// Take implements gosched.Subscriber.
func (l *traceListener) Take(g *gotrace.Generation) {
	entries, err := entriesOf(g)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.version = gotrace.CheckVersion(g.Data); err != nil && l.version == nil {
		l.Trouble(err)
	}
	for i := 0; i < len(entries) && !l.stopped; i++ {
		e := &entries[i]
		sampleEvent.Emit(pipe.Key{}, e.sample, &pipe.Extra{Slots: l.Bit, Start: g.From + (g.To-g.From)/2, Labels: e.labels, Stack: e.stack})
	}
}

// Trouble implements gosched.Subscriber.
func (l *traceListener) Trouble(err error) {
	l.Note("go.wall gap", fmt.Sprintf("Some of the time is missing from go.wall: %v.", err))
}
