package model

import (
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Frame is one call of a stack.
type Frame = words.Frame

// Stack is a call stack, with what package frames says of it worked out once.
type Stack struct {
	Frames []Frame // leaf first
	// Place is the frame to send a reader to: the user's innermost, if there is one.
	Place      Frame
	LockCaller Frame
	// Called is the function that Place called, and Library what that belongs to.
	Called  string
	Library frames.Library
	// Path is the same number, in any recording, for all stacks whose user's frames and library
	// are the same. For a stack without the user's code, Place stands in for those frames.
	Path uint64
	// Callers are the user's frames that led directly to Place, innermost first.
	Callers []Frame
	// AtPool says that the wait is for a slot of a pool that package frames knows.
	AtPool bool

	server       string // the module whose frames stand in for the user's, if any
	recorded     []event.Frame
	traits       frames.Traits
	housekeeping bool
	program      *frames.Program
}

// NoStack stands for a stack that is not known, or that there was no room for.
var NoStack = &Stack{program: &frames.Program{}}

// Has reports whether any function on the stack has one of some traits.
func (s *Stack) Has(some frames.Traits) bool { return s.traits.Has(some) }

// IsRemote reports whether the stack is inside the client of another system.
func (s *Stack) IsRemote() bool { return s.Library.System != "" }

// IsUsers reports whether any of the user's code is on the stack.
func (s *Stack) IsUsers() bool {
	return slices.ContainsFunc(s.Frames, func(f Frame) bool { return f.User })
}

// WaitsForNews reports whether a wait here is of a kind that may be long on purpose.
func (s *Stack) WaitsForNews(state frames.State) bool { return s.program.IsLongPoll(s.recorded, state) }

// Idleness says whether a goroutine here only waits for work.
func (s *Stack) Idleness(state frames.State) frames.Idleness {
	return s.program.Idleness(s.recorded, state)
}

// LockOwner says whose code locks here.
func (s *Stack) LockOwner() frames.Owner {
	return s.program.In(s.recorded).Owner(frames.LockCaller(s.recorded))
}

// Uses reports whether any frame belongs to a library.
func (s *Stack) Uses(library frames.Library) bool {
	return library.Name != "" && slices.ContainsFunc(s.recorded, func(f event.Frame) bool { return s.program.LibraryOf(f).Name == library.Name })
}

// FrameIn returns the innermost frame of a function.
func (s *Stack) FrameIn(function string) (Frame, bool) {
	for _, f := range s.Frames {
		if f.Func == function {
			return f, true
		}
	}
	return Frame{}, false
}

// Main returns the user's function that a goroutine runs, past the closure that starts it.
func (s *Stack) Main() Frame {
	var found, inner Frame
	for _, f := range s.program.UserFrames(s.recorded) {
		found, inner = s.frameOf(f), found
	}
	if inner.User && (strings.Contains(found.Func, ".func") || strings.Contains(found.Func, ".gowrap")) {
		return inner
	}
	return found
}

// IsUsersBeside reports whether the stack's place is the user's, as another stack's is. By itself,
// the reader goroutine of a driver that nobody knows looks like a server's.
func (s *Stack) IsUsersBeside(other *Stack) bool {
	return s.Place.User && (s.server == "" || s.server == other.server)
}

// SharesCaller reports whether a function of the user's is on both stacks.
func (s *Stack) SharesCaller(other *Stack) bool {
	return slices.ContainsFunc(s.Frames, func(f Frame) bool {
		_, shared := other.FrameIn(f.Func)
		return f.User && shared
	})
}

// SameQueue reports whether two waits are for the same pool, as far as stacks can tell.
func SameQueue(a, b *Stack) bool {
	return a.AtPool && b.AtPool && a.Library == b.Library || a.AtPool == b.AtPool && a.Place == b.Place
}

// stackTable describes the stacks of one recording.
type stackTable struct {
	program   frames.Program
	room      *room
	byPointer map[*event.Stack]*Stack
}

// ofRecord describes the stack of a record, which may be nil.
func (t *stackTable) ofRecord(recorded *event.Stack) *Stack {
	if recorded == nil {
		return NoStack
	}
	s := t.byPointer[recorded]
	if s == nil {
		if s = t.describe(recorded.Frames); s != NoStack {
			put(t.room, &t.byPointer, recorded, s)
		}
	}
	return s
}

const maxCallers = 2

func (t *stackTable) describe(all []event.Frame) *Stack {
	if len(all) == 0 {
		return NoStack
	}
	s := allocate(t.room, Stack{recorded: all, program: &t.program}, len(all)*(sizeOf[Frame]()+sizeOf[event.Frame]()))
	if s == nil {
		return NoStack
	}
	site := t.program.Site(all)
	s.Frames, s.traits, s.housekeeping = words.StackOf(t.program, all), frames.TraitsOf(all), t.program.Housekeeping(all)
	s.Called, s.Library, s.server, s.AtPool = site.Called.Func, site.Library, site.Server, site.WaitsForPool(all)
	s.Place, s.LockCaller = s.frameOf(t.program.Place(all)), s.frameOf(frames.LockCaller(all))
	key := []byte(s.Library.Name + " " + s.Place.Func)
	for _, f := range s.Frames {
		if f.User {
			key = strconv.AppendInt(append(key, f.Func...), int64(f.Line), 10)
		}
	}
	hash := fnv.New64a()
	hash.Write(key)
	s.Path = hash.Sum64()
	for i := site.Index + 1; site.Index >= 0 && i < len(all) && s.Frames[i].User && len(s.Callers) < maxCallers; i++ {
		s.Callers = append(s.Callers, s.Frames[i])
	}
	return s
}

// frameOf returns one of the recorded frames as answers give it, or zero.
func (s *Stack) frameOf(f event.Frame) Frame {
	if i := slices.Index(s.recorded, f); i >= 0 {
		return s.Frames[i]
	}
	return Frame{}
}
