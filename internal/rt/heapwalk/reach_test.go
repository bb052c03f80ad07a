//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/diagpipe/diagpipe/internal/memory"
)

// sleepers starts goroutines that block, and keeps only numbers, so that the test itself reaches nothing.
type sleepers struct {
	t       testing.TB
	w       *Walker
	blocked []Blocked
}

func newSleepers(t testing.TB, o Options) *sleepers {
	w, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	return &sleepers{t: t, w: w}
}

func channelAddress[T any](c chan T) uintptr { return *(*uintptr)(unsafe.Pointer(&c)) }

// start runs block, and returns once that waits.
func (s *sleepers) start(block func(), objects ...uintptr) {
	var g atomic.Uintptr
	go func() {
		for candidate := range s.w.goroutines {
			if s.w.isCurrent(candidate) {
				g.Store(candidate)
			}
		}
		block()
	}()
	isParked := func(g uintptr) bool {
		return g != 0 && s.w.parkingOf(g) != parking{} && (len(objects) == 0 || load(g+s.w.GWaiting) != 0)
	}
	for !isParked(g.Load()) {
		runtime.Gosched()
	}
	s.blocked = append(s.blocked, Blocked{g.Load(), objects})
}

//go:noinline
func (s *sleepers) receive(c chan int, kept any) {
	s.start(func() {
		<-c
		runtime.KeepAlive(kept)
	}, channelAddress(c))
}

// hidden closes a channel when the test ends, with no pointer to it until then. Its waiter keeps it allocated.
func (s *sleepers) hidden() chan int {
	c := make(chan int)
	address := channelAddress(c)
	s.t.Cleanup(func() { close(*(*chan int)(unsafe.Pointer(&address))) })
	return c
}

func (s *sleepers) forever() []bool {
	r, err := s.w.Reach(context.Background(), s.blocked, Question{Forever: true})
	if err != nil {
		s.t.Fatal(err)
	}
	return r.Forever
}

type (
	reachAccount struct {
		balance *int
		mu      sync.Mutex
		stats   struct{ idle [2]sync.WaitGroup }
	}
	reachMailer struct {
		queue    chan int
		accounts map[int]*reachAccount
		guard    *sync.RWMutex
	}
)

