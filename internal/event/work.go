package event

import "cmp"

// Work is what every request and call says about itself, whoever declared it. Each
// part comes from the first field that has its name in lower case, if there is one.
type Work struct {
	// Route is what requests of one kind share: a pattern, an RPC's method, a job's name.
	Route string
	// Operation is the same for calls: a statement without its literals, a command.
	Operation string
	// System is what a call talks to, such as PostgreSQL.
	System string
	// Traceparent is the W3C trace context.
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

// Work describes the request or call that r ends. It is zero for any other record.
func (r *Record) Work() (w Work) {
	if r.Schema.Role != RoleRequest && r.Schema.Role != RoleCall {
		return w
	}
	d := NewDecoder(r.Payload)
	for i := range r.Schema.Fields {
		f := &r.Schema.Fields[i]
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
