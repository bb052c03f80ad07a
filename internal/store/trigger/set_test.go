package trigger

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

type number struct{ N int }

var (
	shop = eventpipe.NewProvider("Shop")
	tick = eventpipe.NewEvent[number](shop, "Tick", eventpipe.Options{})
	job  = eventpipe.NewActivity[number](shop, "Job", eventpipe.Options{})
)

// bad is the least number that fires the rules here.
const bad = 500

func condition(t *testing.T, text string) *query.Condition {
	t.Helper()
	c, err := query.ParseCondition(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

type fixture struct {
	*testing.T
	*Set
	dir string
	id  string
}

func arm(t *testing.T, rule Rule) *fixture {
	leaktest.Check(t)
	f := &fixture{T: t, dir: filepath.Join(t.TempDir(), "captures")}
	sessions := session.NewStore(session.Options{})
	f.Set = NewSet(sessions, capture.InFolder(sessions.Limit(), f.dir, 0))
	t.Cleanup(func() {
		if err := f.Close("closed"); err != nil {
			t.Error(err)
		}
		f.sessions.Close()
	})
	rule.Filters = append(rule.Filters, pipe.Filter{Name: "Shop"})
	if rule.When == nil {
		rule.When = condition(t, fmt.Sprint("Shop/Tick N >= ", bad))
	}
	status, err := f.Add(rule)
	if err != nil {
		t.Fatal(err)
	}
	f.id = status.ID
	return f
}

func (f *fixture) await(what string, reached func(Status) bool) Status {
	f.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		s, err := f.Get(f.id)
		if err == nil && reached(s) {
			return s
		}
		if err != nil || time.Now().After(deadline) {
			f.Fatalf("never %s: %+v, %v", what, s, err)
		}
	}
}

func (f *fixture) awaitState(state string) Status {
	f.Helper()
	return f.await(state, func(s Status) bool { return s.State == state })
}

// newest describes the records of the latest capture.
func (f *fixture) newest() string {
	f.Helper()
	list := f.captures.List().Captures
	if len(list) == 0 {
		f.Fatal("there is no capture")
	}
	src, err := f.captures.Open(list[0].ID)
	if err != nil {
		f.Fatal(err)
	}
	defer src.Close()
	r, done, err := src.Read(f.Context(), event.ReadOptions{Bulk: true})
	if err != nil {
		f.Fatal(err)
	}
	defer done()
	var words []string
	for {
		rec, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(words, " ")
		} else if err != nil {
			f.Fatal(err)
		}
		word := rec.Schema.Name
		if n, ok := rec.Values()["N"]; ok {
			word += fmt.Sprint(n)
		}
		words = append(words, word)
	}
}

func (f *fixture) wantNewest(want string) {
	f.Helper()
	if got := f.newest(); got != want {
		f.Errorf("the capture holds %s, want %s", got, want)
	}
}

func TestWindowBefore(t *testing.T) {
	f := arm(t, Rule{Before: time.Second, Cooldown: time.Hour})
	tick.Write(number{1})
	time.Sleep(1100 * time.Millisecond)
	tick.Write(number{2})
	tick.Write(number{bad})
	time.Sleep(time.Millisecond)
	tick.Write(number{3})
	s := f.awaitState(Cooling)
	f.wantNewest("Tick2 Tick500 End")
	c, err := f.captures.Get(s.LastCapture)
	if err != nil || c.Trigger != f.id || c.Seq != 3 || !c.Time.Equal(s.LastFired) || c.Time.Sub(c.From) != time.Second || c.To.Sub(c.Time) != 1 {
		t.Errorf("the capture is %+v, %v", c, err)
	}
}

func TestWindowAfter(t *testing.T) {
	f := arm(t, Rule{After: time.Second})
	tick.Write(number{bad})
	tick.Write(number{1})
	tick.Write(number{bad + 1})
	s := f.await("suppressed the second", func(s Status) bool { return s.Suppressed == 1 })
	if f.wantNewest("Tick500 Tick1 Tick501 End"); s.Fired != 1 {
		t.Errorf("%+v", s)
	}
}

func TestSlowActivityIsCapturedWhole(t *testing.T) {
	f := arm(t, Rule{When: condition(t, "Shop/Job duration > 20ms"), Limit: 1})
	ctx, span := job.Start(t.Context(), number{1})
	tick.WriteContext(ctx, number{2})
	time.Sleep(30 * time.Millisecond)
	span.End()
	f.awaitState(Done)
	f.wantNewest("Tick2 Job1 End")
}

func TestCooldown(t *testing.T) {
	f := arm(t, Rule{Cooldown: time.Hour})
	for range 10 {
		tick.Write(number{bad})
	}
	s := f.await("saw them all", func(s Status) bool { return s.Suppressed == 9 })
	if s.Saved != 1 || s.State != Cooling || s.CooldownUntil.Sub(s.LastFired) < time.Hour {
		t.Errorf("%+v", s)
	}
}

func TestLimitEndsTheRecording(t *testing.T) {
	f := arm(t, Rule{Limit: 2})
	for range 4 {
		tick.Write(number{bad})
		time.Sleep(time.Millisecond)
	}
	s := f.awaitState(Done)
	if s.Saved != 2 || len(f.captures.List().Captures) != 2 || tick.Enabled() || len(f.sessions.List()) != 0 {
		t.Errorf("%+v; still recording: %v", s, tick.Enabled())
	}
}

// breakFolder puts a file in the folder's place, which stops even root.
func (f *fixture) breakFolder() (mend func()) {
	must := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	must(os.MkdirAll(f.dir, 0o700))
	must(os.Rename(f.dir, f.dir+".away"))
	must(os.WriteFile(f.dir, nil, 0o600))
	return func() {
		must(os.Remove(f.dir))
		must(os.Rename(f.dir+".away", f.dir))
	}
}

