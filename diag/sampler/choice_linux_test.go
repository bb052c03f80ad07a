package sampler

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// hostProfile starts a profile as the host would. stop returns its total.
func hostProfile(t *testing.T) (stop func() time.Duration) {
	t.Helper()
	var data bytes.Buffer
	if err := pprof.StartCPUProfile(&data); err != nil {
		t.Fatalf("the host cannot start its profile: %v", err)
	}
	stop = sync.OnceValue(func() (total time.Duration) {
		pprof.StopCPUProfile()
		p, err := profile.Parse(&data)
		if err != nil {
			t.Errorf("the host's profile is damaged: %v", err)
			return 0
		}
		for _, s := range p.Sample {
			total += time.Duration(s.Value[1])
		}
		return total
	})
	t.Cleanup(func() { stop() })
	return stop
}

// withoutPerf makes the perf engine fail as it does in most containers.
func withoutPerf(t *testing.T) {
	setPerf := func(start func(int, sink) (engine, error)) {
		process.Lock()
		defer process.Unlock()
		perfKind.start = start
	}
	setPerf(func(int, sink) (engine, error) { return nil, errors.New("perf_event_open is refused") })
	t.Cleanup(func() { setPerf(startPerf) })
}

func defaultEngine() string {
	if rt.Fast {
		return "signal"
	}
	return "pprof"
}

func TestBadArguments(t *testing.T) {
	setUp(t)
	for argument, want := range map[string]string{
		"hz=0": "from 1 to 10000", "hz=-5": "from 1 to 10000", "hz=10001": "from 1 to 10000", "hz=fast": `"fast"`,
		"hz=99999999999999999999": "from 1 to 10000", "engine=signl": `did you mean "signal"`,
	} {
		_, err := tryOpen(pipe.Policy{}, argument)
		if fault.KindOf(err) != fault.Invalid {
			t.Fatalf("%s gives %v", argument, err)
		}
		wantText(t, "the error for "+argument, err.Error(), want)
	}
	open(t, "hz= 1 ", "engine=AUTO")
	if s := status(); s.Mode != "cpu" || s.Hz != 1 || s.Engine != defaultEngine() {
		t.Errorf("the status is %+v", s)
	}
}

// dotnet/runtime#36728: providers stayed on after the stop.
func TestProfilerIsHeldOnlyWhileSomeoneListens(t *testing.T) {
	eachProfilerEngine(t, func(t *testing.T, engine string) {
		first, second := open(t, engine), open(t, engine)
		first.stop()
		if pprof.StartCPUProfile(io.Discard) == nil || !activity.Labelling() {
			t.Fatal("the profiler is free, or ids are not labelled, while a session listens")
		}
		second.stop()
		if s := status(); s.Mode != "none" || s.Hz != 0 || activity.Needs() != 0 {
			t.Errorf("after the last stop the status is %+v, and activities watch %v", s, activity.Needs())
		}
		hostProfile(t)()
	})
}

func TestRestingSessionHoldsNoEngine(t *testing.T) {
	eachProfilerEngine(t, func(t *testing.T, engine string) {
		s := open(t, engine)
		s.rest(true)
		hostProfile(t)()
		before := s.total()
		s.rest(false)
		waitFor(t, "samples after the rest", func() bool { burn(20 * time.Millisecond); return s.total() > before })
		s.rest(true)
		if s.stop(); status().Mode != "none" {
			t.Errorf("after a stop during a rest the status is %+v", status())
		}
	})
}

func TestPprofEngineTotal(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUp(t)
		s := open(t, "engine=pprof", "hz=1000")
		var used time.Duration
		waitFor(t, "samples while the session runs", func() bool {
			used += burn(100 * time.Millisecond)
			return s.total() > 0 && used > time.Second
		})
		s.stop()
		wantText(t, "the notes", s.allNotes(), "pprof engine at 100 Hz", "1000 Hz was asked for", "middle of that span")
		near(t, "the time in burn", s.timeIn(".burn"), used, 0.20)
	})
}

// grafana/pyroscope-go#91: a background profiler broke profiles on demand.
func TestBesideTheHostsProfile(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUp(t)
		needPerf(t)
		stopHost := hostProfile(t)
		s := open(t, "hz=1000")
		used := burn(500 * time.Millisecond)
		during := status()
		s.stop()
		if total := stopHost(); total < used/2 || total > used*3/2 {
			miss(t, "the host's profile has %v for %v of work", total, used)
		}
		wantAbout(t, "our total", s.total(), used)
		wantText(t, "the notes", s.allNotes(), "perf engine", "the host is using")
		if during.Engine != "perf" || len(during.Fallbacks) != 2 || during.Fallbacks[1].Reason != errProfilerInUse.Error() {
			t.Errorf("the status is %+v", during)
		}
	})
}

func TestNothingCanSample(t *testing.T) {
	setUp(t)
	withoutPerf(t)
	_, err := tryOpen(pipe.Policy{NoRuntimeProfiler: true})
	if fault.KindOf(err) != fault.Unavailable {
		t.Fatalf("got %v", err)
	}
	wantText(t, "the error", err.Error(), "not by signal or pprof", "WithoutRuntimeProfiler", "perf_event_open is refused")

	hostProfile(t)
	if _, err = tryOpen(pipe.Policy{}); fault.KindOf(err) != fault.Conflict {
		t.Fatalf("got %v", err)
	}
	wantText(t, "the error", err.Error(), "pprof.StopCPUProfile", "perf_event_open is refused")
	if _, err = tryOpen(pipe.Policy{}, "engine=pprof"); fault.KindOf(err) != fault.Conflict {
		t.Fatalf("got %v", err)
	}
	wantText(t, "the error", err.Error(), "Leave out engine")
}

