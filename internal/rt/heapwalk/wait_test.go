//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func mustOpenWaits(t testing.TB, account *memory.Account) *WaitReader {
	t.Helper()
	o := testOptions()
	o.Memory = account
	r, err := OpenWaits(WaitOptions{Options: o})
	if err != nil || r.NoHolders != nil {
		t.Fatal(err, r)
	}
	t.Cleanup(r.Close)
	return r
}

func mustDescribe(t testing.TB, r *WaitReader) *Waits {
	t.Helper()
	if err := r.Look(); err != nil {
		t.Fatal(err)
	}
	waits, err := r.Describe(t.Context(), true)
	if err != nil {
		t.Fatal(err)
	}
	return waits
}

func TestDescribeEndsWithItsContext(t *testing.T) {
	r := mustOpenWaits(t, nil)
	go func() { <-t.Context().Done() }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.isJob = func(uint64) bool { cancel(); return true } // so that it ends midway
	for ctx.Err() == nil {
		if err := r.Look(); err != nil {
			t.Fatal(err)
		}
		if waits, err := r.Describe(ctx, true); ctx.Err() != nil && (waits != nil || !errors.Is(err, context.Canceled)) {
			t.Errorf("got %+v, %v", waits, err)
		}
	}
	if waits := mustDescribe(t, r); len(waits.Groups) == 0 {
		t.Error("the next look has no goroutine")
	}
}

func TestAWrongOffsetOfAWaitIsRefused(t *testing.T) {
	for name, by := range map[string]uintptr{
		"gID": 8, "gStops": 64, "gLabels": 8, "chanLength": 16, "chanCapacity": 16, "chanSenders": 16,
		"mutexSemaphore": 4, "readerSemaphore": 4, "readersLeft": 8, "groupState": 8, "condList": 8, "descriptorNumber": 8,
	} {
		field, _ := reflect.TypeFor[waitLayout]().FieldByName(name)
		r, err := openWaits(WaitOptions{Options: testOptions()}, func(l *waitLayout) {
			*(*uintptr)(unsafe.Add(unsafe.Pointer(l), field.Offset)) += by
		})
		if err == nil {
			r.Close()
			t.Errorf("a wrong %s passed the probe", name)
		}
	}
}

type plantedCell struct {
	mu   sync.Mutex
	wake chan struct{}
}

func (c *plantedCell) hold(started *sync.WaitGroup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	started.Done()
	<-c.wake
}

func (c *plantedCell) want(started *sync.WaitGroup) {
	started.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
}

// plantCells blocks goroutines on locks, each of which has one holder with a channel of its own.
func plantCells(t testing.TB, locks, waitersEach int) {
	var started, ended sync.WaitGroup
	t.Cleanup(ended.Wait)
	for range locks {
		c := &plantedCell{wake: make(chan struct{})}
		started.Add(1)
		ended.Go(func() { c.hold(&started) })
		started.Wait()
		started.Add(waitersEach)
		for range waitersEach {
			ended.Go(func() { c.want(&started) })
		}
		started.Wait()
		t.Cleanup(func() { close(c.wake) })
	}
}

// lookUntil returns the first look in which so many goroutines wait for locks.
func lookUntil(t testing.TB, r *WaitReader, want int) *Waits {
	for deadline := time.Now().Add(time.Minute); ; runtime.Gosched() {
		waits, n := mustDescribe(t, r), 0
		for i, g := range waits.Groups {
			if g.Kind == event.WaitLock && strings.HasSuffix(r.locker(waits.GroupStacks[i]).Function, ".want") {
				n += g.Count
			}
		}
		if n == want {
			return waits
		} else if time.Now().After(deadline) {
			t.Fatalf("%d goroutines wait for locks, want %d", n, want)
		}
	}
}

func TestManyObjectsAreSampled(t *testing.T) {
	plantCells(t, 500, 3)
	waits := lookUntil(t, mustOpenWaits(t, nil), 1500)
	facts := slices.DeleteFunc(waits.Holders, func(h event.Holder) bool { return h.Guess })
	if len(facts) != waitSamples || len(waits.Groups) > 40 {
		t.Errorf("%d holders are facts, in %d groups", len(facts), len(waits.Groups))
	}
}