// dotnet/dotnet-monitor#8404: an error reset the limit.
func TestLimitSurvivesErrors(t *testing.T) {
	f := arm(t, Rule{Limit: 2})
	tick.Write(number{bad})
	f.await("saved", func(s Status) bool { return s.Saved == 1 })

	mend := f.breakFolder()
	tick.Write(number{bad})
	s := f.await("failed", func(s Status) bool { return s.Failed == 1 })
	if !strings.Contains(s.Error, f.dir) || s.ErrorTime.IsZero() || s.Saved != 1 {
		t.Errorf("%+v", s)
	}
	mend()

	s = f.await("reached its limit", func(s Status) bool {
		tick.Write(number{bad})
		return s.State == Done
	})
	if s.Fired != 3 || s.Error != "" || len(f.captures.List().Captures) != 2 {
		t.Errorf("%+v", s)
	}
}

func TestCooldownSurvivesErrors(t *testing.T) {
	f := arm(t, Rule{Cooldown: time.Hour})
	mend := f.breakFolder()
	tick.Write(number{bad})
	f.await("failed", func(s Status) bool { return s.Failed == 1 })
	mend()
	tick.Write(number{bad})
	if s := f.await("saw the second", func(s Status) bool { return s.Suppressed == 1 }); s.Fired != 1 || time.Until(s.CooldownUntil) < 50*time.Minute {
		t.Errorf("%+v", s)
	}
}

// dotnet/dotnet-monitor#2370: a manual trace switched off a trigger.
func TestOtherSessionsChangeNothing(t *testing.T) {
	f := arm(t, Rule{Limit: 1})
	manual, err := f.sessions.Start(session.Config{Filters: []pipe.Filter{{Name: "Shop", Level: event.Critical}}})
	if err != nil {
		t.Fatal(err)
	}
	manual.Delete()
	tick.Write(number{bad})
	f.awaitState(Done)
}

func TestEndingEarlySavesTheWindowSoFar(t *testing.T) {
	for name, end := range map[string]func(*fixture) error{
		"close":  func(f *fixture) error { return f.Close("closed") },
		"delete": func(f *fixture) error { return f.Delete(f.id) },
	} {
		t.Run(name, func(t *testing.T) {
			f := arm(t, Rule{After: time.Hour})
			tick.Write(number{bad})
			tick.Write(number{1})
			if err := end(f); err != nil || tick.Enabled() {
				t.Fatal(err, tick.Enabled())
			}
			f.wantNewest("Tick500 Tick1 End")
			if c := f.captures.List().Captures[0]; c.To.After(time.Now().Add(time.Minute)) {
				t.Errorf("the capture claims to reach %v", c.To)
			}
		})
	}
}

func TestRuleSaysWhenItsSessionIsTaken(t *testing.T) {
	for name, take := range map[string]func(*session.Session){
		"stopped": func(s *session.Session) { s.Stop("stopped") },
		"deleted": (*session.Session).Delete,
	} {
		t.Run(name, func(t *testing.T) {
			f := arm(t, Rule{})
			take(f.sessions.List()[0])
			if s := f.awaitState(Stopped); !strings.Contains(s.Error, "add the trigger again") {
				t.Errorf("%+v", s)
			}
			if err := f.Delete(f.id); err != nil || fault.KindOf(f.Delete(f.id)) != fault.NotFound {
				t.Error(err)
			}
		})
	}
}

func TestWindowLargerThanTheLogSaysSo(t *testing.T) {
	f := arm(t, Rule{Before: time.Hour, Retain: 256 << 10, Limit: 1})
	for range 100_000 {
		tick.Write(number{1})
	}
	f.await("fired", func(s Status) bool {
		tick.Write(number{bad})
		return s.State == Done
	})
	if got := f.newest(); !strings.HasPrefix(got, "Lost ") || !strings.HasSuffix(got, "Tick500 End") {
		t.Errorf("the capture holds %.50s … %s", got, got[max(0, len(got)-50):])
	}
}

func TestFloodAfterwardsDoesNotEvictTheCause(t *testing.T) {
	f := arm(t, Rule{Before: time.Hour, After: time.Hour, Retain: 256 << 10})
	tick.Write(number{1})
	tick.Write(number{bad})
	sess := f.sessions.List()[0]
	f.await("began to write", func(Status) bool {
		entries, _ := os.ReadDir(f.dir)
		if len(entries) == 0 {
			return false
		}
		info, err := entries[0].Info()
		return err == nil && info.Size() > 0
	})
	f.await("evicted", func(Status) bool {
		for range 5000 {
			tick.Write(number{2})
		}
		return sess.Status().Evicted > 0
	})
	if err := f.Delete(f.id); err != nil {
		t.Fatal(err)
	}
	if got := f.newest(); !strings.HasPrefix(got, "Tick1 Tick500 ") {
		t.Errorf("the capture begins %.50s", got)
	}
}

type attachment struct{}

func (attachment) Free() {}

func (attachment) Pieces(_ event.ReadOptions, yield func(*event.Record) bool) {
	yield(&event.Record{Schema: &event.Schema{Provider: "go.attached", Name: "Piece", Bulk: true}})
}

var _ = eventpipe.NewBuiltin(pipe.Builtin{Name: "go.attached", Start: func(l *pipe.Listener) (func(), error) {
	l.Attach(attachment{})
	return func() {}, nil
}})

func TestCaptureHoldsAttachments(t *testing.T) {
	f := arm(t, Rule{Filters: []pipe.Filter{{Name: "go.attached"}}, Limit: 1})
	tick.Write(number{bad})
	f.awaitState(Done)
	f.wantNewest("Tick500 Piece End")
}
