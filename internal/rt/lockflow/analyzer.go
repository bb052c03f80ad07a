package lockflow

import (
	"cmp"
	"slices"
	"strings"
)

// Program is the code to read.
type Program interface {
	// Function returns the function whose code has an address, or an entry of 0.
	Function(pc uintptr) (name string, entry uintptr)
	// Code appends the code of the function at an entry to a buffer, unless it has more than most bytes.
	Code(buffer []byte, entry uintptr, most int) []byte
	// Word returns a word of the program's constant data, or 0 for any other address.
	Word(address uintptr) uintptr
}

// Analyzer reads one program, and remembers what it has found. It is for one goroutine.
type Analyzer struct {
	program  Program
	machine  *machine
	origin   uintptr
	callees  map[uintptr]*callee
	sites    map[uintptr]*Site
	shared   *sharedSites
	courses  map[uintptr]Course
	requests map[uintptr]uintptr
	depth    int // of summaries that wait for others
	decoded  int // instructions
	// spare has functions that are done with, for their memory.
	spare []*function
	text  []byte // of the function that was decoded last
	// storage is a stack of blocks, each of over a kilobyte. The functions being read have the first stored of them.
	storage []*block
	stored  int
}

const (
	maxCodeBytes = 48 << 10 // of one function
	maxDepth     = 64
	// After maxDecoded instructions, which take about half a second, callees are no longer read.
	maxDecoded = 1 << 20
)

// New returns an Analyzer for code of a GOARCH, amd64 or arm64. origin is any address in the program.
// Analyzers share what they find, so all must be given the same program and origin.
func New(program Program, arch string, origin uintptr) *Analyzer {
	return &Analyzer{
		program: program, machine: machines[arch], origin: origin, shared: joinSharedSites(),
		callees: map[uintptr]*callee{}, sites: map[uintptr]*Site{}, courses: map[uintptr]Course{}, requests: map[uintptr]uintptr{},
	}
}

// Bytes is about how much memory the Analyzer keeps.
func (a *Analyzer) Bytes() int {
	return 200*len(a.callees) + 100*len(a.courses) + 40*len(a.requests) + 1000*len(a.sites)
}

// DropScratch lets go of the memory that the Analyzer has worked in since the last call, and returns about how much that is.
func (a *Analyzer) DropScratch() (bytes int) {
	const blockBytes = 2500 // with its share of instructions and states
	bytes, a.storage, a.spare, a.text = blockBytes*len(a.storage), nil, nil, nil
	return bytes
}

// callee is what is known of a function without its code, and its summary once that was needed.
type callee struct {
	name                                    string
	entry                                   uintptr
	primitive                               primitive
	neverReturns, keepsRegisters, isClosure bool
	summary                                 *summary
}

var (
	noCallee callee
	noReturn = []string{"runtime.panic", "runtime.gopanic", "runtime.goPanic", "runtime.morestack", "runtime.throw", "runtime.Goexit", "runtime.block"}
)

func (a *Analyzer) callee(pc uintptr) *callee {
	if c := a.callees[pc]; c != nil {
		return c
	}
	name, entry := a.program.Function(pc)
	if entry == 0 {
		return &noCallee
	}
	c := &callee{
		name: name, entry: entry, primitive: primitives[name],
		neverReturns:   name != "runtime.blockevent" && slices.ContainsFunc(noReturn, func(p string) bool { return strings.HasPrefix(name, p) }),
		keepsRegisters: strings.Contains(name, "gcWriteBarrier"),
		isClosure:      strings.Contains(name, ".deferwrap") || strings.Contains(name, ".func"),
	}
	a.callees[pc] = c
	return c
}

