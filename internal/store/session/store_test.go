package session

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/poll"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

func wantFate(t *testing.T, s *Session, kind fault.Kind, text string) {
	t.Helper()
	if _, err := s.store.Get(s.ID()); err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("Get(%s) gave %v, want kind %d with %q", s.ID(), err, kind, text)
	}
}

func isListed(s *Session) bool {
	_, err := s.store.Get(s.ID())
	return err == nil
}

// dotnet/coreclr#25229: session ids were reused.
func TestFreedSlotIsUsedAgainUnderANewID(t *testing.T) {
	st, other := newStore(t, 0), NewStore(Options{})
	old := start(t, st, Config{})
	slot := *old.Status().Slot
	old.Delete()
	s := start(t, st, Config{})
	old.Delete()
	if status := s.Status(); status.State != "running" || *status.Slot != slot || s.ID() == old.ID() {
		t.Errorf("after %s in slot %d came %+v", old.ID(), slot, status)
	}
	wantFate(t, old, fault.NotFound, "deleted")
	if _, err := other.Get(s.ID()); err == nil {
		t.Error("one store sees another's session")
	}
}

// dotnet/diagnostics#1706: the duration was ignored under load.
func TestDurationEndsAFloodedSession(t *testing.T) {
	s := start(t, newStore(t, 0), Config{Duration: 50 * time.Millisecond})
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for ticks.Enabled() {
				ticks.Write(tick{})
			}
		})
	}
	wg.Wait()
	<-s.Done()
	if status := s.Status(); status.Reason != ReasonDuration || status.Slot != nil {
		t.Errorf("got %+v", status)
	}
}

func TestStopOn(t *testing.T) {
	st := newStore(t, 0)
	s := start(t, st, Config{StopOn: func(r *event.Record) bool { return r.Values()["N"] == int64(5) }})
	broken := start(t, st, Config{StopOn: func(*event.Record) bool { panic("boom") }})
	fill(st, 6)
	<-s.Done()
	<-broken.Done()
	if a := drain(t, s.Read(t.Context(), event.ReadOptions{})); a.events != 6 || a.end["reason"] != ReasonStopOn {
		t.Errorf("got %+v", a)
	}
	if status := broken.Status(); status.Reason != ReasonFailed || len(status.Notes) != 1 {
		t.Errorf("got %+v", status)
	}
}

func TestStopOnSaysWhatItCouldNotSee(t *testing.T) {
	s := start(t, newStore(t, 0), Config{Buffer: 4 << 10, StopOn: func(*event.Record) bool { return true }})
	ticks.Write(tick{Pad: kilobyte}) // too long for this buffer
	eventually(t, "the loss is noted", func() bool {
		notes := s.Status().Notes
		return len(notes) == 1 && strings.Contains(notes[0], "may have missed a match")
	})
}

func TestIdleSessionGoesOnceItsReaderHas(t *testing.T) {
	st := newStore(t, 0)
	s := start(t, st, Config{Idle: 500 * time.Millisecond})
	c := s.Read(t.Context(), event.ReadOptions{Follow: true})
	unread := start(t, st, Config{Idle: 600 * time.Millisecond})
	eventually(t, "the unread session is deleted", func() bool { return !isListed(unread) })
	if !isListed(s) {
		t.Error("deleted under its reader")
	}
	c.Close()
	eventually(t, "the other is deleted", func() bool { return !isListed(s) })
	wantFate(t, s, fault.Gone, "no reader")
}

// dotnet/diagnostics#5628: stop hung once the reader had gone.
func TestDeleteLetsReadersFinishButNotStall(t *testing.T) {
	st := newStore(t, 0)
	s := start(t, st, Config{})
	prompt, stalled := s.Read(t.Context(), event.ReadOptions{Follow: true}), s.Read(t.Context(), event.ReadOptions{Follow: true})
	fill(st, 100)
	s.Delete()
	if a := drain(t, prompt); a.events != 100 || a.end["reason"] != ReasonDeleted || len(st.List()) != 0 {
		t.Errorf("the prompt reader saw %+v", a)
	}
	eventually(t, "its memory is free", func() bool { return st.Memory().Used == 0 })
	if a := drain(t, stalled); a.lost[event.CauseEvicted] != 100 || a.end == nil {
		t.Errorf("the stalled reader saw %+v", a)
	}
}

func TestStoppedRecordingsExpireAndAreBounded(t *testing.T) {
	st := newStore(t, 0)
	first := start(t, st, Config{})
	first.Stop(ReasonStopped)
	for range MaxStopped {
		start(t, st, Config{}).Stop(ReasonStopped)
	}
	wantFate(t, first, fault.Gone, "256 stopped")

	st.expiry = time.Millisecond
	s := start(t, st, Config{})
	s.Stop(ReasonStopped)
	eventually(t, "it expires", func() bool { return !isListed(s) })
	wantFate(t, s, fault.Gone, "expired")
}

