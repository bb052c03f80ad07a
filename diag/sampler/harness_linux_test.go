package sampler

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

// session stands in for a recording, and keeps what the provider gives it.
type session struct {
	rest       func(bool)
	pipe.Owner // what go.cpu never calls
	stop       func()

	mu      sync.Mutex
	samples []taken
	notes   map[string]string
	dropped uint64
}

type taken struct {
	weight time.Duration
	pipe.Extra
}

var sessions [pipe.Slots]atomic.Pointer[session]

func emitToSessions(weight time.Duration, x *pipe.Extra) {
	kept := taken{weight, *x}
	kept.Stack, kept.Labels = slices.Clone(x.Stack), slices.Clone(x.Labels)
	for i := range sessions {
		if x.Slots&(1<<i) != 0 {
			s := sessions[i].Load() // nil, and a contained panic, after its stop
			s.mu.Lock()
			s.samples = append(s.samples, kept)
			s.mu.Unlock()
		}
	}
}

func (s *session) Note(topic, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes[topic] = text
}

func (s *session) Drop(count uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropped += count
}

func (s *session) allNotes() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(slices.Sorted(maps.Values(s.notes)), " ")
}

// tryOpen starts a session with arguments such as "hz=1000".
func tryOpen(policy pipe.Policy, arguments ...string) (*session, error) {
	s := &session{notes: map[string]string{}}
	slot := 0
	for !sessions[slot].CompareAndSwap(nil, s) {
		slot++
	}
	l := &pipe.Listener{Bit: 1 << slot, Level: event.Verbose, Arguments: map[string]string{}, Policy: policy, Owner: s}
	for _, argument := range arguments {
		key, value, _ := strings.Cut(argument, "=")
		l.Arguments[key] = value
	}
	stop, err := start(l, emitToSessions)
	if err != nil {
		sessions[slot].Store(nil)
		return nil, err
	}
	s.rest = l.Rest
	s.stop = sync.OnceFunc(func() {
		stop()
		sessions[slot].Store(nil)
	})
	return s, nil
}

func openWith(t *testing.T, policy pipe.Policy, arguments ...string) *session {
	t.Helper()
	s, err := tryOpen(policy, arguments...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.stop)
	return s
}

func open(t *testing.T, arguments ...string) *session {
	t.Helper()
	return openWith(t, pipe.Policy{}, arguments...)
}

// setUp makes a test fail if it leaves anything behind, or if our code panics.
func setUp(t *testing.T) {
	leaktest.Check(t)
	before := fault.Contained()
	t.Cleanup(func() {
		EndThread(pipe.Key{})
		if after := fault.Contained(); after != before {
			t.Errorf("a panic was contained: %s", after.Last)
		}
	})
}

func setUpSignal(t *testing.T) {
	if !rt.Fast {
		t.Skip("a portable build has no signal engine")
	}
	setUp(t)
}

// eachProfilerEngine runs a test with the engines that take the runtime's profiler.
func eachProfilerEngine(t *testing.T, test func(t *testing.T, engine string)) {
	t.Run("signal", func(t *testing.T) { setUpSignal(t); test(t, "engine=signal") })
	t.Run("pprof", func(t *testing.T) { setUp(t); test(t, "engine=pprof") })
}

func needPerf(t *testing.T) {
	s, err := tryOpen(pipe.Policy{}, "engine=perf")
	if err != nil {
		skipWithoutPerf(t, err)
	}
	s.stop()
}

func status() pipe.SamplerStatus { return Status(pipe.Key{}) }

// funcs returns a sample's function names, leaf first.
func (s *taken) funcs() []string {
	var names []string
	for _, pc := range s.Stack {
		name, named := pipe.PCName(pc)
		if !named {
			for frames, more := runtime.CallersFrames([]uintptr{pc, 0}), true; more; {
				var f runtime.Frame
				f, more = frames.Next()
				name += f.Function + " "
			}
		}
		names = append(names, name)
	}
	return names
}

func (s *taken) in(function string) bool {
	return slices.ContainsFunc(s.funcs(), func(name string) bool { return strings.Contains(name, function) })
}

func (s *session) sum(match func(*taken) bool) (total tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.samples {
		if match(&s.samples[i]) {
			total.add(s.samples[i].weight)
		}
	}
	return total
}

func (s *session) timeIn(function string) time.Duration {
	return s.sum(func(x *taken) bool { return x.in(function) }).weight
}

func (s *session) total() time.Duration { return s.sum(func(*taken) bool { return true }).weight }

func cpuTime(clock int32) time.Duration {
	var ts unix.Timespec
	if err := unix.ClockGettime(clock, &ts); err != nil {
		panic(err)
	}
	return time.Duration(ts.Nano())
}

// burn uses about this much CPU time, however loaded the machine is, and returns
// how much it did use.
//
//go:noinline
func burn(d time.Duration) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
	for {
		_ = arithmetic(50_000)
		if used := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - began; used >= d {
			return used
		}
	}
}

//go:noinline
//go:norace
func arithmetic(rounds int) (x uint64) {
	for range rounds {
		x = x*6364136223846793005 + 1
	}
	return x
}

func wantText(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s lacks %q: %s", what, part, got)
		}
	}
}

func waitFor(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("waited in vain for %s; the status is %+v", what, status())
		}
	}
}