// decode returns a function with its instructions, which are none if it is too long. Call its done.
func (a *Analyzer) decode(c *callee) *function {
	f := new(function)
	if last := len(a.spare) - 1; last >= 0 {
		f, a.spare = a.spare[last], a.spare[:last]
	}
	const usualBytes = 4 // of an instruction
	a.text = a.program.Code(a.text[:0], c.entry, maxCodeBytes)
	*f = function{Analyzer: a, name: c.name, entry: c.entry, blockOf: f.blockOf[:0], blocks: f.blocks[:0], slots: f.slots, storedBefore: a.stored,
		code: a.machine.decode(slices.Grow(f.code[:0], len(a.text)/usualBytes), a.text, c.entry)}
	return f
}

// done gives up f's memory. Functions are done in the reverse order of their decoding.
func (f *function) done() { f.spare, f.stored = append(f.spare, f), f.storedBefore }

// read works through a function and passes it to use, unless it cannot be followed.
func (a *Analyzer) read(c *callee, use func(*function)) {
	f := a.decode(c)
	defer f.done()
	if a.decoded += len(f.code); len(f.code) == 0 {
		return
	}
	hasEffects := c.primitive.action == 0 && !isRuntime(c.name) // what the others do inside is no concern of their callers
	if hasEffects {
		f.summarizeCallees()
	}
	if f.link(); !f.followValues() {
		return
	}
	if hasEffects {
		for _, b := range f.blocks {
			f.findEffects(b)
		}
	}
	f.findKeys()
	f.followLocks()
	use(f)
}

func (a *Analyzer) summaryOf(c *callee) *summary {
	if c.summary != nil {
		return c.summary
	}
	if a.depth == maxDepth || a.decoded > maxDecoded {
		return new(summary)
	}
	c.summary = new(summary) // which a recursive call gets
	a.depth++
	defer func() { a.depth-- }()
	a.read(c, func(f *function) { c.summary = f.summarize() })
	return c.summary
}

// Leaks returns the ways in which the function at an entry can leave a lock held.
func (a *Analyzer) Leaks(entry uintptr) []Leak { return a.summaryOf(a.callee(entry)).leaks }

// Global returns the address that v is, if that is a global variable's, and otherwise 0.
func (a *Analyzer) Global(v Value) uintptr {
	if !v.is(rootProgram) {
		return 0
	}
	return a.origin + uintptr(v.Offset())
}

// Receiver is a function's first argument.
var Receiver = Value{root: rootArgument} // in register 0, on both processors

// Site is what holds of a frame that has stopped at an instruction.
type Site struct {
	Locks []Lock // those that it may have locked or unlocked
	Ahead []Step

	entry, calls uintptr // its function's entry, and the callee's if the call is direct
	slots        []slot
	registers    []slot // that the callee is given, by number
}

// Lock is what a frame has done to a lock.
type Lock struct {
	lockKey
	// Held says that the frame may have it, and Released that it may have unlocked a caller's.
	Held, Released bool
	// Always says that this is so on every path to the site.
	Always bool
	// Unlocks says that the function has an Unlock for it, so that it was not locked for another goroutine.
	Unlocks bool
	// Deferred says that the Unlock is.
	Deferred bool
	At       []uintptr // return addresses, from the Lock out to the frame
	// Alias is another way to the lock, which an Unlock takes. It is zero if there is none.
	Alias Value
}

// Step is an action on a channel, a WaitGroup or a Cond that a frame may yet take.
type Step struct {
	Action  Action
	Address Value
	At      []uintptr
	// Due says of a Receive that the frame is that channel's consumer, or has a slot of it as a semaphore.
	Due bool
}

// At returns the site of a return address. It is empty if the code cannot be followed.
func (a *Analyzer) At(returnAddress uintptr) *Site {
	site := a.sites[returnAddress]
	if site != nil {
		return site
	}
	if site = a.shared.get(returnAddress); site == nil {
		site = a.readSite(returnAddress)
	}
	a.sites[returnAddress] = site
	return site
}

