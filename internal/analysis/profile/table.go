package profile

import (
	"encoding/binary"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// What a table may spend, in bytes. Real programs stay far below; these bounds
// are for recursion that never repeats a stack, or a label that holds an id. Frames
// and stacks are charged at once for the copy that rendering will make of them,
// since by then it is too late to take a no.
const (
	stackBudget = 40 << 20 // then a new stack keeps only its leaf
	labelBudget = 6 << 20  // then a new set of labels keeps only its route
	frameSize   = 88       // of a Frame, apart from its names
)

// FoldedFunc is the root of the stacks that a full table had no room for.
const FoldedFunc = "[other stacks]"

// table adds weights up by stack and labels, in bounded memory. Totals stay exact
// when it is full: it gives up detail instead, and counts what lost some.
type table struct {
	Profile

	frameIDs map[Frame]uint32
	stackIDs map[IndexList]int
	labelIDs map[string]int
	rowIDs   map[rowKey]int
	key      []byte // scratch

	stackBytes, labelBytes     memory.Meter
	foldedStacks, foldedLabels int64 // samples
}

type rowKey struct{ stack, labels int }

// newTable returns an empty table that has what the meters were granted.
func newTable(stackBytes, labelBytes memory.Meter) *table {
	stackBytes.Used, labelBytes.Used = 0, 0
	return &table{
		stackBytes: stackBytes, labelBytes: labelBytes,
		Profile:  Profile{LabelSets: [][]event.Label{nil}},
		frameIDs: map[Frame]uint32{}, stackIDs: map[IndexList]int{},
		labelIDs: map[string]int{}, rowIDs: map[rowKey]int{},
	}
}

// stack returns the index of a stack, which is not empty.
func (t *table) stack(s event.Stack) (id int, folded bool) {
	if id, ok := t.internStack(s, (*memory.Meter).Within); ok {
		return id, false
	}
	short := []event.Frame{{Func: s.Frames[0].Func, File: s.Frames[0].File}, {Func: FoldedFunc}}
	id, ok := t.internStack(event.Stack{Frames: short}, (*memory.Meter).WithinSpare)
	if !ok {
		id, _ = t.internStack(event.Stack{Frames: short[1:]}, func(*memory.Meter, int) bool { return true })
	}
	return id, true
}

func (t *table) internStack(s event.Stack, fits func(*memory.Meter, int) bool) (int, bool) {
	t.key = t.key[:0]
	for i := range s.Frames {
		f := Frame{Frame: s.Frames[i]}
		if i < len(s.Code) {
			f.Code = s.Code[i]
		}
		id, ok := t.frameIDs[f]
		if !ok {
			if !fits(&t.stackBytes, stackBudget) {
				return 0, false
			}
			id = uint32(len(t.Frames))
			t.Frames, t.frameIDs[f] = append(t.Frames, f), id
			t.stackBytes.Used += 3*(memory.EntrySize+frameSize) + len(f.Func) + len(f.File) + len(f.Symbol)
		}
		t.key = binary.BigEndian.AppendUint32(t.key, id)
	}
	id, ok := t.stackIDs[IndexList(t.key)]
	if !ok {
		if !fits(&t.stackBytes, stackBudget) {
			return 0, false
		}
		list := IndexList(t.key)
		id = len(t.Stacks)
		t.Stacks, t.stackIDs[list] = append(t.Stacks, list), id
		t.stackBytes.Used += 3*memory.EntrySize + 2*len(list) // with its row that has no labels
	}
	return id, true
}

// add counts one sample. It does not keep labels.
func (t *table) add(stack int, labels []event.Label, count, weight int64) {
	r := t.row(stack, labels, (*memory.Meter).Within)
	if r == nil {
		t.foldedLabels++
		for i, l := range labels {
			if l.Key == event.RouteLabel {
				r = t.row(stack, labels[i:i+1], (*memory.Meter).WithinSpare)
			}
		}
	}
	if r == nil {
		r = t.row(stack, nil, nil)
	}
	r.Count += count
	r.Weight += weight
	t.Count += count
	t.Total += weight
}

// row finds or makes a row. One with labels is made only if it fits.
func (t *table) row(stack int, labels []event.Label, fits func(*memory.Meter, int) bool) *Row {
	key := rowKey{stack: stack}
	if len(labels) > 0 {
		t.key = t.key[:0]
		for _, l := range labels {
			t.key = event.AppendString(event.AppendString(t.key, l.Key), l.Value)
		}
		if key.labels = t.labelIDs[string(t.key)]; key.labels == 0 {
			if !fits(&t.labelBytes, labelBudget) {
				return nil
			}
			key.labels = len(t.LabelSets)
			t.LabelSets = append(t.LabelSets, append([]event.Label(nil), labels...))
			t.labelIDs[string(t.key)] = key.labels
			t.labelBytes.Used += memory.EntrySize + 2*len(t.key) + 32*len(labels)
		}
	}
	id, ok := t.rowIDs[key]
	if !ok {
		if key.labels != 0 {
			if !fits(&t.labelBytes, labelBudget) {
				return nil
			}
			t.labelBytes.Used += memory.EntrySize
		}
		id = len(t.Rows)
		t.Rows, t.rowIDs[key] = append(t.Rows, Row{Stack: key.stack, Labels: key.labels}), id
	}
	return &t.Rows[id]
}
