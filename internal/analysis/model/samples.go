package model

import (
	"cmp"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Samples adds samples up by the user's function, over time. A profile's sum has no time,
// and growth is what the rules ask about.
type Samples struct {
	Functions map[string]*Function
	CPU       int64 // of all samples

	room  *room
	sites map[uint64]*heapSite
	// Samples with one stack often come in a row.
	lastStack    *event.Stack
	lastFunction *Function
}

// Function is one function, with all that it calls outside the user's code.
type Function struct {
	At             Frame // the line of its heaviest sample
	CPU, Allocated int64
	Heap           HeapBytes
	// FreedLately is the part of Heap.Freed that was freed during the recording.
	FreedLately int64
	// The history of Allocated, of Heap.Live, and of Heap.Live + Heap.Recent. Each has a
	// point only where it changed.
	AllocatedAt, LiveAt, HeldAt trend.Series

	heaviest int64
}

// HeapBytes is what go.heap says of a site, or of all the sites of a function. No
// collection has yet told whether Recent is alive.
type HeapBytes struct{ Live, Recent, Freed int64 }

type heapSite struct {
	function *Function
	HeapBytes
}

// HasHeap reports whether there are samples of live memory.
func (s *Samples) HasHeap() bool { return len(s.sites) > 0 }

// Top returns the function that has the most of something, and how much, or nil.
func (s *Samples) Top(amount func(*Function) int64) (top *Function, most int64) {
	for _, f := range s.Functions {
		if n := amount(f); n > 0 && (top == nil || cmp.Or(cmp.Compare(n, most), cmp.Compare(top.At.Func, f.At.Func)) > 0) {
			top, most = f, n
		}
	}
	return top, most
}

func (s *Samples) add(program frames.Program, r *event.Record) {
	if !r.Schema.IsSample() || r.Stack == nil {
		return
	}
	weight := max(r.Weight(), 0)
	switch r.Schema.Measure {
	case event.MeasureCPU:
		s.CPU += weight
		if f := s.functionOf(program, r); f != nil {
			f.CPU += weight
		}
	case event.MeasureAlloc:
		if f := s.functionOf(program, r); f != nil {
			f.Allocated += weight
			s.addPoint(&f.AllocatedAt, r.Time, f.Allocated)
		}
	case event.MeasureLive:
		s.addLive(program, r)
	}
}

// functionOf returns the function of a sample. It returns nil for diagpipe's and the runtime's own work.
func (s *Samples) functionOf(program frames.Program, r *event.Record) *Function {
	if r.Stack == s.lastStack {
		return s.lastFunction
	}
	s.lastStack, s.lastFunction = r.Stack, nil
	stack := r.Stack.Frames
	if len(stack) == 0 || program.Housekeeping(stack) || isRecording(program, stack) {
		return nil
	}
	at := program.Place(stack)
	f := s.Functions[at.Func]
	if f == nil {
		if f = allocate(s.room, Function{}, len(at.Func)+len(at.File)); f == nil || !put(s.room, &s.Functions, at.Func, f) {
			return nil
		}
	}
	if r.Weight() >= f.heaviest {
		f.At, f.heaviest = words.FrameOf(at), r.Weight()
	}
	s.lastFunction = f
	return f
}

// isRecording reports whether a stack is in diagpipe's code, on behalf of recording.
func isRecording(program frames.Program, stack []event.Frame) bool {
	for _, frame := range stack {
		switch program.Owner(frame) {
		case frames.Ours:
			return frames.TraitsOf(stack).Has(frames.OurWrite)
		case frames.User, frames.ThirdParty:
			return false
		}
	}
	return false
}

func (s *Samples) addLive(program frames.Program, r *event.Record) {
	id := uint64(r.IntField("site", event.KindUint64))
	site := s.sites[id]
	first := site == nil
	if first {
		if site = allocate(s.room, heapSite{function: s.functionOf(program, r)}, 0); site == nil || !put(s.room, &s.sites, id, site) {
			return
		}
	}
	f := site.function
	if f == nil {
		return
	}
	now := HeapBytes{r.Weight(), r.IntField("recent", event.KindInt64), r.IntField("freed", event.KindInt64)}
	change := HeapBytes{now.Live - site.Live, now.Recent - site.Recent, now.Freed - site.Freed}
	if first { // what a site had when it was first seen is no growth
		raise(f.LiveAt, change.Live)
		raise(f.HeldAt, change.Live+change.Recent)
	} else {
		f.FreedLately += change.Freed
	}
	f.Heap, site.HeapBytes = HeapBytes{f.Heap.Live + change.Live, f.Heap.Recent + change.Recent, f.Heap.Freed + change.Freed}, now
	s.addPoint(&f.LiveAt, r.Time, f.Heap.Live)
	s.addPoint(&f.HeldAt, r.Time, f.Heap.Live+f.Heap.Recent)
}

func raise(s trend.Series, by int64) {
	for i := range s {
		s[i].Value += by
	}
}

func (s *Samples) addPoint(series *trend.Series, at, value int64) {
	// A full series doubles.
	if len(*series) < cap(*series) || s.room.take(2*max(len(*series), 1)*sizeOf[trend.Point]()) {
		*series = series.Add(at, value)
	}
}
