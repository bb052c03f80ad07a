package rules

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Explanation says why one request took as long as it did.
type Explanation struct {
	*model.Delay
	// Causes has one for each of the delay's waits, and at least one. The first took the most time.
	Causes []*Cause
	// LongPoll says that the request waited on purpose.
	LongPoll bool
	// Downstream explains the request that answered the slow call, in another service.
	Downstream *Explanation

	poll poll
}

// Cause returns what took the most time.
func (e *Explanation) Cause() *Cause { return e.Causes[0] }

// Unexplained reports whether nothing at all is known of where the time went.
func (e *Explanation) Unexplained() bool {
	return e.Cause().Kind == model.Unknown && e.Cause().At.Func == ""
}

// Pattern names a well-known mistake that a cause looks like. Answers give it as it is.
type Pattern string

// The patterns.
const (
	NPlusOne        Pattern = "n+1"              // many small calls from one place
	Retry           Pattern = "retries"          // a call that fails is made again and again
	Leak            Pattern = "leak"             // a pool's connections were never given back
	OpenTransaction Pattern = "open-transaction" // a statement waited for another request's transaction
	LockCycle       Pattern = "deadlock"         // goroutines wait for each other's mutexes
	BusyWorker      Pattern = "busy-worker"      // the goroutine that serves a channel was busy
	LongPoll        Pattern = "long-poll"        // the request waited on purpose
)

// Cause is why a request spent time at one place.
type Cause struct {
	Wait     *model.Wait // nil if neither the trace nor calls show one
	Kind     model.Kind
	Duration time.Duration
	At       model.Frame
	Stack    *model.Stack
	Guess    bool
	Pattern  Pattern
	// Detail is what was recognized in the wait, if anything. Its type says what.
	Detail any
	// Behind is what the goroutine that it waited for was doing, where Wait does not prove that.
	Behind  *model.Step
	Blame   *Blame
	Holders []Holder
	// NamedPoll says that it is taken for slow, though its name is a long poll's.
	NamedPoll bool

	key CauseKey
	// variant tells apart the accounts that requests of one cause give of it.
	variant variant
	starved bool // the wait was really one for a CPU
}

type variant struct {
	account uint8 // 0 says nothing
	path    uint64
}

// The accounts.
const (
	byChain = iota + 1
	byHolds
	byDraining
)

// Blame is the code, on another goroutine, that a request waited for. Answers give it as it is.
type Blame struct {
	model.Frame                // for a lock, in the function that held it
	Kind        model.Kind     `json:"kind"`           // what it was doing
	Doing       model.Frame    `json:"doing,omitzero"` // and where, which may be deeper
	Request     *model.Request `json:"request,omitempty"`
}

// A recognizer looks for one sort of cause in a wait. It returns the cause with that filled in, or false.
type recognizer func(f *Facts, d *model.Delay, c Cause) (Cause, bool)

// recognizers are tried in turn. A wait that none knows is still told, by its kind and its chain.
var recognizers = []recognizer{behindHang, retriedCall, repeatedCalls, dryPool, lockedRows, hungLock, unfinishedChild, busyWorker}

func (f *Facts) explain(d *model.Delay) *Explanation {
	e := &Explanation{Delay: d}
	for _, w := range d.Waits {
		own := w.Own()
		c := Cause{Wait: w, Kind: own.Kind, Duration: own.Total, At: own.At, Stack: own.Stack, Guess: w.Guess}
		for _, recognize := range recognizers {
			if found, ok := recognize(f, d, c); ok {
				c = found
				break
			}
		}
		e.Causes = append(e.Causes, new(c.settled()))
	}
	if len(e.Causes) == 0 {
		c, _ := behindHang(f, d, *f.causeFromSamples(d))
		e.Causes = []*Cause{&c}
	} else {
		e.poll, e.Cause().NamedPoll = f.pollOf(d, e.Cause())
	}
	if c := e.Cause(); c.key == (CauseKey{}) || c.Kind.IsAmbient() {
		c.key = c.plainKey(d.Request)
	}
	return e
}

// settled returns the cause with the end of its proven chain as the one to blame.
func (c Cause) settled() Cause {
	w := c.Wait
	if c.starved {
		c.Kind, c.Blame = model.Runnable, nil
		return c
	}
	if w.Proven < 2 || c.Guess {
		return c
	}
	root := w.Root()
	ourLock := root.Relation == model.HeldBy && w.Steps[w.Proven-2].Stack.LockOwner() == frames.Ours
	switch {
	case root.Kind.IsAmbient() && (root.Relation != model.HeldBy || ourLock):
		// That goroutine did nothing wrong: it met what any other might have.
		c.Kind = root.Kind
	case c.Blame == nil && root.Who.Func != "" && !ourLock:
		c.Blame = &Blame{Frame: root.Who, Kind: root.Kind, Doing: root.At}
		if root.Blamed {
			c.Blame.Request = root.Request
		}
	}
	return c
}

