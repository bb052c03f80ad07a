package activity

import (
	"reflect"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Estimates of what a search takes, in bytes.
const (
	bytesPerActivity = 100
	bytesPerFrame    = int64(unsafe.Sizeof(event.Frame{})) + 8
)

// A search that took longer than worthKeeping answers for restFactor times as long
// again, so that polling a large host takes a small share of one processor.
const (
	worthKeeping = 50 * time.Millisecond
	restFactor   = 10
	longestRest  = 5 * time.Second
)

var latest struct {
	sync.Mutex // held during a search
	stacks     map[uint64]*event.Stack
}

// Run calls fn, which serves a nested request. Its frame is how [StacksOf] tells that
// goroutine from those that it starts, at no cost to the request.
//
//go:noinline
func (a *Activity) Run(fn func()) { fn() }

var runName = runtime.FuncForPC(reflect.ValueOf((*Activity).Run).Pointer()).Name()

// StacksOf returns the current stack of each request in flight that it can find, by
// id. Equal stacks share one value, and nothing in the result may be changed.
//
// It joins the runtime's goroutine profile to requests by their labels, which pauses
// the process only briefly. But it looks at every goroutine, so call it once for an
// answer; and on a large host the result may be a few seconds old.
func StacksOf(account *memory.Account) (map[uint64]*event.Stack, error) {
	latest.Lock()
	defer latest.Unlock()
	earlier := earlierWork(Request)
	if latest.stacks != nil || CountInFlight()+len(earlier) == 0 {
		return latest.stacks, nil
	}
	began := time.Now()
	stacks, err := findStacks(account, earlier)
	if took := time.Since(began); err == nil && took > worthKeeping && runtime.NumGoroutine() > manyGoroutines {
		latest.stacks = stacks
		time.AfterFunc(min(restFactor*took, longestRest), func() {
			latest.Lock()
			defer latest.Unlock()
			latest.stacks = nil
		})
	}
	return stacks, err
}

// manyGoroutines is where a slow search is due to their number, not to a busy machine.
const manyGoroutines = 30_000

// search joins one goroutine profile to the requests in flight.
type search struct {
	account   *memory.Account
	requestOf map[uint64]*Activity // by the id of each open activity
	known     map[string]*sighting // by return addresses
	found     map[uint64]*event.Stack
	// unowned has, by route label, the stack of nested requests whose labels do not
	// say which they are; or nil if those have several.
	unowned map[string]*event.Stack
	// unlabelled counts the goroutines that work for no known request, if there are earlier jobs to look for.
	unlabelled map[*sighting]int
	refused    bool
}

// sighting is a stack, and what it says of its goroutine.
type sighting struct {
	stack  *event.Stack
	nested bool // it serves a nested request of the host's
	root   string
	cut    bool // too deep to show either
}

func findStacks(account *memory.Account, earlier []Ticket) (map[uint64]*event.Stack, error) {
	open := openActivities()
	if !account.Reserve(int64(len(open)+len(earlier)) * bytesPerActivity) {
		return nil, fault.Limit.Errorf("the memory limit has no room to look for %d requests", len(open)+len(earlier))
	}
	s := search{
		account: account, requestOf: make(map[uint64]*Activity, len(open)), known: map[string]*sighting{},
		found: make(map[uint64]*event.Stack, len(open)), unowned: map[string]*event.Stack{},
	}
	for _, a := range open {
		if a.request != nil && a.request.isOpen() {
			s.requestOf[a.id] = a.request
		}
	}
	if len(earlier) > 0 {
		s.unlabelled = map[*sighting]int{}
	}
	profile := rt.GoroutineProfile{Garbage: memory.Garbage{Limit: account.Limit()}}
	if err := profile.Take(s.add); err != nil {
		return nil, err
	}
	s.addUnowned(open)
	s.addEarlier(earlier)
	if s.refused {
		return s.found, fault.Limit.Errorf("the memory limit has no room for all their stacks")
	}
	return s.found, nil
}

func (s *search) add(pcs []uintptr, labels []event.Label, count int) {
	owner := rt.LabelOwner(labels)
	request := s.requestOf[owner]
	if request == nil && s.unlabelled != nil {
		if seen := s.sight(pcs); seen != nil {
			s.unlabelled[seen] += count
		}
	}
	if request == nil && (owner != 0 || len(labels) == 0) {
		return
	}
	seen := s.sight(pcs)
	if seen == nil {
		return
	}
	if request == nil && seen.nested {
		s.noteUnowned(labels, seen.stack)
	}
	// Goroutines that a request started carry its labels too. And one goroutine serves
	// two requests while a handler runs a job.
	for ; request != nil; request = s.requestOf[request.parent] {
		if s.serves(seen, request) || seen.cut && s.found[request.id] == nil {
			s.found[request.id] = seen.stack
		}
	}
}

func (s *search) serves(seen *sighting, request *Activity) bool {
	if request.name.Nested {
		return seen.nested
	}
	// The last few addresses are enough to name the root, and far fewer differ.
	const enough = 4
	start := s.sight(request.stack()[max(int(request.depth)-enough, 0):])
	return start != nil && (start.root == seen.root || start.cut && s.found[request.id] == nil)
}

// sight returns nil if there is no room for a new stack.
func (s *search) sight(pcs []uintptr) *sighting {
	key := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(pcs))), len(pcs)*int(unsafe.Sizeof(pcs[0])))
	if seen := s.known[string(key)]; seen != nil || len(pcs) == 0 {
		return seen
	}
	if !s.account.Reserve(int64(len(pcs)+2) * bytesPerFrame) {
		s.refused = true
		return nil
	}
	list := packed.Symbolize(pcs)
	seen := &sighting{stack: &event.Stack{Frames: list}}
	root := runtime.FuncForPC(pcs[len(pcs)-1])
	if seen.cut = root == nil || root.Name() != "runtime.goexit"; seen.cut {
		seen.stack.Frames = append(list, event.Frame{Func: event.TruncatedFunc})
	} else if len(list) > 0 {
		seen.root = list[len(list)-1].Func
	}
	seen.nested = slices.ContainsFunc(list, func(f event.Frame) bool { return f.Func == runName }) &&
		!frames.TraitsOf(list).Has(frames.OurRoute)
	s.known[string(key)] = seen
	return seen
}

