//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// function is what a return address says about its frame.
type function struct {
	name  string
	owner Owner
	// wrapper marks the code of a go statement, whose frame holds its callee's arguments.
	wrapper bool
	root    *path
}

// frame is a part of a stack, and the function that its words are counted for.
type frame struct {
	extent
	function *function
}

const (
	maxFrames     = 1 << 10 // the rest of a deeper stack counts as one frame
	maxStackBytes = 1 << 31
	// A running goroutine is tried this many times, a millisecond apart.
	runningTries = 20
)

func (p *process) status(g uintptr) uintptr { return uintptr(load32(g+p.GStatus)) &^ p.StatusScanBit }

// scanStacks scans the goroutines, oldest first: those are likelier to own what they point to.
func (w *Walker) scanStacks() {
	var running []uintptr
	scan := func(g uintptr, lastTry bool) (done bool) {
		done = true
		w.guarded(func() { done = w.scanGoroutine(g, lastTry) })
		w.drain()
		return done
	}
	w.guarded(func() {
		for g := range w.goroutines {
			if !w.going() {
				return
			}
			if !scan(g, len(running) >= 4096) {
				running = append(running, g)
			}
		}
	})
	for try := 1; len(running) > 0 && w.going(); try++ {
		time.Sleep(time.Millisecond)
		running = slices.DeleteFunc(running, func(g uintptr) bool { return scan(g, try == runningTries) })
	}
}

// scanGoroutine scans every word of g's frames, since only a stopped world could tell which
// are pointers in use. It reports false if g is running and should be tried again.
func (w *Walker) scanGoroutine(g uintptr, lastTry bool) bool {
	status, stack := w.status(g), extent{load(g + w.StackLow), load(g + w.StackHigh)}
	if status == w.StatusDead || stack.start == 0 || stack.end-stack.start > maxStackBytes || w.isCurrent(g) {
		return true
	}
	sp, pc, fp := load(g+w.CallSP), load(g+w.CallPC), load(g+w.CallFP)
	if sp == 0 && status != w.StatusRunning {
		sp, pc, fp = load(g+w.GSP), load(g+w.GPC), load(g+w.GFP)
	}
	paused := stack.has(sp)
	if !paused && !lastTry {
		return false
	}
	if !paused {
		w.totals.Running++
		sp, pc, fp = stack.start, load(g+w.GStart)+1, 0
	}
	w.splitFrames(extent{sp &^ (wordSize - 1), stack.end}, pc, fp)
	w.assignFrames()

	// A caller has held its pointers for longer than its callee, so it goes first.
	var root *path
	for _, f := range slices.Backward(w.frames) {
		if f.function.root == nil {
			f.function.root = w.root(Stack, f.function.name, f.function.owner)
		}
		if root != f.function.root {
			root = f.function.root
			// Recursion can bring a function up twice in one goroutine.
			if root.lastG != g {
				root.lastG = g
				root.node.Goroutines++
			}
		}
		if paused {
			root.node.Bytes += int64(f.end - f.start)
		}
		for at := f.start; at < f.end && w.going(); at += wordSize {
			w.followIfPointer(root, at, min(f.end-at, 1<<10))
			w.makeRoom()
		}
	}
	// The g leads to the goroutine's deferred calls, labels and waits.
	for offset := uintptr(0); offset < w.gType.pointerBytes && root != nil; offset += wordSize {
		if via := w.gType.slotAt(offset); via != nil {
			w.follow(reference{from: root, via: via, at: g + offset, target: load(g + offset)})
		}
	}
	return true
}

// splitFrames fills w.frames, innermost first, by following frame pointers while they lead upwards.
func (w *Walker) splitFrames(rest extent, pc, fp uintptr) {
	w.frames = w.frames[:0]
	// A frame pointer points to the caller's, and the return address follows. That pair is
	// at the top of its frame on amd64, and begins one word below the bottom on arm64.
	valid := func(fp uintptr) bool { return fp%wordSize == 0 && fp+wordSize >= rest.start && fp < rest.end-wordSize }
	for valid(fp) && len(w.frames) < maxFrames {
		callerFP, callerPC := load(fp), load(fp+wordSize)
		end := fp + 2*wordSize
		if runtime.GOARCH == "arm64" {
			if callerFP <= fp || !valid(callerFP) {
				break
			}
			end = callerFP + wordSize
		}
		w.frames = append(w.frames, frame{extent{rest.start, end}, w.functionAt(pc)})
		rest.start, pc, fp = end, callerPC, callerFP
	}
	w.frames = append(w.frames, frame{rest, w.functionAt(pc)})
}

// assignFrames counts each frame for the nearest of the user's functions that is or called
// it. Frames outside all of those go to the outermost function that says anything.
func (w *Walker) assignFrames() {
	current := w.frames[0].function
	for _, f := range w.frames {
		if !f.function.wrapper && f.function.owner != System {
			current = f.function
		}
	}
	for i, f := range slices.Backward(w.frames) {
		if f.function.owner == User && !f.function.wrapper {
			current = f.function
		}
		w.frames[i].function = current
	}
}

func isWrapper(name string) bool { return strings.Contains(name, ".gowrap") }

// inlinedAt returns the outermost function that was inlined into a wrapper at a return address, or "".
func inlinedAt(returnAddress uintptr) (name string) {
	// The runtime expands an address into its inlined calls only if another address follows.
	end := codeAddress(inlinedAt) + 1
	for calls, more := runtime.CallersFrames([]uintptr{returnAddress, end}), true; more; {
		var call runtime.Frame
		if call, more = calls.Next(); more && !isWrapper(call.Function) {
			name = call.Function
		}
	}
	return name
}

var unknownFunction = function{name: "an unknown function", owner: System}

func (w *Walker) functionAt(returnAddress uintptr) *function {
	code := returnAddress
	if !w.text.has(code) {
		code = 0
	}
	f := w.functions[code]
	if f != nil {
		return f
	}
	f = new(unknownFunction)
	if found := w.function(code - 1); found != nil {
		f.name = found.Name()
		if f.name == "runtime.main" && found.Entry() == code-1 { // the main goroutine, while it runs
			f.name = "main.main"
		}
		if isWrapper(f.name) && code-1 != found.Entry() {
			f.name = cmp.Or(inlinedAt(code), f.name)
		}
		f.owner, f.wrapper = w.options.Owner(f.name), isWrapper(f.name)
	}
	w.budget.force(80)
	w.functions[code] = f
	return f
}
