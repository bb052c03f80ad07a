//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// Package context calls a parent's Done and Value as it makes a link, and again as it cancels one.
// It does not say which link, but its own frame has that among its arguments. A probe finds
// those calls' return addresses, and where the arguments lie. They are only ever read as numbers.

// frameWord returns the word at an offset from a frame pointer, or 0 if that is not on the goroutine's
// stack. The calling function's frame is at depth 0.
func frameWord(depth int, offset uintptr) uintptr

// contextSite is one such call.
type contextSite struct {
	pc           uintptr
	step         ContextStep
	self, parent uintptr // offsets in the frame
}

// maxWrappers bounds the frames between package context and the parent that it reaches.
const maxWrappers = 10

// Read describes the call that is under way, and reports whether it makes or cancels a link.
// Call it from a context's Done method, or from its Value method when asked for [CancelKey].
func (c *ContextCall) Read() bool {
	sites := contextSites()
	var pcs [maxWrappers + len(c.Stack)]uintptr
	n, _ := Callers(pcs[:])
	for i, pc := range pcs[:min(n, maxWrappers)] {
		for _, site := range sites {
			if pc == site.pc {
				c.Step, c.ID.Self, c.Stack = site.step, frameWord(i+1, site.self), ContextStack(pcs[i+1:])
				if site.step == Making {
					c.ID.Parent = frameWord(i+1, site.parent)
				}
				return true
			}
		}
	}
	return false
}

// frameCopy is the words from a frame pointer upward, which include the function's arguments.
type frameCopy [40]uintptr

// probeParent copies the frame of each call that it gets from the two functions of interest.
type probeParent struct {
	context.Context
	calls []probedCall
}

type probedCall struct {
	pc    uintptr
	step  ContextStep
	frame frameCopy
}

func (p *probeParent) Done() <-chan struct{} {
	done := p.Context.Done()
	if done == nil {
		p.copyFrame()
	}
	return done
}

func (p *probeParent) Value(key any) any {
	p.copyFrame()
	return p.Context.Value(key)
}

func (p *probeParent) copyFrame() {
	steps := map[string]ContextStep{"context.(*cancelCtx).propagateCancel": Making, "context.removeChild": Canceling}
	var pcs [maxWrappers]uintptr
	n, _ := Callers(pcs[:])
	for i, pc := range pcs[:n] {
		if step := steps[runtime.FuncForPC(pc-1).Name()]; step != NoStep {
			call := probedCall{pc: pc, step: step}
			for w := range call.frame {
				call.frame[w] = frameWord(i+1, uintptr(w)*8)
			}
			p.calls = append(p.calls, call)
			return
		}
	}
}

// contextSites is empty unless each site has a word that is right for every kind of link.
var contextSites = sync.OnceValue(func() (sites []contextSite) {
	type candidates struct {
		step               ContextStep
		notSelf, notParent [len(frameCopy{})]bool
	}
	byPC := map[uintptr]*candidates{}
	cancellable, cancel := context.WithCancel(context.Background())
	defer cancel()
	withTimeout := func(ctx context.Context) (context.Context, context.CancelFunc) {
		return context.WithTimeout(ctx, time.Hour)
	}
	for _, root := range []context.Context{cancellable, context.Background()} {
		for _, derive := range []func(context.Context) (context.Context, context.CancelFunc){context.WithCancel, withTimeout} {
			parent := &probeParent{Context: root}
			child, cancel := derive(parent)
			cancel()
			link, ok := NearestLink(child)
			if !ok || len(parent.calls) != 2 {
				return nil
			}
			for _, call := range parent.calls {
				if byPC[call.pc] == nil {
					byPC[call.pc] = &candidates{step: call.step}
				}
				for w, word := range call.frame {
					c := byPC[call.pc]
					c.notSelf[w] = c.notSelf[w] || word != link.ID.Self
					c.notParent[w] = c.notParent[w] || word != link.ID.Parent && call.step == Making
				}
			}
		}
	}
	// Arguments lie above a function's locals, among which there may be stale copies.
	highest := func(wrong []bool) (offset uintptr, ok bool) {
		for w, isWrong := range slices.Backward(wrong) {
			if !isWrong {
				return uintptr(w) * 8, true
			}
		}
		return 0, false
	}
	for pc, c := range byPC {
		self, hasSelf := highest(c.notSelf[:])
		parent, hasParent := highest(c.notParent[:])
		if !hasSelf || !hasParent {
			return nil
		}
		sites = append(sites, contextSite{pc, c.step, self, parent})
	}
	return sites
})
