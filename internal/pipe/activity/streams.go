package activity

import (
	"sync"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// streamStarts has the return addresses of the calls that have started a declared request as a stream. A request
// that began while nobody listened is known only from its goroutine's code, which does not show that it may wait for ever.
var streamStarts = struct {
	sync.Mutex
	at map[uintptr]bool
}{at: map[uintptr]bool{}}

// NoteStream is called by the function that starts a stream, whether or not anybody listens.
func NoteStream() {
	var pcs [3]uintptr
	rt.Callers(pcs[:])
	streamStarts.Lock()
	defer streamStarts.Unlock()
	for _, pc := range pcs {
		streamStarts.at[pc] = true
	}
}

// StartsStream reports whether the call before a return address has ever started a stream.
func StartsStream(returnAddress uintptr) bool {
	streamStarts.Lock()
	defer streamStarts.Unlock()
	return streamStarts.at[returnAddress]
}
