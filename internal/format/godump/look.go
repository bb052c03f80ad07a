package godump

import (
	"cmp"
	"go/types"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gosource"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Bounds on a look, since the rules compare each group with each other.
const (
	maxSites   = 2000
	maxObjects = 1500
	maxSampled = 32 // locks at one stack
	maxIDs     = 8
)

// builder makes the look that go.waits would have taken.
type builder struct {
	*Dump
	source *gosource.Tree
	look   event.WaitLook

	sites      []*site // those that matter most first
	siteOf     map[*stack]*site
	claimants  []*site
	childrenOf map[uint64][]*goroutine
	tests      map[*goroutine]test // those that ran out of time if timedOut, and otherwise those that wait
	timedOut   bool
	// isAsleep is the runtime's word that nothing can run.
	isAsleep bool
	// seemsAtRest is the look's AtRest, but for a profile too, in which those that were just woken seem to wait.
	seemsAtRest bool

	locks    map[lockKey]*object
	objects  []*object
	objectOf map[*goroutine]*object // of those that are followed, which get a group each
	holders  []holder
	leavers  map[types.Object][]gosource.Leaver
	compared int
}

// object is something that is waited for. Where a dump cannot tell several apart, it is all of them.
type object struct {
	identity
	first  *goroutine // the waiter of longest standing
	count  int
	index  int // in the look, or -1
	isBusy bool
	// hasWriterWaiting says that a writer waits for readers, which are then the holders.
	hasWriterWaiting bool
	// mayBeHeld says that a holder was passed over as too unsure.
	mayBeHeld bool
}

type lockKey struct {
	identity
	key  types.Object
	site *site
}

type holder struct {
	event.Holder
	goroutine *goroutine
}

func newBuilder(d *Dump, dir string, isAsleep bool) *builder {
	b := &builder{
		Dump: d, isAsleep: isAsleep, seemsAtRest: !d.cut, siteOf: map[*stack]*site{}, childrenOf: map[uint64][]*goroutine{},
		locks: map[lockKey]*object{}, objectOf: map[*goroutine]*object{}, leavers: map[types.Object][]gosource.Leaver{},
	}
	for i := range d.goroutines {
		g := &d.goroutines[i]
		s := b.siteOf[g.stack]
		if s == nil {
			s = newSite(g.stack)
			b.siteOf[g.stack], b.sites = s, append(b.sites, s)
		}
		s.members, s.total, b.childrenOf[g.creator] = append(s.members, g), s.total+g.count, append(b.childrenOf[g.creator], g)
	}
	b.tests = d.overdueTests(isAsleep)
	b.timedOut = len(b.tests) > 0 && d.goroutines[0].stack.has(alarmFunc)
	rank := func(s *site) int { return points(s.kind.IsLock(), 2) + points(s.has(testFunc), 1) }
	slices.SortStableFunc(b.sites, func(x, y *site) int { return cmp.Or(rank(y)-rank(x), y.total-x.total) })
	b.source = gosource.New(dir, b.framesToRead())
	b.look = event.WaitLook{Goroutines: d.count(), Searched: !d.cut && !d.damaged, Cut: len(b.sites) > maxSites}
	for _, s := range b.sites {
		if s.read(b.source); len(s.claims) > 0 {
			b.claimants = append(b.claimants, s)
		}
		b.look.Searched = b.look.Searched && !s.lacksSource && !s.hasUnseen
		b.seemsAtRest = b.seemsAtRest && (!s.isAtWork() || b.isOnlooker(s))
	}
	b.look.AtRest = b.seemsAtRest && d.total == 0
	return b
}

// isOnlooker reports whether a site is only the goroutine that takes the dump, or main asleep.
func (b *builder) isOnlooker(s *site) bool {
	isFirst := s.members[0] == &b.goroutines[0] && b.total == 0 && (b.preamble == nil || !strings.HasPrefix(b.preamble[0], "SIG"))
	return s.total == 1 && (isFirst && s.status == "running" || s.has("runtime/pprof.writeGoroutine") || s.kind == event.WaitSleep && s.has("main.main"))
}

// framesToRead returns the user's frames, and those of the libraries in which a lock is waited for.
func (b *builder) framesToRead() (all []event.Frame) {
	locking := map[string]bool{}
	for _, s := range b.sites {
		for i := s.top; s.kind.IsLock() && i >= 0 && i < len(s.frames) && (i == s.top || isLockMethod(s.frames[i-1].Func)); i++ {
			locking[frames.Package(s.frames[i].Func)] = true
		}
	}
	seen := map[event.Frame]bool{}
	for _, s := range b.sites {
		for _, f := range s.frames {
			if !seen[f] && !isWrapper(f) && (locking[frames.Package(f.Func)] || frames.Program{}.Owner(f) == frames.User) {
				all = append(all, f)
			}
			seen[f] = true
		}
	}
	return all
}

// hasLasted reports whether a goroutine's wait is known to be no passing one.
func (b *builder) hasLasted(g *goroutine) bool { return g.waited > 0 || b.isAsleep || b.timedOut }

// lockOf returns the lock that a goroutine wants.
func (b *builder) lockOf(g *goroutine) *object {
	s := b.siteOf[g.stack]
	id := g.awaited(s)
	key := lockKey{identity: identity{address: id.address}}
	switch {
	case id.address != 0:
	case len(s.on) > 0 && id.base != 0:
		key = lockKey{identity: id, key: s.on[0].Key}
	default:
		key.site = s
	}
	o := b.locks[key]
	if o == nil {
		o = &object{identity: id, index: -1}
		b.locks[key] = o
	}
	return o
}

// build fills the look. It lists some of the locks at each stack, and then whatever their holders wait for.
func (b *builder) build() *event.WaitLook {
	var samples [][]*object
	for _, s := range b.sites {
		if s.wants.IsLock() {
			samples = append(samples, b.countWaiters(s))
		}
	}
	for i := range b.goroutines {
		if _, isTest := b.tests[&b.goroutines[i]]; isTest || b.isAsleep && len(b.tests) == 0 && b.goroutines[i].id == 1 {
			b.follow(&b.goroutines[i])
		}
	}
	for round := range maxSampled {
		for _, locks := range samples {
			if round < len(locks) && (round == 0 || len(b.objects) < maxObjects/2 && b.compared < maxCompared/2) {
				b.list(locks[round])
			}
		}
	}
	groupOf := map[*goroutine]int{}
	shared := b.listChannels()
	for i, s := range b.sites {
		b.addGroups(s, shared[s], i < maxSites, groupOf)
	}
	for _, h := range b.holders {
		if h.Group = -1; h.goroutine != nil {
			h.Group = groupOf[h.goroutine]
		}
		b.look.Holders = append(b.look.Holders, h.Holder)
	}
	b.look.Parts = len(b.look.Groups) + len(b.look.Objects) + len(b.look.Holders)
	return &b.look
}

// countWaiters returns the locks that are wanted at a site, the worst first.
func (b *builder) countWaiters(s *site) (locks []*object) {
	seen := map[*object]bool{}
	for _, g := range s.members {
		o := b.lockOf(g)
		if s.kind == event.WaitNone { // it has just been let go
			o.isBusy = o.isBusy || o.address != 0 || o.base != 0
			continue
		}
		if o.first == nil || g.waited > o.first.waited {
			o.first, o.identity = g, g.awaited(s)
		}
		o.count, o.hasWriterWaiting = o.count+g.count, o.hasWriterWaiting || s.kind == event.WaitReaders
		if !seen[o] {
			seen[o], locks = true, append(locks, o)
		}
	}
	slices.SortStableFunc(locks, func(x, y *object) int { return cmp.Or(cmp.Compare(y.first.waited, x.first.waited), y.count-x.count) })
	return locks
}

// listChannels gives each site that waits for no lock one object. Who would serve it matters only if that wait may be trouble.
func (b *builder) listChannels() map[*site]*object {
	shared := map[*site]*object{}
	for _, s := range b.sites[:min(len(b.sites), maxSites)] {
		if s.kind.IsLock() || !s.hasObject() {
			continue
		}
		first := slices.MaxFunc(s.members, func(x, y *goroutine) int { return cmp.Compare(x.waited, y.waited) })
		if own := b.objectOf[first]; own != nil && s.total == 1 {
			continue
		}
		o := &object{identity: first.awaited(s), first: first, index: -1}
		if shared[s] = o; s.kind == event.WaitSend || b.hasLasted(first) && frames.TraitsOf(s.frames).Has(frames.Handler) {
			b.list(o)
		} else {
			b.describe(o)
		}
	}
	return shared
}

var objectKinds = map[event.WaitKind]event.ObjectKind{
	event.WaitLock: event.ObjectMutex, event.WaitReadLock: event.ObjectRWMutex, event.WaitReaders: event.ObjectRWMutex,
	event.WaitSend: event.ObjectChannel, event.WaitReceive: event.ObjectChannel, event.WaitGroup: event.ObjectWaitGroup, event.WaitCond: event.ObjectCond,
	event.WaitRead: event.ObjectFile, event.WaitWrite: event.ObjectFile,
}

func (s *site) hasObject() bool { return objectKinds[s.kind] != "" && !s.onNil }

// follow gives a goroutine a group of its own, and lists what it waits for.
func (b *builder) follow(g *goroutine) {
	if _, known := b.objectOf[g]; known {
		return
	}
	var o *object
	switch s := b.siteOf[g.stack]; {
	case !s.hasObject():
	case !s.kind.IsLock():
		o = &object{identity: g.awaited(s), first: g, index: -1}
	default:
		// Where the lock is not known, the holder of one is not taken to wait for that same one.
		if o = b.lockOf(g); o.address == 0 && o.base == 0 && o.first != g {
			o = &object{first: g, index: -1, hasWriterWaiting: s.kind == event.WaitReaders}
		}
	}
	if b.objectOf[g] = o; o != nil {
		b.list(o)
	}
}

// list puts an object into the look, with its holders.
func (b *builder) list(o *object) {
	if o.index >= 0 {
		return
	}
	if len(b.objects) >= maxObjects || b.compared > maxCompared {
		b.look.Cut = true
		return
	}
	b.describe(o)
	switch kind := b.siteOf[o.first.stack].kind; {
	case o.isBusy, b.look.Objects[o.index].Kind == event.ObjectTimer:
	case kind.IsLock():
		b.findHolders(o)
	case rolesByEnd[kind] != "":
		b.findPeers(o)
	}
}

func (b *builder) describe(o *object) {
	s := b.siteOf[o.first.stack]
	// Any time at all says that it was not seen to serve anybody.
	d := event.WaitObject{Kind: objectKinds[s.kind], Quiet: max(o.first.waited, time.Nanosecond), Descriptor: -1}
	if o.isBusy {
		d.Quiet = 0
	}
	if len(s.on) > 0 {
		d.Name = s.on[len(s.on)-1].Name
	}
	switch {
	case len(s.on) > 0 && s.on[0].isOnce():
		d.Kind = event.ObjectOnce
	case len(s.on) > 0 && s.on[0].timer:
		d.Kind, d.Name = event.ObjectTimer, ""
	case s.kind == event.WaitLock && s.has("sync.(*RWMutex).Lock"):
		d.Kind = event.ObjectRWMutex
	case d.Kind == event.ObjectFile && slices.ContainsFunc(s.frames, func(f event.Frame) bool { return strings.HasPrefix(f.Func, "net.(*netFD).") }):
		d.Kind = event.ObjectSocket
	}
	o.index, b.objects, b.look.Objects = len(b.objects), append(b.objects, o), append(b.look.Objects, d)
}

// addGroups lists the goroutines of a site that were followed, and if all is set, the others that wait.
func (b *builder) addGroups(s *site, shared *object, all bool, groupOf map[*goroutine]int) {
	byObject := map[*object]int{}
	for _, g := range s.members {
		o, isFollowed := b.objectOf[g]
		switch {
		case isFollowed:
		case !all || s.kind == event.WaitNone:
			continue
		case s.kind.IsLock():
			o = b.lockOf(g)
		default:
			o = shared
		}
		if o != nil && o.index < 0 {
			o = nil
		}
		i, known := byObject[o]
		if !known || isFollowed {
			i = len(b.look.Groups)
			b.look.Groups = append(b.look.Groups, b.newGroup(s, o))
		}
		group := &b.look.Groups[i]
		if group.Count, group.For = group.Count+g.count, max(group.For, g.waited); g.id != 0 && len(group.IDs) < maxIDs {
			group.IDs = append(group.IDs, g.id)
		}
		if !isFollowed {
			byObject[o] = i
			continue
		}
		if t, isTest := b.tests[g]; isTest {
			group.Jobs, group.Job, group.JobAge = 1, t.name, t.age
		}
		groupOf[g] = i
	}
}

func (b *builder) newGroup(s *site, o *object) event.Waiters {
	group := event.Waiters{Stack: s.show(), Creator: s.creator, Labels: s.labels(), Kind: s.kind}
	group.Unwakeable = s.isLeaked || b.isAsleep && s.kind != event.WaitNone && (len(b.tests) == 0 || !s.waitsForTests())
	if o != nil {
		group.On = []event.Wait{{Object: o.index, Kind: s.kind}}
	} else {
		group.Rest = s.hasObject() || s.kind == event.WaitSelect && !s.onNil
	}
	return group
}

func (s *site) labels() []event.Label {
	if s.route == "" {
		return nil
	}
	return []event.Label{{Key: event.RouteLabel, Value: s.route}}
}
