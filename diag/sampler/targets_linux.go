package sampler

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// coldLookInterval spaces the looks at idle threads' clocks, whatever their
	// number. A look takes a fraction of a microsecond.
	coldLookInterval = 40 * time.Microsecond
	// listCostPerThread spaces the listings of the threads, in the same way.
	listCostPerThread = 200 * time.Microsecond

	// With more than manyThreads, both are calmSlowdown times rarer once the threads
	// that are known to run have accounted for all the process's time for alertSpan.
	manyThreads  = 64
	calmSlowdown = 8
	alertSpan    = time.Second
	// alertAfter is the unexplained time that ends the calm. It is more than the
	// reader itself uses on cold threads, and less than a busy one does between reads.
	alertAfter = readInterval / 2
)

// targets is the list of threads that the sampling thread watches, and the
// account of the CPU time that it could not see. One goroutine at a time uses it.
type targets struct {
	dir    int // /proc/self/task
	buf    []byte
	thread *thread // nil unless it ticks for us
	period time.Duration

	list     []rt.Thread // shared with the sampling thread; see thread.pause
	known    map[int]int // for each id in list, the last listing that had it
	listings int
	listedAt int64

	kernelWatches map[int]kernelWatch
	slowedUntil   map[int]int64 // by rt.Now

	// A thread that comes and goes between two listings is never watched. Its time
	// shows as the process's clock running ahead of what the sampling thread has seen.
	checkedAt int64
	used      time.Duration // the process's CPU time at checkedAt, without the sampling thread's
	explained time.Duration // the part of used that is not in Ticker.Seen, and is already reported or from before the start

	leastBehind time.Duration // the least that went unexplained, since checkedAt
	alertedAt   int64         // when it last grew
	slowdown    time.Duration // 1 or calmSlowdown
}

