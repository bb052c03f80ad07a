package gowall

import (
	"errors"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// traced is the samples of one session of the trace engine.
type traced struct {
	samples []tracedSample
	notes   string
}

type tracedSample struct {
	sample
	frames []event.Frame
}

func recordTraced(t *testing.T, o session.Options, during func()) traced {
	store := session.NewStore(o)
	defer store.Close()
	config := wallConfig(autoEngine, "500")
	config.Duration = time.Minute // one with no end would leave the profiler alone
	sess, err := store.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	during()
	sess.Stop("stopped")
	cursor := sess.Read(t.Context(), event.ReadOptions{})
	defer cursor.Close()
	result := traced{notes: strings.Join(event.Texts(cursor.Info().Notes), "\n")}
	for {
		r, err := cursor.Next()
		if errors.Is(err, io.EOF) {
			return result
		} else if err != nil {
			t.Fatal(err)
		}
		if r.Schema.IsSample() {
			v := r.Values()
			result.samples = append(result.samples, tracedSample{sample{Weight: time.Duration(r.Weight()), State: v["state"].(string), Idle: v["idle"].(bool)}, r.Stack.Frames})
		}
	}
}

// under adds up the samples with a function of this name, in one state unless that is "".
func (r traced) under(fn, state string, idle bool) (sum time.Duration) {
	for _, s := range r.samples {
		if s.Idle == idle && (state == "" || s.State == state) && slices.ContainsFunc(s.frames, func(f event.Frame) bool { return strings.Contains(f.Func, fn) }) {
			sum += s.Weight
		}
	}
	return sum
}

//go:noinline
func tracedCompute(d time.Duration) (n int) {
	for start := time.Now(); time.Since(start) < d; {
		for i := range 10000 {
			n += i * i
		}
	}
	return n
}

func tracedNap(d time.Duration) { time.Sleep(d) }

func tracedIdler(done <-chan struct{}) { <-done }

// alternate computes and sleeps in turn, and returns the time that it did each.
func alternate(rounds int) (computed, slept time.Duration) {
	for range rounds {
		start := time.Now()
		tracedCompute(4 * time.Millisecond)
		middle := time.Now()
		tracedNap(5 * time.Millisecond)
		computed, slept = computed+middle.Sub(start), slept+time.Since(middle)
	}
	return computed, slept
}

// A snapshot needs the one P, so it would hardly ever see this goroutine running.
func TestTraceEngineSeesRunningTimeOnOneProcessor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var computed, slept time.Duration
	r := recordTraced(t, session.Options{}, func() { computed, slept = alternate(150) })
	if !strings.Contains(r.notes, "trace engine") {
		t.Fatalf("notes: %s", r.notes)
	}
	running, napping := r.under("tracedCompute", "", false), r.under("tracedNap", "", false)
	share, truth := running.Seconds()/(running+napping).Seconds(), computed.Seconds()/(computed+slept).Seconds()
	if math.Abs(share-truth) > 0.12 || math.Abs(napping.Seconds()/slept.Seconds()-1) > 0.1 {
		t.Errorf("it computed for %v and slept for %v; the profile says %v and %v", computed, slept, running, napping)
	}
	for _, s := range r.samples {
		root := s.frames[len(s.frames)-1].Func
		for _, hidden := range []string{"internal/provider/gosched.(*recorder)", "diag/poll.", "runtime.gcBgMarkWorker", "runtime.bgsweep", "runtime/trace."} {
			if strings.Contains(root, hidden) {
				t.Errorf("%v on the goroutine of %s", s.Weight, root)
			}
		}
	}
}

// golang/go#41324: goroutines that only sleep must not drown the one that matters.
func TestTraceEngineMarksIdleGoroutines(t *testing.T) {
	const idlers = 1000
	done := make(chan struct{})
	var wg sync.WaitGroup
	var started atomic.Int64
	defer wg.Wait()
	defer close(done)
	for range idlers {
		wg.Go(func() {
			started.Add(1)
			tracedIdler(done)
		})
	}
	for started.Load() < idlers {
		time.Sleep(time.Millisecond)
	}
	var slept time.Duration
	r := recordTraced(t, session.Options{NoRuntimeProfiler: true}, func() { _, slept = alternate(20) })
	if busy, idle := r.under("tracedIdler", "", false), r.under("tracedIdler", "chan receive", true); busy > idle/100 || idle < idlers*slept {
		t.Errorf("the idlers were busy for %v and idle for %v", busy, idle)
	}
	if r.under("tracedNap", "sleep", false) < 20*5*time.Millisecond*9/10 {
		t.Errorf("the napper slept for %v", r.under("tracedNap", "sleep", false))
	}
	// With no profiler the running time is all there, and admits to having no place.
	if r.under(notSampled, "running", false) < 20*4*time.Millisecond/2 || !strings.Contains(r.notes, notSampled) {
		t.Errorf("%v not sampled; notes: %s", r.under(notSampled, "running", false), r.notes)
	}
}
