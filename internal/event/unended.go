package event

// SchedProvider names the provider of the execution trace, beside which the work that had not ended is kept.
const SchedProvider = "go.sched"

// The records of work that had not ended when the trace was taken. Fields are only
// ever added at the end, since older recordings lack them.
var (
	// InFlightSchema is an [InFlight].
	InFlightSchema = &Schema{Provider: SchedProvider, Name: "InFlight", Level: Informational, Bulk: true, Fields: []Field{
		FieldOf("id", KindUint64),
		FieldOf("start", KindInt64),
		FieldOf("at", KindInt64),
		FieldOf("method", KindString),
		FieldOf("route", KindString),
		FieldOf("path", KindString),
		FieldOf("system", KindString),
		FieldOf("traceparent", KindString),
		FieldOf("stream", KindBool),
		FieldOf("total", KindUint64),
		FieldOf("earlier", KindBool),
	}}
	// OpenCallSchema is an [OpenCall].
	OpenCallSchema = &Schema{Provider: SchedProvider, Name: "OpenCall", Level: Informational, Bulk: true, Fields: []Field{
		FieldOf("id", KindUint64),
		FieldOf("parent", KindUint64),
		FieldOf("request", KindUint64),
		FieldOf("start", KindInt64),
		FieldOf("at", KindInt64),
		FieldOf("total", KindUint64),
		FieldOf("requestName", KindString),
		FieldOf("operation", KindString),
		FieldOf("system", KindString),
		FieldOf("kind", KindString),
		FieldOf("traceparent", KindString),
		FieldOf("method", KindString),
		FieldOf("host", KindString),
		FieldOf("path", KindString),
		FieldOf("stream", KindBool),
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
func (f *InFlight) Work() Work {
	return Work{Method: f.Method, Route: f.Route, Path: f.Path, System: f.System, Traceparent: f.Traceparent, Stream: f.Stream}
}

// Record returns f as a record of [InFlightSchema].
func (f *InFlight) Record() *Record {
	payload := AppendUint64s(nil, f.ID, uint64(f.Start), uint64(f.At))
	payload = appendTexts(payload, f.Method, f.Route, f.Path, f.System, f.Traceparent)
	payload = AppendUint64s(appendBool(payload, f.Stream), uint64(f.Total))
	return &Record{Schema: InFlightSchema, Payload: appendBool(payload, f.Earlier)}
}

// ReadInFlight undoes [InFlight.Record], and reports false for any other record.
func ReadInFlight(r *Record) (InFlight, bool) {
	if !r.IsBulk(InFlightSchema) {
		return InFlight{}, false
	}
	d := NewDecoder(r.Payload)
	f := InFlight{
		ID: d.Uint(KindUint64), Start: d.Int(KindInt64), At: d.Int(KindInt64),
		Method: string(d.Bytes()), Route: string(d.Bytes()), Path: string(d.Bytes()),
	}
	whole := !d.Short()
	f.System, f.Traceparent = string(d.Bytes()), ValidTraceparent(string(d.Bytes()))
	f.Stream, f.Total = d.Uint(KindBool) != 0, int(d.Uint(KindUint64)&maxTotal)
	f.Earlier = d.Uint(KindBool) != 0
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
	Work        Work
	Stack       *Stack // of its start; nil if none
	Total       int    // how many were open, which may be more than are listed
}

// Record returns c as a record of [OpenCallSchema].
func (c *OpenCall) Record() *Record {
	w := &c.Work
	payload := AppendUint64s(nil, c.ID, c.Parent, c.Request, uint64(c.Start), uint64(c.At), uint64(c.Total))
	payload = appendTexts(payload, c.RequestName, w.Operation, w.System, string(w.Kind), w.Traceparent, w.Method, w.Host, w.Path)
	return &Record{Schema: OpenCallSchema, Payload: appendBool(payload, w.Stream), Stack: c.Stack}
}

// ReadOpenCall undoes [OpenCall.Record], and reports false for any other record.
func ReadOpenCall(r *Record) (OpenCall, bool) {
	if !r.IsBulk(OpenCallSchema) {
		return OpenCall{}, false
	}
	d := NewDecoder(r.Payload)
	c := OpenCall{
		ID: d.Uint(KindUint64), Parent: d.Uint(KindUint64), Request: d.Uint(KindUint64),
		Start: d.Int(KindInt64), At: d.Int(KindInt64), Total: int(d.Uint(KindUint64) & maxTotal),
		RequestName: string(d.Bytes()),
		Work:        DecodeWork(r.Schema.Fields, r.Payload), Stack: r.Stack,
	}
	return c, !d.Short()
}

// appendTexts cuts each text so that all of them fit in a payload.
func appendTexts(payload []byte, texts ...string) []byte {
	most := (MaxPayload - 128) / len(texts)
	for _, s := range texts {
		payload = AppendString(payload, s[:min(len(s), most)])
	}
	return payload
}

func appendBool(payload []byte, b bool) []byte {
	if b {
		return append(payload, 1)
	}
	return append(payload, 0)
}
