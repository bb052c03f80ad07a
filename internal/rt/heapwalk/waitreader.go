//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"context"
	"math/bits"
	"runtime"
	"runtime/debug"
	"slices"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/rt/lockflow"
)

// WaitReader finds the goroutines that do not move, what they wait for, and who holds that. It
// is for one goroutine, and keeps to the rules of the walk: it stops nothing, and only reads.
//
// What is read of a goroutine counts only if its [waitMark] is the same afterwards. The runtime
// counts each time that a goroutine stops running, so an equal mark means that it has not run.
//
// [WaitReader.Look] is cheap, and is called again and again. [WaitReader.Describe] does the rest:
// waitholders.go finds holders, waitgroups.go chooses what to list, and waitnames.go names it.
type WaitReader struct {
	*Walker
	waitLayout
	// NoHolders says why holders cannot be found, though waits can. It is nil if they can.
	NoHolders error

	activity        func(owner uint64) uint64
	isJob, isWanted func(goroutine uint64) bool
	startsStream    func(returnAddress uintptr) bool
	search          waitSearch
	garbage         int
	flow            *lockflow.Analyzer
	// charged is what the account has granted for the tables below, and for flow's.
	charged int

	// These last from one look to the next.
	seen                  []waitHistory          // by place in the runtime's list of goroutines
	calls                 map[uintptr][]waitCall // the functions at a return address, innermost first
	structs               map[string][]uintptr   // the named struct types, by package
	leaks                 map[string][]lockflow.Leak
	names                 map[uintptr]waitName
	queues                map[uintptr]waitQueue
	left                  map[uint64]int64 // when a goroutine last left a stack, by its hash
	buffers               waitBuffers
	scratch               waitScratch
	firstLookAt, lookedAt int64

	// These are of the latest look.
	goroutineCount int
	collections    []int64 // when the latest ended, oldest first, by rt.Now
	waiters        []waiter
	stacks         map[string]*waitStack
	places         map[waitPlace]*waitPlace
	// served has when a waiter last left a semaphore or a channel, as long as others stay there.
	served, servedBefore map[uintptr]int64
	cut                  bool
}

// waitMark changes whenever a goroutine moves.
type waitMark struct {
	id uint64
	// on is the semaphore or the one channel that it waits for, or the number of its system call.
	on     uintptr
	depth  uint32 // of its stack
	stops  uint8
	paused bool // it is parked, or in a system call
	inCall bool
}

// waitHistory is what earlier looks saw of a goroutine.
type waitHistory struct {
	waitMark
	since                         int64  // by rt.Now
	stack                         uint64 // the hash of the one that it waits at, once that was read
	judged, unwakeable, abandoned bool
}

// waiter is a goroutine that has not moved, or one that has and holds something.
type waiter struct {
	g     uintptr
	place *waitPlace
	// object is the address of what it waits for, or for a select a sum of all its channels'.
	object uintptr
	holds  uint64 // a sum that tells apart those which hold different things
	index  int32  // in seen
	moved  bool
	listed bool // with its objects
}

// waitPlace is what the goroutines of a group share, apart from objects.
type waitPlace struct {
	stack   *waitStack
	creator uintptr
	route   string
	ours    bool // the runtime or diagpipe started it, and it runs nobody else's code
	rank    int  // in a listing; 0 in a key
}

const (
	maxWaitPlaces = 2000
	// maxJudged keeps the tables of a walk, which take about 500 bytes for each goroutine, small.
	maxJudged = 25_000
	// waitBytes covers a goroutine's history, its waiter and a claim, with the slack of slices that grow.
	waitBytes      = int(unsafe.Sizeof(waitHistory{})+unsafe.Sizeof(waiter{})+unsafe.Sizeof(waitClaim{})) * 3 / 2
	waitPlaceBytes = 1 << 10
)

// OpenWaits checks that this process's waits can be read. The error says why not.
func OpenWaits(options WaitOptions) (*WaitReader, error) {
	return openWaits(options, func(*waitLayout) {})
}

// openWaits lets a test make the layout wrong.
func openWaits(options WaitOptions, amend func(*waitLayout)) (*WaitReader, error) {
	w, err := Open(options.Options)
	if err != nil {
		return nil, err
	}
	r := &WaitReader{Walker: w, calls: map[uintptr][]waitCall{}, leaks: map[string][]lockflow.Leak{}, left: map[uint64]int64{}}
	r.flow = lockflow.New(waitProgram{&w.process}, runtime.GOARCH, w.text.start)
	err = isolated(func() error {
		if err := r.readLayout(); err != nil {
			return err
		}
		amend(&r.waitLayout)
		return r.probeWaits()
	})
	if err != nil {
		w.Close()
		return nil, err
	}
	r.activity, r.seen, r.names, r.firstLookAt = options.Activity, nil, nil, 0
	r.isJob, r.isWanted, r.startsStream = options.IsJob, options.IsWanted, options.StartsStream
	return r, nil
}