// plainKey returns the key of a cause that goes by its place.
func (c *Cause) plainKey(r *model.Request) CauseKey {
	if c.Wait == nil || c.Kind.IsAmbient() {
		return CauseKey{Wait: c.Kind}
	}
	key, root := CauseKey{Wait: c.Kind, Pattern: c.Pattern, Guess: c.Guess}, c.Wait.Root()
	if c.Blame != nil {
		key.Culprit = c.Blame.Func
	}
	switch {
	case root.Kind.IsRemote() && root.Call != nil:
		key.Func, key.Path, key.Object = root.Stack.Place.Func, root.Stack.Path, root.Call.Group.Work.Name()
	case root.Kind.IsRemote():
		// Nothing says what was asked, so the same code may have asked each route something else.
		if key.Func, key.Path = root.Stack.Place.Func, root.Stack.Path; c.Kind != model.Lock {
			key.Work = workOf(r)
		}
	case !root.Kind.HasPlace() && root != c.Wait.Own():
	case root.Kind.HasPlace() && c.Kind != model.Lock:
		key.Func, key.Path = root.Stack.Place.Func, root.Stack.Path
	default:
		key.Func = root.At.Func
	}
	return key
}

func workOf(r *model.Request) model.WorkKey {
	if r.Endpoint == nil {
		return model.WorkKey{}
	}
	return r.Endpoint.Key
}

// isSameWork reports whether two requests have one [model.WorkKey]. Those that got none go by their names.
func isSameWork(a, b *model.Request) bool {
	if a.Endpoint == nil || a.Endpoint.Key == model.OtherWork {
		return a.Name == b.Name
	}
	return a.Endpoint == b.Endpoint
}

// key returns what the requests of one cause share.
func (e *Explanation) key() CauseKey {
	key := e.Cause().key
	switch next := e.Downstream; {
	case e.LongPoll:
		return CauseKey{Pattern: LongPoll, Work: workOf(e.Request)}
	case next != nil && e.ServedQuickly():
		key.Downstream = "network"
	case next != nil:
		key.Downstream = next.key().Shared()
	}
	return key
}

// Deepest returns the last thing that the cause is known or guessed to lead to, or nil.
func (c *Cause) Deepest() *model.Step {
	if c.Behind != nil || c.Wait == nil {
		return c.Behind
	}
	return c.Wait.Root()
}

// basis says what the cause rests on.
func (e *Explanation) basis() Basis {
	c := e.Cause()
	_, hung := c.Detail.(*Hang)
	switch worker, _ := c.Detail.(WorkerBusy); {
	case hung:
		return Read
	case worker.ByName:
		return ByName
	case e.Request.Inferred || c.Guess || c.Pattern == OpenTransaction:
		return Inferred
	case c.Holders != nil || !e.Traced && c.Wait != nil:
		return Declared
	case !e.Traced:
		return Measured
	}
	return Traced
}

// culprits returns the code to change.
func (c *Cause) culprits() (all []Culprit) {
	if retrying, ok := c.Detail.(Retrying); ok {
		return retrying.culprits()
	}
	if c.Kind.IsAmbient() || c.Behind != nil && c.Behind.Kind.IsAmbient() && c.Blame == nil {
		return nil
	}
	if c.Blame != nil {
		if c.Kind == model.Child && !c.Wait.Root().Stack.IsUsersBeside(c.Stack) && c.Wait.Root().Stack != model.NoStack { // a library started it, for the line that called the library
			all = proven(c.At)
		}
		all = append(all, proven(c.Blame.Frame, c.Blame.Doing)...)
	}
	for _, h := range c.Holders {
		all = append(all, guessed(h.At)...)
	}
	if c.Behind != nil {
		all = append(all, guessed(c.Behind.At)...)
	}
	if w := c.Wait; w != nil && w.Last() != w.Root() {
		all = append(all, guessed(w.Last().Who, w.Last().At)...)
	}
	// Where the request did it itself, its own line is the one. One that waits for a lock or a pool is only a victim.
	switch own := c.Kind == model.Running || c.Kind == model.Sleep || c.Kind == model.Syscall || c.Kind.IsRemote(); {
	case own && c.Pattern == NPlusOne: // the loop may be in a caller
		return append(proven(c.At), guessed(c.Stack.Callers...)...)
	case own:
		return append(all, culprits(c.Guess, c.At)...)
	case c.Kind == model.Lock || c.Kind == model.Pool:
		return all
	}
	return append(all, guessed(c.At)...)
}
