package heapwalk

import "github.com/diagpipe/diagpipe/internal/event"

// WaitOptions configures a [WaitReader].
type WaitOptions struct {
	Options
	// Activity returns the open activity that a goroutine serves, or 0, given the owner of its labels.
	Activity func(owner uint64) uint64
	// IsJob reports whether a goroutine, by its id, has begun a job that has not ended.
	IsJob func(goroutine uint64) bool
	// StartsStream reports whether a call that starts a declared request has ever started a stream.
	StartsStream func(returnAddress uintptr) bool
	// IsWanted chooses the goroutines for [Waits.GroupOf].
	IsWanted func(goroutine uint64) bool
}

// Waits is one look. Its stacks are return addresses, beside the groups and holders that they belong to.
type Waits struct {
	event.WaitLook
	GroupStacks, HolderStacks [][]uintptr
	Creators                  []uintptr // of each group, or 0
	// GroupOf has the groups of some goroutines, by their id.
	GroupOf map[uint64]int
	// Loops has, for each group of work, the innermost frame that may come back to its wait, or the number of
	// frames. Connections has, for each group at a pool, the frame that seems to have a connection, or 0.
	Loops, Connections []int
}

// Queue is a channel with items in it. Stack has the return addresses of a consumer's receive.
type Queue struct {
	event.Queue
	Stack []uintptr
}
