package blackbox

import (
	"encoding/binary"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
)

// The ring has two kinds of record for its own use, which a run's readers never see. Fields
// are only ever added at the end.
var (
	// beatSchema ends each write: it shows that the process lived, and what was in flight.
	beatSchema = &event.Schema{Provider: death.Schema.Provider, Name: "Beat", Level: event.Verbose, Bulk: true, Fields: []event.Field{
		field("runtimeBytes", event.KindInt64),
		field("total", event.KindUint32),
		{Name: "inFlight", Type: event.Type{Kind: event.KindSlice, Elem: &event.Type{Kind: event.KindUint64}}},
	}}
	// begunSchema describes a request before the first beat of a file that lists it.
	begunSchema = &event.Schema{Provider: death.Schema.Provider, Name: "Begun", Level: event.Verbose, Bulk: true, Fields: []event.Field{
		field("id", event.KindUint64),
		field("goroutine", event.KindUint64),
		field("start", event.KindInt64),
		field("nested", event.KindBool),
		field("stream", event.KindBool),
		field("method", event.KindString),
		field("system", event.KindString),
		field("traceparent", event.KindString),
		field("route", event.KindString),
		field("path", event.KindString),
	}}
)

var le = binary.LittleEndian

func field(name string, kind event.Kind) event.Field {
	return event.Field{Name: name, Type: event.Type{Kind: kind}}
}

// isOwn reports whether r is a beat or a Begun. A file's reader makes schemas of its own.
func isOwn(r *event.Record) bool { return r.Schema.Bulk && r.Schema.Provider == beatSchema.Provider }

type beat struct {
	runtimeBytes int64
	total        int // requests in flight, which may be more than are listed
	inFlight     []uint64
}

func (b beat) record() *event.Record {
	payload := le.AppendUint32(le.AppendUint64(nil, uint64(b.runtimeBytes)), uint32(b.total))
	payload = binary.AppendUvarint(payload, uint64(len(b.inFlight)))
	for _, id := range b.inFlight {
		payload = le.AppendUint64(payload, id)
	}
	return &event.Record{Schema: beatSchema, Payload: payload}
}

func readBeat(payload []byte) beat {
	d := event.NewDecoder(payload)
	b := beat{runtimeBytes: d.Int(event.KindInt64), total: int(d.Uint(event.KindUint32) & (1<<30 - 1))}
	for n := d.Count(); n > 0 && !d.Short(); n-- {
		b.inFlight = append(b.inFlight, d.Uint(event.KindUint64))
	}
	return b
}

func begunRecord(s death.Served) *event.Record {
	payload := le.AppendUint64(le.AppendUint64(le.AppendUint64(nil, s.ID), s.Goroutine), uint64(s.Start))
	payload = append(payload, byteOf(s.Nested), byteOf(s.Work.Stream))
	for _, text := range []string{s.Work.Method, s.Work.System, s.Work.Traceparent, s.Work.Route, s.Work.Path} {
		payload = event.AppendString(payload, text)
	}
	return &event.Record{Schema: begunSchema, Payload: payload}
}

func readBegun(r *event.Record) death.Served {
	d := event.NewDecoder(r.Payload)
	return death.Served{
		ID: d.Uint(event.KindUint64), Goroutine: d.Uint(event.KindUint64), Start: d.Int(event.KindInt64),
		Nested: d.Uint(event.KindBool) != 0, Work: event.DecodeWork(r.Schema.Fields, r.Payload),
	}
}