func (s *search) noteUnowned(labels []event.Label, stack *event.Stack) {
	route := (&event.Record{Labels: labels}).Label(event.RouteLabel)
	if earlier, ok := s.unowned[route]; ok && earlier != stack {
		stack = nil
	}
	s.unowned[route] = stack
}

// addUnowned serves handlers that are inside a pprof.Do of their own, which leaves a
// hidden owner behind. If all of them on a route are at one place, that is where each is.
func (s *search) addUnowned(open []*Activity) {
	if len(s.unowned) == 0 {
		return
	}
	for _, a := range open {
		if !a.name.Nested || s.found[a.id] != nil || !a.isOpen() {
			continue
		}
		route, _ := pprof.Label(a, event.RouteLabel)
		if stack := s.unowned[route]; stack != nil {
			s.found[a.id] = stack
		}
	}
}

// addEarlier serves jobs that began while nobody listened, and so have no label. If all the
// goroutines that have gone on from one start are at one place, and are enough, that is where each is.
func (s *search) addEarlier(jobs []Ticket) {
	byStart := map[*sighting][]uint64{}
	for _, t := range jobs {
		if f, ok := t.Flight(); ok {
			start := s.sight(f.Stack)
			byStart[start] = append(byStart[start], f.ID)
		}
	}
	delete(byStart, nil)
	program := frames.Here()
	for start, ids := range byStart {
		var places []*sighting
		for seen := range s.unlabelled {
			if program.IsPast(start.stack.Frames, seen.stack.Frames) {
				places = append(places, seen)
			}
		}
		if len(places) == 1 && s.unlabelled[places[0]] >= len(ids) {
			for _, id := range ids {
				s.found[id] = places[0].stack
			}
		}
	}
}
