package diagnose

import (
	"cmp"
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// places adds samples up by the user's function, over time. A profile's sum has no time,
// and growth is what the rules ask about.
type places struct {
	byFunc map[string]*place
	sites  map[uint64]*heapSite
	cpu    int64 // of all samples

	// Samples with one stack often come in a row.
	lastStack *event.Stack
	lastPlace *place
}

// place is one function, with all that it calls outside the user's code.
type place struct {
	at        words.Frame // the line of its heaviest sample
	heaviest  int64
	cpu       int64
	allocated int64

	heap heapBytes
	// The history of allocated, of heap.live, and of heap.live + heap.recent. Each has a
	// point only where it changed.
	allocatedAt, liveAt, heldAt trend.Series
}

// heapBytes is what go.heap says of a site, or of all the sites of a place.
type heapBytes struct{ live, recent, freed int64 }

type heapSite struct {
	place *place
	heapBytes
}

const (
	placeBytes = 300
	siteBytes  = 80
	pointBytes = 32
)

func (f *facts) addSample(r *event.Record) {
	if !r.Schema.IsSample() || r.Stack == nil {
		return
	}
	weight := max(r.Weight(), 0)
	switch r.Schema.Measure {
	case event.MeasureCPU:
		if f.places.cpu += weight; f.placeOf(r) != nil {
			f.placeOf(r).cpu += weight
		}
	case event.MeasureAlloc:
		if p := f.placeOf(r); p != nil {
			p.allocated += weight
			f.addPoint(&p.allocatedAt, r.Time, p.allocated)
		}
	case event.MeasureLive:
		f.addLive(r)
	}
}

// placeOf returns the place of a sample. It returns nil for diagpipe's and the runtime's own work.
func (f *facts) placeOf(r *event.Record) *place {
	all := &f.places
	if r.Stack == all.lastStack {
		return all.lastPlace
	}
	all.lastStack, all.lastPlace = r.Stack, nil
	stack := r.Stack.Frames
	if len(stack) == 0 || f.program.Housekeeping(stack) || f.isOurs(stack) {
		return nil
	}
	at := f.program.Place(stack)
	p := all.byFunc[at.Func]
	if p == nil {
		if !f.charge(placeBytes + len(at.Func) + len(at.File)) {
			return nil
		}
		if p = new(place); all.byFunc == nil {
			all.byFunc = map[string]*place{}
		}
		all.byFunc[at.Func] = p
	}
	if r.Weight() >= p.heaviest {
		p.at, p.heaviest = words.FrameOf(at), r.Weight()
	}
	all.lastPlace = p
	return p
}

// isOurs reports whether a stack is in diagpipe's code, on behalf of recording.
func (f *facts) isOurs(stack []event.Frame) bool {
	for _, frame := range stack {
		switch f.program.Owner(frame) {
		case frames.Ours:
			return frames.TraitsOf(stack).Has(frames.OurWrite)
		case frames.User, frames.ThirdParty:
			return false
		}
	}
	return false
}

func (f *facts) addLive(r *event.Record) {
	id := uint64(r.IntField("site", event.KindUint64))
	site := f.places.sites[id]
	first := site == nil
	if first {
		if !f.charge(siteBytes) {
			return
		}
		if site = (&heapSite{place: f.placeOf(r)}); f.places.sites == nil {
			f.places.sites = map[uint64]*heapSite{}
		}
		f.places.sites[id] = site
	}
	p := site.place
	if p == nil {
		return
	}
	now := heapBytes{r.Weight(), r.IntField("recent", event.KindInt64), r.IntField("freed", event.KindInt64)}
	live, held := now.live-site.live, now.live+now.recent-site.live-site.recent
	if first { // what a site had when it was first seen is no growth
		raise(p.liveAt, live)
		raise(p.heldAt, held)
	}
	p.heap = heapBytes{p.heap.live + live, p.heap.recent + held - live, p.heap.freed + now.freed - site.freed}
	site.heapBytes = now
	f.addPoint(&p.liveAt, r.Time, p.heap.live)
	f.addPoint(&p.heldAt, r.Time, p.heap.live+p.heap.recent)
}

func raise(s trend.Series, by int64) {
	for i := range s {
		s[i].Value += by
	}
}

func (f *facts) addPoint(s *trend.Series, at, value int64) {
	if len(*s) < cap(*s) || f.charge(pointBytes*max(len(*s), 1)) {
		*s = s.Add(at, value)
	}
}

// top returns the place that has the most of something, and how much, or nil.
func (all *places) top(amount func(*place) int64) (top *place, most int64) {
	for _, p := range all.byFunc {
		if n := amount(p); n > 0 && (top == nil || cmp.Or(cmp.Compare(n, most), cmp.Compare(top.at.Func, p.at.Func)) > 0) {
			top, most = p, n
		}
	}
	return top, most
}

// busiest names the function that took the most CPU time, in a sentence that begins with a space.
func (f *facts) busiest() (sentence string, at words.Frame) {
	p, cpu := f.places.top(func(p *place) int64 { return p.cpu })
	if p == nil {
		return "", at
	}
	return fmt.Sprintf(" %s of the CPU time is in %s.", words.Percent(float64(cpu)/float64(f.places.cpu)), p.at), p.at
}

// largest is busiest for live memory.
func (f *facts) largest() (sentence string, at words.Frame) {
	p, live := f.places.top(func(p *place) int64 { return p.heap.live })
	if p == nil {
		return "", at
	}
	return fmt.Sprintf(" The most, about %s, was allocated in %s.", words.Size(live), p.at), p.at
}
