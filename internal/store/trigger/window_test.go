package trigger

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/pipe"
	_ "github.com/diagpipe/diagpipe/internal/provider/gosched"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/file"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var (
	bulky     = eventpipe.NewEvent[struct{ Pad string }](shop, "Bulky", eventpipe.Options{})
	withTrace = []pipe.Filter{{Name: "Shop"}, {Name: gotrace.Provider}}
)

// contents is what a capture holds round the event that fired it.
type contents struct {
	before, after int
	fired, traced bool // traced: a generation of the trace covers that event
	notes         string
}

func contentsOf(t *testing.T, src event.Source) (c contents) {
	t.Helper()
	var pieces gotrace.Assembler
	var firedAt, lastTime int64
	var lastGeneration uint64
	info, err := event.Scan(t.Context(), src, event.ReadOptions{Bulk: true}, func(r *event.Record) {
		if r.Time < lastTime {
			t.Errorf("time goes back at %s", r.Schema.Name)
		}
		lastTime = r.Time
		switch g := pieces.Add(r); {
		case g != nil:
			if g.Number <= lastGeneration {
				t.Errorf("generation %d follows %d", g.Number, lastGeneration)
			}
			lastGeneration, c.traced = g.Number, c.traced || g.From <= firedAt && firedAt <= g.To
		case r.Schema.Name == "Tick":
			c.fired, firedAt = true, r.Time
		case r.Schema.Name == "Bulky" && c.fired:
			c.after++
		case r.Schema.Name == "Bulky":
			c.before++
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	c.notes = strings.Join(event.Texts(info.Notes), "\n")
	return c
}

func (f *fixture) lastContents(s Status) contents {
	f.Helper()
	src, err := f.captures.Open(s.LastCapture)
	if err != nil {
		f.Fatalf("%v: %+v", err, s)
	}
	defer src.Close()
	return contentsOf(f.T, src)
}

func TestCaptureIsShortenedToFit(t *testing.T) {
	const limit = 64 << 20 / 10 // as under GOMEMLIMIT=64MiB
	sessions := session.NewStore(session.Options{MemoryLimit: limit})
	defer sessions.Close()
	f := &fixture{T: t, Set: NewSet(sessions, capture.InMemory(sessions.Limit(), sessions, limit/4))}
	defer f.Close("closed") //nolint:errcheck // nothing is on disk
	status, err := f.Add(Rule{Filters: withTrace, When: condition(t, "Shop/Tick"), Before: time.Hour, After: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	f.id = status.ID
	flood := func(n int) {
		for i := range n {
			if bulky.Write(struct{ Pad string }{strings.Repeat("x", 500)}); i%50 == 0 {
				sessions.List()[0].Status() // collects, so that none is dropped
			}
		}
	}
	flood(20_000)
	tick.Write(number{bad})
	f.awaitState(Capturing)
	status = f.await("ended by its size", func(s Status) bool { flood(10); return s.Saved+s.Failed > 0 }) // slowly, or the past is evicted before it is copied
	c := f.lastContents(status)
	if !c.fired || !c.traced || c.before < 200 || c.after < 100 || !strings.Contains(c.notes, "it begins") || !strings.Contains(c.notes, "it ends") {
		t.Errorf("the capture holds %+v", c)
	}
}

func TestCaptureWithNoPastBeginsAtItsEvent(t *testing.T) {
	f := arm(t, Rule{Filters: withTrace})
	sess := f.sessions.List()[0]
	now := sess.Now().UnixNano()
	w := openWindow(sess, moment{seq: 1 << 40, began: now, time: now}, &Rule{}, 1)
	defer w.close()
	w.seq = w.moment.seq - 1
	if past := w.measurePast(); past.firstSeq != 0 || past.firstTime != now {
		t.Errorf("it begins %v before its event", time.Duration(now-past.firstTime))
	}
}

func TestCaptureJustAfterArmingHasItsTrace(t *testing.T) {
	f := arm(t, Rule{Filters: withTrace, Limit: 1})
	tick.Write(number{bad})
	if c := f.lastContents(f.awaitState(Done)); !c.fired || !c.traced || c.notes != "" {
		t.Errorf("the capture holds %+v", c)
	}
}

// What lies on disk while a capture is under way is what kill -9 would leave.
func TestCaptureUnderWayHasItsTraceOnDisk(t *testing.T) {
	f := arm(t, Rule{Filters: withTrace, After: time.Hour})
	tick.Write(number{bad})
	f.await("wrote the trace", func(Status) bool {
		names, _ := filepath.Glob(filepath.Join(f.dir, ".*.partial"))
		if len(names) == 0 {
			return false
		}
		data, _ := os.ReadFile(names[0])
		src, _ := file.Load(names[0], bytes.NewReader(data))
		return len(data) > 0 && contentsOf(t, src).traced
	})
}
