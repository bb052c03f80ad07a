//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt/lockflow"
)

// A request or a job that waits for an answer looks just like a long poll or an idle worker. This
// file reads what tells them apart.

// waitCourse is what the code at a place says of its wait.
type waitCourse struct {
	loop  int // see [Waits.Loops]
	queue int // an index of the listed objects, or -1
	// connection is the frame that has a connection of the pool that it waits for, or 0.
	connection int
	tries      int
}

// waitQueue is how far a channel's buffer had been read, and since when.
type waitQueue struct {
	position uintptr
	since    int64
}

// askingFrames is how many frames outside the runtime may have sent the question that a wait is for.
const askingFrames = 3

func (r *WaitReader) isWork(w *waiter) bool {
	return w.place.stack.handler || w.place.route != "" || r.isJob != nil && r.isJob(r.seen[w.index].id) || r.isUnlisted(w)
}

// isUnlisted reports whether a waiter serves a declared request that began while nobody listened. Only its code shows that.
func (r *WaitReader) isUnlisted(w *waiter) bool {
	return r.isJob != nil && !w.place.stack.handler && r.requestFrame(w.place.stack) > 0 && !r.isJob(r.seen[w.index].id)
}

// requestFrame returns the innermost frame that has started a declared request, other than a stream, and not ended it; or 0.
func (r *WaitReader) requestFrame(stack *waitStack) int {
	if r.startsStream == nil || r.NoHolders != nil || stack.requestKnown {
		return stack.request
	}
	stack.requestKnown = true
	for i, pc := range stack.pcs {
		if r.functionAt(pc).owner != User {
			continue
		}
		if start := r.flow.RequestAt(pc); start != 0 {
			if !r.startsStream(start) {
				stack.request = i
			}
			break
		}
	}
	return stack.request
}

// readCourses reads the code at the places where work waits, or anything waits for a pool.
func (l *waitListing) readCourses(ctx context.Context) {
	queues := map[uintptr]waitQueue{}
	for i := 0; i < len(l.waiters) && ctx.Err() == nil; i++ {
		w := &l.waiters[i]
		stack, course := w.place.stack, l.courses[w.place]
		if !stack.atPool && !l.isWork(w) || stack.kind.IsLock() {
			continue
		}
		first := max(slices.IndexFunc(stack.pcs, func(pc uintptr) bool { return l.functionAt(pc).owner < System }), 0)
		if course == nil {
			course = l.courseOf(stack)
			l.courses[w.place] = course
		}
		if awaits := stack.kind == event.WaitSelect || stack.kind == event.WaitReceive; awaits && course.queue < 0 && course.tries < waitSamples {
			course.tries++
			faulted(func() { course.queue = l.listQueue(i, first, queues) })
		}
		l.workWaits = l.workWaits || course.queue >= 0 || !stack.handler && stack.needsWaker()
	}
	l.queues = queues
}

// findHelped finds the jobs that have started a goroutine which is not itself held up.
func (l *waitListing) findHelped(goroutines func(func(uintptr) bool)) {
	if !l.workWaits || l.isJob == nil {
		return
	}
	unlisted := map[uint64]bool{}
	for i := range l.waiters {
		if w := &l.waiters[i]; l.isUnlisted(w) {
			unlisted[l.seen[w.index].id] = true
		}
	}
	isChild := func(g uintptr) bool {
		parent := uint64(load(g + l.gParent))
		return l.isJob(parent) || unlisted[parent]
	}
	heldUp := map[uintptr]bool{}
	for _, w := range l.waiters {
		kind, long := w.place.stack.kind, l.seen[w.index].since < (l.firstLookAt+l.lookedAt)/2
		if long && kind != event.WaitSleep && kind != event.WaitSyscall && kind != event.WaitGroup && isChild(w.g) {
			heldUp[w.g] = true
		}
	}
	l.helped = map[uint64]bool{}
	for g := range goroutines {
		if l.status(g) != l.StatusDead && isChild(g) && !heldUp[g] {
			l.helped[uint64(load(g+l.gParent))] = true
		}
	}
}

