package gotrace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"sync"
	"testing"
	"time"

	xtrace "golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

func traceOf(t testing.TB, work func()) []*Generation {
	recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{MinAge: time.Hour, MaxBytes: 1 << 30})
	if err := recorder.Start(); err != nil {
		t.Fatal(err)
	}
	defer recorder.Stop()
	work()
	var split Splitter
	if _, err := recorder.WriteTo(&split); err != nil {
		t.Fatal(err)
	}
	return copies(split.Found)
}

func pingPong(rounds int) {
	ch := make(chan int)
	go func() {
		defer close(ch)
		for i := range rounds {
			ch <- i
		}
	}()
	for range ch { //nolint:revive // receiving is the work
	}
}

var garbage []byte

// everyKindOfEvent switches, sleeps, locks, calls the system, pulls iterators and collects garbage.
func everyKindOfEvent() {
	var wg sync.WaitGroup
	var mu sync.Mutex
	for i := range 8 {
		wg.Go(func() {
			for range 20 {
				pingPong(100)
				mu.Lock()
				garbage = make([]byte, 200<<10)
				time.Sleep(10 * time.Microsecond)
				mu.Unlock()
				_, _ = os.Stat(".")
				next, stop := iter.Pull(slices.Values([]int{1, 2}))
				next()
				stop()
				trace.Log(context.Background(), "round", fmt.Sprint(i))
				runtime.Gosched()
			}
		})
	}
	runtime.GC()
	wg.Wait()
}

// story is what happened to each goroutine, in words that both parsers can give.
type story map[uint64][]string

func (s story) add(g uint64, state string, leaf string, by uint64) {
	s[g] = append(s[g], fmt.Sprint(state, " at ", leaf, " by ", by))
}

func referenceStory(t *testing.T, g *Generation) (s story, samples int, last time.Duration) {
	r, err := xtrace.NewReader(bytes.NewReader(g.Data))
	if err != nil {
		t.Fatal(err)
	}
	s = story{}
	var began xtrace.Time
	for {
		ev, err := r.ReadEvent()
		if errors.Is(err, io.EOF) {
			return s, samples, last
		} else if err != nil {
			t.Fatal(err)
		}
		switch ev.Kind() {
		case xtrace.EventSync:
			if clocks := ev.Sync().ClockSnapshot; clocks != nil {
				began = clocks.Trace
			}
		case xtrace.EventStackSample:
			samples++
		case xtrace.EventLog:
			s.add(uint64(ev.Goroutine()), "log", ev.Log().Message, 0)
			last = ev.Time().Sub(began)
		case xtrace.EventStateTransition:
			change := ev.StateTransition()
			if change.Resource.Kind != xtrace.ResourceGoroutine {
				continue
			}
			leaf, by := "", uint64(0)
			for f := range change.Stack.Frames() {
				if !frames.Is(f.Func, frames.Parking) && f.Func != "runtime.goexit" {
					leaf = fmt.Sprint(f.Func, f.Line)
					break
				}
			}
			from, to := change.Goroutine()
			if from == xtrace.GoNotExist || from == xtrace.GoWaiting {
				by = uint64(max(ev.Goroutine(), 0))
			}
			if change.Reason == "preempted" {
				to = xtrace.GoRunnable
			}
			s.add(uint64(change.Resource.Goroutine()), to.String(), leaf, by)
		}
	}
}

