package nettrace

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// readTables holds the entries that rows refer to.
type readTables struct {
	types        map[uint64]*rowType
	recent       *rowType // a short cut for runs of one event
	schemas      map[string]*event.Schema
	metadataCost int64

	stacks   []readStack // by id, less 1
	labels   [][]event.Label
	frames   map[uint64]frame
	mappings map[uint64]*event.Mapping
	cost     int64
}

// readStack is resolved when a record first uses it, since the rows that name
// its frames come after its block.
type readStack struct {
	addresses []byte
	stack     *event.Stack
}

func newReadTables() readTables {
	return readTables{types: map[uint64]*rowType{}, schemas: map[string]*event.Schema{}, frames: map[uint64]frame{}, mappings: map[uint64]*event.Mapping{}}
}

func (t *readTables) overfull() bool { return t.cost > tableLimit || t.metadataCost > tableLimit }

func (t *readTables) forget(metadata bool) {
	t.stacks, t.labels, t.frames, t.cost = nil, nil, map[uint64]frame{}, 0
	clear(t.mappings)
	if metadata {
		*t = newReadTables()
	}
}

func (t *readTables) rowType(id uint64) *rowType {
	if t.recent == nil || t.recent.id != id {
		t.recent = t.types[id]
	}
	return t.recent
}

func (t *readTables) readMetadata(s *scanner) {
	s.sized() // a header with nothing defined in it
	for s.more() && !t.overfull() {
		content := s.sized()
		t.metadataCost += int64(len(content.rest)) * metadataCost
		row, ok := parseMetadata(content)
		if !ok || t.types[row.id] != nil {
			s.fail()
			return
		}
		if row.role != "" {
			row.schema = t.canonical(row)
		}
		t.types[row.id] = row
	}
}

// canonical returns the one pointer that stands for a row's schema.
func (t *readTables) canonical(row *rowType) *event.Schema {
	known := []*event.Schema{event.LostSchema, event.EndSchema}
	if row.role == roleFile {
		known = slices.Clip(fileSchemas)
	}
	if first := t.schemas[row.schemaID]; first != nil {
		known = append(known, first)
	}
	for _, k := range known {
		if startsLike(row.schema, k) {
			return k
		}
	}
	t.schemas[row.schemaID] = row.schema
	return row.schema
}

// entryCount reads the head of a block of numbered entries, which must follow on
// from the have that are known.
func entryCount(s *scanner, have int) uint64 {
	if s.fixed(4) != uint64(have)+1 {
		s.fail()
	}
	return s.fixed(4)
}

func (t *readTables) readStacks(s *scanner) {
	for n := entryCount(s, len(t.stacks)); n > 0 && !s.bad && !t.overfull(); n-- {
		addresses := s.take(s.fixed(4))
		t.stacks = append(t.stacks, readStack{addresses: slices.Clone(addresses)})
		t.cost += entryCost + int64(len(addresses))
	}
}

func (t *readTables) readLabels(s *scanner) {
	for n := entryCount(s, len(t.labels)); n > 0 && !s.bad && !t.overfull(); n-- {
		var list []event.Label
		for last := false; !last && !s.bad && !t.overfull(); {
			kind := s.fixed(1)
			if kind&^labelLast != labelString {
				s.fail()
			}
			l := event.Label{Key: s.string(), Value: s.string()}
			list, last = append(list, l), kind&labelLast != 0
			t.cost += labelCost + int64(len(l.Key)+len(l.Value))
		}
		t.labels = append(t.labels, slices.Clip(list))
		t.cost += entryCost
	}
}

// readFrame reads a payload of frameSchema.
func (t *readTables) readFrame(s *scanner) {
	address := s.fixed(8)
	f := event.Frame{Line: int(s.fixed(8)), Inlined: s.fixed(1) != 0, Func: s.string(), File: s.string()}
	t.frames[address] = frame{Frame: f}
	t.cost += entryCost + int64(len(f.Func)+len(f.File))
}

// resolve gives r the stack and labels that h names, and reports whether they exist.
func (t *readTables) resolve(r *event.Record, h *rowHeader) bool {
	if h.stack > uint64(len(t.stacks)) || h.labels > uint64(len(t.labels)) {
		return false
	}
	if h.labels != 0 {
		r.Labels = t.labels[h.labels-1]
	}
	if h.stack == 0 {
		return true
	}
	e := &t.stacks[h.stack-1]
	if e.stack == nil {
		count := len(e.addresses) / addressSize
		if t.cost += int64(count) * frameCost; t.overfull() {
			return false
		}
		stack, spelled := &event.Stack{Frames: make([]event.Frame, count)}, 0
		for i := range count {
			f, ok := t.frames[le.Uint64(e.addresses[i*addressSize:])]
			if spelled += len(f.Func) + len(f.File) + len(f.code.Symbol); !ok || spelled > maxSpelled {
				return false
			}
			stack.Frames[i] = f.Frame
			if f.code != (event.Code{}) {
				if stack.Code == nil {
					stack.Code = make([]event.Code, count)
					t.cost += int64(count) * codeCost
				}
				stack.Code[i] = f.code
			}
		}
		e.stack, e.addresses = stack, nil
	}
	r.Stack = e.stack
	return true
}
