package profile

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Path is a stack of functions, root first, whatever the lines and labels.
type Path struct {
	Funcs  IndexList
	Weight int64
}

func byName(a, b event.Frame) int { return strings.Compare(a.Func, b.Func) }

// funcs returns the profile's functions by name, and for each frame the index of its own.
func (p *Profile) funcs() (funcs []event.Frame, funcOf []int) {
	funcs = make([]event.Frame, len(p.Frames))
	for i, f := range p.Frames {
		funcs[i] = f.Frame
	}
	slices.SortStableFunc(funcs, byName)
	funcs = slices.CompactFunc(funcs, func(a, b event.Frame) bool { return a.Func == b.Func })
	funcOf = make([]int, len(p.Frames))
	for i, f := range p.Frames {
		funcOf[i], _ = slices.BinarySearchFunc(funcs, f.Frame, byName)
	}
	return funcs, funcOf
}

// Paths returns the profile's functions and the paths through them, both sorted by
// name. A function has the file and line where it was first seen.
func (p *Profile) Paths() (funcs []event.Frame, paths []Path) {
	funcs, funcOf := p.funcs()
	weights := map[IndexList]int64{}
	var key []byte
	for _, r := range p.Rows {
		stack := p.Stacks[r.Stack]
		key = key[:0]
		for i := stack.Len() - 1; i >= 0; i-- {
			key = binary.BigEndian.AppendUint32(key, uint32(funcOf[stack.At(i)]))
		}
		weights[IndexList(key)] += r.Weight
	}
	for list, weight := range weights {
		paths = append(paths, Path{list, weight})
	}
	slices.SortFunc(paths, func(a, b Path) int { return cmp.Compare(a.Funcs, b.Funcs) })
	return funcs, paths
}

// Function is the weight of one function: its own, and with its callees.
type Function struct {
	event.Frame
	Self, Total int64
}

// Functions returns every function that has weight, sorted by name. In wall-clock time,
// a function's own weight includes its calls into the runtime, locks and sleeps, since
// every wait would otherwise belong to runtime.gopark.
func (p *Profile) Functions() []Function {
	funcs, paths := p.Paths()
	sums := make([]Function, len(funcs))
	lastPath := make([]int, len(funcs)) // so that a recursive function counts once in each path
	for n, path := range paths {
		for i := range path.Funcs.Len() {
			if f := path.Funcs.At(i); lastPath[f] != n+1 {
				sums[f].Frame, lastPath[f] = funcs[f], n+1
				sums[f].Total += path.Weight
			}
		}
		leaf := path.Funcs.Len() - 1
		for p.Measure == event.MeasureWall && leaf > 0 && frames.IsMeansOfWaiting(funcs[path.Funcs.At(leaf)].Func) {
			leaf--
		}
		sums[path.Funcs.At(leaf)].Self += path.Weight
	}
	return slices.DeleteFunc(sums, func(f Function) bool { return f.Total == 0 })
}

// Line is the weight of the stacks in which a function's innermost call is on one line.
type Line struct {
	Func, Line int // Func is an index in what [Profile.Paths] returns
	Weight     int64
}

// Lines returns the lines of every function, in order.
func (p *Profile) Lines() []Line {
	funcs, funcOf := p.funcs()
	weights := map[Line]int64{}
	lastRow := make([]int, len(funcs))
	for n, r := range p.Rows {
		stack := p.Stacks[r.Stack]
		for i := range stack.Len() {
			if f := funcOf[stack.At(i)]; lastRow[f] != n+1 {
				lastRow[f] = n + 1
				weights[Line{Func: f, Line: p.Frames[stack.At(i)].Line}] += r.Weight
			}
		}
	}
	lines := make([]Line, 0, len(weights))
	for l, weight := range weights {
		lines = append(lines, Line{l.Func, l.Line, weight})
	}
	slices.SortFunc(lines, func(a, b Line) int { return cmp.Or(a.Func-b.Func, cmp.Compare(a.Line, b.Line)) })
	return lines
}
