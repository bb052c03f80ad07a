package model

// Kind is a way to spend time. Answers give it as it is.
type Kind string

// The kinds that a request's time is split into.
const (
	Running  Kind = "running"
	Runnable Kind = "runnable" // waiting for a CPU
	Lock     Kind = "lock"
	Channel  Kind = "channel" // also a WaitGroup or a Cond
	Network  Kind = "network"
	Sleep    Kind = "sleep"
	Syscall  Kind = "syscall"
	GC       Kind = "gc"
	Unknown  Kind = "unknown"
)

var splitOrder = []Kind{Running, Runnable, Lock, Channel, Network, Sleep, Syscall, GC, Unknown}

// Waits and causes have these finer kinds as well.
const (
	InCall  Kind = "call"    // an outbound HTTP call, or a call that an integration recorded
	Pool    Kind = "pool"    // a free slot or connection
	Timeout Kind = "timeout" // a wait that a deadline or a cancellation ended
	Child   Kind = "child"   // a goroutine that the request started
)

// HasPlace reports whether time of this kind is told apart by where it was spent.
func (k Kind) HasPlace() bool { return k != Running && k != Runnable && k != GC && k != Unknown }

// IsRemote reports whether it is a wait for another system.
func (k Kind) IsRemote() bool { return k == Network || k == InCall }

// IsAmbient reports whether it is what any goroutine of a busy process meets, wherever it is.
func (k Kind) IsAmbient() bool { return k == Runnable || k == GC }
