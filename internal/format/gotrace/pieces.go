package gotrace

import (
	"encoding/binary"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Provider is the name under which a recording holds the trace.
const Provider = "go.sched"

// The records that go.sched attaches to a recording.
var (
	// PieceSchema is a slice of one generation. Its times are Unix nanoseconds.
	PieceSchema = &event.Schema{Provider: Provider, Name: "Trace", Level: event.Informational, Bulk: true, Fields: []event.Field{
		field("generation", event.KindUint64),
		field("from", event.KindInt64),
		field("to", event.KindInt64),
		field("size", event.KindUint64),
		field("offset", event.KindUint64),
		field("data", event.KindBytes),
	}}
)

func field(name string, kind event.Kind) event.Field {
	return event.Field{Name: name, Type: event.Type{Kind: kind}}
}

// is compares by name, since a file's reader makes schemas of its own.
func is(r *event.Record, s *event.Schema) bool {
	return r.Schema.Bulk && r.Schema.Provider == s.Provider && r.Schema.Name == s.Name
}

func appendUint64s(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return b
}

// pieceSize leaves room in a payload for the other fields.
const pieceSize = event.MaxPayload - 64

// Pieces yields the generation as records, and reports whether yield took them all.
func (g *Generation) Pieces(yield func(*event.Record) bool) bool {
	buffer := make([]byte, 0, event.MaxPayload)
	for offset := 0; offset < len(g.Data); offset += pieceSize {
		payload := appendUint64s(buffer, g.Number, uint64(g.From), uint64(g.To), uint64(len(g.Data)), uint64(offset))
		payload = event.AppendString(payload, g.Data[offset:min(offset+pieceSize, len(g.Data))])
		if !yield(&event.Record{Schema: PieceSchema, Payload: payload}) {
			return false
		}
	}
	return true
}

// Assembler puts generations together again. One that lacks a piece is left out.
type Assembler struct {
	current *Generation
}

// A damaged file may claim any size, so larger generations grow as they come.
const maxPreallocation = 16 << 20

// Add takes any record, and returns the generation that it completes, or nil.
func (a *Assembler) Add(r *event.Record) *Generation {
	if !is(r, PieceSchema) {
		return nil
	}
	d := event.NewDecoder(r.Payload)
	number, from, to := d.Uint(event.KindUint64), d.Int(event.KindInt64), d.Int(event.KindInt64)
	size, offset, data := d.Uint(event.KindUint64), d.Uint(event.KindUint64), d.Bytes()
	if offset == 0 && size > HeaderSize {
		a.current = &Generation{Number: number, From: from, To: to, Data: make([]byte, 0, min(size, maxPreallocation))}
	}
	g := a.current
	if g == nil || d.Short() || g.Number != number || uint64(len(g.Data)) != offset {
		a.current = nil
		return nil
	}
	if g.Data = append(g.Data, data...); uint64(len(g.Data)) != size {
		return nil
	}
	a.current = nil
	return g
}
