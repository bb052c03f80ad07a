package model

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Outside is the resident memory outside Go over time, and the calls that could have taken it.
type Outside struct {
	Now event.Resident
	// These all have the same times. Shared leaves out files in memory, which grow by being read.
	CHeap, Anonymous, ThreadStacks, Shared, FileMappings trend.Series
	// Kept is the sum of the first four: what the kernel cannot take back.
	Kept trend.Series

	calls map[outsideKey]*OutsideCall
	// byStack has nil for the system calls that are of no interest.
	byStack map[*Stack]*OutsideCall
	open    map[uint64]openOutsideCall // by goroutine
}

type openOutsideCall struct {
	call  *OutsideCall
	since int64
}

// OutsideCall is a line that calls C, or that maps or unmaps memory. Only the execution trace has them.
type OutsideCall struct {
	// At is the user's line, and Library what lies between that and the call, if anything does.
	At      Frame
	Library frames.Library
	// Callee is the C function, or else mmap or munmap.
	Callee string
	IsC    bool
	Count  int64
	Time   time.Duration // in those calls
}

type outsideKey struct {
	at     Frame
	callee string
}

func (o *Outside) add(r *event.Record) {
	values := r.Values()
	number := func(name string) int64 { return min(max(field[int64](values, name), 0), 1<<50) }
	now := event.Resident{
		CHeap: number("cHeap"), MappedFiles: number("mappedFiles"), Anonymous: number("anonymous"), ThreadStacks: number("threadStacks"),
		Shared: number("shared"), SharedUnnamed: number("sharedUnnamed"), FileMappings: number("fileMappings"),
		MostMapped: r.TextField("mostMapped"), Estimated: values["estimated"] == true,
	}
	o.Now = now
	o.CHeap, o.Anonymous = o.CHeap.Add(r.Time, now.CHeap), o.Anonymous.Add(r.Time, now.Anonymous)
	o.ThreadStacks, o.Shared = o.ThreadStacks.Add(r.Time, now.ThreadStacks), o.Shared.Add(r.Time, now.SharedUnnamed)
	o.FileMappings = o.FileMappings.Add(r.Time, now.FileMappings)
	o.Kept = o.Kept.Add(r.Time, now.CHeap+now.Anonymous+now.ThreadStacks+now.SharedUnnamed)
}

// grows reports whether there is growth to find the calls for.
func (o *Outside) grows() bool {
	return o.Kept.Grows(threshold.NativeLeak) || o.FileMappings.Grows(threshold.MappingLeak)
}

// Calls returns the lines, those whose calls took longest first: to touch new memory takes time, so a trivial call is no suspect however frequent.
func (o *Outside) Calls() []*OutsideCall {
	return slices.SortedFunc(maps.Values(o.calls), func(a, b *OutsideCall) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(b.Count, a.Count), cmp.Compare(a.At.Func, b.At.Func), cmp.Compare(a.At.Line, b.At.Line), cmp.Compare(a.Callee, b.Callee))
	})
}

// step counts a system call of the trace, to which a call of C is one too.
func (o *Outside) step(t *trace, s *gotrace.Step) {
	if s.Op != gotrace.Change {
		return
	}
	if open, ok := o.open[s.G]; ok {
		open.call.Time += time.Duration(max(s.Time-open.since, 0))
		remove(t.stacks.room, o.open, s.G)
	}
	if s.State != frames.Syscall {
		return
	}
	at := t.stack(s.Stack)
	call, known := o.byStack[at]
	if !known {
		call = o.callAt(t.stacks, at.recorded)
		put(t.stacks.room, &o.byStack, at, call)
	}
	if call != nil {
		call.Count++
		put(t.stacks.room, &o.open, s.G, openOutsideCall{call, s.Time})
	}
}

func (o *Outside) callAt(stacks *stackTable, stack []event.Frame) *OutsideCall {
	callee, isC, callers := outsideCallee(stack)
	if callee == "" || stacks.program.Housekeeping(callers) && !frames.TraitsOf(callers).Has(frames.Finalizes) {
		return nil
	}
	from := stacks.describe(callers)
	key := outsideKey{from.Place, callee}
	if o.calls[key] == nil {
		call := allocate(stacks.room, OutsideCall{At: from.Place, Library: from.Library, Callee: callee, IsC: isC}, 0)
		if call == nil || from == NoStack || !put(stacks.room, &o.calls, key, call) {
			return nil
		}
	}
	return o.calls[key]
}

// outsideCallee returns what a stack calls, and its frames from the line that makes the call.
func outsideCallee(stack []event.Frame) (callee string, isC bool, callers []event.Frame) {
	// cgo writes its stubs into the caller's package, so they would pass for the user's code.
	isStub := func(f event.Frame) bool { return path.Base(f.File) == "_cgo_gotypes.go" }
	const deepest = 4
	for i, f := range stack[:min(len(stack), deepest)] {
		switch strings.TrimPrefix(f.Func, "golang.org/x/sys/") {
		case "syscall.mmap", "unix.mmap", "unix.mremap":
			return "mmap", false, stack[i:]
		case "syscall.munmap", "unix.munmap":
			return "munmap", false, stack[i:]
		}
		if !isStub(f) {
			continue
		}
		for callers = stack[i:]; len(callers) > 1 && isStub(callers[0]); callers = callers[1:] {
			callee = callers[0].Func[strings.LastIndexByte(callers[0].Func, '.')+1:]
		}
		// It also wraps a call that passes pointers in a closure, or in two if that is deferred.
		for len(callers) > 1 && isWrapperIn(callers[0], callers[1]) {
			callers = callers[1:]
		}
		if callee = strings.TrimPrefix(strings.TrimPrefix(callee, "_Cfunc_"), "_C2func_"); callee == "_CMalloc" {
			callee = "malloc"
		}
		return callee, true, callers
	}
	return "", false, nil
}

// isWrapperIn reports whether a frame is a closure of its caller. One in a function that was inlined has another's name.
func isWrapperIn(f, caller event.Frame) bool {
	return strings.HasPrefix(f.Func, caller.Func+".") || f.File == caller.File && f.Line == caller.Line
}
