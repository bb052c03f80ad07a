package heapwalk

import (
	"errors"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// ErrNoMemory says that [Options.Memory] refused what a walk cannot do without.
var ErrNoMemory = errors.New("there is no room for the walk's tables")

// Owner says whose code a function, variable or type is. An object that several roots
// reach goes to the root whose owner comes first here.
type Owner uint8

// The owners.
const (
	User Owner = iota
	Library
	// Ours is diagpipe, and System the runtime. Both point at much that is not theirs.
	Ours
	System
)

// OwnerOf is the [Options.Owner] of a program.
func OwnerOf(program frames.Program, name string) Owner {
	switch owner := program.Owner(event.Frame{Func: name}); {
	case owner == frames.User:
		return User
	case owner == frames.Ours:
		return Ours
	// Package sync has a list of all pools, and package trace points to the recorder of whoever started it.
	case owner == frames.Nobody, frames.IsRuntime(name), strings.HasPrefix(name, "runtime/trace."):
		return System
	}
	return Library
}

// Options configures a [Walker].
type Options struct {
	// Memory is charged for all tables. The caller closes it after the Walker.
	Memory *memory.Account
	// Owner classifies a name that begins with an import path, such as net/http.Server.
	Owner func(name string) Owner
}

// RootKind says what a root is.
type RootKind string

// The kinds of root.
const (
	Global  RootKind = "global"
	Stack   RootKind = "stack"
	Runtime RootKind = "runtime" // timers, finalizers and the scheduler's own objects
	Unknown RootKind = "unknown" // there was no room to remember which root reached it
)

// Timers is the name of the root of what pending timers hold.
const Timers = "timers"

// The names of the roots of objects that nothing else reaches, and whose function the runtime has yet to call.
const (
	QueuedFinalizers = "finalizers that are waiting to run"
	QueuedCleanups   = "cleanups that are waiting to run"
)

// Node is a root, or all objects that were first reached by one path from a root.
// It keeps its identity from one walk to the next.
type Node struct {
	Parent   *Node // nil for a root
	Children []*Node

	Kind    RootKind // of a root
	Field   string   // where in the parent the pointer is: ".buf", "[value]" or ""
	Name    string   // a root's name, or the objects' type; "" if that is unknown
	Package string   // of the type, or of its elements
	Owner   Owner

	Guessed    bool // the type was chosen by the objects' shape
	Linked     bool // the objects point to more of their kind, which are counted here too
	Collection bool // a map, slice or channel
	Abstract   bool // the pointer is a func, or an interface with methods, so the parent need not know what it is
	Rest       bool // stands for all paths below its parent that there was no room to tell apart

	Counts
	PreviousBytes int64 // Bytes in the walk before
}

// Counts is what the latest walk found at a node, without its children.
type Counts struct {
	Bytes   int64 // for a stack root, the size of its function's frames
	Objects int64 // a map counts as one
	// StringBytes is the length of the strings that point into these objects.
	StringBytes int64
	Goroutines  int64
	// Sites estimates, from the heap profile's samples, how many bytes each site allocated.
	Sites map[*Site]int64
	// Of Watched objects, picked as a sample, Shared says how many times each other root reached one.
	Watched int
	Shared  map[*Node]int
}

// Site is a stack that allocated, as runtime.Callers would give it.
type Site struct{ PCs []uintptr }

// Totals describes one walk.
type Totals struct {
	Bytes, Objects int64 // of the heap; stacks are not included
	// Running counts the goroutines that never paused, so that their frames could not be told apart.
	Running int
	// Faults counts the reads of memory that had been given back to the system meanwhile.
	Faults int
	// Rescanned counts the objects that found the work stack full, and were scanned later.
	Rescanned int
	// QueuesUnread says that the finalizers or cleanups that are waiting to run could not be found.
	QueuesUnread bool
	// Stripped says that the binary has no symbol table, so globals are named by their users.
	Stripped bool
}
