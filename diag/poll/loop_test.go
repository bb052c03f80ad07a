package poll

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

// startLoop runs a loop of the test's own until the test ends.
func startLoop(t *testing.T, newParker func() (parker, error)) *Loop {
	t.Helper()
	leaktest.Check(t)
	p, err := newParker()
	if err != nil {
		t.Fatal(err)
	}
	l := start(p)
	l.holders = 1
	t.Cleanup(l.Release)
	return l
}

func eachParker(t *testing.T, test func(*testing.T, *Loop)) {
	t.Run("system", func(t *testing.T) { test(t, startLoop(t, newSystemParker)) })
	t.Run("channel", func(t *testing.T) {
		test(t, startLoop(t, func() (parker, error) { return newChannelParker(), nil }))
	})
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(20 * time.Second):
		t.Fatal("the loop never called back")
		panic("unreachable")
	}
}

// settle returns once the loop has made whole turns, so that whatever was going
// to be called has been.
func settle(t *testing.T, l *Loop) {
	t.Helper()
	ran := make(chan bool, 1)
	task := l.NewTask(func() { ran <- true })
	defer task.Remove()
	for range 3 {
		task.Wake()
		receive(t, ran)
	}
}

// hold keeps the loop inside a callback until the result is called.
func hold(t *testing.T, l *Loop) (release func()) {
	t.Helper()
	entered, leave := make(chan bool), make(chan bool)
	l.NewTask(func() { close(entered); <-leave }).Wake()
	receive(t, entered)
	return func() { close(leave) }
}

func TestNoWakeIsLost(t *testing.T) {
	eachParker(t, func(t *testing.T, l *Loop) {
		var wakers sync.WaitGroup
		for i := range 4 {
			wakers.Go(func() {
				ran := make(chan bool, 1)
				task := l.NewTask(func() { ran <- true })
				for n := range 5000 {
					if (i+n)%2 == 0 {
						task.Wake()
					} else {
						task.After(0)
					}
					select {
					case <-ran:
					case <-time.After(20 * time.Second):
						t.Errorf("wake %d was lost", n)
						return
					}
				}
			})
		}
		wakers.Wait()
	})
}

func TestWakesCoalesce(t *testing.T) {
	eachParker(t, func(t *testing.T, l *Loop) {
		var runs atomic.Int32
		task := l.NewTask(func() { runs.Add(1) })
		release := hold(t, l)
		for range 100 {
			task.Wake()
		}
		release()
		settle(t, l)
		if n := runs.Load(); n != 1 {
			t.Errorf("100 wakes gave %d runs, want 1", n)
		}
	})
}

func TestWakeAndTurnDoNotAllocate(t *testing.T) {
	eachParker(t, func(t *testing.T, l *Loop) {
		ran := make(chan bool)
		task := l.NewTask(func() { ran <- true })
		if n := testing.AllocsPerRun(500, func() { task.Wake(); <-ran }); n != 0 {
			t.Errorf("a wake and its turn allocate %v times", n)
		}
	})
}

func TestTimerIsReplacedAndNeverEarly(t *testing.T) {
	eachParker(t, func(t *testing.T, l *Loop) {
		ran := make(chan time.Time, 4)
		task := l.NewTask(func() { ran <- time.Now() })
		task.After(time.Hour)
		settle(t, l)
		set := time.Now()
		task.After(30 * time.Millisecond)
		if waited := receive(t, ran).Sub(set); waited < 30*time.Millisecond {
			t.Errorf("a 30 ms timer ran after %v", waited)
		}

		release := hold(t, l)
		task.After(0)
		task.After(never)
		release()
		settle(t, l)
		if len(ran) > 0 {
			t.Error("a timer ran though it was replaced")
		}
	})
}

func TestTaskCanSetItsOwnTimer(t *testing.T) {
	eachParker(t, func(t *testing.T, l *Loop) {
		done, left := make(chan bool), 5
		var task *Task
		task = l.NewTask(func() {
			if left--; left == 0 {
				close(done)
				return
			}
			task.After(time.Millisecond)
		})
		task.Wake()
		receive(t, done)
	})
}

func TestIdleLoopDoesNotTurn(t *testing.T) {
	eachParker(t, func(t *testing.T, l *Loop) {
		settle(t, l)
		wantParked(t)
	})
}

// wantParked allows for the turns that were under way.
func wantParked(t *testing.T) {
	t.Helper()
	before := turns.Load()
	time.Sleep(100 * time.Millisecond)
	if n := turns.Load() - before; n > 3 {
		t.Errorf("the loop turned %d times with nothing to do", n)
	}
}

func TestRemoveTaskFromCallback(t *testing.T) {
	eachParker(t, func(t *testing.T, l *Loop) {
		var runs atomic.Int32
		var first, second *Task
		first = l.NewTask(func() {
			runs.Add(1)
			first.Wake()
			first.Remove()
			second.Remove()
		})
		second = l.NewTask(func() { t.Error("a removed task ran") })
		release := hold(t, l)
		first.Wake()
		second.Wake()
		release()
		settle(t, l)
		if n := runs.Load(); n != 1 {
			t.Errorf("a task that removed itself ran %d times", n)
		}
	})
}

func TestPanicIsReportedAndLoopGoesOn(t *testing.T) {
	eachParker(t, func(t *testing.T, l *Loop) {
		l.NewTask(func() { panic("out of cheese") }).Wake()
		settle(t, l)
		if s := ReadStatus(pipe.Key{}); !strings.Contains(s.LastError, "out of cheese") {
			t.Errorf("status = %+v", s)
		}
	})
}

func acquire(t *testing.T) *Loop {
	t.Helper()
	l, err := Acquire(pipe.Key{})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestLastReleaseFreesEverything(t *testing.T) {
	leaktest.Check(t)
	a, b := acquire(t), acquire(t)
	if a != b {
		t.Fatal("two holders got two loops")
	}
	task := a.NewTask(func() { t.Error("a task ran after the loop stopped") })
	a.Release()
	settle(t, b)
	b.Release()
	select {
	case <-b.done:
	default:
		t.Error("Release returned before the loop ended")
	}
	task.Wake()
	task.After(0)
	task.Remove()
	if s := ReadStatus(pipe.Key{}); s.Waits != "none" {
		t.Errorf("status = %+v", s)
	}

	again := acquire(t)
	defer again.Release()
	settle(t, again)
}

func TestReleaseFromCallback(t *testing.T) {
	leaktest.Check(t)
	l := acquire(t)
	l.NewTask(l.Release).Wake()
	receive(t, l.done)
}