func TestWhatCanNeverBeWoken(t *testing.T) {
	for name, c := range map[string]struct {
		plant func(*testing.T, *sleepers)
		want  []bool
	}{
		"no sender": {func(_ *testing.T, s *sleepers) { s.receive(s.hidden(), nil) }, []bool{true}},
		"no case":   {func(_ *testing.T, s *sleepers) { s.start(func() { select {} }) }, []bool{true}},
		"a global": {func(t *testing.T, s *sleepers) {
			c := s.hidden()
			plant(t, c)
			s.receive(c, nil)
		}, []bool{false}},
		"a timer": {func(_ *testing.T, s *sleepers) {
			c := s.hidden()
			s.receive(c, nil)
			time.AfterFunc(time.Hour, func() { runtime.KeepAlive(c) })
		}, []bool{false}},
		"a ticker": {func(_ *testing.T, s *sleepers) {
			c := time.Tick(time.Hour)
			s.start(func() { <-c }, *(*uintptr)(unsafe.Pointer(&c)))
		}, []bool{false}},
		"a weak pointer": {func(t *testing.T, s *sleepers) {
			m := &reachMailer{queue: s.hidden()}
			plant(t, weak.Make(m))
			s.receive(m.queue, m)
		}, []bool{false}},
		"each has the other's channel": {func(_ *testing.T, s *sleepers) {
			a, b := s.hidden(), s.hidden()
			s.receive(a, b)
			s.receive(b, a)
		}, []bool{true, true}},
		"a chain from a global": {func(t *testing.T, s *sleepers) {
			a, b, c := s.hidden(), s.hidden(), s.hidden()
			s.receive(c, nil)
			s.receive(b, c)
			s.receive(a, b)
			plant(t, a)
		}, []bool{false, false, false}},
		"one case of a select": {func(t *testing.T, s *sleepers) {
			a, b := s.hidden(), s.hidden()
			s.start(func() {
				select {
				case <-a:
				case <-b:
				}
			}, channelAddress(a), channelAddress(b))
			s.receive(b, nil)
			plant(t, a)
		}, []bool{false, false}},
		"a mutex that was left locked": {func(_ *testing.T, s *sleepers) {
			a := new(reachAccount)
			a.mu.Lock()
			s.start(func() { a.mu.Lock() }, uintptr(unsafe.Pointer(&a.mu)))
		}, []bool{true}},
		"a goroutine that runs": {func(t *testing.T, s *sleepers) {
			c, stop := s.hidden(), new(atomic.Bool)
			t.Cleanup(func() { stop.Store(true) })
			s.receive(c, nil)
			go func() {
				for !stop.Load() {
				}
				runtime.KeepAlive(c)
			}()
		}, []bool{false}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSleepers(t, testOptions())
			planted := make(chan bool)
			go func() { // whose stack ends with it
				c.plant(t, s)
				close(planted)
			}()
			<-planted
			got := s.forever()
			// Until that goroutine has ended, it may seem to reach them. The other error is never allowed.
			for try := 0; try < 20 && c.want[0] && !slices.Equal(got, c.want); try++ {
				got = s.forever()
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

// The only pointer to a channel keeps going from one goroutine to a new one, or through the heap.
func TestMovingPointerIsNotMissed(t *testing.T) {
	s := newSleepers(t, testOptions())
	var stop atomic.Bool
	defer stop.Store(true)
	var relay func(chan int)
	relay = func(c chan int) {
		if time.Sleep(50 * time.Microsecond); !stop.Load() {
			go relay(c)
		}
	}
	func() {
		c, d, handOver := s.hidden(), s.hidden(), make(chan chan int, 1)
		s.receive(c, nil)
		s.receive(d, nil)
		go relay(c)
		handOver <- d
		for range 2 {
			go func() {
				for !stop.Load() {
					held := <-handOver
					time.Sleep(50 * time.Microsecond)
					handOver <- held
				}
			}()
		}
	}()
	for range 100 {
		if got := s.forever(); slices.Contains(got, true) {
			t.Fatal(got)
		}
	}
}

func TestObjectsAreNamedByTheirFields(t *testing.T) {
	s := newSleepers(t, testOptions())
	account := new(reachAccount)
	m := &reachMailer{make(chan int), map[int]*reachAccount{1: account}, new(sync.RWMutex)}
	plant(t, m)
	want := map[uintptr]string{
		channelAddress(m.queue):                         "heapwalk.reachMailer.queue",
		uintptr(unsafe.Pointer(m.guard)):                "heapwalk.reachMailer.guard",
		uintptr(unsafe.Pointer(&account.mu)):            "heapwalk.reachAccount.mu",
		uintptr(unsafe.Pointer(&account.stats.idle[1])): "heapwalk.reachAccount.stats.idle[]",
		uintptr(unsafe.Pointer(&account.balance)):       "", // no lock is there
	}
	var q Question
	for address := range want {
		q.Names = append(q.Names, address)
	}
	r, err := s.w.Reach(t.Context(), nil, q)
	for address, text := range want {
		if got := r.Names[address]; err != nil || got != (ObjectName{Text: text}) {
			t.Errorf("want %q, got %+v, %v", text, got, err)
		}
	}
}

func TestPastItsBudgetNothingIsCalledStuck(t *testing.T) {
	plantGraph(t, 10_000)
	o := testOptions()
	o.Memory = memory.NewAccount(nil, 0)
	s := newSleepers(t, o)
	s.receive(s.hidden(), nil)
	if r, err := s.w.Reach(&expiring{context.Background(), 3}, s.blocked, Question{Forever: true}); !errors.Is(err, context.Canceled) || r.Forever[0] {
		t.Errorf("out of time: %v, %v", r, err)
	}
	o.Memory.Close()
	many := slices.Repeat(s.blocked, 10_000)
	if r, err := s.w.Reach(t.Context(), many, Question{Forever: true}); !errors.Is(err, ErrNoMemory) || r.Forever[0] {
		t.Errorf("out of memory: %v, %v", r.Forever[0], err)
	}
}

// BenchmarkReach has every goroutine wait for a channel of its own that nothing else reaches, so both walks go to the end.
func BenchmarkReach(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			o := testOptions()
			o.Memory = memory.NewAccount(nil, 0)
			s := newSleepers(b, o)
			channels := map[uintptr]bool{}
			for range n {
				c := s.hidden()
				channels[channelAddress(c)] = true
				go func() { <-c }()
			}
			for len(s.blocked) < n {
				runtime.Gosched()
				s.blocked = nil
				for g := range s.w.goroutines {
					for sudog := range s.w.waits(g) {
						if c := load(sudog + s.w.SudogChan); channels[c] {
							s.blocked = append(s.blocked, Blocked{g, []uintptr{c}})
						}
					}
				}
			}
			b.ReportAllocs()
			for b.Loop() {
				if !s.forever()[n/2] {
					b.Fatal("it could be woken")
				}
			}
			b.ReportMetric(float64(o.Memory.Held())/1e6, "MB-charged")
		})
	}
}
