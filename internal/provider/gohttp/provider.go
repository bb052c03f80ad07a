// Package gohttp is the provider go.http: a middleware that makes each request an
// activity, and a transport that does so for each outbound call.
//
// Both pass straight through unless something watches activities. Besides
// go.http itself, that may be a sampler that wants routes in its labels, go.log
// for its ids, or go.runtime for its counters.
package gohttp

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/secret"
)

var provider = eventpipe.NewBuiltin(pipe.Builtin{
	Name:    "go.http",
	Summary: "Requests served through diag.Middleware, and calls made through diag.Transport.",
})

// Options says what the host has opted in to.
type Options struct {
	Query      bool
	WholePaths bool
	Headers    []string // in canonical form
	// Propagate has Transport send a traceparent with calls that have none.
	Propagate bool
}

// maxText bounds a field that a client chooses, so that a long one neither
// crowds out the fields after it nor fills a session's buffer.
const maxText = 1024

func clip(s string) string {
	if len(s) <= maxText {
		return s
	}
	return strings.ToValidUTF8(s[:maxText], "") + "…"
}

func (o *Options) query(u *url.URL) string {
	if !o.Query {
		return ""
	}
	return clip(u.RawQuery)
}

// headers returns the chosen headers, as lines of "Name: value".
func (o *Options) headers(h http.Header) string {
	if len(o.Headers) == 0 {
		return ""
	}
	var lines []string
	for _, name := range o.Headers {
		for _, value := range h[name] {
			lines = append(lines, name+": "+value)
		}
	}
	return clip(strings.Join(lines, "\n"))
}

// failure returns the text of an error or a panic without its secrets. shown is u's path as it is recorded.
func failure(v any, u *url.URL, shown string) string {
	text := secret.Failure(v)
	if shown != u.Path {
		text = strings.ReplaceAll(text, u.Path, shown)
	}
	if u.RawQuery != "" {
		text = strings.ReplaceAll(text, "?"+u.RawQuery, "")
	}
	return clip(text)
}