// courseOf reads the frames from a wait out to the handler or the request's start, if there is one. It leaves out
// the standard library's, and those of a client of another system, which loop until one answer is whole.
func (r *WaitReader) courseOf(stack *waitStack) *waitCourse {
	c := &waitCourse{queue: -1, loop: len(stack.pcs)}
	inCall := true
	for i, pc := range stack.pcs {
		f := r.functionAt(pc)
		if inCall = inCall && f.owner != User; inCall && frames.IsClient(f.name) {
			c.loop = len(stack.pcs)
		} else if root, _, _ := strings.Cut(lockflow.Package(f.name), "/"); f.owner == User || f.owner == Library && strings.Contains(root, ".") {
			course := r.flow.CourseAt(pc)
			if !course.Once {
				c.loop = min(c.loop, i)
			}
			if course.HasConnection && stack.atPool {
				c.connection = cmp.Or(c.connection, i)
			}
		}
		if frames.Is(f.name, frames.Handler) || i > 0 && i == r.requestFrame(stack) {
			break
		}
	}
	return c
}

// addCourse completes the group that was added last, of which w is a member.
func (l *waitListing) addCourse(w *waiter) {
	c := l.courses[w.place]
	if c == nil || w.moved {
		c = &waitCourse{queue: -1}
	}
	group := &l.out.Groups[len(l.out.Groups)-1]
	group.Queue, group.Once = c.queue+1, c.loop == len(w.place.stack.pcs)
	l.out.Loops, l.out.Connections = append(l.out.Loops, c.loop), append(l.out.Connections, c.connection)
}

// listQueue lists a channel that a waiter has sent on and whose buffer is not empty, and returns its index or -1.
func (l *waitListing) listQueue(index, firstFrame int, queues map[uintptr]waitQueue) int {
	w := &l.waiters[index]
	address := l.sentOn(w, firstFrame)
	if address == 0 {
		return -1
	}
	queue := waitQueue{load(address + l.chanPosition), l.lookedAt}
	if before, ok := l.queues[address]; ok && before.position == queue.position {
		queue = before
	}
	queues[address] = queue
	listed, known := l.indexes[address]
	if !known && len(l.objects) < maxWaitObjects {
		o := l.readObject(address, w.place.stack)
		o.Quiet = time.Duration(l.lookedAt - queue.since)
		listed, known, l.out.Objects = len(l.objects), true, append(l.out.Objects, o)
		l.indexes[address], l.objects = listed, append(l.objects, waitListed{address: address, sample: index, how: event.WaitSend})
	}
	if !known {
		return -1
	}
	return listed
}

func (r *WaitReader) sentOn(w *waiter, firstFrame int) uintptr {
	if !r.readFrames(w.g) || !slices.Equal(r.scratch.pcs, w.place.stack.pcs) {
		return 0
	}
	for i := firstFrame; i < min(firstFrame+askingFrames, len(r.scratch.pcs)); i++ {
		for _, channel := range r.flow.CourseAt(r.scratch.pcs[i]).Sent {
			if address, _ := r.flow.Resolve(&r.scratch.stack, i, channel); r.isUnreadQueue(address) && r.isStill(w) {
				return address
			}
		}
	}
	return 0
}

// isUnreadQueue reports whether an address is that of a channel with values in its buffer. A semaphore's are no values.
func (r *WaitReader) isUnreadQueue(address uintptr) bool {
	if address%wordSize != 0 || !r.find(address).extent().holds(address, r.chanType.size) {
		return false
	}
	length := load(address + r.chanLength)
	return length > 0 && length <= load(address+r.chanCapacity) && r.carriesValues(address)
}

// carriesValues is false for the channel of a timer, a context, or any other signal.
func (r *WaitReader) carriesValues(channel uintptr) bool {
	elem := r.types.at(load(channel + r.ChanElem))
	return elem != nil && elem.size > 0 && load(channel+r.chanTimer) == 0
}

// judgeAbandoned finds the work that waits in a select for values that nobody is left to send. It takes
// a walk of its own: a context or a timer can still wake those goroutines, so that they prove nothing of others.
func (r *WaitReader) judgeAbandoned(ctx context.Context) error {
	var blocked []Blocked
	var asked []*waiter
	err := isolated(func() error {
		for i := range r.waiters {
			w := &r.waiters[i]
			if w.place.stack.kind != event.WaitSelect || w.place.stack.atPool || r.seen[w.index].unwakeable || !r.isWork(w) {
				continue
			}
			b := Blocked{G: w.g}
			for address := range r.objectsOf(w) {
				if r.carriesValues(address) {
					b.Objects = append(b.Objects, address)
				}
			}
			if len(b.Objects) > 0 && r.isStill(w) {
				blocked, asked = append(blocked, b), append(asked, w)
			}
		}
		return nil
	})
	if err != nil || len(blocked) == 0 {
		return err
	}
	reach, err := r.Reach(ctx, blocked, Question{Forever: true})
	for i, w := range asked {
		r.seen[w.index].abandoned = reach.Forever[i]
	}
	return err
}
