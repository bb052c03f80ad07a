// Package pprofcompat does the work behind the routes that stand in for
// net/http/pprof, which cannot be imported because it publishes itself on the
// host's default mux. It knows nothing of HTTP.
//
// It goes beyond the original where callers would collide or find nothing: any
// number of them may take deltas and execution traces at once, and a delta of the
// mutex or block profile switches that profile on for its window.
package pprofcompat

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gopprof"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Request asks for one of the profiles of runtime/pprof.
type Request struct {
	Profile *pprof.Profile
	// GC has a heap or allocs profile wait for a collection, and so be up to date.
	GC bool
	// BlockRate is what the host says that it gave runtime.SetBlockProfileRate, or
	// nil if it has not said.
	BlockRate *int
	// Memory is charged for each profile that is parsed, and its limit has the room for garbage.
	Memory *memory.Account
}

// Lookup returns the profile of that name, the host's own included.
func Lookup(name string) (*pprof.Profile, error) {
	if p := pprof.Lookup(name); p != nil {
		return p, nil
	}
	var names []string
	for _, e := range entries() {
		names = append(names, e.name)
	}
	return nil, fault.NotFound.Errorf("%w", parse.Unknown("profile", name, names))
}

// Write writes the profile as it stands; debug is as for [pprof.Profile.WriteTo].
func (r Request) Write(w io.Writer, debug int) error {
	name := r.Profile.Name()
	if name == "goroutine" && debug >= 2 {
		return writeStacks(w, r.Memory)
	}
	if r.GC && (name == "heap" || name == "allocs") {
		runtime.GC()
	}
	garbage := memory.Garbage{Limit: r.Memory.Limit()}
	defer garbage.Done()
	size, err := r.expect(&garbage)
	if err != nil {
		return fault.Limit.Errorf("the %s profile cannot be taken: %w", name, err)
	}
	defer garbage.Leave(size)
	return r.Profile.WriteTo(w, debug)
}

// expect sets aside room for what runtime/pprof allocates to write the profile, and returns its size.
func (r Request) expect(garbage *memory.Garbage) (int64, error) {
	if r.Profile.Name() == "goroutine" {
		return rt.ExpectPprofGoroutines(garbage)
	}
	const perRecord = 512 // its copy, its stack, and its share of the tables of places
	size := perRecord * int64(r.Profile.Count())
	return size, garbage.Expect(size)
}

// Delta returns how the profile changed while wait ran.
func (r Request) Delta(wait func() error) (*profile.Profile, error) {
	before, after, note, err := r.readAround(wait)
	if err != nil {
		return nil, err
	}
	before.Scale(-1)
	delta, err := profile.Merge([]*profile.Profile{after, before})
	if err != nil {
		return nil, fmt.Errorf("subtracting one %s profile from the next: %w", r.Profile.Name(), err)
	}
	delta.TimeNanos, delta.DurationNanos = after.TimeNanos, after.TimeNanos-before.TimeNanos
	if note != "" {
		delta.Comments = append(delta.Comments, note)
	}
	return delta, nil
}

// readAround has the host's rates back by the time it returns, so that a slow
// client cannot keep a profile on.
func (r Request) readAround(wait func() error) (before, after *profile.Profile, note string, err error) {
	note, restore := r.switchOn()
	defer restore()
	if before, err = r.Read(); err != nil {
		return nil, nil, "", err
	}
	if err = wait(); err != nil {
		return nil, nil, "", err
	}
	after, err = r.Read()
	return before, after, note, err
}

// Read returns the profile as it stands.
func (r Request) Read() (*profile.Profile, error) {
	var packed bytes.Buffer
	if err := r.Write(&packed, 0); err != nil {
		return nil, err
	}
	taken := time.Now()
	// gzip ends with the length of what it holds.
	size := parsedPerByte * int64(binary.LittleEndian.Uint32(packed.Bytes()[packed.Len()-4:]))
	if !r.Memory.Reserve(size) {
		return nil, fault.Limit.Errorf("reading the %s profile takes about %d KiB, which the memory limit cannot spare; "+
			"ask for it with no seconds, format or filter, and leave those to go tool pprof", r.Profile.Name(), size>>10)
	}
	p, err := gopprof.Parse(packed.Bytes())
	if err != nil {
		return nil, fmt.Errorf("reading the runtime's %s profile: %w", r.Profile.Name(), err)
	}
	p.TimeNanos = taken.UnixNano()
	return p, nil
}

// parsedPerByte is about what a byte of a profile takes once it is parsed.
const parsedPerByte = 12