func (r *WaitReader) markOf(g uintptr) waitMark {
	m := waitMark{id: uint64(load(g + r.gID)), stops: load8(g + r.gStops)}
	switch r.status(g) {
	case r.StatusWaiting, r.StatusLeaked:
		m.paused, m.depth = true, uint32(load(g+r.StackHigh)-load(g+r.GSP))
		if sudog := load(g + r.GWaiting); r.find(sudog).base != 0 && load8(sudog+r.sudogIsSelect) == 0 {
			if m.on = load(sudog + r.SudogChan); m.on == 0 {
				m.on = load(sudog + r.SudogElem)
			}
		}
	case waitStatusSyscall:
		m.paused, m.inCall, m.depth = true, true, uint32(load(g+r.StackHigh)-load(g+r.CallSP))
		if thread := load(g + r.gThread); thread != 0 {
			m.on = uintptr(load32(thread + r.threadCalls))
		}
	}
	return m
}

// isStill reports whether a waiter has not moved since the latest look.
func (r *WaitReader) isStill(w *waiter) bool {
	return !w.moved && r.markOf(w.g) == r.seen[w.index].waitMark
}

// DropScratch lets go of what the reader has allocated beyond its charge since the last call, and returns about how much that is.
func (r *WaitReader) DropScratch() (bytes int64) {
	bytes, r.garbage = int64(r.garbage+r.flow.DropScratch()), 0
	return bytes
}

// Look notes which goroutines have not moved since the look before. The first look finds none.
func (r *WaitReader) Look() error {
	return isolated(func() error { return r.look(r.goroutines) })
}

func (r *WaitReader) look(goroutines func(func(uintptr) bool)) error {
	slots := int(min(load(r.allGs+wordSize), 1<<30))
	need := slots*waitBytes + len(r.places)*waitPlaceBytes + 100*(len(r.calls)+len(r.left)) + r.flow.Bytes()
	if need > r.charged && !r.budget.take(need-r.charged) {
		return ErrNoMemory
	}
	r.charged, r.lookedAt = max(r.charged, need), rt.Now()
	r.seen = slices.Grow(r.seen, max(slots-len(r.seen), 0))
	r.goroutineCount, r.waiters, r.cut = runtime.NumGoroutine(), slices.Grow(r.waiters[:0], slots), false
	r.stacks, r.places = map[string]*waitStack{}, map[waitPlace]*waitPlace{}
	r.served, r.servedBefore, r.firstLookAt = map[uintptr]int64{}, r.served, cmp.Or(r.firstLookAt, r.lookedAt)
	r.readCollections()
	index := 0
	for g := range goroutines {
		if index == len(r.seen) {
			r.seen = append(r.seen, waitHistory{})
		}
		faulted(func() { r.lookAt(g, index) })
		index++
	}
	return nil
}

func (r *WaitReader) readCollections() {
	debug.ReadGCStats(&r.scratch.collector) // which, unlike runtime.ReadMemStats, stops nothing
	wall, now := time.Now(), rt.Now()
	r.collections = r.collections[:0]
	for _, end := range slices.Backward(r.scratch.collector.PauseEnd) {
		r.collections = append(r.collections, now-int64(wall.Sub(end)))
	}
}

func (r *WaitReader) lookAt(g uintptr, index int) {
	history, mark := &r.seen[index], r.markOf(g)
	if !mark.paused || mark != history.waitMark {
		if history.on != 0 && !history.inCall {
			r.served[history.on] = r.lookedAt
		}
		if history.stack != 0 {
			r.left[history.stack] = r.lookedAt
		}
		*history = waitHistory{waitMark: mark, since: rt.Now()}
		return
	}
	if at, ok := r.servedBefore[mark.on]; ok {
		r.served[mark.on] = max(r.served[mark.on], at)
	}
	// The first collection that finds a goroutine waiting notes a time just before the end of the
	// one before, when it may not have waited yet. So the second end after that time is certain.
	if noted := int64(load(g + r.gSince)); noted > 0 {
		if i, _ := slices.BinarySearch(r.collections, noted); i+1 < len(r.collections) {
			history.since = min(history.since, r.collections[i+1])
		}
	}
	if !r.readFrames(g) {
		return
	}
	w := waiter{g: g, index: int32(index), place: r.placeOf(g)}
	if w.place == nil || w.place.ours {
		return
	}
	if w.object = r.objectOf(&w, mark); r.isStill(&w) {
		r.waiters, history.stack = append(r.waiters, w), w.place.stack.hash
	}
}

