package diag

import (
	"log"
	"slices"
	"strings"
	"sync"

	diaghttp "github.com/diagpipe/diagpipe/diag/http"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/serve/socket"
)

// behindSocket chooses the server that the private socket leads to. That is the host's oldest open
// one, so that there is one memory limit, one black box and one list of sessions, and the host's
// options hold. While the host has none, a stand-in serves.
var behindSocket socketServers

type socketServers struct {
	mu      sync.Mutex
	hosts   []*diaghttp.Server
	standIn *diaghttp.Server
	config  config.Server // for the next stand-in
}

// ServeSocket is what importing diag/auto does.
func ServeSocket(key pipe.Key) {
	cfg, _ := configure(nil) // only options fail
	behindSocket.start(cfg)
	if err := socket.Serve(diaghttp.NewSocketServer(cfg, behindSocket.current)); err != nil {
		log.Printf("diag: there is no socket for diagpipe to call: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

// start makes the first stand-in, which alone takes the black box and the start-up trace.
func (b *socketServers) start(cfg config.Server) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.config.MemoryLimit, b.config.CaptureDir, b.config.CaptureQuota, b.config.Shut = cfg.MemoryLimit, cfg.CaptureDir, cfg.CaptureQuota, cfg.Shut
	if len(b.hosts) == 0 {
		b.standIn, _ = newHandler(&cfg) // only options fail
	}
}

func (b *socketServers) current() *diaghttp.Server {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.hosts) > 0 {
		return b.hosts[0]
	}
	if b.standIn == nil {
		b.standIn, _ = diaghttp.New(b.config) // it starts nothing that could fail
	}
	return b.standIn
}

// makeWay ends the stand-in, so that a server of the host's finds the process as it would without the import.
func (b *socketServers) makeWay() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endStandIn()
}

func (b *socketServers) endStandIn() {
	if b.standIn != nil {
		if b.standIn.Withdraw(pipe.Key{}) {
			startupTaken.Store(false)
		}
		b.standIn = nil
	}
}

func (b *socketServers) add(s *diaghttp.Server, cfg *config.Server) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endStandIn() // a call since makeWay has made another
	b.hosts = append(b.hosts, s)
	// What the host has forbidden stays so after its Close.
	b.config.NoHeapWalk = b.config.NoHeapWalk || cfg.NoHeapWalk
	b.config.NoRuntimeProfiler = b.config.NoRuntimeProfiler || cfg.NoRuntimeProfiler
}

func (b *socketServers) remove(s *diaghttp.Server) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hosts = slices.DeleteFunc(b.hosts, func(other *diaghttp.Server) bool { return other == s })
}
