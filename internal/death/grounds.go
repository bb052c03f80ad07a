package death

// Grounds is what a judgement rests on, beyond what its [Death] stores.
type Grounds struct {
	*Evidence

	// Crashed says that there was a crash text.
	Crashed bool
	// Bystander was running at a crash that any code could have met.
	Bystander *Frame
	// HugeAllocation is the size of the one object that there was no memory for, if that was no ordinary one.
	HugeAllocation int64

	// Involvement is that of the goroutine which crashed, and Route what its label says.
	Involvement Involvement
	Route       string

	// AtLimit is set if memory had reached its limit, or was about to.
	AtLimit *AtLimit
	// StalledRequest is the one behind the doubt [Stalled].
	StalledRequest Request
}

// Involvement says what a goroutine had to do with a request, whether or not the death can name that.
type Involvement int

// The involvements.
const (
	Uninvolved Involvement = iota
	Serving
	StartedByRequest
)

// AtLimit is the last reading of memory. If that is short of the limit, one of PerSecond and JustTaken bridges the gap.
type AtLimit struct {
	Reading
	PerSecond, JustTaken int64
}
