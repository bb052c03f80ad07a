//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"iter"
	"runtime"
	"slices"
	"sort"
	"strings"
	"time"
)

// function is what a return address says about its frame.
type function struct {
	name  string
	owner Owner
	// wrapper marks the code of a go statement, whose frame holds its callee's arguments.
	wrapper  bool
	root     *path
	frameMap *frameMap // nil if there is none
}

// frame is a part of a stack.
type frame struct {
	extent
	code     *function // whose frame it is
	function *function // whom its words are counted for
	// mapped says that code's map applies, to the words below localsEnd and those from args on.
	mapped          bool
	localsEnd, args uintptr
	allWords        bool // there was no room to list its objects
}

// frameObject is a variable on the stack whose address is taken.
type frameObject struct {
	extent
	root    *path
	reached bool
}

const (
	maxFrames       = 1 << 10 // the rest of a deeper stack counts as one frame
	maxFrameObjects = 1 << 13
	maxStackBytes   = 1 << 31
	// A running goroutine is tried this many times, a millisecond apart.
	runningTries = 20
)

func (p *process) status(g uintptr) uintptr { return uintptr(load32(g+p.GStatus)) &^ p.StatusScanBit }

// scanStacks scans goroutines, which should come oldest first: those are likelier to own what they point to.
func (w *Walker) scanStacks(goroutines iter.Seq[uintptr]) {
	var running []uintptr
	scan := func(g uintptr, lastTry bool) (done bool) {
		if done = true; w.search != nil && w.search.isAsleep(g) {
			return true
		}
		w.guarded(func() { done = w.scanGoroutine(g, lastTry) })
		w.drain()
		return done
	}
	w.guarded(func() {
		for g := range goroutines {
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

// scanGoroutine reports false if g is running and should be tried again. g may also wake and
// change its frames meanwhile, so no word of them is trusted to be a pointer.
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
		sp, pc, fp = stack.start, load(g+w.GStart)+1, 0
	}
	w.splitFrames(extent{sp &^ (wordSize - 1), stack.end}, pc, fp)
	if owner := w.assignFrames(); owner >= Ours && !w.finishing && len(w.lateStacks[owner]) < maxPostponed {
		w.lateStacks[owner] = append(w.lateStacks[owner], g)
		return true
	}
	if !paused {
		w.totals.Running++
	}

	// A caller has held its pointers for longer than its callee, so it goes first.
	var root *path
	w.objects, w.unscanned = w.objects[:0], w.unscanned[:0]
	for i := range w.frames {
		w.addObjects(&w.frames[i], stack)
	}
	for _, f := range slices.Backward(w.frames) {
		if root = w.rootOf(f.function); root.lastG != g {
			root.lastG = g
			root.node.Goroutines++
		}
		if paused {
			root.node.Bytes += int64(f.end - f.start)
		}
		if !f.mapped || f.allWords {
			w.scanStackWords(root, f.extent, bitmap{})
		}
		if m := f.code.frameMap; f.mapped {
			if locals := (extent{f.localsEnd - m.locals.bits*wordSize, f.localsEnd}); stack.has(locals.start) {
				w.scanStackWords(root, locals, m.locals)
			}
			w.scanStackWords(root, extent{f.args, min(f.args+m.args.bits*wordSize, stack.end)}, m.args)
		}
		w.scanFrameObjects()
	}
	// The g leads to the goroutine's deferred calls, labels and waits.
	for offset := uintptr(0); offset < w.gType.pointerBytes && root != nil; offset += wordSize {
		if via := w.gType.slotAt(offset); via != nil {
			w.follow(reference{from: root, via: via, at: g + offset, target: load(g + offset)})
			w.reachObject(load(g + offset))
		}
	}
	for sudog := range w.waits(g) {
		w.followIfPointer(root, sudog+w.SudogChan, 0)
		w.followIfPointer(root, sudog+w.SudogElem, 0)
		w.reachObject(load(sudog + w.SudogElem))
	}
	w.scanFrameObjects()
	return true
}

func (w *Walker) rootOf(f *function) *path {
	if f.root == nil {
		f.root = w.root(Stack, f.name, f.owner)
	}
	return f.root
}

// addObjects appends a frame's objects, which are in order of address as the frames are.
func (w *Walker) addObjects(f *frame, stack extent) {
	f.allWords = f.mapped && uintptr(len(w.objects))+f.code.frameMap.objectCount > maxFrameObjects
	for i := uintptr(0); f.mapped && !f.allWords && i < f.code.frameMap.objectCount; i++ {
		if o := w.objectAt(f, i); stack.holds(o.start, o.end-o.start) && o.start%wordSize == 0 {
			w.objects = append(w.objects, frameObject{extent: o, root: w.rootOf(f.function)})
		}
	}
}

// scanStackWords scans the words that a bitmap picks, or all of them if it has no address.
func (w *Walker) scanStackWords(root *path, words extent, pointers bitmap) {
	for at := words.start; at < words.end && w.going(); at += wordSize {
		if pointers.address == 0 || loadBit(pointers.address, (at-words.start)/wordSize) {
			w.followIfPointer(root, at, min(words.end-at, 1<<10))
			w.reachObject(load(at))
			w.makeRoom()
		}
	}
}

// reachObject has the frame's object that has an address scanned, the first time.
func (w *Walker) reachObject(address uintptr) {
	i := sort.Search(len(w.objects), func(i int) bool { return w.objects[i].end > address })
	if i < len(w.objects) && w.objects[i].has(address) && !w.objects[i].reached {
		w.objects[i].reached = true
		w.unscanned = append(w.unscanned, &w.objects[i])
	}
}

func (w *Walker) scanFrameObjects() {
	for last := len(w.unscanned) - 1; last >= 0; last = len(w.unscanned) - 1 {
		o := w.unscanned[last]
		w.unscanned = w.unscanned[:last]
		w.scanStackWords(o.root, o.extent, bitmap{})
	}
}

// splitFrames fills w.frames, innermost first, by following frame pointers while they lead upwards.
func (w *Walker) splitFrames(rest extent, pc, fp uintptr) {
	w.frames = w.frames[:0]
	// A frame pointer points to the caller's, and the return address follows. That pair is
	// at the top of its frame on amd64, and begins one word below the bottom on arm64.
	valid := func(fp uintptr) bool { return fp%wordSize == 0 && fp+wordSize >= rest.start && fp < rest.end-wordSize }
	doubt := 0
	for valid(fp) && len(w.frames) < maxFrames {
		callerFP, callerPC := load(fp), load(fp+wordSize)
		f := frame{extent: extent{rest.start, fp + 2*wordSize}, code: w.functionAt(pc), localsEnd: fp, args: fp + 2*wordSize}
		size := fp + wordSize - f.start
		if runtime.GOARCH == "arm64" {
			if callerFP <= fp || !valid(callerFP) {
				break
			}
			f.end, f.localsEnd, f.args = callerFP+wordSize, callerFP, callerFP+2*wordSize
			size = f.end - f.start
		}
		// A frame that is not as its map says may have interrupted its caller between two calls.
		// That caller's map does not apply either, and its arguments are in the frame above.
		if f.code.frameMap == nil || f.code.frameMap.size != size {
			doubt = 3
		}
		f.mapped, doubt = doubt == 0, max(doubt-1, 0)
		w.frames = append(w.frames, f)
		rest.start, pc, fp = f.end, callerPC, callerFP
	}
	w.frames = append(w.frames, frame{extent: rest, code: w.functionAt(pc)})
}

// assignFrames counts each frame for the nearest of the user's functions that is or called
// it. Frames outside all of those go to the outermost function that says anything, and
// diagpipe's are always its own. It returns the first owner that has any.
func (w *Walker) assignFrames() Owner {
	current, owner := w.frames[0].code, System
	for _, f := range w.frames {
		if !f.code.wrapper && f.code.owner != System {
			current = f.code
		}
	}
	for i, f := range slices.Backward(w.frames) {
		if f.code.owner == User && !f.code.wrapper {
			current = f.code
		}
		if w.frames[i].function = current; f.code.owner == Ours && !f.code.wrapper {
			w.frames[i].function = f.code
		}
		owner = min(owner, w.frames[i].function.owner)
	}
	return owner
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
		f.name, f.frameMap = found.Name(), w.frameMapAt(code)
		if f.name == "runtime.main" && found.Entry() == code-1 { // the main goroutine, while it runs
			f.name = "main.main"
		}
		if isWrapper(f.name) && code-1 != found.Entry() {
			f.name = cmp.Or(inlinedAt(code), f.name)
		}
		f.owner, f.wrapper = w.options.Owner(f.name), isWrapper(f.name)
	}
	w.budget.force(160)
	w.functions[code] = f
	return f
}
