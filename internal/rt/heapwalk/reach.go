//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
)

// Blocked is a goroutine that only one of its objects can wake. With none, nothing can.
type Blocked struct {
	G       uintptr
	Objects []uintptr // the addresses of channels, or of a Mutex, RWMutex, WaitGroup or Cond
}

// Question says what [Walker.Reach] is to find. The walk ends as soon as it has. The runtime's
// goroutineleak profile answers the same, but is never run unasked, since it costs a collection.
type Question struct {
	Forever bool
	// Stays, unless nil, reports whether a blocked goroutine is still in the wait that its objects were
	// read in. One that is parked in another by now may be woken by something else, and reach much.
	Stays func(index int) bool
	Names []uintptr // objects to name
}

// Reach answers a [Question].
type Reach struct {
	// Forever says of each blocked goroutine that nothing can ever wake it. After an error it is false for all.
	Forever []bool
	Names   map[uintptr]ObjectName // of those that could be named
}

// ObjectName is what an object's author calls it: the field that it is or that points to it,
// as in "main.account.mu", or else its global, as in "main.jobs".
type ObjectName struct {
	Text    string
	Guessed bool // the struct's type was chosen by its shape, or that of one which leads to it
}

var (
	errAnswered     = errors.New("the question has been answered")
	errQueuesUnread = errors.New("the finalizers and cleanups that are waiting to run could not be read")
)

// search is the state of one walk for [Walker.Reach].
type search struct {
	asleep  map[uintptr]parking   // by g: those that nothing has been found to wake yet
	waiters map[uintptr][]uintptr // by the base of a heap object: the g that wait for something in it
	woken   []uintptr             // g whose stacks are yet to be scanned
	unnamed map[uintptr][]uintptr // by the base of a heap object: addresses in it with no name that is certain
	names   map[uintptr]ObjectName
}

// parking changes when a goroutine moves. It is zero unless the goroutine is parked.
type parking struct{ pc, sudog uintptr }

func (p *process) parkingOf(g uintptr) parking {
	// The runtime's own profile of leaks gives a goroutine that status for good.
	if status := p.status(g); status != p.StatusWaiting && status != p.StatusLeaked {
		return parking{}
	}
	return parking{load(g + p.GPC), load(g + p.GWaiting)}
}

func (s *search) isAsleep(g uintptr) bool {
	_, asleep := s.asleep[g]
	return asleep
}

func (s *search) wake(g uintptr) {
	if s.isAsleep(g) {
		delete(s.asleep, g)
		s.woken = append(s.woken, g)
	}
}

// Reach finds the goroutines that wait for objects which nothing that can run will ever reach: no
// global, timer or finalizer, no goroutine that is not in blocked, and none in it that those can wake.
// A pointer that moves during a walk can be missed, so a second walk must agree.
//
// If ctx ends or memory runs out, it returns that error with the names found until then.
// The tree of [Walker.Roots] means nothing afterwards.
func (w *Walker) Reach(ctx context.Context, blocked []Blocked, q Question) (Reach, error) {
	r := Reach{Forever: make([]bool, len(blocked)), Names: map[uintptr]ObjectName{}}
	if !q.Forever {
		blocked = nil
	}
	const bytesEach = 128 // of the maps, in one walk
	bytes := 2 * bytesEach * len(q.Names)
	for _, b := range blocked {
		bytes += 2 * bytesEach * max(len(b.Objects), 1)
	}
	if !w.budget.take(bytes) {
		return r, ErrNoMemory
	}
	defer func() { w.budget.spare += bytes }()

	var asleep map[uintptr]parking // after the walk before
	for _, toName := range [][]uintptr{q.Names, nil} {
		s := &search{
			asleep: make(map[uintptr]parking, len(blocked)), waiters: make(map[uintptr][]uintptr, len(blocked)),
			unnamed: map[uintptr][]uintptr{}, names: r.Names,
		}
		totals, err := w.run(ctx, func() {
			w.search = s
			w.addBlocked(blocked, q.Stays, asleep)
			w.addUnnamed(toName)
			asleep = w.scanUntilNoneWakes()
		})
		switch {
		case err != nil && !errors.Is(err, errAnswered):
			return r, err
		case len(asleep) == 0:
			return r, nil
		case totals.QueuesUnread:
			return r, errQueuesUnread
		}
	}
	for i, b := range blocked {
		_, r.Forever[i] = asleep[b.G]
	}
	return r, nil
}

// addBlocked adds the goroutines that are parked, and that were parked in the same way before, if there was a walk before.
func (w *Walker) addBlocked(blocked []Blocked, stays func(int) bool, before map[uintptr]parking) {
	s := w.search
	inGlobals := func(address uintptr) bool { return w.find(address).base == 0 }
	for i, b := range blocked {
		parked := w.parkingOf(b.G)
		if parked == (parking{}) || stays != nil && !stays(i) || before != nil && before[b.G] != parked || slices.ContainsFunc(b.Objects, inGlobals) {
			continue
		}
		s.asleep[b.G] = parked
		for _, address := range b.Objects {
			base := w.find(address).base
			s.waiters[base] = append(s.waiters[base], b.G)
		}
	}
}

