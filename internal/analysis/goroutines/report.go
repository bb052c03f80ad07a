package goroutines

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Report is a process's goroutines, in groups. diagpipe's own and the runtime's are left out.
type Report struct {
	Summary  string        `json:"summary"`
	Process  event.Process `json:"process"`
	Duration time.Duration `json:"durationNs"`
	Total    int64         `json:"total"`
	Growth   int64         `json:"growth"`
	Deadlock *Deadlock     `json:"deadlock,omitempty"`
	// Groups has those that grow or are stuck first, then the largest.
	Groups []*Group `json:"groups"`
	Notes  []string `json:"notes"`

	// Counts is how many times the goroutines were counted.
	Counts int `json:"-"`
	// Traced says that single goroutines were followed, so that AtLeast and Ended are known.
	Traced bool `json:"traced"`
}

// Group is the goroutines that are in one state, at one stack of the user's code.
type Group struct {
	Summary   string  `json:"summary"`
	Count     int64   `json:"count"`
	Growth    int64   `json:"growth"`
	PerSecond float64 `json:"perSecond"`
	Growing   bool    `json:"growing,omitempty"`
	Stuck     bool    `json:"stuck,omitempty"`
	// Idle says that they only wait for work.
	Idle bool `json:"idle,omitempty"`
	// Serving says that each is the handler of a request.
	Serving bool   `json:"serving,omitempty"`
	State   string `json:"state"`
	// AtLeast is the longest that any of them has been seen to wait without moving.
	AtLeast time.Duration `json:"atLeastNs,omitempty"`
	// Unmoved is how many did not move in the second half of the time watched, or more.
	Unmoved int64 `json:"unmoved,omitempty"`
	// Left is how many waits here ended.
	Left int64 `json:"left,omitempty"`

	At      words.Frame `json:"at"`
	Library string      `json:"library,omitempty"`
	// Entry is the function that they were started on. StartedBy is where, if any start was seen.
	Entry     words.Frame  `json:"entry"`
	StartedBy *words.Frame `json:"startedBy,omitempty"`
	// Routes are those of the requests that they serve, or that started them.
	Routes []Route       `json:"routes,omitempty"`
	Stack  []words.Frame `json:"stack"`

	*tally
	companion bool
}

// Route is the part of a group that one route is behind.
type Route struct {
	Route string `json:"route"`
	Count int64  `json:"count"`
}

// Deadlock is all the waits for a mutex that never moved.
type Deadlock struct {
	Summary string `json:"summary"`
	// Guess says that only their number was seen never to fall.
	Guess bool   `json:"guess,omitempty"`
	Locks []Lock `json:"locks"`
}

// Lock is a line that locks, and how many goroutines wait there.
type Lock struct {
	words.Frame
	Count int64 `json:"count"`
}
