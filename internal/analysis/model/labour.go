package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Labour is where all goroutines spent the time of [Census.Watched], by stack. It is
// empty unless the whole range of the execution trace was read.
type Labour struct {
	Stations []*Station
	// Loops are those of the user's that have long been busy, and whose queues cannot be seen.
	Loops []Loop
}

// Station is the time that goroutines spent in one state at one stack.
type Station struct {
	Stack *Stack
	// State is Running also for the time that they waited for a CPU. That counts where they next stopped.
	State frames.State
	Total time.Duration
	Ended int64 // waits
	// Wakers counts those by the stack of the goroutine that ended them, for channels and semaphores.
	Wakers map[*Stack]int64

	Role  frames.QueueRole
	Queue string // whose queue the role is for
}

// Kind returns the way in which the time was spent.
func (s *Station) Kind() Kind { return kindOfState[s.State] }

// Receives reports whether the stack is that of a plain receive from a channel.
func (s *Stack) Receives() bool { return frames.WaitOf(s.recorded) == frames.Receive }

// labourTally follows one run of the trace.
type labourTally struct {
	*trace
	run      int64 // when it began
	stations map[stationKey]*Station
}

// stationKey is a stack and, below it, a state. Nearly every step looks one up, which is quickest for an integer.
type stationKey uint64

func (l *labourTally) step(g *tracked, was gotrace.Position, s *gotrace.Step) {
	if l.run != l.From {
		l.run, l.stations = l.From, nil
	}
	if s.Op != gotrace.Change {
		return
	}
	station := l.spend(g, was, s.Time)
	if station == nil || station.State == frames.Running {
		return
	}
	if station.Ended++; s.ByStack != 0 && station.Kind() == Channel {
		by := l.stack(s.ByStack)
		if n := station.Wakers[by]; n > 0 {
			station.Wakers[by] = n + 1
		} else {
			put(l.room, &station.Wakers, by, 1)
		}
	}
}

// spend counts the time that g was at a position, until now. It returns nil if the place is not known.
func (l *labourTally) spend(g *tracked, at gotrace.Position, now int64) *Station {
	if at.State == frames.Running || at.State == frames.Runnable || at.State == frames.GC {
		at.State, at.Stack = frames.Running, cmp.Or(g.Stack, at.Stack)
	}
	if at.Stack == 0 || at.State <= frames.Gone {
		return nil
	}
	key := stationKey(at.Stack)<<stateBits | stationKey(at.State)
	station := l.stations[key]
	if station == nil {
		station = allocate(l.room, Station{Stack: l.stack(at.Stack), State: at.State}, 0)
		if station == nil || !put(l.room, &l.stations, key, station) {
			return nil
		}
		station.Role, station.Queue = frames.QueueRoleOf(station.Stack.recorded, at.State)
	}
	station.Total += time.Duration(max(now-at.Since, 0))
	return station
}

// take ends the tally where the census was taken.
func (l *labourTally) take(c *Census) {
	if l.run != l.From {
		return
	}
	for _, g := range l.Goroutines {
		l.spend(g, g.Position, c.end)
	}
	for _, key := range slices.Sorted(maps.Keys(l.stations)) {
		push(l.room, &c.Labour.Stations, l.stations[key])
	}
	if l.inference != nil {
		c.Labour.Loops = l.inference.busyLoops(c.end)
	}
}
