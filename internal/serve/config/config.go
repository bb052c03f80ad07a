// Package config holds what a host chooses for its server. Package diag fills it
// from options and the environment, and diag/http acts on it.
package config

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/store/trigger"
)

// DefaultPrefix is where a server lives unless the host says otherwise.
const DefaultPrefix = "/debug/diag"

// PIDHeader has the N of a client that calls the server pid:N, for the commands that answers suggest.
const PIDHeader = "X-Diag-Pid"

// DefaultProviders is what is recorded unless somebody says otherwise. The roles take
// the requests and calls of every provider, so that nobody has to name an integration.
const DefaultProviders = "go.runtime,go.cpu,go.http,@request,@call"

// TriggerProviders is what a trigger records unless somebody says otherwise. Any fault may come of a hang. One that
// waits for something slow also needs the execution trace, to say why it was. when may be nil.
func TriggerProviders(when *query.Condition) string {
	tests := func(prefix string) bool { return strings.HasPrefix(strings.ToLower(when.Field()), prefix) }
	if when != nil && (tests("duration") || tests("latency")) {
		return DefaultProviders + ",go.waits,go.sched"
	}
	return DefaultProviders + ",go.waits"
}

// Server is the configuration of one server.
type Server struct {
	// Prefix begins with a slash and does not end in one. The root is "".
	Prefix string

	// HasToken says that a token was set. An empty one lets nobody in.
	HasToken   bool
	Token      string
	Authorizer func(*http.Request) error
	// FallbackToken, with neither of those, admits a caller who cannot be proved to be at the machine.
	FallbackToken string

	MemoryLimit       int64 // bytes; 0 is the default
	CaptureDir        string
	CaptureQuota      int64 // bytes; 0 is the default
	NoRuntimeProfiler bool
	NoHeapWalk        bool
	UserPackages      []string

	BlackBox        string // a folder, or ""
	CaptureHandlers []func(context.Context, Saved)

	Triggers []trigger.Rule
	Startup  *Startup // nil if there is none

	// Cmdline allows /pprof/cmdline. BlockProfileRate is nil unless the host declared it.
	Cmdline          bool
	BlockProfileRate *int

	// Shut, if set, is why the server answers every request with an error.
	Shut error
}

// Saved is what a capture handler is told.
type Saved struct {
	ID, TraceID string
	Death       bool
	Findings    []*render.Finding
	Open        func() (io.ReadCloser, error)
}

// Startup is a session that begins with the server.
type Startup struct {
	Filters []pipe.Filter
	Output  string // a path, or "" to keep it in memory
}

// EnvironmentError is a variable that proved bad only when it was acted on. It
// shuts the server, and must not stop the host.
type EnvironmentError struct{ Err error }

func (e EnvironmentError) Error() string { return e.Err.Error() }