func TestAWaitIsDatedByTheCollectionThatFoundIt(t *testing.T) {
	runtime.GC()
	time.Sleep(20 * time.Millisecond) // what the runtime's own note of the time would add
	planted := time.Now()
	plantCells(t, 1, 1)
	lookUntil(t, mustOpenWaits(t, nil), 1)
	runtime.GC()
	collected := time.Now()
	r := mustOpenWaits(t, nil)
	least := time.Since(collected)
	waits := lookUntil(t, r, 1)
	i := slices.IndexFunc(waits.GroupStacks, func(pcs []uintptr) bool { return strings.HasSuffix(r.locker(pcs).Function, ".want") })
	if got, most := waits.Groups[i].For, time.Since(planted); got < least || got > most {
		t.Errorf("it has waited %v, want from %v to %v", got, least, most)
	}
}

func TestALookIsChargedFirst(t *testing.T) {
	account := memory.NewAccount(nil, 0)
	r := mustOpenWaits(t, account)
	plantCells(t, 1, 5000)
	account.Close()
	if err := r.Look(); err != ErrNoMemory { //nolint:errorlint // never wrapped
		t.Errorf("a look with no memory gave %v", err)
	}
}

var churnTime = flag.Duration("churn", 300*time.Millisecond, "how long TestWaitsUnderChurn runs")

//go:noinline
func plantedDepth(n int, then func()) {
	if n > 0 {
		plantedDepth(n-1, then)
	} else {
		then()
	}
}

//go:noinline
func plantedHolder(c *plantedCell, keep func() bool) {
	c.mu.Lock()
	for more := true; more; more = keep() {
		time.Sleep(200 * time.Microsecond)
	}
	c.mu.Unlock()
	time.Sleep(200 * time.Microsecond)
}

// The holder has moved since the look before, and a WaitGroup waits for it as well.
func TestAHolderThatMovesIsAFact(t *testing.T) {
	var stop atomic.Bool
	var held, ended sync.WaitGroup
	defer ended.Wait()
	defer stop.Store(true)
	c, step := new(plantedCell), make(chan struct{})
	defer close(step)
	held.Add(1)
	holding := sync.OnceFunc(held.Done)
	ended.Go(func() { plantedHolder(c, func() bool { holding(); <-step; return !stop.Load() }) })
	held.Wait()
	held.Add(1)
	ended.Go(func() { c.want(&held) })
	go ended.Wait()
	r := mustOpenWaits(t, nil)
	lookUntil(t, r, 1)
	for range 100 { // a look may catch it running, when it is only a guess
		step <- struct{}{}
		time.Sleep(time.Millisecond)
		waits := mustDescribe(t, r)
		if slices.ContainsFunc(waits.Holders, func(h event.Holder) bool { return !h.Guess && waits.Groups[h.Group].Kind == event.WaitNone }) {
			return
		}
	}
	t.Error("the holder was never a fact")
}

