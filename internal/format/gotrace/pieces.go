package gotrace

import (
	"math"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Provider is the name under which a recording holds the trace.
const Provider = event.SchedProvider

// The records that go.sched attaches to a recording.
var (
	// PieceSchema is a slice of one generation. Its times are Unix nanoseconds.
	PieceSchema = &event.Schema{Provider: Provider, Name: "Trace", Level: event.Informational, Bulk: true, Fields: []event.Field{
		event.FieldOf("generation", event.KindUint64),
		event.FieldOf("from", event.KindInt64),
		event.FieldOf("to", event.KindInt64),
		event.FieldOf("size", event.KindUint64),
		event.FieldOf("offset", event.KindUint64),
		event.FieldOf("data", event.KindBytes),
	}}
)

// pieceSize leaves room in a payload for the other fields.
const pieceSize = event.MaxPayload - 64

// Pieces yields the generation as records, and reports whether yield took them all.
func (g *Generation) Pieces(yield func(*event.Record) bool) bool {
	buffer := make([]byte, 0, event.MaxPayload)
	for offset := 0; offset < len(g.Data); offset += pieceSize {
		payload := event.AppendUint64s(buffer, g.Number, uint64(g.From), uint64(g.To), uint64(len(g.Data)), uint64(offset))
		payload = event.AppendString(payload, g.Data[offset:min(offset+pieceSize, len(g.Data))])
		if !yield(&event.Record{Schema: PieceSchema, Payload: payload}) {
			return false
		}
	}
	return true
}

// Assembler puts generations together again. One that lacks a piece is left out.
type Assembler struct {
	// Memory, if set, is charged for a generation before it is put together. Whoever is
	// given the generation releases len(Data) on dropping it.
	Memory memory.Budget
	// Refused counts the generations that were left out because Memory had no room.
	Refused int

	current *Generation
	size    int64  // that current will have
	spare   []byte // for the next
}

// A damaged file may claim any size, so larger generations grow as they come.
const maxPreallocation = 64 << 20

const maxSlack = 1 << 20

// Add takes any record, and returns the generation that it completes, or nil.
func (a *Assembler) Add(r *event.Record) *Generation {
	if !r.IsBulk(PieceSchema) {
		return nil
	}
	d := event.NewDecoder(r.Payload)
	number, from, to := d.Uint(event.KindUint64), d.Int(event.KindInt64), d.Int(event.KindInt64)
	size, offset, data := d.Int(event.KindInt64), d.Uint(event.KindUint64), d.Bytes()
	if offset == 0 && size > HeaderSize && size <= math.MaxInt32 {
		a.drop()
		if a.Memory != nil && !a.Memory.Reserve(size) {
			a.Refused++
			return nil
		}
		a.current, a.size = &Generation{Number: number, From: from, To: to, Data: a.buffer(int(size))}, size
	}
	g := a.current
	if g == nil || d.Short() || g.Number != number || uint64(len(g.Data)) != offset || int64(len(g.Data)+len(data)) > a.size {
		a.drop()
		return nil
	}
	if g.Data = append(g.Data, data...); int64(len(g.Data)) < a.size {
		return nil
	}
	a.current = nil
	return g
}

// Reuse takes back a generation that nobody will read again, so that the next leaves no garbage.
func (a *Assembler) Reuse(g *Generation) { a.spare, g.Data = g.Data, nil }

// buffer leaves a little room, since the generations of one process are of about one size.
func (a *Assembler) buffer(size int) []byte {
	spare := a.spare
	if a.spare = nil; size <= cap(spare) && cap(spare)/2 <= size {
		return spare[:0]
	}
	return make([]byte, 0, min(size, maxPreallocation)+min(size/8, maxSlack))
}

// drop gives up on the generation that is being put together.
func (a *Assembler) drop() {
	if a.current != nil && a.Memory != nil {
		a.Memory.Release(a.size)
	}
	a.current = nil
}
