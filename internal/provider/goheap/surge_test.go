package goheap

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func surgeWith(text string) (*surge, error) {
	return surgeOf(&pipe.Listener{Arguments: map[string]string{"surge": text}})
}

// release gives back what tests kept, so that the next allocation takes new memory.
func release() {
	kept = nil
	debug.FreeOSMemory()
}

func TestASurgeComesOnceForEachRise(t *testing.T) {
	release()
	defer release()
	s, err := surgeWith("32MiB")
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		name string
		do   func()
		want bool
	}{
		{"a small rise", func() { keep(1, 20<<20) }, false},
		{"a second one", func() { keep(1, 20<<20) }, true},
		{"no more", func() {}, false},
		{"a fall", release, false},
		{"a rise from there", func() { keep(1, 40<<20) }, true},
	} {
		if step.do(); s.hasCome() != step.want {
			t.Errorf("after %s, it is %v", step.name, !step.want)
		}
	}
}

func TestASurgeIsATwentiethOfALargeProcess(t *testing.T) {
	release()
	defer release()
	keep(1, 200<<20)
	s, _ := surgeWith("1MiB")
	if keep(1, 4<<20); s.hasCome() {
		t.Error("a fiftieth is a surge")
	}
	if keep(1, 16<<20); !s.hasCome() {
		t.Error("a tenth is no surge")
	}
}

func TestBadSurgesAreRefused(t *testing.T) {
	for _, text := range []string{"", "much", "-1MiB", "1023KiB"} {
		if _, err := surgeWith(text); fault.KindOf(err) != fault.Invalid {
			t.Errorf("surge=%s gives %v", text, err)
		}
	}
}

func TestASurgeIsReportedBeforeTheInterval(t *testing.T) {
	if !rt.Fast {
		t.Skip("a portable build sees only what the runtime has published")
	}
	release()
	defer release()
	plain, watchful := diagtest.Record(t, Name+":::interval=1h"), diagtest.Record(t, Name+":::interval=1h;surge=16MiB")
	keep(1, 64<<20)
	hasIt := func(r *diagtest.Recorder) bool {
		return slices.ContainsFunc(r.Events("Alloc"), func(e diagtest.Event) bool {
			return e.Fields["weight"].(int64) >= 64<<20 && strings.HasSuffix(e.Stack[0], ".keep")
		})
	}
	for deadline := time.Now().Add(10 * time.Second); !hasIt(watchful); time.Sleep(surgeCheckEvery / 5) {
		if time.Now().After(deadline) {
			t.Fatal("the allocation was not reported")
		}
	}
	if hasIt(plain) {
		t.Error("a session with no surge had it too")
	}
}
