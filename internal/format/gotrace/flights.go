package gotrace

import "github.com/diagpipe/diagpipe/internal/event"

// The records of work that had not ended when the trace was taken. Fields are only
// ever added at the end, since older recordings lack them.
var (
	// InFlightSchema is an [InFlight].
	InFlightSchema = &event.Schema{Provider: Provider, Name: "InFlight", Level: event.Informational, Bulk: true, Fields: []event.Field{
		field("id", event.KindUint64),
		field("start", event.KindInt64),
		field("at", event.KindInt64),
		field("method", event.KindString),
		field("route", event.KindString),
		field("path", event.KindString),
		field("system", event.KindString),
		field("traceparent", event.KindString),
		field("stream", event.KindBool),
		field("total", event.KindUint64),
		field("earlier", event.KindBool),
	}}
	// OpenCallSchema is an [OpenCall].
	OpenCallSchema = &event.Schema{Provider: Provider, Name: "OpenCall", Level: event.Informational, Bulk: true, Fields: []event.Field{
		field("id", event.KindUint64),
		field("parent", event.KindUint64),
		field("request", event.KindUint64),
		field("start", event.KindInt64),
		field("at", event.KindInt64),
		field("total", event.KindUint64),
		field("requestName", event.KindString),
		field("operation", event.KindString),
		field("system", event.KindString),
		field("kind", event.KindString),
		field("traceparent", event.KindString),
		field("method", event.KindString),
		field("host", event.KindString),
		field("path", event.KindString),
		field("stream", event.KindBool),
	}}
)

// InFlight is a request that began at Start and had not ended by At.
type InFlight struct {
	ID                  uint64
	Start, At           int64 // Unix nanoseconds
	Method, Route, Path string
	System, Traceparent string
	Stream              bool
	// Total is how many were in flight, which may be more than are listed; or 0 if
	// the recording does not say.
	Total int
	// Earlier marks a job that began while nobody listened.
	Earlier bool
}

// Work describes the request as its record would.
func (f *InFlight) Work() event.Work {
	return event.Work{Method: f.Method, Route: f.Route, Path: f.Path, System: f.System, Traceparent: f.Traceparent, Stream: f.Stream}
}

// Record returns f as a record of [InFlightSchema].
func (f *InFlight) Record() *event.Record {
	payload := appendUint64s(nil, f.ID, uint64(f.Start), uint64(f.At))
	payload = appendTexts(payload, f.Method, f.Route, f.Path, f.System, f.Traceparent)
	payload = appendUint64s(appendBool(payload, f.Stream), uint64(f.Total))
	return &event.Record{Schema: InFlightSchema, Payload: appendBool(payload, f.Earlier)}
}

// ReadInFlight undoes [InFlight.Record], and reports false for any other record.
func ReadInFlight(r *event.Record) (InFlight, bool) {
	if !is(r, InFlightSchema) {
		return InFlight{}, false
	}
	d := event.NewDecoder(r.Payload)
	f := InFlight{
		ID: d.Uint(event.KindUint64), Start: d.Int(event.KindInt64), At: d.Int(event.KindInt64),
		Method: string(d.Bytes()), Route: string(d.Bytes()), Path: string(d.Bytes()),
	}
	whole := !d.Short()
	f.System, f.Traceparent = string(d.Bytes()), event.ValidTraceparent(string(d.Bytes()))
	f.Stream, f.Total = d.Uint(event.KindBool) != 0, int(d.Uint(event.KindUint64)&maxTotal)
	f.Earlier = d.Uint(event.KindBool) != 0
	return f, whole
}

// maxTotal keeps a damaged count from overflowing an int.
const maxTotal = 1<<30 - 1

// OpenCall is a call of any kind that began at Start and had not ended by At.
type OpenCall struct {
	ID, Parent uint64
	// Request is the request that made the call, or 0. It may have ended long ago,
	// as when it leaked a connection, so its name is here too.
	Request     uint64
	RequestName string
	Start, At   int64 // Unix nanoseconds
	Work        event.Work
	Stack       *event.Stack // of its start; nil if none
	Total       int          // how many were open, which may be more than are listed
}

// Record returns c as a record of [OpenCallSchema].
func (c *OpenCall) Record() *event.Record {
	w := &c.Work
	payload := appendUint64s(nil, c.ID, c.Parent, c.Request, uint64(c.Start), uint64(c.At), uint64(c.Total))
	payload = appendTexts(payload, c.RequestName, w.Operation, w.System, string(w.Kind), w.Traceparent, w.Method, w.Host, w.Path)
	return &event.Record{Schema: OpenCallSchema, Payload: appendBool(payload, w.Stream), Stack: c.Stack}
}

// ReadOpenCall undoes [OpenCall.Record], and reports false for any other record.
func ReadOpenCall(r *event.Record) (OpenCall, bool) {
	if !is(r, OpenCallSchema) {
		return OpenCall{}, false
	}
	d := event.NewDecoder(r.Payload)
	c := OpenCall{
		ID: d.Uint(event.KindUint64), Parent: d.Uint(event.KindUint64), Request: d.Uint(event.KindUint64),
		Start: d.Int(event.KindInt64), At: d.Int(event.KindInt64), Total: int(d.Uint(event.KindUint64) & maxTotal),
		RequestName: string(d.Bytes()),
		Work:        event.DecodeWork(r.Schema.Fields, r.Payload), Stack: r.Stack,
	}
	return c, !d.Short()
}

// appendTexts cuts each text so that all of them fit in a payload.
func appendTexts(payload []byte, texts ...string) []byte {
	most := (event.MaxPayload - 128) / len(texts)
	for _, s := range texts {
		payload = event.AppendString(payload, s[:min(len(s), most)])
	}
	return payload
}

func appendBool(payload []byte, b bool) []byte {
	if b {
		return append(payload, 1)
	}
	return append(payload, 0)
}
