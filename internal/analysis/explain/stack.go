package explain

import (
	"slices"
	"strconv"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// stack is a call stack, with what package frames says of it worked out once.
type stack struct {
	frames []event.Frame
	traits frames.Traits
	// place is the frame to send a reader to: the user's innermost, if there is one.
	place      Frame
	lockCaller Frame
	// called is the function that place called, and library what that belongs to.
	called  string
	library frames.Library
	// path is the same number for all stacks whose user's frames and library are the
	// same. For a stack without the user's code, its place stands in for those frames.
	path int
	// callers are the user's frames that led directly to place, innermost first.
	callers []Frame
	// pool says that the wait is for a slot of a pool that package frames knows.
	pool bool

	output []Frame
}

// emptyStack stands for a stack that is not known, or that there was no room for.
var emptyStack = &stack{}

func (s *stack) has(some frames.Traits) bool { return s.traits.Has(some) }

// remote reports whether the stack is inside the client of another system.
func (s *stack) remote() bool { return s.library.System != "" }

// frameIn returns the innermost frame of a function.
func (s *stack) frameIn(function string) (Frame, bool) {
	for _, f := range s.output {
		if f.Func == function {
			return f, true
		}
	}
	return Frame{}, false
}

// stackTable describes the stacks of one recording.
type stackTable struct {
	program   frames.Program
	room      *room
	paths     map[string]int
	byPointer map[*event.Stack]*stack
}

func newStackTable(process event.Process, r *room) *stackTable {
	return &stackTable{program: frames.For(process), room: r, paths: map[string]int{}, byPointer: map[*event.Stack]*stack{}}
}

// ofRecord describes the stack of a record, which may be nil.
func (t *stackTable) ofRecord(recorded *event.Stack) *stack {
	if recorded == nil {
		return emptyStack
	}
	s := t.byPointer[recorded]
	if s == nil {
		if s = t.describe(recorded.Frames); s != emptyStack {
			t.byPointer[recorded] = s
		}
	}
	return s
}

const maxCallers = 2

func (t *stackTable) describe(all []event.Frame) *stack {
	const pathBytes = 256
	if len(all) == 0 || !t.room.take(sizeOf[stack]()+len(all)*sizeOf[Frame]()+mapEntryBytes+pathBytes) {
		return emptyStack
	}
	site := t.program.Site(all)
	s := &stack{
		frames: all, traits: frames.TraitsOf(all), called: site.Called.Func, library: site.Library,
		place: t.frame(t.program.Place(all)), lockCaller: t.frame(frames.LockCaller(all)),
		pool: site.WaitsForPool(all), output: make([]Frame, len(all)),
	}
	key := []byte(s.library.Name + " " + s.place.Func)
	for i, f := range all {
		if s.output[i] = t.frame(f); s.output[i].User {
			key = strconv.AppendInt(append(key, f.Func...), int64(f.Line), 10)
		}
	}
	if s.path = t.paths[string(key)]; s.path == 0 {
		s.path = len(t.paths) + 1
		t.paths[string(key)] = s.path
	}
	for i := site.Index + 1; site.Index >= 0 && i < len(all) && s.output[i].User && len(s.callers) < maxCallers; i++ {
		s.callers = append(s.callers, s.output[i])
	}
	return s
}

func (t *stackTable) frame(f event.Frame) Frame {
	return Frame{Func: f.Func, File: f.File, Line: f.Line, User: t.program.Owner(f) == frames.User}
}

// uses reports whether any frame of a stack belongs to a library.
func (t *stackTable) uses(s *stack, library frames.Library) bool {
	return slices.ContainsFunc(s.frames, func(f event.Frame) bool { return t.program.LibraryOf(f).Name == library.Name })
}
