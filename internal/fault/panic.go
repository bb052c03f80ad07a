package fault

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/diagpipe/diagpipe/internal/secret"
)

// Panics describes the panics that [Contain] has stopped in this process.
type Panics struct {
	Count int    `json:"count"`
	Last  string `json:"last,omitempty"` // what panicked, the value and the stack
}

var contained struct {
	sync.Mutex
	Panics
}

// Contain runs fn and turns a panic into an error. Every goroutine and timer
// that diagpipe starts runs under it. It prints nothing, since the host's
// output is not ours; /info shows [Contained] instead.
func Contain(what string, fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%s panicked: %s", what, secret.Failure(v))
			contained.Lock()
			defer contained.Unlock()
			contained.Count++
			contained.Last = fmt.Sprintf("%v\n%s", err, debug.Stack())
		}
	}()
	fn()
	return nil
}

// Contained returns what Contain has stopped so far.
func Contained() Panics {
	contained.Lock()
	defer contained.Unlock()
	return contained.Panics
}
