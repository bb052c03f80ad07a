package diagtest

import (
	"runtime"
	"sync"
	"time"
)

// A session must live outside any testing/synctest bubble. Its goroutines wait on
// descriptors, which would hold the bubble's clock still, and they share channels
// with other sessions, which a bubble's channels forbid.

// outside runs functions on a goroutine that belongs to no bubble.
type outside struct {
	turn  sync.Mutex  // held for a whole call
	calls chan func() // nil once stopped
	done  chan struct{}
}

func startOutside() *outside {
	o := new(outside)
	// A mutex is the one way to wait that may cross a bubble's edge in both directions.
	var ready sync.Mutex
	ready.Lock()
	serve := func() {
		o.calls, o.done = make(chan func()), make(chan struct{})
		calls := o.calls
		ready.Unlock()
		for fn := range calls {
			fn()
			o.done <- struct{}{}
		}
	}
	if inBubble() {
		// A goroutine joins the bubble of the one that starts it, and cleanups run in none.
		runtime.AddCleanup(new(*byte), func(struct{}) { go serve() }, struct{}{})
		for !ready.TryLock() {
			runtime.GC()
		}
	} else {
		go serve()
		ready.Lock()
	}
	return o
}

// inBubble goes by the fake clock, which has no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck,revive // the readings are what is compared
}

// run calls fn and waits for it. After stop it calls it on the caller's goroutine.
func (o *outside) run(fn func()) {
	o.turn.Lock()
	defer o.turn.Unlock()
	if o.calls == nil {
		fn()
		return
	}
	o.calls <- fn
	<-o.done
}

func (o *outside) stop() {
	o.turn.Lock()
	defer o.turn.Unlock()
	close(o.calls)
	o.calls = nil
}
