package event

import "encoding/binary"

// DiagProvider is the provider of the records that a stream says about itself.
const DiagProvider = "diag"

// RouteLabel is the label that names the route a sample was taken in.
const RouteLabel = "route"

// LoopLabel says what the machine code shows of the loop that a CPU sample was taken in.
const (
	LoopLabel   = "go.loop"
	IdleLoop    = "idle"  // its turns change nothing
	WorkingLoop = "works" // it polls or locks, but works in each turn
)

// Why events were lost.
const (
	CauseDropped = "dropped" // the buffer was full when they were written
	CauseEvicted = "evicted" // the log let them go before this reader came to them
)

// The records that a stream says about itself. Every Reader uses these very
// pointers for them.
var (
	LostSchema = &Schema{Provider: DiagProvider, Name: "Lost", Fields: []Field{
		{"count", Type{Kind: KindUint64}},
		{"cause", Type{Kind: KindString}},
	}}
	EndSchema = &Schema{Provider: DiagProvider, Name: "End", Fields: []Field{
		{"reason", Type{Kind: KindString}},
		{"offered", Type{Kind: KindUint64}},
		{"dropped", Type{Kind: KindUint64}},
	}}
)

// NewLost returns the record for count lost events, the last of them numbered seq.
func NewLost(seq uint64, at int64, count uint64, cause string) Record {
	payload := AppendString(binary.LittleEndian.AppendUint64(nil, count), cause)
	return Record{Schema: LostSchema, Seq: seq, Time: at, Payload: payload}
}

// NewEnd returns the record that closes a session's stream.
func NewEnd(at int64, reason string, offered, dropped uint64) Record {
	payload := binary.LittleEndian.AppendUint64(AppendString(nil, reason), offered)
	payload = binary.LittleEndian.AppendUint64(payload, dropped)
	return Record{Schema: EndSchema, Seq: offered + 1, Time: at, Payload: payload}
}

// Lost returns what a Lost record says, and a count of 0 for any other record.
func (r *Record) Lost() (count uint64, cause string) {
	if r.Schema != LostSchema {
		return 0, ""
	}
	d := NewDecoder(r.Payload)
	return d.Uint(KindUint64), string(d.Bytes())
}

// IsEvent reports whether records of this schema are counted by Seq.
func (s *Schema) IsEvent() bool { return s != LostSchema && s != EndSchema && !s.Bulk }
