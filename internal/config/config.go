// Package config holds what a host chooses for its server. Package diag fills it
// from options and the environment, and diag/http acts on it.
package config

import "net/http"

// DefaultPrefix is where a server lives unless the host says otherwise.
const DefaultPrefix = "/debug/diag"

// Server is the configuration of one server.
type Server struct {
	// Prefix begins with a slash and does not end in one. The root is "".
	Prefix string

	// HasToken says that a token was set. An empty one lets nobody in.
	HasToken   bool
	Token      string
	Authorizer func(*http.Request) error

	MemoryLimit       int64 // bytes; 0 is the default
	CaptureDir        string
	NoRuntimeProfiler bool

	// Shut, if set, is why the server answers every request with an error.
	Shut error
}
