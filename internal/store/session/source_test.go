package session

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

func hold(t *testing.T, s *Session) (release func()) {
	t.Helper()
	release, err := s.Hold()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return release
}

func TestHeldRecordingStaysWholeWhileAnotherFillsTheServer(t *testing.T) {
	st := newStore(t, 4<<20)
	s := start(t, st, Config{})
	fill(st, 2500) // the larger log, which would be the first to shrink
	s.Stop(ReasonStopped)
	release := hold(t, s)
	start(t, st, Config{})
	fill(st, 5000)
	if a := drain(t, s.Read(t.Context(), event.ReadOptions{})); a.events != 2500 {
		t.Errorf("the held recording has %+v", a)
	}
	release()
	fill(st, 200)
	if _, err := s.Hold(); fault.KindOf(err) != fault.Gone {
		t.Errorf("after the release it did not make way: %v", err)
	}
}

func TestHeldRecordingOutlastsDeletion(t *testing.T) {
	st := newStore(t, 4<<20)
	s := start(t, st, Config{})
	fill(st, 100)
	release := hold(t, s)
	s.Delete()
	s.discardUnlessHeld() // as when the grace is over
	if a := drain(t, s.Read(t.Context(), event.ReadOptions{})); a.events != 100 {
		t.Errorf("the held recording has %+v", a)
	}
	if release(); st.Memory().Used != 0 {
		t.Errorf("after the release: %+v", st.Memory())
	}
}

func TestHeldSessionPostponesItsEvictions(t *testing.T) {
	for name, config := range map[string]Config{"at retain": {Retain: 1 << 20}, "at the limit": {}} {
		t.Run(name, func(t *testing.T) {
			st := newStore(t, 4<<20)
			s := start(t, st, config)
			fill(st, 5000)
			release := hold(t, s)
			before := s.Status()
			fill(st, 500)
			if now := s.Status(); before.Evicted == 0 || now.Evicted != before.Evicted || st.Memory().Reading < 400<<10 {
				t.Errorf("%d were evicted, and then %d while held, with %+v", before.Evicted, now.Evicted, st.Memory())
			}
			fill(st, 5000) // more than the room for reads
			if a := drain(t, s.Read(t.Context(), event.ReadOptions{})); a.total() != 10500 || st.Memory().Reading > 3<<20 {
				t.Errorf("got %+v, with %+v", a, st.Memory())
			}
			if release(); st.Memory().Reading != 0 || st.Memory().Used > before.Memory+256<<10 {
				t.Errorf("after the release: %+v; before the hold: %d", st.Memory(), before.Memory)
			}
		})
	}
}

func TestPresentFollowsTheEventsWhenTheWallClockIsSet(t *testing.T) {
	for _, step := range []time.Duration{-5 * time.Second, 5 * time.Second} {
		st := newStore(t, 4<<20)
		s := start(t, st, Config{})
		s.epoch -= int64(step) // as if the wall clock had stepped since the start
		before := s.Now()
		fill(st, 1)
		span := event.Range{From: before.UnixNano(), To: s.Now().UnixNano() + 1}
		if a := drain(t, s.Read(t.Context(), event.ReadOptions{Range: span})); a.events != 1 {
			t.Errorf("after a step of %v, the range round an event has %+v", step, a)
		}
	}
}

func TestSessionForARequestDiscardsNoRecording(t *testing.T) {
	st := newStore(t, 4<<20)
	old := start(t, st, Config{})
	fill(st, 5000)
	old.Stop(ReasonStopped)
	before := old.Status()
	look := start(t, st, Config{ForRequest: true})
	fill(st, 1000)
	if n := look.Status().Evicted; n != 0 || st.Memory().Reading == 0 {
		t.Errorf("it lost %d events, with %+v", n, st.Memory())
	}
	fill(st, 5000) // more than it can borrow
	if look.Delete(); !isListed(old) || old.Status().Evicted != before.Evicted || st.Memory().Reading != 0 {
		t.Errorf("the old recording is %+v, with %+v", old.Status(), st.Memory())
	}
}