func TestParserAgreesWithTheReference(t *testing.T) {
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}
	var p Parser
	switches := 0
	for _, g := range traceOf(t, everyKindOfEvent) {
		want, wantSamples, wantLast := referenceStory(t, g)
		got, samples, last := story{}, 0, time.Duration(0)
		onCPU := map[uint64]bool{}
		err := p.Parse(g, func(s *Step) {
			leaf := ""
			if stack := p.Stacks[s.Stack].Frames; len(stack) > 0 {
				leaf = fmt.Sprint(stack[0].Func, stack[0].Line)
			}
			switch s.Op {
			case Sample:
				samples++
			case Log:
				got.add(s.G, "log", s.Message, 0)
				last = time.Duration(s.Time - g.From)
			case Change, Status, Create:
				runs := s.State == Running || s.State == GC && s.Stack == 0
				state := map[State]string{Gone: "NotExist", Runnable: "Runnable", Syscall: "Syscall"}[s.State]
				if runs {
					state = "Running"
				} else if state == "" {
					state = "Waiting"
				}
				if !runs || !onCPU[s.G] { // to the reference, helping the collector is no change of state
					got.add(s.G, state, leaf, s.By)
				}
				if onCPU[s.G] = runs; s.State == Coroutine {
					switches++
				}
			}
		})
		if err != nil || len(got) != len(want) || samples != wantSamples || (last-wantLast).Abs() > 100*time.Microsecond {
			t.Fatalf("%v; %d goroutines, %d samples, last log at %v; want %d, %d, %v", err, len(got), samples, last, len(want), wantSamples, wantLast)
		}
		for id, steps := range want {
			for i, step := range steps {
				if len(got[id]) != len(steps) || got[id][i] != step {
					t.Fatalf("goroutine %d, step %d of %d: want %q, got %q of %d", id, i, len(steps), step, got[id][min(i, len(got[id])):min(i+1, len(got[id]))], len(got[id]))
				}
			}
		}
	}
	if switches < 8*20*3 {
		t.Errorf("%d waits for an iterator", switches)
	}
}

func TestParserAsksBeforeItGrows(t *testing.T) {
	generations := traceOf(t, func() {
		for range 40_000 {
			pingPong(0)
		}
	})
	parse := func(most int64) (held int64, allocated uint64, err error) {
		p := Parser{Memory: memory.NewAccount(nil, most)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for _, g := range generations {
			err = errors.Join(err, p.Parse(g, func(*Step) {}))
		}
		runtime.ReadMemStats(&after)
		return p.Memory.Held(), after.TotalAlloc - before.TotalAlloc, err
	}
	// Tables that double leave as much garbage as they hold.
	if held, allocated, err := parse(0); err != nil || allocated > 2*uint64(held+memory.Step) {
		t.Errorf("%v; charged %d and allocated %d", err, held, allocated)
	}
	if _, allocated, err := parse(1); !errors.Is(err, ErrNoRoom) || allocated > 3*memory.Step {
		t.Errorf("with no room: %v, having allocated %d", err, allocated)
	}
}

func TestDamageIsAnErrorOrHarmless(t *testing.T) {
	whole := record(t)[0].Data
	failures := 0
	for i := HeaderSize; i < len(whole); i += 1 + len(whole)/500 {
		data := bytes.Clone(whole)
		data[i] ^= byte(1 + i%255)
		if new(Parser).Parse(&Generation{Data: data}, func(*Step) {}) != nil {
			failures++
		}
		if new(Parser).Parse(&Generation{Data: whole[:i]}, func(*Step) {}) == nil && whole[i-1] != evEndOfGeneration {
			t.Fatalf("cut at %d of %d, it parsed", i, len(whole))
		}
	}
	if failures == 0 {
		t.Error("no damage was noticed")
	}
}

func BenchmarkParse(b *testing.B) {
	generations := traceOf(b, func() {
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { pingPong(150_000) })
		}
		wg.Wait()
	})
	size := 0
	for _, g := range generations {
		size += len(g.Data)
	}
	b.Run("ours", func(b *testing.B) {
		b.SetBytes(int64(size))
		b.ReportAllocs()
		for b.Loop() {
			var p Parser
			for _, g := range generations {
				if err := p.Parse(g, func(*Step) {}); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
	b.Run("reference", func(b *testing.B) {
		b.SetBytes(int64(size))
		b.ReportAllocs()
		for b.Loop() {
			for _, g := range generations {
				r, err := xtrace.NewReader(bytes.NewReader(g.Data))
				for err == nil {
					_, err = r.ReadEvent()
				}
			}
		}
	})
}
