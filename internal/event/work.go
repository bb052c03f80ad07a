package event

import (
	"cmp"
	"slices"
	"strings"
)

// CallKind says what sort of call a record ends. Its values are stored in files.
type CallKind string

// The kinds of call.
const (
	RoundTrip   CallKind = ""            // a question and its answer
	PoolWait    CallKind = "poolWait"    // waiting for a pool's connection
	PoolHold    CallKind = "poolHold"    // having a connection, from take to release
	Transaction CallKind = "transaction" // an open transaction
)

// Waits reports whether the caller waits for the whole of such a call. During the
// other kinds it holds something, and goes on working.
func (k CallKind) Waits() bool { return k == RoundTrip || k == PoolWait }

// Work is what every request and call says about itself, whoever declared it. Each
// part comes from the field that has its name in lower case, if there is one. A
// host's own fields never have those names; see [IsWorkField].
type Work struct {
	// Route is what requests of one kind share: a pattern, an RPC's method, a job's name.
	Route string
	// Operation is the same for calls: a statement without its literals, a command.
	Operation string
	// System is what a call talks to, such as PostgreSQL, or how a request came, such as gRPC.
	System string
	Kind   CallKind
	// Traceparent is a valid W3C trace context, or "".
	Traceparent string
	// Stream says that the work is long on purpose, and so never slow.
	Stream bool

	// These are set for HTTP.
	Method, Host, Path string
	Status             int // 0 if none was seen
}

// Name returns the work as answers name it, such as "GET /orders/{id}".
func (w Work) Name() string {
	name := cmp.Or(w.Operation, w.Host+cmp.Or(w.Route, w.Path))
	if w.Method == "" {
		return name
	}
	return w.Method + " " + name
}

// IsUnrouted reports whether a request has a path, and no route or only one that takes every path.
func (w Work) IsUnrouted() bool {
	name, isWildcard := strings.CutPrefix(w.Route, "/{")
	takesAll := w.Route == "/" || w.Route == "/*" || isWildcard && strings.HasSuffix(name, "...}") && !strings.Contains(name, "/")
	return w.Path != "" && (takesAll || w.Route == "" && w.Operation == "" && w.Host == "")
}

// IsOn takes a route, a path or a path's shape as people copy it from a log, an answer or an address bar.
func (w Work) IsOn(want string) bool {
	if method, rest, ok := strings.Cut(want, " "); ok && w.Method != "" && strings.EqualFold(method, w.Method) {
		want = strings.TrimSpace(rest)
	}
	path, _, _ := strings.Cut(want, "?")
	return path != "" && (want == w.Route || want == w.Path || path == w.Path || "/"+path == w.Path || "/"+path == w.Route || w.IsUnrouted() && hasShape(w.Path, path))
}

// hasShape reports whether a path has a shape such as /users/*/orders. A last * stands for all the rest.
func hasShape(path, shape string) bool {
	segments, wanted := strings.Split(path, "/"), strings.Split(shape, "/")
	for i, want := range wanted {
		if i == len(segments) || want != "*" && want != segments[i] {
			return false
		}
	}
	return len(segments) == len(wanted) || wanted[len(wanted)-1] == "*"
}

// TraceID returns the 32 digits that name the work's trace, or "".
func (w Work) TraceID() string { return TraceID(w.Traceparent) }

// SpanID returns the 16 digits that follow the trace id, or "". A call has the
// same as the request that answers it, unless that service replaced them.
func (w Work) SpanID() string {
	if len(w.Traceparent) < len(traceparentShape) {
		return ""
	}
	return w.Traceparent[36:52]
}

const traceparentShape = "00-00000000000000000000000000000000-0000000000000000-00"

// TraceID returns the trace id in a valid traceparent, or "".
func TraceID(traceparent string) string {
	if len(traceparent) < len(traceparentShape) {
		return ""
	}
	return traceparent[3:35]
}

// ValidTraceparent returns the known fields of a W3C traceparent header, or ""
// unless it is valid: no other text may get into a recording this way.
func ValidTraceparent(text string) string {
	const shape = traceparentShape
	if len(text) < len(shape) {
		return ""
	}
	s, more := text[:len(shape)], text[len(shape):]
	for i := range len(shape) {
		c := s[i]
		hex := '0' <= c && c <= '9' || 'a' <= c && c <= 'f'
		if shape[i] == '-' && c != '-' || shape[i] == '0' && !hex {
			return ""
		}
	}
	version, trace, parent := s[:2], s[3:35], s[36:52]
	if version == "ff" || trace == shape[3:35] || parent == shape[36:52] {
		return ""
	}
	// Only a later version may add fields.
	if more != "" && (version == "00" || more[0] != '-') {
		return ""
	}
	return s
}

// IsWorkField reports whether [Record.Work] gives a meaning to fields of this name.
func IsWorkField(name string) bool {
	return new(Work).text(name) != nil || slices.Contains([]string{"status", "stream"}, name)
}

// Work describes the request or call that r ends. It is zero for any other record.
func (r *Record) Work() Work {
	if r.Schema.Role != RoleRequest && r.Schema.Role != RoleCall {
		return Work{}
	}
	return DecodeWork(r.Schema.Fields, r.Payload)
}

// DecodeWork reads the parts of a Work from a payload that has these fields.
func DecodeWork(fields []Field, payload []byte) (w Work) {
	d := NewDecoder(payload)
	for i := range fields {
		f := &fields[i]
		switch text := w.text(f.Name); {
		case f.Kind == KindString && text != nil && *text == "":
			*text = string(d.Bytes())
		case f.Kind == KindInt32 && f.Name == "status":
			w.Status = int(d.Int(f.Kind))
		case f.Kind == KindBool && f.Name == "stream":
			w.Stream = d.Uint(KindUint8) != 0
		default:
			d.Skip(&f.Type)
		}
	}
	return w
}

// text returns the part of w that a string field of this name fills, or nil.
func (w *Work) text(field string) *string {
	switch field {
	case "route":
		return &w.Route
	case "operation":
		return &w.Operation
	case "system":
		return &w.System
	case "kind":
		return (*string)(&w.Kind)
	case "traceparent":
		return &w.Traceparent
	case "method":
		return &w.Method
	case "host":
		return &w.Host
	case "path":
		return &w.Path
	}
	return nil
}