// placeOf returns the place of the goroutine whose frames were read last, or nil if there are too many.
func (r *WaitReader) placeOf(g uintptr) *waitPlace {
	key := waitPlace{stack: r.internStack(), creator: load(g + r.gCreator)}
	if key.stack == nil {
		return nil
	}
	key.route, key.ours = r.routeOf(g), key.stack.ours && r.functionAt(key.creator).owner >= Ours
	place := r.places[key]
	if place == nil && len(r.places) < maxWaitPlaces {
		place = new(key)
		r.places[key] = place
	}
	r.cut = r.cut || place == nil
	return place
}

// objectOf returns [waiter.object] for the goroutine whose frames were read last.
func (r *WaitReader) objectOf(w *waiter, mark waitMark) (object uintptr) {
	switch s := w.place.stack; {
	case s.kind == event.WaitSelect:
		for sudog := range r.waits(w.g) {
			object = object*31 + load(sudog+r.SudogChan)
		}
	case s.kind == event.WaitRead, s.kind == event.WaitWrite:
		object, _ = r.flow.Resolve(&r.scratch.stack, s.descriptorFrame, lockflow.Receiver)
	case s.object != "" && mark.on != 0:
		object = mark.on - s.offset
	}
	return object
}

// Summary returns a number that changes when the latest look has something new to tell: goroutines
// have stopped at another stack, or twice as many at one, or they have waited twice as long for a lock
// or to send. unjudged says that [WaitReader.Judge] has work.
func (r *WaitReader) Summary() (fingerprint uint64, unjudged bool) {
	const step = 5 * time.Second / 4 // so that one doubling falls at 5 s, from when a wait counts as stuck
	type total struct{ goroutines, steps uint64 }
	totals := map[*waitStack]total{}
	for i := range r.waiters {
		stack, history := r.waiters[i].place.stack, &r.seen[r.waiters[i].index]
		t := totals[stack]
		if t.goroutines++; stack.mayHang() {
			t.steps = max(t.steps, uint64(max(r.lookedAt-history.since, 0)/int64(step)))
		}
		totals[stack], unjudged = t, unjudged || stack.needsWaker() && !history.judged
	}
	for stack, t := range totals {
		fingerprint += stack.hash * uint64(bits.Len64(t.goroutines)+bits.Len64(t.steps))
	}
	return fingerprint, unjudged
}

// Judge walks the heap to find the goroutines of the latest look that nothing can ever wake, and names
// for what has none. What it finds holds until they move. It ends early, with an error, when ctx does.
func (r *WaitReader) Judge(ctx context.Context) error {
	if len(r.waiters) > maxJudged {
		return ErrNoMemory
	}
	var blocked []Blocked
	var asked []*waiter
	question := Question{Forever: true, Stays: func(i int) bool { return r.isStill(asked[i]) }}
	err := isolated(func() error {
		question.Names = r.unnamed()
		for i := range r.waiters {
			if w := &r.waiters[i]; w.place.stack.needsWaker() {
				b := Blocked{G: w.g}
				for address := range r.objectsOf(w) {
					b.Objects = append(b.Objects, address)
				}
				if r.isStill(w) {
					blocked, asked = append(blocked, b), append(asked, w)
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	reach, err := r.Reach(ctx, blocked, question)
	for address, name := range reach.Names {
		r.names[address] = waitName{text: name.Text}
	}
	if err != nil {
		return err
	}
	for i, w := range asked {
		r.seen[w.index].judged, r.seen[w.index].unwakeable = true, reach.Forever[i]
	}
	_ = r.judgeAbandoned(ctx) // past its time it finds none, and the walk above stands
	return nil
}

// Describe tells what the latest look found. Holders are searched for if a lock or a full channel
// has kept a goroutine waiting and served none, or if thorough is set. It ends early, with an error, when ctx does.
func (r *WaitReader) Describe(ctx context.Context, thorough bool) (waits *Waits, err error) {
	err = isolated(func() error {
		waits = r.describe(ctx, thorough, r.goroutines)
		return context.Cause(ctx)
	})
	if err != nil {
		return nil, err
	}
	return waits, nil
}