func (a *Analyzer) readSite(returnAddress uintptr) *Site {
	site := new(Site)
	if _, entry := a.program.Function(returnAddress - 1); entry != 0 {
		a.read(a.callee(entry), func(f *function) { f.describe(site, f.indexOf(returnAddress)-1) })
	}
	if a.decoded <= maxDecoded { // or another Analyzer may know more
		a.shared.put(returnAddress, site)
	}
	return site
}

// describe fills in the site before the instruction at i.
func (f *function) describe(site *Site, i int) {
	b := f.blockOf[i]
	if b.order == 0 {
		return
	}
	s := b.values.clone()
	for n := b.start; n < i; n++ {
		f.step(&s, n)
	}
	site.entry, site.slots = f.entry, s.slots
	if in := &f.code[i]; in.op == opCall || in.op == opCallRegister {
		for _, r := range append(f.machine.arguments[:], f.machine.closure) {
			site.registers = append(site.registers, slot{int32(r), s.registers[r]})
		}
		if in.op == opCall {
			site.calls = in.target()
		}
	}

	// Where the paths to a return have deferred different calls, it is not known which have run.
	closure := s.registers[f.machine.closure]
	mayRunDeferred := f.code[i].op == opCallRegister && closure.root == rootFrame && closure.loads == 1

	reachable := f.reachable(b)
	var ahead []*effect
	for _, other := range f.blocks {
		for n := range other.effects {
			if e := &other.effects[n]; e.deferred || reachable[other.order] || other == b && e.index > i {
				ahead = append(ahead, e)
			}
		}
	}

	locks := f.locksBefore(b, i)
	for k, key := range f.keys {
		now := locks.balances[k].now()
		lock := Lock{lockKey: key, Held: now&held != 0 && locks.taken[k] != nil, Released: now&released != 0,
			Always: now == held || now == released, Deferred: locks.balances[k].isDeferred()}
		if lock.Deferred && mayRunDeferred {
			lock.Always = false
		}
		if lock.Held {
			// Past the budget, a callee may have unlocked unseen.
			lock.At, lock.Unlocks = locks.taken[k].at, (lock.Deferred || f.does(release, key)) && f.decoded <= maxDecoded
		}
		for _, e := range ahead {
			if e.action == release && e.mayBe(key) && e.Address != key.Address && e.Address.root != rootUnknown {
				lock.Alias = e.Address
			}
		}
		// What it is going to unlock and never locks, it may have from TryLock or from another goroutine.
		unlocks := slices.IndexFunc(ahead, func(e *effect) bool { return e.action == release && e.lockKey == key && !e.inCallee })
		if now == untouched && unlocks >= 0 && !key.IsDynamic() && !f.does(acquire, key) {
			lock.Held, lock.At = true, ahead[unlocks].at
		}
		if lock.Held || lock.Released {
			site.Locks = append(site.Locks, lock)
		}
	}
	for _, e := range ahead {
		known := func(s Step) bool { return s.Action == e.action && s.Address == e.Address }
		if e.action > release && len(site.Ahead) < maxSignals && !slices.ContainsFunc(site.Ahead, known) {
			site.Ahead = append(site.Ahead, Step{e.action, e.Address, e.at, e.action == Receive && f.isReceiveDue(e.Address, i)})
		}
	}
}

// isReceiveDue reports whether the function begins its use of a channel before the instruction at an index, and is
// still in it there. A consumer begins with a receive. One that begins with a send has a slot until it receives.
func (f *function) isReceiveDue(channel Value, at int) bool {
	var first *effect
	receives := map[int]bool{}
	for _, b := range f.blocks {
		for n := range b.effects {
			if e := &b.effects[n]; e.Address == channel && (e.action == Send || e.action == Receive) {
				first, receives[e.index] = cmp.Or(first, e), receives[e.index] || e.action == Receive && !e.deferred
			}
		}
	}
	if first.index == at || first.action == Send && receives[first.index] {
		return first.deferred // a defer is counted at the call that follows it
	}
	return f.leadsTo(first.index, func(i int) bool { return i == at }, func(i int) bool { return first.action == Send && receives[i] })
}