func TestPoliciesLeaveTheProfilerToTheHost(t *testing.T) {
	for name, policy := range map[string]pipe.Policy{"forbidden": {NoRuntimeProfiler: true}, "long-lived": {LongLived: true}} {
		t.Run(name, func(t *testing.T) {
			setUp(t)
			needPerf(t)
			short := open(t)
			s := openWith(t, policy)
			if engines := status().Engines; len(engines) != 2 {
				t.Errorf("the engines are %+v", engines)
			}
			short.stop()
			hostProfile(t)()
			wantText(t, "the notes", s.allNotes(), "by the perf engine")
		})
	}
	t.Run("long-lived without perf", func(t *testing.T) {
		setUp(t)
		withoutPerf(t)
		s := openWith(t, pipe.Policy{LongLived: true})
		wantText(t, "the notes", s.allNotes(), "no CPU samples", "not by perf")
		s.rest(true)
		s.rest(false)
		hostProfile(t)()
	})
}

func TestARecordingWithNoEndGetsAnEngineOnceOneWorks(t *testing.T) {
	setUp(t)
	needPerf(t)
	var s *session
	t.Run("refused", func(refused *testing.T) {
		withoutPerf(refused)
		s = openWith(t, pipe.Policy{LongLived: true})
	})
	waitFor(t, "samples", func() bool { burn(10 * time.Millisecond); return s.total() > 0 })
	if notes := s.allNotes(); strings.Contains(notes, "no CPU samples") || !strings.Contains(notes, "No engine could take CPU samples for") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestEnginesThatCannotRunTogetherShare(t *testing.T) {
	setUpSignal(t)
	open(t, "engine=signal")
	s := open(t, "engine=pprof")
	wantText(t, "the notes", s.allNotes(), "by the signal engine", "not by pprof", "another session")
}

func TestHostTakesTheProfilerInMidSession(t *testing.T) {
	eachProfilerEngine(t, func(t *testing.T, engine string) {
		measure(t, func(t *testing.T) {
			needPerf(t)
			s := open(t, engine, "hz=1000")
			firstHalf(150 * time.Millisecond)
			pprof.StopCPUProfile()
			stopHost := hostProfile(t)
			waitFor(t, "the move to perf", func() bool { return status().Engine == "perf" })
			used := secondHalf(300 * time.Millisecond)
			fallbacks := status().Fallbacks
			s.stop()

			if total := stopHost(); total > used*3/2 {
				miss(t, "our signals inflate the host's profile: %v for %v of work", total, used)
			}
			wantSamples(t, s, "firstHalf")
			wantAbout(t, "the time after the change", s.timeIn("secondHalf"), used)
			wantText(t, "the notes", s.allNotes(), "by the perf engine", errProfilerStopped.Error())
			if len(fallbacks) == 0 || fallbacks[0].Reason != errProfilerStopped.Error() {
				t.Errorf("the fallbacks are %+v", fallbacks)
			}
		})
	})
}

func TestSessionWaitsForTheProfilerToComeBack(t *testing.T) {
	setUp(t)
	withoutPerf(t)
	s := open(t)
	pprof.StopCPUProfile()
	stopHost := hostProfile(t)
	waitFor(t, "the loss of the engine", func() bool { return status().Mode == "none" })
	wantText(t, "the notes", s.allNotes(), "have been missing since")
	stopHost()
	waitFor(t, "the engine's return", func() bool { return status().Engine == defaultEngine() })
	burn(100 * time.Millisecond)
	s.stop()
	wantSamples(t, s, ".burn")
	wantText(t, "the notes", s.allNotes(), "No engine could take CPU samples for")
}

func TestHostTurnsTheRateOff(t *testing.T) {
	setUpSignal(t)
	withoutPerf(t)
	s := open(t)
	runtime.SetCPUProfileRate(0)
	waitFor(t, "the loss of the engine", func() bool { return status().Mode == "none" })
	s.stop()
	hostProfile(t)()
}

// The host's calls land at every step of taking and giving back the profiler.
// None may panic or hang, and the profiler must be free at the end.
func TestHostStartsAndStopsAtRandom(t *testing.T) {
	eachProfilerEngine(t, func(t *testing.T, engine string) {
		withoutPerf(t)
		random := rand.New(rand.NewPCG(1, 2))
		for range 30 {
			delay := time.Duration(random.IntN(3000)) * time.Microsecond
			host := make(chan struct{})
			go func() {
				defer close(host)
				time.Sleep(delay)
				pprof.StopCPUProfile()
				if pprof.StartCPUProfile(io.Discard) == nil {
					burn(time.Millisecond)
					pprof.StopCPUProfile()
				}
			}()
			s, err := tryOpen(pipe.Policy{}, engine, "hz=2000")
			if err == nil && random.IntN(2) == 0 {
				s.stop()
			}
			select {
			case <-host:
			case <-time.After(20 * time.Second):
				t.Fatal("the host's call hangs")
			}
			if err == nil {
				s.stop()
			}
		}
		hostProfile(t)()
	})
}
