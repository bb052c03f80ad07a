package activity

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Need is a set of things that sessions want of activities.
type Need uint32

// The needs. With any of them, Middleware and Transport do their work.
const (
	Requests Need = 1 << iota // requests and calls get ids, and are listed while in flight
	Routes                    // a request's goroutine gets the route as a pprof label
	Marks                     // starts and ends are marked in the execution trace
	ids                       // a goroutine gets its activity's id as a pprof label
)

// needs is the union of all that is watched. It changes under watchers' lock.
var needs atomic.Uint32

// Lock order: watchers, then a shard.
var watchers struct {
	sync.Mutex
	list      []*Need
	labelling bool
}

// Needs returns what is being watched, which is 0 while nobody listens.
func Needs() Need { return Need(needs.Load()) }

// MayBeOpen reports whether anything is watched, or any request or held
// connection is still listed from when something was.
func MayBeOpen() bool { return Needs() != 0 || lingering.Load() != 0 }

// Watch adds to the needs until release is called, which is safe twice.
func Watch(need Need) (release func()) {
	changeWatchers(func() { watchers.list = append(watchers.list, &need) })
	return func() {
		changeWatchers(func() { watchers.list = without(watchers.list, &need) })
	}
}

// SetLabelling says whether ids go in pprof labels. That is only for while the
// sampler holds the runtime's profiler: they would flood a profile of the host's.
func SetLabelling(on bool) { changeWatchers(func() { watchers.labelling = on }) }

// Labelling reports whether ids go in pprof labels.
func Labelling() bool { return Needs()&ids != 0 }

func changeWatchers(change func()) {
	watchers.Lock()
	defer watchers.Unlock()
	change()
	var all Need
	for _, need := range watchers.list {
		all |= *need
	}
	if watchers.labelling {
		all |= ids | Routes
	}
	if all != Needs() {
		for i := range shards {
			shards[i].adapt(all)
		}
		needs.Store(uint32(all))
	}
}

// hooks is replaced, never changed, under watchers' lock.
var hooks atomic.Pointer[[]*func(Ended)]

// OnEnd calls fn as each marked activity but a stream ends, on the goroutine that ends it and after
// its mark. A call that has begun may still run after remove returns.
func OnEnd(fn func(Ended)) (remove func()) {
	changeHooks(func(list []*func(Ended)) []*func(Ended) { return append(slices.Clip(list), &fn) })
	return func() {
		changeHooks(func(list []*func(Ended)) []*func(Ended) { return without(list, &fn) })
	}
}

func changeHooks(change func([]*func(Ended)) []*func(Ended)) {
	watchers.Lock()
	defer watchers.Unlock()
	var list []*func(Ended)
	if old := hooks.Load(); old != nil {
		list = *old
	}
	list = change(list)
	hooks.Store(&list)
}

func tellHooks(e Ended) {
	if list := hooks.Load(); list != nil {
		for _, fn := range *list {
			(*fn)(e)
		}
	}
}

// without returns a copy of list that lacks item.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return v == item })
}
