// Package profile adds samples up by stack. It is the one sum behind every profile
// format, the dashboard's flame graph, diagnoses and diffs.
//
// A sample is a record whose schema has [event.RoleSample]. Its first field is its
// weight, in the unit of the schema's [event.Measure]. These fields are heeded where a
// sample has them, whoever declared it:
//
//	objects int64   how many things the weight is spread over; without it, a sample counts as 1
//	state   string  what a goroutine was doing; it becomes a label
//	idle    bool    the goroutine only waited; hidden unless asked for
//	site    uint64  for a measure that is a level: which earlier sample this one replaces
//
// A profile has one measure, which users call its mode. [Read] sums a whole reader, and
// a [Sum] takes records one by one, for a caller that reads them for other ends too.
// Memory is bounded. A full table keeps its totals exact and gives up detail, and the
// profile's [Omissions] say so.
package profile

import (
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Profile is a recording, added up.
type Profile struct {
	Measure event.Measure
	Info    event.Info // Start and End are set if any record was read
	Omitted Omissions
	Count   int64 // samples or objects
	Total   int64 // in the measure's unit
	Idle    int64 // the weight of the idle goroutines that are hidden, and not in Total
	// Longest is the most wall time that one sample stands for, of one goroutine. A range takes
	// whole samples, so what it covers may differ from its length by that much.
	Longest int64

	Frames    []Frame
	Stacks    []IndexList     // of Frames, leaf first
	LabelSets [][]event.Label // the first is empty
	Rows      []Row
}

// Frame is a call, with its machine code if the recording knows that.
type Frame struct {
	event.Frame
	event.Code
}

// Unnamed reports whether the frame is code that only its file could name, such as C.
func (f Frame) Unnamed() bool { return f.Mapping != nil && strings.HasPrefix(f.Func, "[") }

// Row is the sum of the samples that have one stack and one set of labels.
type Row struct {
	Stack, Labels int // indexes
	Count, Weight int64
}

// IndexList is a list of 4-byte indexes. As a string it is both a map's key and
// the only copy; being big-endian, lists sort as their indexes do.
type IndexList string

// Len returns the number of indexes.
func (l IndexList) Len() int { return len(l) / 4 }

// At returns one index.
func (l IndexList) At(i int) int {
	return int(l[4*i])<<24 | int(l[4*i+1])<<16 | int(l[4*i+2])<<8 | int(l[4*i+3])
}

// Slice returns the indexes from one position up to another.
func (l IndexList) Slice(from, to int) IndexList { return l[4*from : 4*to] }

// Amount writes a weight in the profile's unit.
func (p *Profile) Amount(weight int64) string { return Amount(weight, p.Measure.Unit) }
