package eventpipe_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// dotnet/runtime#36728: providers stayed on after stop.
func TestTenThousandStopsUnderWritersThatNeverPause(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	// On a loaded machine each collection waits long for the writers' threads. A few are enough.
	defer debug.SetGCPercent(debug.SetGCPercent(1500))
	e := eventpipe.NewEvent[numbered](eventpipe.NewProvider(t.Name()), "E", eventpipe.Options{})
	defer flood(2, func(w, i int) { e.Write(numbered{int64(w), int64(i)}) })()

	var previous *tap
	var offered, before uint64
	for round := range 10_000 {
		k, err := newTap(4<<10, pipe.Filter{Name: t.Name()})
		if err != nil {
			t.Fatal(err)
		}
		k.countOnly = true
		for round%100 == 0 && k.events == 0 {
			k.Flush() // some rounds make sure that the writers are at it
		}
		k.Stop()
		if n := eventpipe.Stragglers(k.Slot()); n > 0 || e.Enabled() {
			t.Fatalf("round %d: after Stop, %d lanes are written to and Enabled is %v", round, n, e.Enabled())
		}
		if previous != nil && previous.events+previous.dropped != before {
			t.Fatalf("round %d: the last session's counts changed after it stopped", round)
		}
		previous, before = k, k.events+k.dropped
		offered += before
	}
	t.Logf("%d events were offered", offered)
}

// spinUntil polls with no timer, since a timer may sit on a held writer's P.
func spinUntil(d time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); runtime.Gosched() {
		if time.Since(start) > d {
			return false
		}
	}
	return true
}

func TestStopForbidsWritesAndThenWaitsForThoseInside(t *testing.T) {
	e, k := tapped[numbered](t, eventpipe.Options{})
	hold := eventpipe.HoldWriter(t, eventpipe.AfterStamp, func() { e.Write(numbered{N: 1}) })
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		k.stop()
	}()
	if !spinUntil(2*time.Second, func() bool { return eventpipe.AllowWrite(pipe.Key{})>>k.Slot()&1 == 0 }) {
		t.Error("Stop waits with the mask still set, so new writers can keep it waiting for ever")
	}
	e.Write(numbered{N: 2})
	if spinUntil(20*time.Millisecond, func() bool {
		select {
		case <-stopped:
			return true
		default:
			return false
		}
	}) {
		t.Error("Stop returned with a writer inside")
	}
	hold.Release()
	<-stopped
	if len(k.records) != 1 || k.records[0].Values()["N"] != int64(1) {
		t.Errorf("got %d records, want only the one whose writer was inside", len(k.records))
	}
}

func TestWriterThatMissedAStopLeavesTheSlotAlone(t *testing.T) {
	e, k := tapped[numbered](t, eventpipe.Options{})
	hold := eventpipe.HoldWriter(t, eventpipe.BeforeMarker, func() { e.Write(numbered{}) })
	k.stop()
	next := startTap(t, 1<<20, pipe.Filter{Name: "nothing*"})
	if next.Slot() != k.Slot() {
		t.Fatalf("the next session has slot %d, want %d again", next.Slot(), k.Slot())
	}
	hold.Release()
	next.stop()
	if n := len(k.records) + len(next.records); n != 0 {
		t.Errorf("a write landed after the stop: %d records", n)
	}
}

// The two tests above must fail on the faults that they are there for. This
// builds the package with each fault in it, and runs them.
func TestStopTestsCatchBrokenProtocols(t *testing.T) {
	needsGoTool(t)
	for _, m := range []struct{ name, file, sound, broken, test, complaint string }{
		{
			"mask cleared late", "session.go",
			"s.forbidWrites()\n\ts.awaitWriters()", "s.awaitWriters()\n\ts.forbidWrites()",
			"TestStopForbidsWritesAndThenWaitsForThoseInside", "with the mask still set",
		},
		{
			"mask not read again", "publish.go",
			"to &= table.allow.Load() & d.mask.Load() // the second read", "",
			"TestWriterThatMissedAStopLeavesTheSlotAlone", "a write landed after the stop",
		},
		{
			"marker ignored by the merge", "collect.go",
			"busy := r.shard.inside.Load()&s.bit != 0", "busy := false",
			"TestMergeWaitsForAnEarlierWriteInProgress", "emitted past a write in progress",
		},
	} {
		t.Run(m.name, func(t *testing.T) {
			path, _ := filepath.Abs(m.file)
			source, err := os.ReadFile(path)
			if err != nil || strings.Count(string(source), m.sound) != 1 {
				t.Fatalf("%s no longer holds %q once (%v)", m.file, m.sound, err)
			}
			mutant, overlay := filepath.Join(t.TempDir(), m.file), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{path: mutant}})
			if os.WriteFile(mutant, []byte(strings.Replace(string(source), m.sound, m.broken, 1)), 0o600) != nil ||
				os.WriteFile(overlay, replace, 0o600) != nil {
				t.Fatal("cannot write the mutant")
			}
			out, err := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "^"+m.test+"$").CombinedOutput()
			if err == nil || !strings.Contains(string(out), m.complaint) {
				t.Errorf("%s did not catch it:\n%s", m.test, out)
			}
		})
	}
}
