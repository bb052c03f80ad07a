package gotrace

import (
	"github.com/diagpipe/diagpipe/internal/frames"
)

// State is what a goroutine is doing.
type State = frames.State

// The states, which package frames describes.
const (
	Unknown   = frames.Unknown
	Gone      = frames.Gone
	Running   = frames.Running
	Runnable  = frames.Runnable
	Syscall   = frames.Syscall
	GC        = frames.GC
	Mutex     = frames.Mutex
	Sync      = frames.Sync
	Select    = frames.Select
	Receive   = frames.Receive
	Send      = frames.Send
	Network   = frames.Network
	Sleep     = frames.Sleep
	Waiting   = frames.Waiting
	Coroutine = frames.Coroutine
)

// waitState names a wait by the runtime's reason. The trace gives none for a wait
// that began in an earlier generation, and one for every kind of semaphore: there
// the stack decides.
func waitState(reason []byte, byStack State) State {
	switch string(reason) {
	case "network":
		return Network
	case "select":
		return Select
	case "chan receive":
		return Receive
	case "chan send":
		return Send
	case "sleep":
		return Sleep
	case "sync.(*Cond).Wait":
		return Sync
	case "preempted":
		return Runnable
	case "GC mark assist wait for work", "wait until GC ends", "GC weak to strong wait":
		return GC
	case "sync":
		if byStack == Waiting {
			return Sync
		}
	}
	return byStack
}
