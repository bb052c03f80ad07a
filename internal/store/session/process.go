package session

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Process describes this process and its build.
var Process = sync.OnceValue(func() event.Process {
	p := event.Process{PID: os.Getpid(), GoVersion: runtime.Version(), OS: runtime.GOOS, Arch: runtime.GOARCH, CPUs: runtime.NumCPU()}
	p.Host, _ = os.Hostname() // may stay empty
	if exe, err := os.Executable(); err == nil {
		p.Name = filepath.Base(exe)
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		p.Module, p.Version = build.Main.Path, build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				p.Revision = setting.Value
			}
		}
	}
	return p
})

var lastEpoch atomic.Int64

// epoch returns the Unix time at which rt.Now was 0. A session keeps one for
// life, so its times never go backwards. It stays the same from one session to
// the next, so that they agree on an event's time, unless the clock has been set.
func epoch() int64 {
	before := rt.Now()
	wall := time.Now().UnixNano()
	after := rt.Now()
	const slack = int64(time.Millisecond)
	if last := lastEpoch.Load(); last >= wall-after-slack && last <= wall-before+slack {
		return last
	}
	if after-before > slack {
		return epoch() // we were suspended between the reads
	}
	lastEpoch.Store(wall - before)
	return wall - before
}

// Process describes this process as the store's recordings do.
func (st *Store) Process() event.Process {
	p := Process()
	p.UserPackages = st.options.UserPackages
	return p
}
