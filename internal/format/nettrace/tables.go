package nettrace

import (
	"fmt"
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// tables is what a writer remembers of the entries that it has written, so that
// it writes each once between two sequence points.
type tables struct {
	schemas      map[*event.Schema]*schemaEntry
	recent       *schemaEntry // a short cut for runs of one event
	foreign      map[*foreignType]uint64
	lastMetadata uint64 // ids are never reused, since TraceEvent 3.1 never forgets one
	metadataCost int

	stacksByPointer map[*event.Stack]*stackEntry
	stacksByContent map[string]*stackEntry
	frames          map[frame]uint64 // to addresses
	mappings        map[*event.Mapping]uint32
	frameCount      uint64 // addresses are never reused either
	labelLists      map[string]uint64
	cost            memory.Meter
	copiesCost      int // the part of cost that is for further pointers to a known stack

	key []byte // scratch
}

type schemaEntry struct {
	source *event.Schema
	schema *event.Schema // source, or a stand-in if that cannot be described
	role   string
	plan   plan
	sample bool
	first  uint64 // the id of its first metadata row
	rows   []metadataRow
}

type metadataRow struct {
	extras extras
	id     uint64
}

type stackEntry struct {
	id        uint64
	addresses string // as they stand in the file
}

func newTables() tables {
	return tables{
		schemas:         map[*event.Schema]*schemaEntry{},
		foreign:         map[*foreignType]uint64{},
		stacksByPointer: map[*event.Stack]*stackEntry{},
		stacksByContent: map[string]*stackEntry{},
		frames:          map[frame]uint64{},
		mappings:        map[*event.Mapping]uint32{},
		labelLists:      map[string]uint64{},
	}
}

// fit reports whether the tables are within their bounds. If they are not, it first lets go
// of the callers' stacks, which are only a short cut, and so adds nothing to the file.
func (t *tables) fit() bool {
	if !t.cost.Within(tableBudget) && t.copiesCost >= t.cost.Used/4 {
		t.forgetPointers()
	}
	return t.cost.Within(tableBudget) && t.metadataCost <= tableBudget
}

func (t *tables) forgetPointers() {
	clear(t.stacksByPointer)
	t.cost.Used -= t.copiesCost
	t.copiesCost = 0
}

// forget empties the tables, and returns the flags of the sequence point that says so.
func (t *tables) forget() (flags uint32) {
	t.forgetPointers()
	clear(t.stacksByContent)
	clear(t.frames)
	clear(t.mappings)
	clear(t.labelLists)
	t.cost.Used = 0
	if t.metadataCost <= tableBudget {
		return 0
	}
	clear(t.schemas)
	clear(t.foreign)
	t.recent, t.metadataCost = nil, 0
	return forgetMetadata
}

func (w *writer) schemaEntry(s *event.Schema) *schemaEntry {
	if w.recent == nil || w.recent.source != s {
		if w.recent = w.schemas[s]; w.recent == nil {
			w.recent = w.newSchemaEntry(s)
			w.schemas[s] = w.recent
		}
	}
	return w.recent
}

func (w *writer) newSchemaEntry(s *event.Schema) *schemaEntry {
	t := &schemaEntry{source: s, schema: s, role: roleEvent, sample: s.IsSample() && s.Measure.Unit == event.MeasureCPU.Unit}
	switch {
	case s.Bulk:
		t.role = roleBulk
	case s == checksumSchema || slices.Contains(fileSchemas, s):
		t.role = roleFile
	}
	// One outlandish declaration must not cost the whole recording.
	longest := appendMetadata(nil, math.MaxUint32, math.MaxUint32, t.role, s, math.MaxUint8)
	if len(longest) > math.MaxUint16 || typeDepth(&event.Type{Fields: s.Fields}) > maxTypeDepth {
		t.schema = &event.Schema{Provider: clip(s.Provider), Name: clip(s.Name), Level: s.Level, Keywords: s.Keywords, Bulk: s.Bulk}
		if len(w.ownNotes) < maxOwnNotes {
			w.ownNotes = append(w.ownNotes, event.Note{Topic: "file schema", Text: fmt.Sprintf(
				"%s/%s is stored without its fields, which are too many or too deeply nested for NetTrace to describe.",
				t.schema.Provider, t.schema.Name)})
		}
	}
	t.plan = newPlan(t.schema.Fields)
	return t
}

const maxOwnNotes = 16

// clip shortens a name that has to fit behind a 16-bit length.
func clip(name string) string { return name[:min(len(name), 4096)] }

func (w *writer) metadataID(t *schemaEntry, x extras) uint64 {
	for _, row := range t.rows {
		if row.extras == x {
			return row.id
		}
	}
	id := w.addMetadata(func(b []byte, id uint64) []byte {
		if t.first == 0 {
			t.first = id
		}
		return appendMetadata(b, id, t.first, t.role, t.schema, x)
	})
	t.rows = append(t.rows, metadataRow{x, id})
	return id
}

func (w *writer) addMetadata(appendRow func(b []byte, id uint64) []byte) uint64 {
	w.lastMetadata++
	before := len(w.metadata)
	w.metadata = appendRow(w.metadata, w.lastMetadata)
	w.metadataCost += (len(w.metadata) - before) * metadataCost
	return w.lastMetadata
}

// stackEntry returns the entry for s. Rows that name its new frames come first,
// at the given time, so that a file cut later still has them.
func (w *writer) stackEntry(s *event.Stack, at int64) *stackEntry {
	if e := w.stacksByPointer[s]; e != nil {
		return e
	}
	w.key = w.key[:0]
	for i := range s.Frames {
		f := frame{Frame: s.Frames[i]}
		if i < len(s.Code) {
			f.code = s.Code[i]
		}
		w.key = le.AppendUint64(w.key, w.address(f, at))
	}
	// The key keeps s alive. A new stack costs a reader as much, until the next sequence point.
	held := entryCost + len(s.Frames)*frameCost + len(s.Code)*codeCost
	w.cost.Used += held
	e := w.stacksByContent[string(w.key)]
	if e == nil {
		e = w.addStack(string(w.key))
	} else {
		w.copiesCost += held
	}
	w.stacksByPointer[s] = e
	return e
}

func (w *writer) addStack(addresses string) *stackEntry {
	w.stacks.entries = append(le.AppendUint32(w.stacks.entries, uint32(len(addresses))), addresses...)
	e := &stackEntry{id: w.stacks.next(), addresses: addresses}
	w.stacksByContent[addresses] = e
	w.cost.Used += entryCost + len(addresses)
	return e
}

// address returns the made-up address that stands for f. Inlined calls get
// their own, so a file needs no binary to be read.
func (w *writer) address(f frame, at int64) uint64 {
	if address, ok := w.frames[f]; ok {
		return address
	}
	address := firstAddress + w.frameCount*addressStep
	w.frameCount++
	w.frames[f] = address
	w.cost.Used += entryCost + len(f.Func) + len(f.File)

	b := le.AppendUint64(le.AppendUint64(nil, address), uint64(f.Line))
	w.fileRow(frameSchema, at, appendPair(appendBool(b, f.Inlined), f.Func, f.File))
	if f.code != (event.Code{}) {
		w.writeCode(address, f.code, at)
	}
	w.symbol(address, f.Func, at)
	return address
}

func (w *writer) labelsID(labels []event.Label) uint64 {
	w.key = w.key[:0]
	for i, l := range labels {
		kind := byte(labelString)
		if i == len(labels)-1 {
			kind |= labelLast
		}
		w.key = appendPair(append(w.key, kind), l.Key, l.Value)
	}
	id, ok := w.labelLists[string(w.key)]
	if !ok {
		w.labels.entries = append(w.labels.entries, w.key...)
		id = w.labels.next()
		w.labelLists[string(w.key)] = id
		w.cost.Used += entryCost + len(labels)*labelCost + len(w.key)
	}
	return id
}