func TestSessionsThatStopTogetherEachDisplaceARecording(t *testing.T) {
	st := &Store{}
	for range MaxStopped {
		st.noteStopped(new(Session))
	}
	if a, b := st.noteStopped(new(Session)), st.noteStopped(new(Session)); a == nil || b == nil || a == b {
		t.Errorf("%p and %p are to make way", a, b)
	}
}

func TestAtTheLimitStoppedRecordingsGoFirstThenTheLargestLog(t *testing.T) {
	const limit = 4 << 20
	st := newStore(t, limit)
	stopped := start(t, st, Config{})
	fill(st, 1000)
	stopped.Stop(ReasonStopped)

	large := start(t, st, Config{})
	fill(st, 3000)
	wantFate(t, stopped, fault.Gone, "memory limit")
	if n := large.Status().Evicted; n != 0 {
		t.Errorf("%d events were evicted while a stopped recording could go", n)
	}

	small := start(t, st, Config{})
	fill(st, 1000)
	l, s := large.Status(), small.Status()
	if l.Evicted == 0 || s.Evicted != 0 || l.Dropped+s.Dropped != 0 {
		t.Errorf("the large log: %+v\nthe small one: %+v", l, s)
	}
	if used := st.Memory().Used; used > limit || used != l.Memory+s.Memory {
		t.Errorf("%d bytes are in use, of %d; the sessions say %d and %d", used, limit, l.Memory, s.Memory)
	}
	if st.Reserve(limit) || large.Status().Evicted != l.Evicted {
		t.Error("a reservation that could never fit was granted, or cost events")
	}
}

func TestRefusedReservationCostsNoEvents(t *testing.T) {
	const limit = 4 << 20
	st := newStore(t, limit)
	stopped, running := start(t, st, Config{}), start(t, st, Config{})
	fill(st, 400)
	stopped.Stop(ReasonStopped)
	if !st.Reserve(limit / 2) {
		t.Fatal("half of the limit does not fit")
	}
	defer st.Release(limit / 2)
	if st.Reserve(limit/2) || !isListed(stopped) || running.Status().Evicted != 0 {
		t.Errorf("the other half was granted, or cost events: %+v, %+v", stopped.Status(), running.Status())
	}
}

func TestLogWithinItsMinimumIsLeftAlone(t *testing.T) {
	st := newStore(t, 4<<20)
	s := start(t, st, Config{Retain: 64 << 10})
	fill(st, 55)
	var taken int64
	for st.Reserve(4 << 10) {
		taken += 4 << 10
	}
	st.Release(taken)
	if n := s.Status().Evicted; n != 0 {
		t.Errorf("%d events were evicted, which freed nothing", n)
	}
}

func TestRecordingThatIsBeingReadOutlastsALargerLog(t *testing.T) {
	st := newStore(t, 4<<20)
	profile := start(t, st, Config{})
	download := profile.Read(t.Context(), event.ReadOptions{Follow: true})
	fill(st, 300)
	profile.Stop(ReasonStopped)
	start(t, st, Config{})
	fill(st, 5000)
	if a := drain(t, download); a.events != 300 {
		t.Errorf("the download got %+v", a)
	}
	fill(st, 200)
	wantFate(t, profile, fault.Gone, "memory limit")
}

func TestFloodedSessionsStayUnderTheLimitAndKeepAMinimum(t *testing.T) {
	const limit = 4 << 20
	st := newStore(t, limit)
	for {
		if _, err := st.Start(Config{Filters: []pipe.Filter{{Name: "Ticks"}}}); err != nil {
			if fault.KindOf(err) != fault.Limit || !strings.Contains(err.Error(), "memory limit of 4MiB") {
				t.Fatal(err)
			}
			break
		}
	}
	const n = 5000
	for range n {
		if ticks.Write(tick{Pad: kilobyte}); st.Memory().Used > limit {
			t.Fatalf("%d bytes are in use", st.Memory().Used)
		}
	}
	for _, s := range st.List() {
		if a := drain(t, s.Read(t.Context(), event.ReadOptions{})); a.total() != n || a.events < 60 {
			t.Errorf("session %s gave %+v", s.ID(), a)
		}
	}
}

type blob struct{ freed atomic.Int32 }

