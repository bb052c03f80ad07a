//go:build linux && (amd64 || arm64)

package sampler

import (
	"context"
	"hash/fnv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// loop is what a test's loop needs. It ends when done is closed, ctx has ended, stop is set and next is nil.
type loop struct {
	done, never chan int
	stop        atomic.Bool
	next        atomic.Pointer[loop]
	sum         uint64
	mu          sync.Mutex
	ctx         context.Context
	step        func()
}

func (l *loop) awaitsFlag() {
	for !l.stop.Load() {
	}
}

func (l *loop) walksList() {
	for l != nil {
		l = l.next.Load()
	}
}

func (l *loop) countsTurns() {
	for {
		select {
		case <-l.done:
			return
		default:
			l.sum++
		}
	}
}

func (l *loop) shiftsInDefault() {
	for {
		select {
		case <-l.done:
			return
		default:
			l.sum ^= l.sum << 13
			l.sum ^= l.sum >> 7
		}
	}
}

func (l *loop) hashesInDefault() {
	for {
		select {
		case <-l.done:
			return
		case <-l.never:
		default:
			h := fnv.New64a()
			_, _ = h.Write([]byte("a few bytes"))
			l.sum = h.Sum64()
		}
	}
}

func (l *loop) takesFromClosed() {
	close(l.never)
	for {
		select {
		case <-l.done:
			return
		case n := <-l.never:
			l.sum = l.sum*31 ^ uint64(n)
		}
	}
}

//go:noinline
func (l *loop) isDone() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *loop) asksHelper() {
	for !l.isDone() {
		l.sum = l.sum*l.sum ^ 5
	}
}

func (l *loop) onlyAsksHelper() {
	for !l.isDone() {
	}
}

func (l *loop) callsInDefault() {
	for {
		select {
		case <-l.done:
			return
		default:
			l.step()
		}
	}
}

func (l *loop) awaitsContext() {
	for {
		select {
		case <-l.ctx.Done():
			return
		default: //nolint:staticcheck // the fault
		}
	}
}

func (l *loop) worksUnderLock() {
	for !l.stop.Load() {
		l.mu.Lock()
		l.sum = l.sum*l.sum ^ 5
		l.mu.Unlock()
	}
}

func (l *loop) looksUnderLock() {
	for stop := false; !stop; {
		l.mu.Lock()
		stop = l.stop.Load()
		l.mu.Unlock()
	}
}

func TestLoopsAreLabelledByTheirCode(t *testing.T) {
	if rt.Race {
		t.Skip("the race detector puts calls in every loop")
	}
	const enough = 12
	setUpSignal(t)
	for _, c := range []struct {
		name, want string
		run        func(*loop)
	}{
		{"awaitsFlag", event.IdleLoop, (*loop).awaitsFlag}, {"walksList", "", (*loop).walksList},
		{"countsTurns", "", (*loop).countsTurns}, {"takesFromClosed", "", (*loop).takesFromClosed},
		{"shiftsInDefault", event.WorkingLoop, (*loop).shiftsInDefault}, {"hashesInDefault", event.WorkingLoop, (*loop).hashesInDefault},
		{"asksHelper", event.WorkingLoop, (*loop).asksHelper}, {"onlyAsksHelper", "", (*loop).onlyAsksHelper},
		{"callsInDefault", event.WorkingLoop, (*loop).callsInDefault}, {"awaitsContext", "", (*loop).awaitsContext},
		{"worksUnderLock", event.WorkingLoop, (*loop).worksUnderLock}, {"looksUnderLock", "", (*loop).looksUnderLock},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			s, l := open(t, "engine=signal", "hz=1000"), &loop{done: make(chan int), never: make(chan int), ctx: ctx, step: func() {}}
			l.next.Store(l)
			var running sync.WaitGroup
			running.Go(func() { c.run(l) })
			defer running.Wait()
			defer func() { cancel(); close(l.done); l.stop.Store(true); l.next.Store(nil) }()
			count := func(matches func(label string) bool) int64 {
				return s.sum(func(x *taken) bool {
					return x.in(c.name) && matches((&event.Record{Labels: x.Labels}).Label(event.LoopLabel))
				}).count
			}
			waitFor(t, "samples with the label", func() bool { return count(func(label string) bool { return label == c.want }) >= enough })
			if n := count(func(label string) bool { return label != "" && label != c.want }); n > 0 {
				t.Errorf("%d samples have another label", n)
			}
		})
	}
}