func (w *Walker) addUnnamed(addresses []uintptr) {
	s := w.search
	for _, address := range addresses {
		if base := w.find(address).base; base != 0 {
			s.unnamed[base] = append(s.unnamed[base], address)
		} else if name := w.globalText(address); name != "" {
			s.names[address] = ObjectName{Text: name}
		}
	}
}

// scanUntilNoneWakes does the walk, and returns the goroutines that are still asleep.
func (w *Walker) scanUntilNoneWakes() map[uintptr]parking {
	s := w.search
	scanWoken := func() {
		for len(s.woken) > 0 && w.going() {
			woken := s.woken
			s.woken = nil
			w.scanStacks(slices.Values(woken))
		}
	}
	if w.endIfAnswered(); w.err != nil {
		return nil
	}
	w.scanRoots()
	scanWoken()
	// Pointers move between stacks far more often than in the heap, and these are quick to scan again.
	w.scanStacks(w.goroutines)
	for moved := true; moved && w.going(); {
		scanWoken()
		for g, parked := range s.asleep {
			if w.parkingOf(g) != parked {
				s.wake(g)
			}
		}
		moved = len(s.woken) > 0
	}
	asleep := s.asleep
	if s.asleep = nil; len(s.unnamed) > 0 { // some may be reached by nothing else
		w.scanStacks(w.goroutines)
	}
	return asleep
}

func (w *Walker) endIfAnswered() {
	if w.err == nil && len(w.search.asleep) == 0 && len(w.search.unnamed) == 0 {
		w.err = errAnswered
	}
}

// noteReached is called for each pointer to a heap object. first says that none led to it before.
func (w *Walker) noteReached(ref reference, o object, first bool) {
	s := w.search
	if first {
		for _, g := range s.waiters[o.base] {
			s.wake(g)
		}
	}
	if addresses := s.unnamed[o.base]; addresses != nil {
		s.unnamed[o.base] = slices.DeleteFunc(addresses, func(address uintptr) bool {
			name := w.nameBy(ref, o, address)
			if _, named := s.names[address]; name.Text != "" && (!named || !name.Guessed) {
				s.names[address] = name
			}
			return name.Text != "" && !name.Guessed
		})
		if len(s.unnamed[o.base]) == 0 {
			delete(s.unnamed, o.base)
		}
	}
	w.endIfAnswered()
}

// nameBy returns the name that one pointer to o gives an address in it.
func (w *Walker) nameBy(ref reference, o object, address uintptr) ObjectName {
	if p := w.pathOf(ref, o); p.typ != nil && (p.form == single || p.form == repeated) {
		origin := ref.target
		if p.form == repeated {
			if origin = o.base; o.hasHeader() {
				_, origin = w.header(o)
			}
		}
		if offset := address - origin; address >= origin && (p.form == repeated || offset < p.typ.size) {
			if fields, _ := p.typ.fieldsToLock(offset%p.typ.size, false); fields != "" && p.typ.packagePath() != "" {
				return ObjectName{genericName(p.typ) + fields, p.restsOnGuess()}
			}
		}
	}
	switch from := ref.from; {
	case ref.target != address:
	case from.node.Kind == Global:
		return ObjectName{Text: w.globalText(ref.at)}
	case ref.via != nil && from.isStruct() && !from.inner && from.node.Package != "" && from.node.Owner != System:
		return ObjectName{genericName(from.typ) + ref.via.label, from.restsOnGuess()}
	}
	return ObjectName{}
}

// restsOnGuess reports whether p's type is a guess, or was declared by a type that is.
func (p *path) restsOnGuess() bool {
	for ; p != nil; p = p.parent {
		if p.node.Guessed {
			return true
		}
	}
	return false
}

// globalText returns the symbol of the variable that has an address, without its import path, or "".
func (w *Walker) globalText(address uintptr) string {
	if w.globals.file == nil {
		return ""
	}
	var name string
	if w.globals.has(address) {
		name = w.globals.at(address).name
	} else if p := w.globals.anyPlaceOf(address); p != nil {
		name = w.globals.symbols.name(p.name)
	}
	if strings.Contains(name, "..") || w.options.Owner(name) == System { // the first is a literal's
		return ""
	}
	return name[strings.LastIndexByte(name, '/')+1:]
}

// fieldsToLock returns the fields that lead to a type of package sync at an offset in t, and that
// type, or "" if none is there. Given points, they lead to a pointer to one, or to a channel.
func (t *goType) fieldsToLock(offset uintptr, points bool) (fields string, found *goType) {
	isSync := func(t *goType) bool { return t != nil && t.kind == reflect.Struct && t.packagePath() == "sync" }
	for n := 0; t != nil && offset < t.size && n < maxNesting; n++ {
		switch i := t.fieldIndexAt(offset); {
		case !points && isSync(t) && (offset == 0 || t.name == "sync.Once"),
			points && (t.kind == reflect.Chan || t.kind == reflect.Pointer && isSync(t.elem())):
			return fields, t
		case isSync(t):
			return "", nil
		case i >= 0:
			f := t.fields[i]
			fields, offset, t = fields+"."+f.name, offset-f.offset, f.typ
		case t.kind == reflect.Array && t.elem() != nil && t.elem().size != 0:
			fields, offset, t = fields+"[]", offset%t.elem().size, t.elem()
		default:
			return "", nil
		}
	}
	return "", nil
}
