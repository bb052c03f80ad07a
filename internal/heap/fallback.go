package heap

import (
	"context"
	"math"
	"runtime"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// SiteRoot is the kind of a root that is only where its objects were allocated.
const SiteRoot heapwalk.RootKind = "site"

// profileSurvey estimates from the heap profile how much of each site's memory is alive.
type profileSurvey struct {
	program frames.Program
	account *memory.Account
	reader  rt.AllocReader
	byPlace map[event.Frame]*heapwalk.Node
	roots   []*heapwalk.Node
}

func (p *profileSurvey) Roots() []*heapwalk.Node { return p.roots }

// Walk runs a collection first. The profile is as of the last one, which in a slow leak can be minutes old.
func (p *profileSurvey) Walk(context.Context) (totals heapwalk.Totals, err error) {
	runtime.GC()
	p.reader.Memory = p.account
	buckets, ok := p.reader.Read()
	if !ok {
		return totals, fault.Limit.Errorf("there is no room to walk the heap or to read its profile%s", shortage(p.account))
	}
	for _, root := range p.roots {
		root.PreviousBytes, root.Counts = root.Bytes, heapwalk.Counts{}
	}
	for i := range buckets {
		b := p.reader.Bucket(i)
		if b.Live <= 0 || b.Size <= 0 {
			continue
		}
		// The chance that an object is sampled rises with its size.
		objects := float64(b.Live) / -math.Expm1(-float64(b.Size)/float64(max(runtime.MemProfileRate, 1)))
		bytes := int64(objects * float64(b.Size))
		root := p.rootOf(b.Stack)
		if root.Sites == nil {
			root.Sites = map[*heapwalk.Site]int64{{PCs: slices.Clone(b.Stack)}: bytes}
		}
		root.Bytes, root.Objects = root.Bytes+bytes, root.Objects+int64(objects)
		totals.Bytes, totals.Objects = totals.Bytes+bytes, totals.Objects+int64(objects)
	}
	return totals, nil
}

func (p *profileSurvey) rootOf(stack []uintptr) *heapwalk.Node {
	place := placeOf(p.program, stack)
	root := p.byPlace[place]
	if root == nil {
		if p.byPlace == nil {
			p.byPlace = map[event.Frame]*heapwalk.Node{}
		}
		root = &heapwalk.Node{Kind: SiteRoot, Name: place.Func, Owner: heapwalk.OwnerOf(p.program, place.Func)}
		p.byPlace[place], p.roots = root, append(p.roots, root)
	}
	return root
}

// placeOf returns the line to send a reader to, for an allocation at a stack.
func placeOf(program frames.Program, pcs []uintptr) event.Frame { return program.Place(stackOf(pcs)) }

// stackOf returns an allocation's stack, from the first function outside the runtime.
func stackOf(pcs []uintptr) (stack []event.Frame) {
	for calls, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = calls.Next()
		if len(stack) > 0 || !more || !frames.IsRuntime(f.Function) {
			stack = append(stack, event.Frame{Func: f.Function, File: f.File, Line: f.Line})
		}
	}
	return stack
}