// describeWith has the search for holders see the goroutines through each, and then calls searched.
func describeWith(t *testing.T, r *WaitReader, each func(g uintptr) uintptr, searched func()) (waits *Waits) {
	t.Helper()
	r.search.claims = nil
	err := isolated(func() error {
		waits = r.describe(t.Context(), true, func(yield func(uintptr) bool) {
			r.goroutines(func(g uintptr) bool { return yield(each(g)) })
			if r.search.claims != nil {
				searched()
			}
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return waits
}

// hasHolder looks at the lock that [plantedCell.want] waits for.
func (r *WaitReader) hasHolder(waits *Waits, role event.HolderRole, function string) bool {
	wanted := -1
	for i, g := range waits.Groups {
		if g.Kind == event.WaitLock && strings.HasSuffix(r.locker(waits.GroupStacks[i]).Function, ".want") {
			wanted = g.On[0].Object
		}
	}
	for i, h := range waits.Holders {
		if h.Object == wanted && h.Role == role && (h.Group >= 0) == role.IsHold() && strings.HasSuffix(r.locker(waits.HolderStacks[i]).Function, function) {
			return true
		}
	}
	return false
}

func TestAHolderThatMovesAfterTheSearchIsKept(t *testing.T) {
	var held, ended sync.WaitGroup
	defer ended.Wait()
	c, step := new(plantedCell), make(chan bool)
	defer close(step)
	ended.Go(func() { plantedHolder(c, func() bool { return <-step }) })
	step <- true
	held.Add(1)
	ended.Go(func() { c.want(&held) })
	r := mustOpenWaits(t, nil)
	lookUntil(t, r, 1)
	for range 2 {
		time.Sleep(10 * time.Millisecond)
		mustDescribe(t, r)
	}
	waits := describeWith(t, r, func(g uintptr) uintptr { return g }, func() { step <- true })
	if waits.Cut || !r.hasHolder(waits, event.HoldsLock, ".plantedHolder") {
		t.Errorf("cut: %v; holders: %+v", waits.Cut, waits.Holders)
	}
}

//go:noinline
func (c *plantedCell) leave(early bool) {
	c.mu.Lock()
	if early {
		return
	}
	c.mu.Unlock()
}

func TestALockIsLeftLockedOnlyIfAllWereSearched(t *testing.T) {
	var started, ended sync.WaitGroup
	c := new(plantedCell)
	ended.Go(func() { c.leave(true) })
	ended.Wait()
	t.Cleanup(func() { c.mu.Unlock(); ended.Wait() }) // a deferred call would make the test its holder
	started.Add(1)
	ended.Go(func() { c.want(&started) })
	r := mustOpenWaits(t, nil)
	lookUntil(t, r, 1)
	if waits := mustDescribe(t, r); waits.Cut || !r.hasHolder(waits, event.LeftByReturn, ".leave") {
		t.Errorf("cut: %v; holders: %+v", waits.Cut, waits.Holders)
	}

	// A goroutine whose stack cannot be read takes the place of the first.
	unreadable, first := new([1024]uintptr), load(load(r.allGs))
	for _, low := range []uintptr{0x1000, 0} {
		unreadable[r.StackLow/wordSize], unreadable[r.StackHigh/wordSize] = low, 2*low
		waits := describeWith(t, r, func(g uintptr) uintptr {
			if g == first {
				return uintptr(unsafe.Pointer(unreadable))
			}
			return g
		}, func() {})
		if !waits.Cut || r.hasHolder(waits, event.LeftByReturn, ".leave") {
			t.Errorf("with a stack at %#x, cut: %v; holders: %+v", low, waits.Cut, waits.Holders)
		}
	}
	runtime.KeepAlive(unreadable)

	// So many hold a lock whose address they have not kept that some go unexamined.
	gate := make(chan struct{})
	defer close(gate)
	for range maxWaitByOffset + 1 {
		started.Add(1)
		cell := new(atomic.Pointer[plantedCell])
		cell.Store(new(plantedCell))
		ended.Go(func() { plantedForgetter(cell, &started, gate) })
	}
	started.Wait()
	for deadline := time.Now().Add(time.Minute); ; runtime.Gosched() {
		if waits := mustDescribe(t, r); len(r.search.unkept) > 0 {
			// A stale word of a reused stack may have one of them guessed to hold it.
			if !waits.Cut && !r.hasHolder(waits, event.HoldsLock, ".plantedForgetter") || r.hasHolder(waits, event.LeftByReturn, ".leave") {
				t.Errorf("with some unexamined, cut: %v; holders: %+v", waits.Cut, waits.Holders)
			}
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("only %d claims are by offset", len(r.search.byOffset))
		}
	}
}

//go:noinline
func plantedTake(cell *atomic.Pointer[plantedCell]) *plantedCell { return cell.Swap(nil) }

//go:noinline
func plantedForgetter(cell *atomic.Pointer[plantedCell], started *sync.WaitGroup, gate chan struct{}) {
	plantedTake(cell).mu.Lock()
	started.Done()
	<-gate
}

type plantedJob struct {
	_     [4]*int // so that it is kept in the frame, and not in registers
	input chan int
}

//go:noinline
func plantedPause(gate chan struct{}) { <-gate }

//go:noinline
func plantedWorker(jobs chan plantedJob, gate chan struct{}) {
	for {
		plantedPause(gate)
		job, open := <-jobs
		if !open {
			return
		}
		plantedPause(gate)
		<-job.input
	}
}

// What is left in a frame from the turn before may be the address of anybody's channel by now.
func TestAWorkerServesOnlyTheJobInHand(t *testing.T) {
	var ended sync.WaitGroup
	defer ended.Wait()
	jobs, gate, input := make(chan plantedJob), make(chan struct{}), make(chan int)
	defer close(jobs)
	defer close(gate)
	ended.Go(func() { plantedWorker(jobs, gate) })
	r := mustOpenWaits(t, nil)
	isNamed := func() bool {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); runtime.Gosched() {
			waits := mustDescribe(t, r)
			paused := slices.ContainsFunc(waits.GroupStacks, func(pcs []uintptr) bool { return strings.HasSuffix(r.locker(pcs).Function, ".plantedPause") })
			if paused && slices.ContainsFunc(waits.Groups, func(g event.Waiters) bool { return g.Kind == event.WaitSend }) {
				for i, h := range waits.Holders {
					if waits.Objects[h.Object].Elem == "int" && strings.HasSuffix(r.locker(waits.HolderStacks[i]).Function, ".plantedWorker") {
						return true
					}
				}
				return false
			}
		}
		t.Fatal("they never came to rest")
		return false
	}
	gate <- struct{}{}
	jobs <- plantedJob{input: input}
	sent := make(chan struct{})
	ended.Go(func() { input <- 1; close(sent) })
	if !isNamed() {
		t.Error("with the job in hand, it is not named")
	}
	gate <- struct{}{}
	<-sent
	ended.Go(func() { input <- 2 })
	if isNamed() {
		t.Error("between jobs, it is named")
	}
	<-input
}

// Goroutines come and go, and their stacks grow and shrink. Only the one line that locks is ever a fact.
func TestWaitsUnderChurn(t *testing.T) {
	var stop atomic.Bool
	var looks atomic.Int64
	var running sync.WaitGroup
	defer running.Wait()
	defer stop.Store(true)
	for kept := range int64(4) {
		running.Go(func() {
			for n := 0; !stop.Load(); n++ {
				// A wait shows only if it spans two looks, so a round's first holder keeps the lock for some.
				c, until := &plantedCell{wake: make(chan struct{})}, looks.Load()+2*kept
				keep := func() bool { return looks.Load() < until && !stop.Load() }
				var round sync.WaitGroup
				for range 8 {
					round.Go(func() {
						plantedDepth(n%2000, func() {})
						plantedDepth(n%7, func() { plantedHolder(c, keep) })
					})
				}
				if round.Wait(); n%16 == 0 {
					debug.FreeOSMemory()
				}
			}
		})
	}
	r, facts := mustOpenWaits(t, nil), 0
	for end := time.Now().Add(*churnTime); time.Now().Before(end) || facts == 0 && time.Since(end) < time.Minute; {
		waits := mustDescribe(t, r)
		if looks.Add(1)%2 == 0 && r.Look() == nil && r.Judge(t.Context()) == nil {
			for _, w := range r.waiters {
				if r.seen[w.index].unwakeable && strings.HasSuffix(r.locker(w.place.stack.pcs).Function, ".plantedHolder") {
					t.Fatal("a goroutine that will get its lock was found unwakeable")
				}
			}
		}
		for i, h := range waits.Holders {
			if h.Guess || !strings.Contains(waits.Objects[h.Object].Name, "plantedCell") {
				continue
			}
			if facts++; !strings.HasSuffix(r.locker(waits.HolderStacks[i]).Function, ".plantedHolder") || waits.Groups[h.Group].Count != 1 {
				t.Fatalf("%s is a fact, in %+v", r.locker(waits.HolderStacks[i]), waits.Groups[h.Group])
			}
		}
	}
	if t.Log(looks.Load(), "looks,", facts, "facts"); facts == 0 {
		t.Error("no holder was ever a fact")
	}
}

func processCPU() time.Duration {
	user, system := rt.CPUTime()
	return user + system
}

func stopsOfTheWorld() [2]*metrics.Float64Histogram {
	samples := []metrics.Sample{{Name: "/sched/pauses/total/gc:seconds"}, {Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(samples)
	return [2]*metrics.Float64Histogram{samples[0].Value.Float64Histogram(), samples[1].Value.Float64Histogram()}
}

// BenchmarkWaits is all that a new session does to tell objects and holders: it opens, looks twice and describes.
// The CPU and the pauses are the whole process's, so they include the collections that its garbage brings.
func BenchmarkWaits(b *testing.B) {
	for _, goroutines := range []int{10_000, 100_000} {
		for _, locks := range []int{1, goroutines / 2} {
			b.Run(fmt.Sprintf("goroutines=%d/locks=%d", goroutines, locks), func(b *testing.B) {
				plantCells(b, locks, goroutines/locks-1)
				b.ReportAllocs()
				runtime.GC()
				cpu, stops := processCPU(), stopsOfTheWorld()
				for b.Loop() {
					account := memory.NewAccount(nil, 0)
					lookUntil(b, mustOpenWaits(b, account), goroutines-locks)
					b.ReportMetric(float64(account.Held())/1e6, "MB-charged")
				}
				b.ReportMetric(float64((processCPU()-cpu).Milliseconds())/float64(b.N), "CPU-ms/op")
				longest := 0.0
				for kind, now := range stopsOfTheWorld() {
					for i, n := range now.Counts {
						if n > stops[kind].Counts[i] {
							longest = max(longest, now.Buckets[i+1])
						}
					}
				}
				b.ReportMetric(longest*1e3, "longest-pause-ms")
			})
		}
	}
}
