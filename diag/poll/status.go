package poll

import (
	"sync"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Status describes the loop. Its counts run from the start of the process.
type Status struct {
	// Waits is "epoll" or "channel", and "none" while the loop is not running.
	Waits       string `json:"waits"`
	Tasks       int    `json:"tasks"`
	Descriptors int    `json:"descriptors"`
	Turns       uint64 `json:"turns"`
	Errors      uint64 `json:"errors"`
	LastError   string `json:"lastError,omitempty"`
}

var turns atomic.Uint64

var failures struct {
	sync.Mutex
	count uint64
	last  string
}

// report keeps err, unless nil, for Status. The host's output is not ours to print on.
func report(err error) {
	if err == nil {
		return
	}
	failures.Lock()
	defer failures.Unlock()
	failures.count++
	failures.last = err.Error()
}

// ReadStatus describes the process's loop without starting it.
func ReadStatus(pipe.Key) Status {
	s := Status{Waits: "none", Turns: turns.Load()}
	failures.Lock()
	s.Errors, s.LastError = failures.count, failures.last
	failures.Unlock()

	shared.mu.Lock()
	defer shared.mu.Unlock()
	if l := shared.loop; l != nil {
		tasks, watches := l.members()
		s.Waits, s.Tasks, s.Descriptors = l.parker.name(), len(tasks), len(watches)
	}
	return s
}
