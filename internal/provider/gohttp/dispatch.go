package gohttp

import (
	"net/http"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// dispatcher routes a request once. Labels, marks and the black box need the route before the handler
// runs, and a ServeMux that has been asked for it would search again as it serves. So the dispatcher
// does the rest of what the mux would: it leaves the pattern and its wildcards' values on the request.
type dispatcher struct {
	mux      *http.ServeMux
	patterns sync.Map // a *pattern for each of the mux's that has had a request, by its text
}

// newDispatcher returns nil unless next is a ServeMux, in a release of Go whose ways are known.
func newDispatcher(next http.Handler) *dispatcher {
	if mux, ok := next.(*http.ServeMux); ok && rt.Fast {
		return &dispatcher{mux: mux}
	}
	return nil
}

type pattern struct {
	route  string
	parsed unsafe.Pointer // net/http's own form of it; nil under GODEBUG=httpmuxgo121=1
	parts  []partKind     // of its path, up to the last wildcard
}

type partKind uint8

const (
	literal  partKind = iota
	wildcard          // {name}
	tail              // {name...}
)

var redirectType = reflect.TypeOf(http.RedirectHandler("", 0))

// dispatch prepares x's request for the handler that it returns, with the route. It returns
// nil for what is left to the mux: paths with odd escapes, redirects, and requests that match nothing.
func (d *dispatcher) dispatch(x *exchange) (h http.Handler, route string) {
	r := &x.request
	if d == nil || r.URL.RawPath != "" || r.Method == http.MethodConnect || r.RequestURI == "*" {
		return nil, ""
	}
	h, text := d.mux.Handler(r)
	if text == "" || reflect.TypeOf(h) == redirectType {
		return nil, ""
	}
	known, ok := d.patterns.Load(text)
	if !ok {
		known, _ = d.patterns.LoadOrStore(text, newPattern(text, *r))
	}
	p := known.(*pattern)
	if p.parsed == nil {
		return nil, ""
	}
	r.Pattern, *patternField.in(r), *matchesField.in(r) = text, p.parsed, p.appendValues(x.values[:0], r.URL.Path)
	if inner, isRouter := ask(h, r); isRouter {
		return h, inner
	}
	return h, p.route
}

// newPattern has a mux of its own parse the pattern, and leave it on a request that matches it.
func newPattern(text string, matching http.Request) *pattern {
	mux := http.NewServeMux()
	mux.HandleFunc(text, func(http.ResponseWriter, *http.Request) {})
	*patternField.in(&matching) = nil
	mux.ServeHTTP(nil, &matching)
	p := &pattern{route: withoutMethod(text), parsed: *patternField.in(&matching)}
	for i, part := range strings.Split(p.route, "/")[1:] {
		if strings.HasPrefix(part, "{") && part != "{$}" {
			p.parts = append(p.parts, make([]partKind, i+1-len(p.parts))...)
			if p.parts[i] = wildcard; strings.HasSuffix(part, "...}") {
				p.parts[i] = tail
			}
		}
	}
	return p
}

// appendValues appends what a path that matches p has at its wildcards.
func (p *pattern) appendValues(values []string, path string) []string {
	end := 0
	for _, kind := range p.parts {
		start := end + 1
		for end = start; end < len(path) && (path[end] != '/' || kind == tail); {
			end++
		}
		if kind != literal {
			values = append(values, path[start:end])
		}
	}
	return values
}