var (
	blobSchema = &event.Schema{Provider: "go.blob", Name: "Piece", Bulk: true}
	theBlob    blob
	_          = eventpipe.NewBuiltin(pipe.Builtin{Name: "go.blob", Start: func(l *pipe.Listener) (func(), error) {
		l.Memory().Reserve(1 << 20)
		l.Attach(&theBlob)
		l.Drop(3)
		l.Note("blob", "A blob is attached.")
		return nil, nil
	}})
)

func (b *blob) Free() { b.freed.Add(1) }

func (b *blob) Pieces(_ event.ReadOptions, yield func(*event.Record) bool) {
	if yield(&event.Record{Schema: blobSchema}) {
		yield(&event.Record{Schema: blobSchema})
	}
}

func TestProvidersAttachDropAndNote(t *testing.T) {
	theBlob.freed.Store(0)
	s := start(t, newStore(t, 0), Config{Filters: []pipe.Filter{{Name: "go.blob"}}})
	s.Stop(ReasonStopped)
	with, without := drain(t, s.Read(t.Context(), event.ReadOptions{Bulk: true})), drain(t, s.Read(t.Context(), event.ReadOptions{}))
	if status := s.Status(); with.pieces != 2 || without.pieces != 0 || with.lost[event.CauseDropped] != 3 || len(status.Notes) != 1 || status.Memory < 1<<20 {
		t.Errorf("got %+v, %+v and %+v", with, without, status)
	}
	s.Delete()
	s.Delete()
	if n := theBlob.freed.Load(); n != 1 {
		t.Errorf("the attachment was freed %d times", n)
	}
}

func TestCloseWhileSessionsStart(t *testing.T) {
	st := newStore(t, 0)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for {
				s, err := st.Start(Config{Filters: []pipe.Filter{{Name: "Ticks"}}, Idle: time.Millisecond})
				if fault.KindOf(err) == fault.Unavailable {
					return
				} else if err == nil {
					fill(st, 2)
					s.Stop(ReasonStopped)
				}
			}
		})
	}
	time.Sleep(50 * time.Millisecond)
	st.Close()
	if mask, listed := eventpipe.AllowWrite(pipe.Key{}), st.List(); mask != 0 || len(listed) != 0 {
		t.Errorf("after Close the mask is %#x, and %d sessions are listed", mask, len(listed))
	}
	wg.Wait()
}

func TestCloseWaitsForTheLoopAndStopDoesNot(t *testing.T) {
	st := newStore(t, 0)
	s := start(t, st, Config{})
	loop, err := poll.Acquire(pipe.Key{})
	if err != nil {
		t.Fatal(err)
	}
	held, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	loop.NewTask(func() {
		close(held)
		<-resume
	}).Wake()
	<-held
	loop.Release() // the session is now its last holder

	go s.Stop(ReasonStopped)
	eventually(t, "Stop is done while the loop cannot run", s.isDone)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		st.Close()
	}()
	select {
	case <-closed:
		t.Error("Close returned with the loop's goroutine still there")
	case <-time.After(50 * time.Millisecond):
	}
}

func TestSizesThatCannotBeHonouredLeaveANote(t *testing.T) {
	st := newStore(t, 16<<20)
	for want, config := range map[string]Config{
		"buffer is 8MiB, not 64MiB": {Buffer: 64 << 20},
		"retain is 16MiB, not 1GiB": {Retain: 1 << 30},
		"write 256MiB":              {Buffer: 256},
	} {
		if notes := start(t, st, config).Status().Notes; len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("got the notes %q, want one with %q", notes, want)
		}
	}
	if notes := start(t, st, Config{}).Status().Notes; len(notes) != 0 {
		t.Errorf("the defaults left the notes %q", notes)
	}
}

func TestASessionWithNoEndInSightIsLongLived(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   bool
	}{
		{Config{Kind: "session"}, true},
		{Config{Kind: "session", Duration: time.Hour, Idle: 10 * time.Second}, true}, // the dashboard's
		{Config{Kind: "session", Duration: 10 * time.Minute}, false},
		{Config{Kind: "sample", Duration: time.Hour, ForRequest: true}, false},
	} {
		if c.config.isLongLived() != c.want {
			t.Errorf("%+v: want %v", c.config, c.want)
		}
	}
}

func TestASessionInANearlyFullContainerSaysSo(t *testing.T) {
	st := NewStore(Options{})
	defer st.Close()
	st.limit = memory.NewLimitIn(256<<20, func() int64 { return 40 << 20 })
	s, err := st.Start(Config{})
	if err != nil {
		t.Fatal(err)
	}
	if notes := s.currentNotes(); len(notes) != 1 || !strings.Contains(notes[0].Text, "only 40MiB") || s.account.Reserve(20<<20) {
		t.Errorf("it took half of what is left, or its notes are %v", notes)
	}
}
