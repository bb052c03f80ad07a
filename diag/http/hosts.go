package diaghttp

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"weak"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// An http.Server's Shutdown cancels no request, and would wait out every stream, so we
// hook it. A hook can never be taken back. So each http.Server gets one, however many of
// our servers come and go under it, and it refers to them only until they are closed.

// hostHook is what we know of one http.Server.
type hostHook struct {
	servers      map[*Server]struct{} // the open ones that it has brought a request
	shuttingDown bool
}

// hooks.mu may be taken while a Server's mu is held.
var hooks struct {
	mu     sync.Mutex
	byHost map[weak.Pointer[http.Server]]*hostHook
}

// watchHost has s told when host shuts down.
func watchHost(host *http.Server, s *Server) {
	key := weak.Make(host)
	hooks.mu.Lock()
	defer hooks.mu.Unlock()
	hook := hooks.byHost[key]
	if hook == nil {
		if hooks.byHost == nil {
			hooks.byHost = map[weak.Pointer[http.Server]]*hostHook{}
		}
		maps.DeleteFunc(hooks.byHost, func(other weak.Pointer[http.Server], _ *hostHook) bool { return other.Value() == nil })
		hook = &hostHook{servers: map[*Server]struct{}{}}
		hooks.byHost[key] = hook
		// Shutdown runs each hook on a goroutine of its own, so this may hold the lock.
		host.RegisterOnShutdown(func() { hook.shutDown(key) })
	}
	hook.servers[s] = struct{}{}
}

func (h *hostHook) shutDown(host weak.Pointer[http.Server]) {
	hooks.mu.Lock()
	h.shuttingDown = true
	servers := slices.Collect(maps.Keys(h.servers))
	hooks.mu.Unlock()
	var all sync.WaitGroup
	for _, s := range servers {
		all.Go(func() { _ = fault.Contain("the shutdown hook", func() { s.endCallsFrom(host.Value()) }) })
	}
	all.Wait()
}

// isShuttingDown reports whether the Shutdown of a watched host has been called.
func isShuttingDown(host *http.Server) bool {
	hooks.mu.Lock()
	defer hooks.mu.Unlock()
	hook := hooks.byHost[weak.Make(host)]
	return hook != nil && hook.shuttingDown
}

// unwatchHosts lets go of a closed server.
func unwatchHosts(s *Server) {
	hooks.mu.Lock()
	defer hooks.mu.Unlock()
	for _, hook := range hooks.byHost {
		delete(hook.servers, s)
	}
}