// openTargets also tries the system calls that the sampling thread depends on,
// since the thread has no way to report their errors.
func openTargets() (*targets, error) {
	dir, err := unix.Open("/proc/self/task", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("the threads cannot be listed without /proc mounted (%w)", err)
	}
	t := &targets{dir: dir, buf: make([]byte, 8<<10), known: map[int]int{}, slowdown: 1}
	t.kernelWatches, t.slowedUntil = map[int]kernelWatch{}, map[int]int64{}
	self := unix.Getpid()
	if !slices.Contains(t.listIDs(), self) {
		err = fmt.Errorf("/proc does not list thread %d, so it is of another PID namespace", self)
	} else if _, ok := readClock(threadClock(self)); !ok {
		err = fmt.Errorf("clock_gettime does not give the CPU time of thread %d", self)
	} else if err = unix.Tgkill(self, self, 0); err != nil {
		err = fmt.Errorf("tgkill is refused (%w); allow it in the seccomp filter", err)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// start sets the sampling thread to work.
func (t *targets) start(period time.Duration) {
	t.thread, t.period = acquireThread(), period
	t.thread.takeSignals(nil) // those of an earlier engine
	t.relist()
	t.checkedAt, t.used = rt.Now(), t.processTime()
	t.explained = t.used - t.thread.seen()
	t.thread.setPeriod(period)
}

// stop returns once no more signals will be sent. It is safe twice.
func (t *targets) stop() {
	if t.thread != nil {
		t.thread.release()
		t.thread = nil
	}
}

func (t *targets) close() {
	t.stop()
	_ = unix.Close(t.dir)
}

func (t *targets) ticking() bool { return t.thread != nil }

// readInterval is longer while calm, since reading the process's clock visits every thread.
func (t *targets) readInterval() time.Duration {
	if t.slowdown > 1 {
		return 2 * readInterval
	}
	return readInterval
}

// check returns why the sampling thread has given up, if it has.
func (t *targets) check() error {
	if t.thread == nil {
		return nil
	}
	t.thread.heedRealTimeLimit()
	return t.thread.failure()
}

func (t *targets) takeSignals(dst []rt.Signal) []rt.Signal {
	if t.thread == nil {
		return dst
	}
	return t.thread.takeSignals(dst)
}

// setPeriod keeps each thread as far towards its next sample as it was.
func (t *targets) setPeriod(period time.Duration) {
	if t.thread == nil || period == t.period {
		return
	}
	t.edit(func() {
		for i := range t.list {
			t.list[i].Unsampled = int64(float64(t.list[i].Unsampled) * float64(period) / float64(t.period))
		}
		t.period = period
	})
	t.thread.setPeriod(period)
}

// carryOver adds the weights of signals to their threads' unsampled time, so that later samples
// carry them. It returns the time of those whose threads have gone.
func (t *targets) carryOver(signals []rt.Signal) (left time.Duration) {
	sum := map[int64]int64{}
	for _, s := range signals {
		sum[s.Thread] += s.Weight
		left += time.Duration(s.Weight)
	}
	if left == 0 || t.thread == nil {
		return left
	}
	t.edit(func() {
		for i := range t.list {
			th := &t.list[i]
			th.Unsampled += sum[th.ID]
			left -= time.Duration(sum[th.ID])
		}
	})
	return left
}

// takeUncaught removes and returns the unsampled time of sleeping threads, beyond one
// period each. They used it in bursts that no tick caught, and may never run again.
func (t *targets) takeUncaught() (sum time.Duration) {
	if t.thread == nil {
		return 0
	}
	t.edit(func() {
		for i := range t.list {
			if th := &t.list[i]; th.Quiet > 0 && th.Unsampled > int64(2*t.period) {
				sum += time.Duration(th.Unsampled) - t.period
				th.Unsampled = int64(t.period)
			}
		}
	})
	return sum
}

// refresh follows threads as they come and go. It returns the CPU time that has
// turned out to belong to none that was watched.
func (t *targets) refresh() (unseen time.Duration) {
	if t.thread == nil {
		return 0
	}
	now := rt.Now()
	used := t.processTime()
	t.pace(now, used-t.explained-t.thread.seen())
	spacing := time.Duration(len(t.list)) * listCostPerThread
	if now-t.listedAt >= int64(spacing*t.slowdown) {
		t.relist()
	}
	// By now, every thread that still lives has been listed and looked at since the
	// last check, even if the sampling thread has been kept waiting for a while.
	if now-t.checkedAt < int64(4*max(spacing, readInterval)) {
		return 0
	}
	if unseen = t.used - t.explained - t.thread.seen(); unseen >= t.period {
		t.explained += unseen
	} else {
		unseen = 0
	}
	t.checkedAt, t.used, t.leastBehind = now, used, used-t.explained-t.thread.seen()
	return unseen
}

// pace looks for new and waking threads often while the process uses more CPU time
// than the watched threads do, and seldom otherwise.
func (t *targets) pace(now int64, behind time.Duration) {
	if t.leastBehind = min(t.leastBehind, behind); behind-t.leastBehind > max(2*t.period, alertAfter) {
		t.alertedAt = now
	}
	slowdown := time.Duration(1)
	if len(t.list) > manyThreads && now-t.alertedAt > int64(alertSpan) {
		slowdown = calmSlowdown
	}
	if slowdown != t.slowdown {
		t.edit(func() { t.slowdown = slowdown })
	}
}

func (t *targets) processTime() time.Duration {
	own, _ := readClock(threadClock(t.thread.id))
	all, _ := readClock(unix.CLOCK_PROCESS_CPUTIME_ID)
	return all - own
}

// relist brings the list into line with /proc.
func (t *targets) relist() {
	now := rt.Now()
	var age time.Duration // the most CPU time that a new thread can have used on our watch
	if t.listings++; t.listings > 1 {
		age = time.Duration(now - t.listedAt)
	}
	t.listedAt = now

	var born []rt.Thread
	ids := t.listIDs()
	for _, id := range ids {
		if _, known := t.known[id]; !known {
			used, alive := readClock(threadClock(id))
			if !alive || id == t.thread.id {
				continue
			}
			born = append(born, t.newTarget(id, max(0, used-age), len(ids) > manyThreads))
		}
		t.known[id] = t.listings
	}
	before := len(t.known)
	for id, listing := range t.known {
		// A listing can skip a thread while others exit, so ask its clock.
		if listing != t.listings {
			if _, alive := readClock(threadClock(id)); !alive {
				delete(t.known, id)
				delete(t.kernelWatches, id)
			}
		}
	}
	if len(born) == 0 && len(t.known) == before {
		return
	}
	t.edit(func() {
		t.list = append(slices.DeleteFunc(t.list, func(th rt.Thread) bool {
			_, alive := t.known[int(th.ID)]
			if !alive { // its unsampled time becomes [unsampled], minus the mean of its random offset
				t.explained -= time.Duration(th.Unsampled) - t.period/2
			}
			return !alive
		}), born...)
	})
}

func (t *targets) newTarget(id int, used time.Duration, many bool) rt.Thread {
	// With a random offset, a thread that uses a tenth of a period has a tenth
	// of a chance of a sample.
	th := rt.Thread{ID: int64(id), Clock: int64(threadClock(id)), Last: int64(used), Unsampled: int64(rand.N(t.period))}
	if t.listings == 1 && many {
		th.Quiet = rt.ColdAfter - 2 // most are idle, and two looks will tell
	}
	copy(th.StatPath[:], strconv.Itoa(id)+"/stat")
	return th
}

// edit runs change between two ticks.
func (t *targets) edit(change func()) {
	ticker := t.thread.pause()
	defer t.thread.resume()
	change()
	for i := range t.list {
		t.list[i].Extra = int64(t.extraFor(int(t.list[i].ID)))
	}
	turns := uint(time.Duration(len(t.list)) * coldLookInterval * t.slowdown / t.period)
	ticker.Threads, ticker.TaskDir, ticker.ColdMask = t.list, int64(t.dir), 1<<bits.Len(turns)-1
}

// listIDs returns the threads that it could list.
func (t *targets) listIDs() []int {
	var names []string
	_, _, errno := unix.RawSyscall(unix.SYS_LSEEK, uintptr(t.dir), 0, 0)
	for errno == 0 {
		var n uintptr
		n, _, errno = unix.RawSyscall(unix.SYS_GETDENTS64, uintptr(t.dir), uintptr(unsafe.Pointer(&t.buf[0])), uintptr(len(t.buf)))
		if errno != 0 || n == 0 {
			break
		}
		_, _, names = unix.ParseDirent(t.buf[:n], -1, names)
	}
	ids := make([]int, 0, len(names))
	for _, name := range names {
		if id, err := strconv.Atoi(name); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// threadClock returns the id of a thread's CPU clock, as pthread_getcpuclockid makes it.
func threadClock(id int) int {
	const perThread, schedulerTime = 4, 2
	return ^id<<3 | perThread | schedulerTime
}

// readClock fails for the clock of a thread that has exited.
func readClock(clock int) (time.Duration, bool) {
	var ts unix.Timespec
	_, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&ts)), 0)
	return time.Duration(ts.Nano()), errno == 0
}
