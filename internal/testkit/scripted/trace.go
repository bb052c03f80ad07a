package scripted

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// The types of event, as the Go distribution's internal/trace/tracev2 numbers them.
const (
	noEvent = iota
	evBatch
	evStacks
	evStack
	evStrings
	evString
	evSamples
	evSample
	evFrequency
	evCreate          = 14
	evStart           = 16
	evDestroy         = 17
	evStop            = 19
	evBlock           = 20
	evUnblock         = 21
	evSyscallBegin    = 22
	evSyscallEnd      = 23
	evStatus          = 25
	evStopWorld       = 26
	evStartWorld      = 27
	evAssistBegin     = 35
	evAssistEnd       = 36
	evLog             = 44
	evStatusStack     = 48
	evSync            = 50
	evClockSnapshot   = 51
	evEndOfGeneration = 52
)

const (
	// The clock is so fine that the steps of one moment can each have a tick, which keeps them in order.
	ticksPerNanosecond = 1000
	// Each goroutine has the thread with its own id. What nobody does happens on systemThread.
	systemThread = 0
	noThread     = math.MaxUint64
)

var statusOf = map[frames.State]uint64{frames.Runnable: 1, frames.Running: 2, frames.Syscall: 3, frames.Waiting: 4}

// Generations returns the execution trace.
func (r *Recording) Generations() (all []*gotrace.Generation) {
	steps := slices.Clone(r.steps)
	slices.SortStableFunc(steps, byTime)
	until := func(at time.Duration) (first []step) {
		n, _ := slices.BinarySearchFunc(steps, step{at: at}, byTime)
		first, steps = steps[:n], steps[n:]
		return first
	}
	where := r.newPositions()
	for _, s := range until(r.TraceFrom) {
		where.apply(&s)
	}
	for from := r.TraceFrom; from < r.length; from += time.Second {
		to := min(from+time.Second, r.length)
		e := encoder{r: r, from: from, number: uint64(len(all) + 1), threads: map[uint64]*thread{}, sequence: map[uint64]uint64{}}
		all = append(all, &gotrace.Generation{Number: e.number, From: Time(from), To: Time(to), Data: e.encode(where, until(to), to)})
	}
	return all
}

// encoder writes one generation.
type encoder struct {
	r        *Recording
	number   uint64
	from     time.Duration
	now      uint64 // in ticks
	threads  map[uint64]*thread
	sequence map[uint64]uint64 // by goroutine

	texts                    map[string]uint64
	stackIDs                 map[*event.Stack]uint64
	strings, stacks, samples []byte
}

type thread struct {
	events []byte
	last   uint64
}

func appendEvent(b []byte, kind byte, values ...uint64) []byte {
	return appendUvarints(append(b, kind), values...)
}

func appendUvarints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

func (e *encoder) encode(where positions, steps []step, to time.Duration) []byte {
	e.texts, e.stackIDs = map[string]uint64{}, map[*event.Stack]uint64{nil: 0}
	// As in the runtime, only a goroutine that does nothing all the while has its stack told.
	moves := make([]bool, len(where))
	for _, s := range steps {
		for _, g := range []*Goroutine{s.g, s.other} {
			if g != nil {
				moves[g.ID] = true
			}
		}
	}
	for i, p := range where {
		if id := uint64(i); moves[id] && p.state > frames.Gone {
			e.write(id, e.from, evStatus, id, id, statusOf[p.state])
		}
	}
	for _, s := range steps {
		e.step(&s)
		where.apply(&s)
	}
	for i, p := range where {
		if id := uint64(i); !moves[id] && p.state > frames.Gone {
			e.write(noThread, to-1, evStatusStack, id, id, statusOf[p.state], e.stack(p.stack))
		}
	}
	// Every process has goroutines of the runtime's that only wait, and so each generation has a step at its end.
	e.write(noThread, to-1, evStatusStack, uint64(len(where)), 0, statusOf[frames.Waiting], e.stack("runtime.gcBgMarkWorker runtime.gcBgMarkStartWorkers.gowrap1"))

	data := []byte("go 1.26 trace\x00\x00\x00")
	batch := func(thread uint64, body ...byte) {
		data = append(appendEvent(data, evBatch, e.number, thread, 0, uint64(len(body))), body...)
	}
	clocks := appendEvent([]byte{evSync}, evFrequency, ticksPerNanosecond*1e9)
	batch(noThread, appendEvent(clocks, evClockSnapshot, 0, 1, uint64(Time(e.from)/1e9), uint64(Time(e.from)%1e9))...)
	for _, id := range slices.Sorted(maps.Keys(e.threads)) {
		batch(id, e.threads[id].events...)
	}
	batch(noThread, append([]byte{evSamples}, e.samples...)...)
	batch(noThread, append([]byte{evStacks}, e.stacks...)...)
	batch(noThread, append([]byte{evStrings}, e.strings...)...)
	return append(data, evEndOfGeneration)
}

func (e *encoder) tick(at time.Duration) uint64 {
	e.now = max(e.now+1, uint64(at-e.from)*ticksPerNanosecond)
	return e.now
}

func (e *encoder) write(id uint64, at time.Duration, kind byte, args ...uint64) {
	if e.threads[id] == nil {
		e.threads[id] = &thread{}
	}
	t := e.threads[id]
	t.events = appendUvarints(appendEvent(t.events, kind, e.tick(at)-t.last), args...)
	t.last = e.now
}

func (e *encoder) step(s *step) {
	id := uint64(systemThread)
	if s.g != nil {
		id = s.g.ID
	}
	var args []uint64
	switch s.kind {
	case noEvent:
		return
	case evSample:
		e.samples = appendEvent(e.samples, evSample, e.tick(s.at), id, 0, id, e.stack(s.stack))
		return
	case evCreate:
		args = []uint64{s.other.ID, e.stack(s.otherStack), e.stack(s.stack)}
	case evStart:
		e.sequence[id]++
		args = []uint64{id, e.sequence[id]}
	case evUnblock:
		e.sequence[s.other.ID]++
		args = []uint64{s.other.ID, e.sequence[s.other.ID], e.stack(s.stack)}
	case evStop, evBlock, evSyscallBegin: // with no reason, the stack says what the wait is for
		args = []uint64{0, e.stack(s.stack)}
	case evAssistBegin:
		args = []uint64{e.stack(s.stack)}
	case evStopWorld:
		args = []uint64{e.text("GC mark termination"), 0}
	case evLog:
		category, message, ok := s.activity.mark(s.ends)
		if !ok || !e.r.takes(s.activity.schema.Provider) {
			return
		}
		args = []uint64{0, e.text(category), e.text(message), 0}
	}
	e.write(id, s.at, s.kind, args...)
}

func (e *encoder) text(s string) uint64 {
	if e.texts[s] == 0 {
		e.texts[s] = uint64(len(e.texts) + 1)
		e.strings = event.AppendString(appendEvent(e.strings, evString, e.texts[s]), s)
	}
	return e.texts[s]
}

func (e *encoder) stack(funcs string) uint64 {
	s := e.r.Stack(funcs)
	id, known := e.stackIDs[s]
	if !known {
		id = uint64(len(e.stackIDs))
		e.stackIDs[s], e.stacks = id, appendEvent(e.stacks, evStack, id, uint64(len(s.Frames)))
		for _, f := range s.Frames {
			address := fnv.New64a()
			address.Write(strconv.AppendInt([]byte(f.Func+":"), int64(f.Line), 10))
			e.stacks = appendUvarints(e.stacks, address.Sum64(), e.text(f.Func), e.text(f.File), uint64(f.Line))
		}
	}
	return id
}
