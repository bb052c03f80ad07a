package export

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
	entrySize   = 96       // a map entry and its slot in a list
)

// foldedFunc is the root of the stacks that a full table had no room for.
const foldedFunc = "[other stacks]"

// table adds weights up by stack and labels, in bounded memory. Totals stay exact
// when it is full: it gives up detail instead, and counts what lost some.
type table struct {
	frames    []event.Frame
	stacks    []frameList
	labelSets [][]event.Label // the first is empty
	rows      []row

	frameIDs map[event.Frame]uint32
	stackIDs map[frameList]int
	labelIDs map[string]int
	rowIDs   map[rowKey]int
	key      []byte // scratch

	stackBytes, labelBytes     memory.Meter
	foldedStacks, foldedLabels int64 // samples
}

// frameList is a list of 4-byte indexes. As a string it is both a map's key and
// the only copy; being big-endian, lists sort as their indexes do.
type frameList string

func (l frameList) len() int { return len(l) / 4 }

func (l frameList) at(i int) int {
	return int(l[4*i])<<24 | int(l[4*i+1])<<16 | int(l[4*i+2])<<8 | int(l[4*i+3])
}

type rowKey struct{ stack, labels int }

type row struct {
	rowKey
	count, weight int64
}

// newTable returns an empty table that has what the meters were granted.
func newTable(stackBytes, labelBytes memory.Meter) *table {
	stackBytes.Used, labelBytes.Used = 0, 0
	return &table{
		stackBytes: stackBytes, labelBytes: labelBytes,
		labelSets: [][]event.Label{nil},
		frameIDs:  map[event.Frame]uint32{}, stackIDs: map[frameList]int{},
		labelIDs: map[string]int{}, rowIDs: map[rowKey]int{},
	}
}

// stack returns the index of a stack, which is not empty and has its leaf first.
func (t *table) stack(frames []event.Frame) (id int, folded bool) {
	if id, ok := t.internStack(frames, (*memory.Meter).Within); ok {
		return id, false
	}
	short := []event.Frame{{Func: frames[0].Func, File: frames[0].File}, {Func: foldedFunc}}
	id, ok := t.internStack(short, (*memory.Meter).WithinSpare)
	if !ok {
		id, _ = t.internStack(short[1:], func(*memory.Meter, int) bool { return true })
	}
	return id, true
}

func (t *table) internStack(frames []event.Frame, fits func(*memory.Meter, int) bool) (int, bool) {
	t.key = t.key[:0]
	for _, f := range frames {
		id, ok := t.frameIDs[f]
		if !ok {
			if !fits(&t.stackBytes, stackBudget) {
				return 0, false
			}
			id = uint32(len(t.frames))
			t.frames, t.frameIDs[f] = append(t.frames, f), id
			t.stackBytes.Used += 3*(entrySize+frameSize) + len(f.Func) + len(f.File)
		}
		t.key = binary.BigEndian.AppendUint32(t.key, id)
	}
	id, ok := t.stackIDs[frameList(t.key)]
	if !ok {
		if !fits(&t.stackBytes, stackBudget) {
			return 0, false
		}
		list := frameList(t.key)
		id = len(t.stacks)
		t.stacks, t.stackIDs[list] = append(t.stacks, list), id
		t.stackBytes.Used += 3*entrySize + 2*len(list) // with its row that has no labels
	}
	return id, true
}

// add counts one sample. It does not keep labels.
func (t *table) add(stack int, labels []event.Label, weight int64) {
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
	r.count++
	r.weight += weight
}

// row finds or makes a row. One with labels is made only if it fits.
func (t *table) row(stack int, labels []event.Label, fits func(*memory.Meter, int) bool) *row {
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
			key.labels = len(t.labelSets)
			t.labelSets = append(t.labelSets, append([]event.Label(nil), labels...))
			t.labelIDs[string(t.key)] = key.labels
			t.labelBytes.Used += entrySize + 2*len(t.key) + 32*len(labels)
		}
	}
	id, ok := t.rowIDs[key]
	if !ok {
		if key.labels != 0 {
			if !fits(&t.labelBytes, labelBudget) {
				return nil
			}
			t.labelBytes.Used += entrySize
		}
		id = len(t.rows)
		t.rows, t.rowIDs[key] = append(t.rows, row{rowKey: key}), id
	}
	return &t.rows[id]
}
