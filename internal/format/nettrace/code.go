package nettrace

import "github.com/diagpipe/diagpipe/internal/event"

// A stack's addresses in the file are made up, one for each logical frame. The rows here
// say where the code of such a frame really was.
var (
	codeSchema = &event.Schema{Provider: event.DiagProvider, Name: "Code", Fields: []event.Field{
		{Name: "frame", Type: event.Type{Kind: event.KindUint64}},
		{Name: "address", Type: event.Type{Kind: event.KindUint64}},
		{Name: "mapping", Type: event.Type{Kind: event.KindUint32}},
		{Name: "startLine", Type: event.Type{Kind: event.KindInt32}},
		{Name: "symbol", Type: event.Type{Kind: event.KindString}},
	}}
	mappingSchema = &event.Schema{Provider: event.DiagProvider, Name: "Mapping", Fields: []event.Field{
		{Name: "id", Type: event.Type{Kind: event.KindUint32}},
		{Name: "start", Type: event.Type{Kind: event.KindUint64}},
		{Name: "limit", Type: event.Type{Kind: event.KindUint64}},
		{Name: "offset", Type: event.Type{Kind: event.KindUint64}},
		{Name: "main", Type: event.Type{Kind: event.KindBool}},
		{Name: "file", Type: event.Type{Kind: event.KindString}},
		{Name: "buildId", Type: event.Type{Kind: event.KindString}},
	}}
)

// frame is an entry of the table of frames.
type frame struct {
	event.Frame
	code event.Code
}

// writeCode follows the row that named a frame.
func (w *writer) writeCode(frame uint64, c event.Code, at int64) {
	b := le.AppendUint64(le.AppendUint64(nil, frame), c.Address)
	b = le.AppendUint32(le.AppendUint32(b, w.mappingID(c.Mapping, at)), uint32(c.StartLine))
	w.fileRow(codeSchema, at, event.AppendString(b, c.Symbol))
	w.cost.Used += len(c.Symbol)
}

// mappingID returns 0 for nil.
func (w *writer) mappingID(m *event.Mapping, at int64) uint32 {
	id, ok := w.mappings[m]
	if ok || m == nil {
		return id
	}
	id = uint32(len(w.mappings) + 1)
	w.mappings[m] = id
	w.cost.Used += entryCost + len(m.File) + len(m.BuildID)
	b := le.AppendUint64(le.AppendUint64(le.AppendUint64(le.AppendUint32(nil, id), m.Start), m.Limit), m.Offset)
	w.fileRow(mappingSchema, at, appendPair(appendBool(b, m.Main), m.File, m.BuildID))
	return id
}

// readCode reads a payload of codeSchema.
func (t *readTables) readCode(s *scanner) {
	address := s.fixed(8)
	f, ok := t.frames[address]
	if !ok {
		s.fail()
		return
	}
	f.code = event.Code{Address: s.fixed(8), Mapping: t.mappings[s.fixed(4)], StartLine: int(int32(s.fixed(4))), Symbol: s.string()}
	t.frames[address] = f
	t.cost += int64(len(f.code.Symbol))
}

// readMapping reads a payload of mappingSchema.
func (t *readTables) readMapping(s *scanner) {
	id := s.fixed(4)
	m := &event.Mapping{Start: s.fixed(8), Limit: s.fixed(8), Offset: s.fixed(8), Main: s.fixed(1) != 0, File: s.string(), BuildID: s.string()}
	t.mappings[id] = m
	t.cost += entryCost + int64(len(m.File)+len(m.BuildID))
}
