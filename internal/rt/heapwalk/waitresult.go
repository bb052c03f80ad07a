package heapwalk

import "github.com/diagpipe/diagpipe/internal/event"

// WaitOptions configures a [WaitReader].
type WaitOptions struct {
	Options
	// Activity returns the open activity that a goroutine serves, or 0, given the owner of its labels.
	Activity func(owner uint64) uint64
}

// Waits is one look. Its stacks are return addresses, beside the groups and holders that they belong to.
type Waits struct {
	event.WaitLook
	GroupStacks, HolderStacks [][]uintptr
	Creators                  []uintptr // of each group, or 0
}
